"""Enroll a split's gallery in memory, by the same steps as `enroll`."""

from collections.abc import Sequence
from dataclasses import replace

from ..errors import FacerecError
from ..inputs.labels import Photo
from ..methods.base import Gallery
from ..parallel.threads import Workers
from ..tasks.enroll.loader import PhotoLoader
from ..tasks.enroll.selection import distinct, select_faces
from ..vision.alignment import Alignment
from ..vision.sample import FaceSample
from .splits import albums_of


def enroll_in_memory(
    photos: Sequence[Photo],
    loader: PhotoLoader,
    workers: Workers,
    skipped: dict[str, str],
    embed: bool = True,
) -> Gallery:
    """Adds to `skipped` the reason for each photo that gives no face.

    Unless `embed`, a gallery of crops is spared the network.
    """
    loader.read(sorted({photo.path for photo in photos}))
    photos = [photo for photo in photos if photo.path in loader.geometries]
    geometries = {photo.path: loader.geometries[photo.path] for photo in photos}
    extractor = replace(loader.extractor, alignment=Alignment.of(filter(None, geometries.values())))
    if embed or not extractor.alignment.crops:
        loader.embed_crops(geometries, extractor.alignment)
    else:
        extractor = replace(extractor, embedder=None)

    def album_of(album: list[Photo]) -> list[FaceSample]:
        paths = [photo.path for photo in album]
        chosen = dict(zip(paths, select_faces(map(loader.get, paths), [], extractor), strict=True))
        skipped.update({path: each.skipped for path, each in chosen.items() if each.skipped})
        return distinct((loader.hashes[p], each.face) for p, each in chosen.items() if each.face)

    by_person = albums_of(photos)
    albums = dict(zip(by_person, workers.map(album_of, by_person.values()), strict=True))
    people = [person for person, album in albums.items() if album]
    if not people:
        path, why = next(iter((skipped | loader.errors).items()))
        raise FacerecError(f"no gallery photo gave a face; {path}: {why}")
    kept = [albums[person] for person in people]
    counts = [len(album) for album in kept]
    return Gallery(people, counts, kept.__getitem__, extractor.alignment, extractor.profile)
