"""Look over a gallery for photos under the wrong person, and people under two names."""

from typing import NamedTuple

import numpy as np

from ...linalg import unit
from ...methods.auto.nuisance import mean_embedding_of
from ...methods.features.embedding import SAME_PERSON, outliers
from ...parallel.threads import batched
from ...storage.model import ModelStore

ONE_PERSON = 0.55  # the cosine between two people's centres
UNRELATED = 0.2  # between someone's only two photos


class Misfiled(NamedTuple):
    path: str
    person: str
    looks_like: str | None
    set_aside: bool  # outvoted by the person's other photos, so `auto` and `sface` ignore it


def review(store: ModelStore, changed: set[int]) -> tuple[list[Misfiled], list[tuple[str, str]]]:
    """Of the people who changed. Needs a model with embeddings."""
    roster = store.roster()
    places = [place for place, person in enumerate(roster.ids) if person in changed]
    if not places:
        return [], []
    centres = store.method("auto", roster)["centre"]

    misfiled = []
    for place in (place for place in places if roster.photos[place] > 1):
        stored = {entry.sha256: (entry, face) for entry, face in store.faces(roster.ids[place])}
        entries, faces = zip(*stored.values(), strict=True)
        x = unit(np.array([face["embedding"] for face in faces]))
        outvoted = outliers(x)
        doubts = []
        for photo in np.flatnonzero(outvoted | (len(x) == 2 and x[0] @ x[1] < UNRELATED)):
            likeness = centres @ mean_embedding_of(x[photo, None])[0]
            likeness[place] = -1
            other = roster.names[likeness.argmax()] if likeness.max() > SAME_PERSON + 0.05 else None
            doubts.append(
                Misfiled(entries[photo].path, roster.names[place], other, bool(outvoted[photo]))
            )
        misfiled += [d for d in doubts if d.looks_like or d.set_aside] or doubts

    twins = set()
    for batch in batched(places, 256):
        for row, twin in np.argwhere(centres[batch] @ centres.T > ONE_PERSON).tolist():
            if twin != batch[row]:
                twins.add((min(twin, batch[row]), max(twin, batch[row])))
    return misfiled, [(roster.names[a], roster.names[b]) for a, b in sorted(twins)]
