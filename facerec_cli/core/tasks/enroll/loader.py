"""Read the pending photos of an enrolment, keeping each result in the staging folder."""

from collections.abc import Iterable, Sequence
from functools import partial

from ...errors import UnreadableError
from ...inputs.images import Source
from ...parallel.threads import Workers
from ...storage.staging import Staging
from ...vision.alignment import Alignment, CropGeometry
from .plan import Pending
from .selection import ExtractedPhoto, PhotoReader


class PhotoLoader:
    def __init__(self, reader: PhotoReader, staging: Staging, workers: Workers) -> None:
        self._reader, self._staging, self._workers = reader, staging, workers
        self.geometries: dict[
            str, CropGeometry | None
        ] = {}  # of the readable photos, by absolute path
        self.hashes: set[bytes] = set()
        self.errors: dict[str, str] = {}

    def read(self, photos: Sequence[Pending]) -> None:
        unread = []
        for photo in photos:
            if staged := self._staging.get(self._key(photo)):
                self._note(photo, ExtractedPhoto(staged))
            else:
                unread.append(photo)
        sources = (self._workers.sendable(Source(photo.path)) for photo in unread)
        results = self._workers.spread(self._reader, sources)
        shown = self._workers.progress(results, "Reading photos", len(unread))
        for photo, result in zip(unread, shown, strict=True):
            if isinstance(result, UnreadableError):
                self.errors[photo.path] = str(result)
            else:
                self._staging.put(self._key(photo), result.arrays)
                self._note(photo, result)

    def embed_crops(self, photos: Iterable[Pending], alignment: Alignment) -> None:
        crops = [photo for photo in photos if (o := self.geometries.get(photo.absolute)) and o.size]
        results = self._workers.spread(
            partial(ExtractedPhoto.embedded, alignment=alignment), map(self.get, crops)
        )
        shown = self._workers.progress(results, "Describing crops", len(crops))
        for photo, extracted in zip(crops, shown, strict=True):
            self._staging.put(self._key(photo), extracted.arrays)

    def get(self, photo: Pending) -> ExtractedPhoto:
        if staged := self._staging.get(self._key(photo)):
            return ExtractedPhoto(staged)
        again = self._reader(Source(photo.path))  # another command cleared the staging folder
        if isinstance(again, UnreadableError):
            raise UnreadableError(f"{photo.path}: {again}")
        return again

    def _note(self, photo: Pending, extracted: ExtractedPhoto) -> None:
        self.geometries[photo.absolute] = extracted.geometry()
        self.hashes.add(extracted.sha256)

    def _key(self, photo: Pending) -> str:
        return f"{self._reader} {photo.signature} {photo.absolute}"
