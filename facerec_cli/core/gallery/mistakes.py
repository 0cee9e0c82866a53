"""Look through a gallery for faces under the wrong person, and for one person under two names."""

from dataclasses import dataclass, field
from itertools import batched
from typing import NamedTuple

import numpy as np

from ..linalg import unit
from ..methods import network
from ..methods.lookup import DEFAULT
from ..storage.faces import decode_embedding
from ..storage.labels import Labels
from ..storage.model import ModelStore
from ..vision.profile import Profile
from ..vision.sample import embeddings_of
from .selection import CLEAR_LEAD

ROWS_AT_ONCE = 256  # that are compared with everyone in one product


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
    """Find these people's misfiled photos, and the others who look like the same person."""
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
