"""Enroll a split's gallery in memory, by the same steps as `enroll`."""

from collections.abc import Sequence
from functools import partial

from ..errors import FacerecError, UnreadableError
from ..inputs.images import Source
from ..inputs.labels import Photo
from ..methods.auto.method import Auto, FittedAuto, summarise
from ..methods.recipe import FittedRecipe, Recipe
from ..methods.stages import Gallery, Matcher
from ..parallel.threads import Workers
from ..storage import serialisation
from ..tasks.enroll.refit import distinct
from ..tasks.enroll.selection import ExtractedPhoto, PhotoReader, select_faces
from ..vision.alignment import Alignment
from ..vision.sample import FaceSample
from .splits import albums_of


class GalleryReader:
    """Reads each photo once, however many splits enroll it."""

    def __init__(self, reader: PhotoReader, workers: Workers) -> None:
        self._reader, self._workers = reader, workers
        self.extractions: dict[str, ExtractedPhoto] = {}
        self.left_out: dict[str, str] = {}  # the reason, by path
        self.unreadable: set[str] = set()

    def gallery(self, photos: Sequence[Photo], embed: bool) -> Gallery:
        workers, network = self._workers, self._reader.network
        self._read({photo.path for photo in photos} - self.extractions.keys() - self.unreadable)
        photos = [photo for photo in photos if photo.path in self.extractions]
        geometries = {photo.path: self.extractions[photo.path].geometry() for photo in photos}
        alignment = Alignment.of(filter(None, geometries.values()))
        if embed:
            crops = [path for path, geometry in geometries.items() if geometry and geometry.size]
            job, inputs = (
                partial(ExtractedPhoto.embedded, alignment=alignment),
                [self.extractions[p] for p in crops],
            )
            done = workers.progress(workers.spread(job, inputs), "Describing crops", len(crops))
            self.extractions.update(zip(crops, done, strict=True))

        def album_of(album: list[Photo]) -> list[FaceSample]:
            extractions = [self.extractions[photo.path] for photo in album]
            faces = []
            for photo, extracted, selection in zip(
                album, extractions, select_faces(extractions, [], alignment, network), strict=True
            ):
                if selection.face:
                    faces.append((extracted.sha256, serialisation.from_arrays(selection.face)))
                else:
                    self.left_out[photo.path] = selection.skipped or ""
            return distinct(faces)

        by_person = albums_of(photos)
        albums = dict(zip(by_person, workers.map(album_of, by_person.values()), strict=True))
        people = [person for person, album in albums.items() if album]
        if not people:
            path, why = next(iter(self.left_out.items()))
            raise FacerecError(f"no gallery photo gave a face; {path}: {why}")
        return Gallery(
            people, [len(albums[p]) for p in people], lambda n: albums[people[n]], alignment
        )

    def _read(self, wanted: set[str]) -> None:
        paths, workers = sorted(wanted), self._workers
        results = workers.spread(self._reader, (workers.sendable(Source(path)) for path in paths))
        for path, result in zip(
            paths, workers.progress(results, "Reading the gallery", len(paths)), strict=True
        ):
            if isinstance(result, UnreadableError):
                self.left_out[path] = str(result)
                self.unreadable.add(path)
            else:
                self.extractions[path] = result


def fit(method: Recipe | Auto, gallery: Gallery, workers: Workers) -> Matcher:
    if isinstance(method, Recipe):
        return FittedRecipe(method, gallery.alignment, method.fit(gallery, workers))
    places = range(len(gallery.people))
    templates = list(
        workers.map(lambda n: method.template(gallery.album(n), gallery.alignment), places)
    )
    summaries = summarise(template.summary for template in templates)
    return FittedAuto(
        method, gallery.alignment, summaries, [t.detail for t in templates].__getitem__
    )
