"""Extract faces through an index, so that only new and changed files are decoded."""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import NamedTuple

from ..errors import FacerecError
from ..files import digest
from ..inputs.sources import Path, Source
from ..parallel.threads import Workers
from ..vision.extractor import (
    MOST_AT_ONCE,
    ExtractedPhoto,
    Extraction,
    FaceExtractor,
    choose_and_embed,
    extract_photo,
)
from ..vision.sample import Detections, Extracted, FaceSample
from .faces import as_stored, thumbnail_of
from .index import IndexedFile, IndexStore, is_settled, signature_of

SAVE_SECONDS = 2  # the most work that a kill can cost
LARGEST_VIDEO = 256 * 2**20  # bytes of thumbnails; a video with more faces than that is not kept

type LocatedFile = tuple[bytes, str, os.stat_result]  # its absolute path, signature and status


class CacheKeys(NamedTuple):
    """The keys under which an index stores one extractor's detections, and its embeddings."""

    detector: bytes
    network: bytes

    @classmethod
    def of(
        cls,
        extractor: FaceExtractor,
        pixels: bool = False,
        for_gallery: bool = False,
        every: float | None = None,
    ) -> CacheKeys:
        """Hash every setting that affects the detections, and every one that affects embeddings."""
        embedder, alignment = extractor.embedder, extractor.alignment
        detector = [
            replace(extractor, embedder=None).identity,
            alignment.size if alignment.crops and not embedder else None,  # these skip detection
            pixels,
            for_gallery and extractor.declared_crops,
            every,
        ]
        network = embedder and [embedder.identity, embedder.profile.doubtful_length]
        return cls(
            *(hashlib.sha256(repr(key).encode()).digest()[:8] for key in (detector, network))
        )


