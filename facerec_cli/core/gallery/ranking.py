"""The one rule that ranks labels: the user's latest, then a tag's, then a folder's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ..storage.labels import (
    CHECKED_COLUMNS,
    FOLDER,
    IGNORE,
    IS,
    IS_NOT,
    TAG,
    USER,
    Label,
    checked_origin,
)
from ..storage.model import ModelStore
from ..vision.origins import SAME_FACE, Origin, PictureId
from ..vision.sample import Extracted, FaceSample

SOURCES = (FOLDER, TAG, USER)  # from the weakest


class Ruling(NamedTuple):
    """The outcome of ranking all the labels of one face."""

    person: str | None = None  # who it is
    source: str = USER  # who says so: "tag", or "user", which includes the user's folders
    ignored: bool = False  # the face must never get a name
    excluded: frozenset[str] = frozenset()  # who it is not


def strength(label: Label) -> tuple[int, int]:
    """Return a sort key that puts the weakest label first. Two tags, or two folders, tie."""
    return SOURCES.index(label.source), label.id if label.source == USER else 0


def deciding_labels(labels: Iterable[Label]) -> tuple[list[Label], set[int]]:
    """Return the strongest labels that name or ignore one face, and the people whom it is not."""
    excluded: set[int] = set()
    for _, equals in groupby(sorted(labels, key=strength, reverse=True), strength):
        standing = [label for label in equals if label.person not in excluded]
        if any(label.verdict != IS_NOT for label in standing):
            return standing, excluded
        excluded.update(label.person for label in standing)
    return [], excluded


def allows(labels: Iterable[Label], person: int) -> bool:
    """Tell whether the labels of one face leave room for it to be this person."""
    deciding, excluded = deciding_labels(labels)
    return person not in excluded and (not deciding or any(d.person == person for d in deciding))


class LabelLookup:
    """Finds the labels of any face, by the hash of its picture. It keeps no model file open."""

    def __init__(self, store: ModelStore | None = None) -> None:
        self._rows = defaultdict[bytes, list[tuple[int, int, str, str, bytes]]](list)
        self.names = store.names() if store else {}
        if not store:
            return
        with store.errors():
            for label, *columns in store.run(f"SELECT id, {CHECKED_COLUMNS} FROM labels"):
                if origin := checked_origin(tuple(columns)):
                    person, verdict, source = columns[:3]
                    for key in Origin.hashes_in(origin):
                        self._rows[key].append((label, person, verdict, source, origin))

    def __contains__(self, picture: PictureId) -> bool:
        """Tell quickly whether any face of a picture has a label."""
        return picture.pixel_hash in self._rows or picture.file_hash in self._rows

    def hashes(self) -> Iterator[bytes]:
        """Yield the file hash and the pixel hash of every picture that has a label."""
        return iter(self._rows)

    def of_faces(self, faces: Iterable[FaceSample]) -> Ruling | None:
        """Rank the labels of one face, seen once or in several frames. None means it has none."""
        origins = (face.origin for face in faces if face.origin)
        return self._rule([x for each in origins for x in self._assign(each.picture, [each])[1][0]])

    def of_page(self, page: Extracted) -> tuple[list[Ruling | None], list[tuple[Origin, Ruling]]]:
        """Rank the labels of each face of a page. Also list named faces that were not detected."""
        count, found = len(page.faces), page.detections
        if not found or not (found.cropped_from or found.picture in self):
            return [None] * count, []
        origins = [face.origin for face in page.faces]
        origins, labels_of = self._assign(found.picture, origins)
        rulings = [self._rule(labels_of[position]) for position in range(len(origins))]
        undetected = zip(origins[count:], rulings[count:], strict=True)
        return rulings[:count], [(o, r) for o, r in undetected if o and r and r.person]

    def _assign(
        self, picture: PictureId, origins: Sequence[Origin | None]
    ) -> tuple[list[Origin | None], dict[int, list[Label]]]:
        """Match each label of a picture to the face whose box overlaps its own the most.

        A label that matches no face adds a new one. Returns `origins` followed by the new faces,
        and the labels of each face by its position.
        """
        pictures = {picture, *(origin.picture for origin in origins if origin)}
        rows = {row for each in pictures for key in each[:2] for row in self._rows.get(key, ())}
        faces, labels_of = list(origins), defaultdict[int, list[Label]](list)
        for label, person, verdict, source, packed in sorted(rows):
            origin = Origin.from_bytes(packed)
            overlaps = [origin.overlap(face) if face else 0 for face in faces]
            if max(overlaps, default=0) >= SAME_FACE:
                position = overlaps.index(max(overlaps))
            elif not origin.fills_picture and (box := origin.box_in(picture)):
                position = len(faces)
                faces.append(Origin(picture, box))
            else:
                continue
            labels_of[position].append(Label(label, person, verdict, source))
        return faces, labels_of

    def _rule(self, labels: list[Label]) -> Ruling | None:
        """Turn the labels of one face into a ruling, with names in place of ids.

        Returns None if there are no labels, or if the strongest disagree and nobody is excluded.
        """
        if not labels:
            return None
        deciding, excluded = deciding_labels(labels)
        not_these = frozenset(self.names[person] for person in excluded if person in self.names)
        if len({label.person for label in deciding}) != 1:  # two folders may disagree
            return Ruling(excluded=not_these) if not_these else None
        label = deciding[0]
        person = self.names.get(label.person) if label.verdict == IS else None
        source = TAG if label.source == TAG else USER
        return Ruling(person, source, label.verdict == IGNORE, not_these)
