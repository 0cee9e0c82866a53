"""Look over a gallery for photos under the wrong person, and people under two names."""

from typing import NamedTuple

import numpy as np

from ...methods.lookup import DEFAULT
from ...parallel.threads import batched
from ...storage.model import ModelStore
from ...vision.profile import Profile
from ...vision.sample import embeddings_of


class Misfiled(NamedTuple):
    path: str
    person: str
    looks_like: str | None
    set_aside: bool  # outvoted by the person's other photos, so `auto` and `sface` ignore it


def review(
    store: ModelStore, changed: set[int], profile: Profile
) -> tuple[list[Misfiled], list[tuple[str, str]]]:
    """Of the people who changed. Needs a model with embeddings."""
    roster = store.roster()
    places = [place for place, person in enumerate(roster.ids) if person in changed]
    if not places:
        return [], []
    means = store.method(DEFAULT.spec, roster)["mean"]

    misfiled = []
    for place in (place for place in places if roster.photos[place] > 1):
        stored = {entry.sha256: (entry, face) for entry, face in store.faces(roster.ids[place])}
        entries, faces = zip(*stored.values(), strict=True)
        embeddings = embeddings_of(faces)
        x, outvoted = profile.vectors(embeddings), profile.outliers(embeddings)
        doubts = []
        for photo in np.flatnonzero(outvoted | (len(x) == 2 and x[0] @ x[1] < profile.unrelated)):
            likeness = means @ profile.mean_embedding(embeddings[photo, None])[0]
            likeness[place] = -1
            other = roster.names[likeness.argmax()] if likeness.max() > profile.looks_like else None
            doubts.append(
                Misfiled(entries[photo].path, roster.names[place], other, bool(outvoted[photo]))
            )
        misfiled += [d for d in doubts if d.looks_like or d.set_aside] or doubts

    twins = set()
    for batch in batched(places, 256):
        for row, twin in np.argwhere(means[batch] @ means.T > profile.one_person).tolist():
            if twin != batch[row]:
                twins.add((min(twin, batch[row]), max(twin, batch[row])))
    return misfiled, [(roster.names[a], roster.names[b]) for a, b in sorted(twins)]
