"""Decide which face of each labelled photo stands for its person, and find those that look wrong.

The choice follows from the labels as they are now, and from nothing that was chosen before.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import batched
from typing import NamedTuple, Protocol

import numpy as np

from ..arrays import Array
from ..linalg import unit
from ..methods import network
from ..methods.components import PORTRAIT, TINY
from ..methods.features import grey_views, sharpness
from ..methods.lookup import DEFAULT
from ..storage.faces import WHOLE, decode_embedding
from ..storage.labels import IS, USER, FacesByNumber, Label, Labels
from ..storage.model import ModelStore
from ..vision.alignment import Alignment
from ..vision.extractor import FaceExtractor
from ..vision.profile import Profile
from ..vision.sample import FaceSample, embeddings_of
from .ranking import allows, strength

LEAST_SHARPNESS = 0.14
CLEAR_LEAD = 1.3  # how many times more similar than the next a face must be, to count as a match
MOST_COMPARED = 50  # other photos that are searched for the face that recurs
MAIN = 0  # the number of a photo's main face

NO_FACE = "no face found"
TAKEN = "its face was given to someone else, by a tag or by you"
BLURRED = "the face is too blurred"
ROWS_AT_ONCE = 256  # that are compared with everyone in one product


class LabelSet(Protocol):
    """The labels of a model, or those that `evaluate` holds in memory."""

    def of_person(self, person: int) -> list[Label]: ...

    def in_picture(self, key: bytes) -> list[Label]: ...

    def faces(self, labels: Iterable[Label]) -> Mapping[int, FacesByNumber]: ...


class Choice(NamedTuple):
    """The face that a label adds to the gallery, or else the reason why it is skipped.

    Both are None if another label, as on a copy of the photo, already adds the same face.
    """

    face: FaceSample | None = None
    skipped: str | None = None
    is_certain: bool = False  # it was pointed at or recognised, and is not merely the subject


class PhotoMatch(NamedTuple):
    """One labelled photo of a person, and which of its faces they were recognised as, if any."""

    label: Label
    free: FacesByNumber  # the faces that no label gives to someone else
    number: int | None


def candidates(label: Label, faces: FacesByNumber, alignment: Alignment) -> FacesByNumber:
    """Return the faces of a label's photo that it could mean, in a gallery with this alignment."""
    needed = {number: face for number, face in faces.items() if label.needs(face)}
    whole = needed.pop(WHOLE, None)
    if whole and (alignment.takes_whole(whole) or (label.face_count == 1 and not needed)):
        return {WHOLE: whole}
    if (origin := label.origin) and label.pointed and len(needed) > 1:
        overlaps = {n: origin.overlap(face.origin) for n, face in needed.items() if face.origin}
        best = max(overlaps, key=overlaps.__getitem__)
        return {best: needed[best]}
    return needed


