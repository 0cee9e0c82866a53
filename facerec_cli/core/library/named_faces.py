"""Apply a model, with its people and its labels, to a collection."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..gallery.ranking import LabelLookup, Ruling
from ..methods.network import counted_faces
from ..scoring.cosines import Centroids
from ..scoring.decision import rounded
from ..search.searcher import Searcher
from ..storage.model import ANY_NAME, ModelStore, Removals
from ..vision.origins import Origin
from ..vision.sample import DetectedFaces, Detections, Extracted, FaceSample, embeddings_of
from .collection import Collection
from .naming import FaceLabels, Naming, People, Verdict


class NamedFaces(NamedTuple):
    """A collection with the name of each face, according to one state of the model."""

    collection: Collection
    naming: Naming  # its people are positions in `names`
    names: list[str]
    threshold: float  # infinite if the model can name nobody
    rulings: dict[int, Ruling]  # what the labels say, by row
    undetected: set[bytes]  # hashes of pictures and files with a label on a face that has no row

    def row_of(self, face: FaceSample) -> int | None:
        """Find a face in the collection."""
        return self.collection.row_of(face.origin.id) if face.origin else None

    def judge_newcomer(self, face: FaceSample) -> Verdict:
        """Return the verdict on a face that is not in the collection, without adding it."""
        profile = self.collection.profile
        return self.naming.judge_newcomer(Centroids.of_faces(embeddings_of([face]), profile))


class _PictureLabels(NamedTuple):
    rulings: dict[int, Ruling]  # by row
    has_undetected: bool  # whether a label is on a face that has no row


class Namer:
    """Names one collection. It keeps its work, so that a few more labels cost little."""

    def __init__(self, collection: Collection) -> None:
        self.collection = collection
        self._names: dict[int, str] = {}
        self._stored_labels: set[tuple[int, bytes]] = set()
        self._labels: dict[bytes, _PictureLabels] = {}  # by the hash of a picture or a file
        self._enrolled: dict[str, tuple[bytes, Array]] = {}  # each person's mean and faces
        self._removed: tuple[object, list[int]] = None, []

    def name(self, store: ModelStore | None, searcher: Searcher | None) -> NamedFaces:
        """Name every face. The model may not exist yet, and has no searcher if it holds nobody."""
        lookup = searcher.labels if searcher else LabelLookup(store)
        self._match_labels(lookup, store)
        rulings = {row: r for each in self._labels.values() for row, r in each.rulings.items()}
        people = (
            self._enrolled_people(store, searcher)
            if store and searcher and searcher.scorer
            else None
        )
        names = list(searcher.people) if searcher and people else []
        positions = {name: position for position, name in enumerate(names)}
        labels = FaceLabels(
            {row: positions[r.person] for row, r in rulings.items() if r.person in positions},
            {
                row: sorted(positions[name] for name in ruling.excluded if name in positions)
                for row, ruling in rulings.items()
                if ruling.excluded
            },
            [row for row, ruling in rulings.items() if ruling.ignored],
            self._removed_rows(store) if store else [],
        )
        naming = Naming(self.collection.grouped, people, labels)
        for row, ruling in rulings.items():
            if ruling.person and row not in labels.named:  # none of their faces is fit to compare
                if ruling.person not in names:
                    names.append(ruling.person)
                naming.people[row] = names.index(ruling.person)
        undetected = {key for key, each in self._labels.items() if each.has_undetected}
        threshold = people.threshold if people else math.inf
        return NamedFaces(self.collection, naming, names, threshold, rulings, undetected)

    def _match_labels(self, lookup: LabelLookup, store: ModelStore | None) -> None:
        """Update the cached rulings by row, for each picture whose labels have changed."""
        if any(lookup.names.get(key, name) != name for key, name in self._names.items()):
            self._labels = {}
        # A label's origin starts with a checksum of all that the label says.
        stored = set(store.run("SELECT id, origin FROM labels") if store else ())
        for _, origin in stored ^ self._stored_labels:
            for key in Origin.hashes_in(origin[4:]):
                self._labels.pop(key, None)
        self._names, self._stored_labels = lookup.names, stored
        self._labels = {
            k: self._labels.get(k) or self._labels_in(k, lookup) for k in lookup.hashes()
        }

    def _labels_in(self, key: bytes, lookup: LabelLookup) -> _PictureLabels:
        """Rank the labels of the faces with this pixel hash or file hash, in every such file."""
        rulings: dict[int, Ruling] = {}
        has_undetected, pages = False, list(self._rows_by_page(key))
        for rows in pages:
            found, undetected = lookup.of_page(_page_of(list(map(self.collection.origin, rows))))
            rulings |= {row: ruling for row, ruling in zip(rows, found, strict=True) if ruling}
            has_undetected |= bool(undetected)
        return _PictureLabels(rulings, has_undetected or not pages)

    def _rows_by_page(self, key: bytes) -> Iterator[list[int]]:
        """Yield the rows of the faces on each page that has this pixel hash or file hash."""
        table, rows = self.collection.table, defaultdict[tuple[int, int], list[int]](list)
        for row in self.collection.rows_in(key):
            rows[table.files.item(row), table.pictures.item(row)].append(row)
        return iter(rows.values())

    def _enrolled_people(self, store: ModelStore, searcher: Searcher) -> People:
        """Return the scorer, the threshold and the gallery vectors that `Naming` needs.

        A person's vectors are read on first use, and cached until their mean changes. Raises
        `ChangedError` if the model has changed since the searcher was loaded.
        """
        scorer, profile, roster = searcher.scorer, self.collection.profile, store.roster()
        assert scorer
        store.refuse_if_changed()
        gallery = store.gallery(roster, searcher.extractor)

        def faces_of(person: int) -> Array:
            name, mean = roster.names[person], scorer.means.vectors[person].tobytes()
            if self._enrolled.get(name, (None,))[0] != mean:
                faces = counted_faces(gallery.faces_of(person), profile)
                self._enrolled[name] = mean, profile.vectors(embeddings_of(faces))
            return self._enrolled[name][1]

        return People(scorer, rounded(searcher.threshold), faces_of)

    def _removed_rows(self, store: ModelStore) -> list[int]:
        """List the faces that were labelled as someone who has been removed since."""
        state = store.run("SELECT count(*), max(mark) FROM removals")
        if state != self._removed[0]:
            removals, face_id = Removals(store), self.collection.face_id
            rows = range(len(self.collection) if removals.includes(ANY_NAME) else 0)
            self._removed = state, [r for r in rows if removals.of_photo(ANY_NAME, face_id(r))]
        return self._removed[1]


def _page_of(origins: list[Origin]) -> Extracted:
    """Make a page whose faces have only their origins, which is all that labels refer to."""
    picture, no_pixels = origins[0].picture, np.zeros((0, 0))
    faces = [FaceSample.of(no_pixels, None, origin.box, origin=origin) for origin in origins]
    return Extracted(picture.size, faces, detections=Detections(picture, DetectedFaces(None, [])))
