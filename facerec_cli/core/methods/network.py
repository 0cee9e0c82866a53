"""Score faces by the network's calibrated cosine. This is `sface`, and `auto` on photos."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..arrays import Array, Arrays, nest, part_of
from ..parallel.threads import Workers
from ..scoring.cosines import Centroids, Cosines, CosineScorer, person_centroids
from ..vision.profile import Profile
from ..vision.sample import FaceSample, embeddings_of
from .base import ComponentContribution, FittedMethod, Gallery, State


def counted_faces(faces: Sequence[FaceSample], profile: Profile | None) -> list[FaceSample]:
    """Drop a person's misfiled faces, and the outliers that the user has not forced."""
    if not profile:
        return list(faces)
    faces = [face for face in faces if not face.misfiled]
    outliers = profile.outliers(embeddings_of(faces))
    return [
        face for face, outlier in zip(faces, outliers, strict=True) if face.forced or not outlier
    ]


def fit(gallery: Gallery, workers: Workers, earlier: State | None = None) -> State:
    """Compute everyone's centroids, and reuse those of unchanged people from the `earlier` state.

    The centroids are stored in the order of their owners, with each person's mean first.
    """
    profile, old = gallery.profile, earlier or State()
    assert profile

    def fit_person(person: int) -> Centroids:
        samples = counted_faces(gallery.faces_of(person), profile)
        faces = Centroids.of_faces(embeddings_of(samples), profile)
        found = person_centroids(faces, np.array([face.forced for face in samples]), profile)
        return Centroids(*(array.astype(np.float32) for array in found))  # as they are stored

    changed = [person for person in range(len(gallery.people)) if person not in old.unchanged]
    parts = list(workers.progress(workers.map(fit_person, changed), "Fitting people", len(changed)))
    owners = [np.full(len(part.lengths), n) for n, part in zip(changed, parts, strict=True)]
    if old.unchanged:
        old_owners = old.arrays["owners"]
        new_index = np.full(old_owners.max() + 1, -1)
        new_index[list(old.unchanged.values())] = list(old.unchanged)
        kept = new_index[old_owners] >= 0
        parts.append(Centroids(**part_of(old.arrays, "centroids")).pick(kept))
        owners.append(new_index[old_owners][kept])
    if not parts:
        return State()
    order = np.argsort(np.concatenate(owners), kind="stable")
    stored = Centroids.joined(parts).pick(order)._asdict()
    return State({**nest(centroids=stored), "owners": np.concatenate(owners)[order]})


def scorer(profile: Profile, arrays: Arrays) -> CosineScorer:
    """Build a scorer from `fit`'s arrays. Double precision keeps batch size from moving a score."""
    centroids = Centroids(**{k: a.astype(float) for k, a in part_of(arrays, "centroids").items()})
    extra = np.diff(arrays["owners"], prepend=-1) == 0  # all but the first of each person
    means = centroids.pick(~extra) if extra.any() else centroids
    return CosineScorer(profile, means, centroids.pick(extra), arrays["owners"][extra])


def means(arrays: Arrays) -> Array:
    """Return everyone's mean embedding, as people x width, from the arrays that `fit` returned."""
    return arrays["centroids.vectors"][np.diff(arrays["owners"], prepend=-1) != 0]


def load(gallery: Gallery, state: State) -> FittedMethod[Cosines]:
    """Make the method ready to score faces, from the state that `fit` returned."""
    assert gallery.profile
    cosines = scorer(gallery.profile, state.arrays)
    return FittedMethod(
        partial(_compare, cosines),
        cosines.calibrate,
        cosines.threshold,
        partial(_explain, cosines),
        reads_pixels=False,
        caveat=gallery.profile.shortfall,
    )


def _compare(cosines: CosineScorer, faces: Sequence[FaceSample]) -> Cosines:
    """Compute the cosines of the faces with every centroid."""
    return cosines.compare(embeddings_of(faces))


def _explain(cosines: CosineScorer, raw: Cosines, people: list[str]) -> list[ComponentContribution]:
    """Describe the first probe's best cosine, and the cosines that it had to reach."""
    nats: Array = cosines.calibrate(raw)[0]
    best = int(nats.argmax())
    cosine = raw.extras[0, cosines.owners == best].max(initial=raw.means[0, best])
    usual, floor = cosines.required_cosines(raw, best)
    remark = f"cosine {cosine:.2f}; ruling out strangers takes {usual:.2f}, relatives {floor:.2f}"
    return [ComponentContribution("network", people[best], float(nats[best]), remark)]