class Selector:
    """Chooses faces for one person at a time, from any thread. The faces must have embeddings.

    With `recheck`, a face that is already in use is checked for blur again.
    """

    def __init__(self, labels: LabelSet, extractor: FaceExtractor, recheck: bool = True) -> None:
        self._labels, self._extractor, self._recheck = labels, extractor, recheck
        self._matches_of_other = cache(self._matches)

    def choose(self, person: int) -> list[tuple[Label, Choice]]:
        """Make a choice for each label that says that a face is this person."""
        labels = [label for label in self._labels.of_person(person) if label.verdict == IS]
        choices = {match.label.id: self._choose_for_label(match) for match in self._matches(person)}
        representatives = deduplicate(labels)
        return [
            (
                label,
                choices.get(label.id)
                or Choice(skipped=choices[representatives[label.id].id].skipped),
            )
            for label in labels
        ]

    def _choose_for_label(self, match: PhotoMatch) -> Choice:
        """Choose the face that one label adds to the gallery, or give the reason to skip it."""
        label, free, number = match
        is_certain = number is not None
        if number is None and free:
            number = self._guess_face(match)
        if number is None:
            return Choice(skipped=self._reason_for_skipping(match))
        face = free[number]
        is_known_sharp = not self._recheck and face.stored_id == label.face
        if label.forced or is_known_sharp or not is_too_blurred(face, self._extractor.alignment):
            return Choice(face, is_certain=is_certain)
        return Choice(skipped=BLURRED)

    def _matches(self, person: int) -> list[PhotoMatch]:
        """Find the person in each of their photos, by a label or else by their other photos."""
        own = [label for label in self._labels.of_person(person) if label.verdict == IS]
        labels = sorted(set(deduplicate(own).values()), key=lambda each: (each.file_hash, each.id))
        stored, free, numbers = self._labels.faces(labels), {}, {}
        for label in labels:
            pointed = [each for each in self._labels.in_picture(label.picture_key) if each.pointed]
            found = candidates(label, stored[label.picture], self._extractor.alignment)
            free[label.id] = {
                number: face
                for number, face in found.items()
                if allows((each for each in pointed if each.is_about(face.origin)), person)
            }
            if free[label.id] and (label.pointed or WHOLE in found):
                (numbers[label.id],) = free[label.id]
        with_faces = {label: faces for label, faces in free.items() if faces}
        if (profile := self._extractor.profile) and len(numbers) < len(with_faces):
            numbers = find_recurring_faces(with_faces, numbers.keys(), profile)
        return [PhotoMatch(label, free[label.id], numbers.get(label.id)) for label in labels]

    def _guess_face(self, match: PhotoMatch) -> int | None:
        """Return the number of the face to use when the person was not recognised, or None.

        That is the main face if it stands out, and otherwise the only face left. A face that
        another person's label claims is never taken.
        """
        label, unclaimed = match.label, dict(match.free)
        others = self._labels.in_picture(label.picture_key)
        rivals = {each.person for each in others if not each.pointed} - {label.person}
        for rival, free, number in (m for each in rivals for m in self._matches_of_other(each)):
            if rival.picture_key != label.picture_key:
                continue
            if (
                number is None
                and rival.has_subject
                and _claim_priority(rival) >= _claim_priority(label)
            ):
                number = MAIN
            if number is not None and (taken := free.get(number)):
                unclaimed = {n: f for n, f in unclaimed.items() if not is_same_face(f, taken)}
        if label.has_subject:
            return MAIN if MAIN in unclaimed else None
        return next(iter(unclaimed)) if len(unclaimed) == 1 else None

    def _reason_for_skipping(self, match: PhotoMatch) -> str:
        """Say why a label gives no face."""
        label, faces = match.label, self._labels.faces([match.label])[match.label.picture]
        if label.skipped and not any(map(label.needs, faces.values())):
            return label.skipped  # there is nothing to judge again
        if not label.pointed and label.face_count > 1:
            return (
                f"it shows {label.face_count} faces, and none is plainly this person; "
                "pick one with `person` and `face`"
            )
        return TAKEN if candidates(label, faces, self._extractor.alignment) else NO_FACE


def deduplicate(labels: Sequence[Label]) -> dict[int, Label]:
    """Map the id of each of one person's labels to the one that is used for its face.

    Files with the same pixels count once. A label on a face outranks one on the whole photo.
    """
    by_picture: dict[bytes, list[Label]] = {}
    representatives = {}
    for label in sorted(labels, key=lambda x: (x.pointed, strength(x), x.file_hash), reverse=True):
        earlier = by_picture.setdefault(label.picture_key, [])
        same = (each for each in earlier if not label.pointed or each.is_about(label.origin))
        representatives[label.id] = next(same, label)
        if representatives[label.id] is label:
            earlier.append(label)
    return representatives


def is_same_face(a: FaceSample, b: FaceSample) -> bool:
    """Tell whether two samples are the same face of the same picture, even in different files."""
    return bool(a.origin and b.origin and a.origin.is_same_face(b.origin))


def _claim_priority(label: Label) -> float:
    """Rank the claims to a photo's subject: the first person whom the user named keeps it."""
    return 1 / label.id if label.source == USER else 0


def find_recurring_faces(
    photos: dict[int, FacesByNumber], certain: Collection[int], profile: Profile
) -> dict[int, int]:
    """Find in each photo the face that the person's other photos show too, and return its number.

    The photos in `certain` have one face each, which is known to be the person.
    """
    vectors = {n: profile.vectors(embeddings_of([*faces.values()])) for n, faces in photos.items()}
    rows = dict.fromkeys(certain, 0)  # of each matched face in its photo's `vectors`

    def match(photo: int, similarities: Array) -> None:
        second, first = np.sort([0, *similarities])[-2:]
        if first >= profile.same_person and first > CLEAR_LEAD * second:
            rows[photo] = int(similarities.argmax())

    if not certain and len(photos) > 1:
        compared = list(vectors.items())[:MOST_COMPARED]
        for photo, faces in vectors.items():
            nearest = [(other @ faces.T).max(axis=0) for n, other in compared if n != photo]
            match(photo, np.mean(nearest, axis=0))
    if rows:
        known = np.array([vectors[photo][row] for photo, row in rows.items()])
        mean = unit(known.mean(axis=0))
        for photo in photos.keys() - rows:
            similarities = vectors[photo] @ mean
            # Two photos of that age or pose outweigh the mean. A single one may be misfiled.
            if len(known) > 2:
                second_nearest = np.partition(known @ vectors[photo].T, -2, 0)[-2]
                similarities = np.maximum(similarities, second_nearest)
            match(photo, similarities)
    return {photo: list(photos[photo])[row] for photo, row in rows.items()}


