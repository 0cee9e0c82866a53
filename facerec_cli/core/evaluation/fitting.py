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
from ..storage import serialisation as keeping
from ..tasks.enroll.refit import distinct
from ..tasks.enroll.selection import PhotoReader, Sighting, admit
from ..vision.alignment import Frame
from ..vision.sample import Face
from .splits import albums_of


class GalleryReader:
    """Reads each photo once, however many splits enroll it."""

    def __init__(self, reader: PhotoReader, workers: Workers) -> None:
        self._reader, self._workers = reader, workers
        self.sightings: dict[str, Sighting] = {}
        self.left_out: dict[str, str] = {}  # the reason, by path
        self.unreadable: set[str] = set()

    def gallery(self, photos: Sequence[Photo], embed: bool) -> Gallery:
        workers, network = self._workers, self._reader.network
        self._read({photo.path for photo in photos} - self.sightings.keys() - self.unreadable)
        photos = [photo for photo in photos if photo.path in self.sightings]
        outlines = {photo.path: self.sightings[photo.path].outline() for photo in photos}
        frame = Frame.of(filter(None, outlines.values()))
        if embed:
            crops = [path for path, outline in outlines.items() if outline and outline.size]
            job, inputs = (
                partial(Sighting.embedded, frame=frame),
                [self.sightings[p] for p in crops],
            )
            done = workers.progress(workers.spread(job, inputs), "Describing crops", len(crops))
            self.sightings.update(zip(crops, done, strict=True))

        def album_of(album: list[Photo]) -> list[Face]:
            sightings = [self.sightings[photo.path] for photo in album]
            faces = []
            for photo, sighting, ruling in zip(
                album, sightings, admit(sightings, [], frame, network), strict=True
            ):
                if ruling.face:
                    faces.append((sighting.sha256, keeping.from_arrays(ruling.face)))
                else:
                    self.left_out[photo.path] = ruling.skipped or ""
            return distinct(faces)

        by_person = albums_of(photos)
        albums = dict(zip(by_person, workers.map(album_of, by_person.values()), strict=True))
        people = [person for person, album in albums.items() if album]
        if not people:
            path, why = next(iter(self.left_out.items()))
            raise FacerecError(f"no gallery photo gave a face; {path}: {why}")
        return Gallery(people, [len(albums[p]) for p in people], lambda n: albums[people[n]], frame)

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
                self.sightings[path] = result


def fit(method: Recipe | Auto, gallery: Gallery, workers: Workers) -> Matcher:
    if isinstance(method, Recipe):
        return FittedRecipe(method, gallery.frame, method.fit(gallery, workers))
    places = range(len(gallery.people))
    templates = list(
        workers.map(lambda n: method.template(gallery.album(n), gallery.frame), places)
    )
    summaries = summarise(template.summary for template in templates)
    return FittedAuto(method, gallery.frame, summaries, [t.detail for t in templates].__getitem__)