class CachedExtraction(Extraction):
    """An `Extraction` that keeps its results in an index. Unreadable files are not remembered.

    The index at `path` is made if it is missing. If it cannot be written, `notify` is told once.
    """

    def __init__(self, path: Path, notify: Callable[[str], None]) -> None:
        self.store, self._notify, self.is_writable = IndexStore(path), notify, True

    def photos(
        self,
        sources: Sequence[Source],
        extractor: FaceExtractor,
        workers: Workers,
        pixels: bool,
        for_gallery: bool = False,
    ) -> Generator[list[ExtractedPhoto]]:
        """Yield the photos' faces in order, in lists, reading only the files that the index lacks.

        New results are saved every `SAVE_SECONDS`, and when the generator ends or is closed.
        """
        keys = CacheKeys.of(extractor, pixels, for_gallery)
        files, known = self._look_up(sources, extractor, keys, workers)
        unknown = [source for source, pages in zip(sources, known, strict=True) if not pages]
        work = partial(_extract_and_compress, extractor, pixels, for_gallery)
        fresh = workers.spread(work, map(workers.sendable, unknown)) if unknown else iter(())
        ready, unsaved, last_save = [], [], time.monotonic()
        try:
            for source, file, pages in zip(sources, files, known, strict=True):
                if pages:
                    ready.append(ExtractedPhoto(source, pages))
                    continue
                photo, compressed = next(fresh)
                # The file may have changed between being hashed and being read.
                if file and compressed and compressed[0].picture.file_hash == file.file_hash:
                    unsaved.append((file, compressed))
                if time.monotonic() - last_save > SAVE_SECONDS:
                    self._save(keys, unsaved)
                    unsaved, last_save = [], time.monotonic()
                yield [*ready, photo._replace(source=source)]
                ready = []
            next(fresh, None)  # so that it lets its workers go
            yield ready
        finally:
            self._save(keys, unsaved)

    def video(
        self, source: Source, extractor: FaceExtractor, every: float, workers: Workers, pixels: bool
    ) -> Iterator[Extracted]:
        """Yield the faces of each sampled frame, from the index or else by decoding the video.

        A decoded video is saved only if it was read to its end, did not change meanwhile, and has
        at most `LARGEST_VIDEO` bytes of thumbnails.
        """
        keys, before = CacheKeys.of(extractor, pixels, every=every), _status_of(source)
        (file,), (known,) = self._look_up([source], extractor, keys, workers)
        if known:
            yield from known
            return
        frames, size = [], 0
        for frame in super().video(source, extractor, every, workers, pixels):
            if size <= LARGEST_VIDEO:
                frames.append(_compress(frame, pixels))
                size += sum(len(thumbnail_of(face).content) for face in frames[-1].faces.all())
            yield frame
        if file and before and size <= LARGEST_VIDEO and (after := _status_of(source)):
            is_unchanged = signature_of(file.path, before) == signature_of(file.path, after)
            self._save(keys, [(file, frames)] if is_unchanged else [])

    def _look_up(
        self, sources: Sequence[Source], extractor: FaceExtractor, keys: CacheKeys, workers: Workers
    ) -> tuple[list[IndexedFile | None], list[list[Extracted]]]:
        """Return each source as a hashed file, and its pages or frames if the index has them.

        Stored faces that lack an embedding get one. Those embeddings are saved to the index, and so
        are new paths of content that it already holds.
        """
        by_path, new_paths = self.hash_files(sources, workers)
        files = [by_path.get(source.path) if source.content is None else None for source in sources]
        stored = self.store.detections([file.file_hash for file in files if file], *keys)
        # A new network embeds the stored thumbnails, so the detection is not repeated.
        unembedded = [
            face
            for pages in stored.values()
            for page in pages
            for face in extractor.choose(page.faces)
            if extractor.lacks_embedding(face)
        ]
        embedded = dict(zip(unembedded, workers.map(extractor.embed, unembedded), strict=True))

        def extracted(page: Detections) -> Extracted:
            faces = page.faces.map(lambda face: embedded.get(face, face))
            return choose_and_embed(page._replace(faces=faces), extractor)

        known_content = [(file, ()) for file in new_paths if file.file_hash in stored]
        self._save(keys, known_content, list(embedded.values()))
        return files, [
            list(map(extracted, stored.get(file.file_hash, ()))) if file else [] for file in files
        ]

    def known_hashes(self, sources: Sequence[Source]) -> dict[str, bytes]:
        """Return by path the hashes of the files that are unchanged since the index saw them."""
        hashes = dict[str, bytes]()
        for some in batched(sources, MOST_AT_ONCE, strict=False):
            files = self._unchanged_files(_locate(some))
            hashes |= {given: file.file_hash for given, file in files.items()}
        return hashes

    def _unchanged_files(self, located: dict[str, LocatedFile]) -> dict[str, IndexedFile]:
        """Return those of the files that the index holds with the same path and signature."""
        stored = self.store.hashes_at([path for path, _, _ in located.values()])
        return {
            given: IndexedFile(path, signature, file_hash)
            for given, (path, signature, _) in located.items()
            if (file_hash := stored.get((path, signature)))
        }

    def hash_files(
        self, sources: Sequence[Source], workers: Workers
    ) -> tuple[dict[str, IndexedFile], list[IndexedFile]]:
        """Return the regular files with their hashes, by path, and a list of the new or changed.

        A file is read only if the index knows neither its path with its signature, nor its
        signature alone. Unreadable files are left out, and nothing is saved.
        """
        located = _locate(sources)
        files = self._unchanged_files(located)
        new = [given for given in located if given not in files]
        moved = self.store.hashes_by_signature([located[given][1] for given in new])

        def hash_file(given: str) -> IndexedFile | None:
            path, signature, status = located[given]
            trusted = signature if is_settled(status) else None
            file_hash = moved.get(signature) or digest(given)
            return IndexedFile(path, trusted, file_hash) if file_hash else None

        hashed = zip(new, workers.map(hash_file, new), strict=True)
        new_files = {given: file for given, file in hashed if file}
        return files | new_files, list(new_files.values())

    def _save(
        self,
        keys: CacheKeys,
        files: Sequence[tuple[IndexedFile, Sequence[Detections]]],
        embedded: Sequence[FaceSample] = (),
    ) -> None:
        """Write to the index. After one failure, notify the user and never write again."""
        if (files or embedded) and self.is_writable:
            try:
                self.store.save(files, embedded, *keys)
            except FacerecError as error:  # the answers do not depend on it
                self.is_writable = False
                self._notify(f"the index is not being updated: {error}")

    def close(self) -> None:
        self.store.close()


def extraction_through(index: Path | None, notify: Callable[[str], None]) -> Extraction:
    """Return an extraction that keeps its faces in `index`, if there is one."""
    return Extraction() if index is None else CachedExtraction(index, notify)


def _locate(sources: Sequence[Source]) -> dict[str, LocatedFile]:
    """Return the absolute path, signature and status of each regular file, by its given path."""
    here, located = os.getcwd(), {}
    for source in sources:
        if status := _status_of(source):
            path = os.fsencode(os.path.normpath(os.path.join(here, source.path)))
            located[source.path] = path, signature_of(path, status), status
    return located


def _status_of(source: Source) -> os.stat_result | None:
    """Return the status of a regular file on this disk, or None for any other input."""
    if source.content is not None or source.file or source.error:
        return None
    try:
        status = os.stat(source.path)
    except OSError, ValueError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _extract_and_compress(
    extractor: FaceExtractor, pixels: bool, for_gallery: bool, source: Source
) -> tuple[ExtractedPhoto, list[Detections]]:
    """Extract one photo, and make its thumbnails on the same worker."""
    photo = extract_photo(source, extractor, for_gallery)
    return photo, [] if photo.error else [_compress(page, pixels) for page in photo.pages]


def _compress(page: Extracted, lossless: bool) -> Detections:
    """Return a page's detections with each face's pixels as a JPEG, or if `lossless` a PNG."""
    assert page.detections
    faces = page.detections.faces.map(partial(as_stored, lossless=lossless))
    return page.detections._replace(faces=faces)