def is_too_blurred(face: FaceSample, alignment: Alignment) -> bool:
    """Tell whether a face is too blurred to enroll. Tiny faces pass, since none is ever sharp."""
    if alignment.resolution(face) < TINY:
        return False
    return sharpness(grey_views([face], alignment, PORTRAIT)[0]) < LEAST_SHARPNESS


class Misfiled(NamedTuple):
    """A photo whose face is probably not the person whom its label names."""

    path: str
    person: str
    looks_like: str | None
    set_aside: bool  # `auto` and `sface` do not compare other faces with this one


@dataclass
class Mistakes:
    """What looks wrong in a gallery."""

    misfiled: list[Misfiled] = field(default_factory=list)
    lookalikes: list[tuple[str, str]] = field(default_factory=list)
    set_aside: set[int] = field(default_factory=set)  # the ids of labels


def mark_misfiled_faces(store: ModelStore, labels: Labels, profile: Profile | None) -> None:
    """Mark each face that is unlike the rest of its person, and plainly shows someone else.

    Left in the gallery, such a face would make that other person's photos too close to call.
    """
    resembled: dict[int, int] = {}
    sql = "SELECT id, person, face, vector FROM labels JOIN embeddings USING (face)"
    if profile and not profile.shortfall and (rows := store.run(sql)):
        with store.errors():
            vectors = profile.vectors(np.array([decode_embedding(*row[2:]) for row in rows]))
        people, owners, counts = np.unique(
            [row[1] for row in rows], return_inverse=True, return_counts=True
        )
        sums = np.zeros((len(people), vectors.shape[1]))
        np.add.at(sums, owners, vectors)
        like_own = np.vecdot(vectors, unit(sums[owners] - vectors))
        suspects = np.flatnonzero((counts[owners] > 1) & (like_own < profile.looks_like))
        means, closest = unit(sums), np.full(len(rows), -1)
        for some in map(list, batched(suspects, ROWS_AT_ONCE, strict=False)):
            like_others = vectors[some] @ means.T
            like_others[np.arange(len(some)), owners[some]] = -1
            needed = np.maximum(profile.looks_like, CLEAR_LEAD * like_own[some])
            closest[some] = np.where(like_others.max(1) >= needed, like_others.argmax(1), -1)
        keeps_a_face = np.bincount(owners, closest < 0) > 0
        for row in np.flatnonzero((closest >= 0) & keeps_a_face[owners]).tolist():
            resembled[rows[row][0]] = int(people[closest[row]])
    marked = store.run("SELECT id FROM labels WHERE resembles IS NOT NULL")
    for label_id in resembled.keys() | {label_id for (label_id,) in marked}:
        label = labels[label_id]
        resembles = None if label.forced else resembled.get(label_id)
        if labels.update(label._replace(resembles=resembles)):
            labels.changed_people.add(label.person)


def find_mistakes(store: ModelStore, people: set[int], profile: Profile) -> Mistakes:
    """Find these people's probably misfiled photos, and who may be enrolled under two names."""
    roster, found = store.roster(), Mistakes()
    positions = [position for position, person in enumerate(roster.ids) if person in people]
    if not positions:
        return found
    means = network.means(store.method(DEFAULT.spec, roster))

    for position in (each for each in positions if roster.photos[each] > 1):
        labels, paths, faces = zip(*store.gallery_faces(roster.ids[position]), strict=True)
        counted = set(network.counted_faces(faces, profile))
        vectors = profile.vectors(embeddings_of(faces))
        disagree = len(faces) == 2 and vectors[0] @ vectors[1] < profile.unrelated
        doubts = []
        for label, path, face, vector in zip(labels, paths, faces, vectors, strict=True):
            if face not in counted:
                found.set_aside.add(label)
            elif not disagree or any(each.forced for each in faces):
                continue
            likeness = means @ vector
            likeness[position] = -1
            is_other = face.misfiled or likeness.max() > profile.looks_like
            other = roster.names[likeness.argmax()] if is_other else None
            name = roster.names[position]
            doubts.append(Misfiled(path or "an image", name, other, face not in counted))
        found.misfiled += [d for d in doubts if d.looks_like or d.set_aside] or doubts

    pairs = set()
    for some in map(list, batched(positions, ROWS_AT_ONCE, strict=False)):
        for row, other_position in np.argwhere(means[some] @ means.T > profile.one_person).tolist():
            if other_position != some[row]:
                pairs.add((min(other_position, some[row]), max(other_position, some[row])))
    found.lookalikes = [(roster.names[a], roster.names[b]) for a, b in sorted(pairs)]
    return found
