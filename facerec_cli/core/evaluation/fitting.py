"""Enroll a split's gallery in memory, by the same steps as `enroll`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..errors import FacerecError
from ..gallery.fitting import with_best_input, with_gallery_profile
from ..gallery.photos import Entry, PhotoReader, crop_geometries
from ..gallery.selection import Selector
from ..inputs.labels import Photo
from ..inputs.sources import Source
from ..methods.base import Gallery
from ..parallel.threads import Workers
from ..storage.labels import FacesByNumber, Label, NewLabel
from ..vision.alignment import Alignment
from ..vision.sample import FaceSample


class _LabelsInMemory:
    """The folder labels of one gallery. A label's id and its picture are its position, from 1."""

    def __init__(self, labels: Sequence[tuple[int, NewLabel]]) -> None:
        self._faces: dict[int, FacesByNumber] = {}
        self._of_person = defaultdict[int, list[Label]](list)
        self._in_picture = defaultdict[bytes, list[Label]](list)
        for position, (person, new) in enumerate(labels, 1):
            label = new.label._replace(id=position, picture=position, person=person)
            self._faces[position] = new.faces
            self._of_person[person].append(label)
            self._in_picture[label.picture_key].append(label)

    def of_person(self, person: int) -> list[Label]:
        return self._of_person[person]

    def in_picture(self, key: bytes) -> list[Label]:
        return self._in_picture[key]

    def faces(self, labels: Iterable[Label]) -> dict[int, FacesByNumber]:
        """Return the faces of all the photos by picture and number, since all are in memory."""
        return self._faces


def enroll_in_memory(
    photos: Sequence[Photo],
    reader: PhotoReader,
    workers: Workers,
    skipped: dict[str, str],
    embed: bool = True,
) -> Gallery:
    """Make a gallery, and add to `skipped` the reason for each photo that gives no face.

    Unless `embed`, the faces of a gallery of crops get no embeddings. The input convention and the
    profile that the gallery gives a user's network are kept in the extractor of the `reader`.
    """
    reader.read(Entry("", Source(path)) for path in sorted({photo.path for photo in photos}))
    photos = [photo for photo in photos if photo.path in reader]
    entries = [Entry("", Source(photo.path)) for photo in photos]
    new = [reader.labels(entry)[0] for entry in entries]
    names = sorted({photo.person for photo in photos})
    ids = {name: person for person, name in enumerate(names, 1)}
    labels = _LabelsInMemory([(ids[p.person], x) for p, x in zip(photos, new, strict=True)])

    alignment = Alignment.of(crop_geometries(new).values())
    extractor = replace(reader.extractor, alignment=alignment)
    if alignment.crops and not embed:
        extractor = replace(extractor, embedder=None)

    def choose_faces(skipped: dict[str, str]) -> dict[str, list[FaceSample]]:
        """Return each person's faces, as the extractor in its present state chooses them."""
        reader.embed(entries, extractor)
        chosen, selector = {}, Selector(labels, extractor)
        for name, choices in zip(names, workers.map(selector.choose, ids.values()), strict=True):
            skipped |= {photos[x.id - 1].path: c.skipped for x, c in choices if c.skipped}
            in_order = sorted(choices, key=lambda each: each[0].file_hash)
            chosen[name] = [choice.face for _, choice in in_order if choice.face]
        return {name: faces for name, faces in chosen.items() if faces}

    if extractor.embedder and not extractor.embedder.calibrated:
        extractor = with_best_input(extractor, labels, ids.values(), workers)
        extractor = with_gallery_profile(extractor, choose_faces({}).values())
        reader.extractor = replace(reader.extractor, embedder=extractor.embedder)
    if not (people := choose_faces(skipped)):
        path, why = next(iter((skipped | reader.errors).items()))
        raise FacerecError(f"no gallery photo gave a face; {path}: {why}")
    faces = list(people.values())
    counts = list(map(len, faces))
    return Gallery(list(people), counts, faces.__getitem__, alignment, extractor.profile)
