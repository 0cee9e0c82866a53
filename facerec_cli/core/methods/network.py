"""The method `sface`, which is also all of `auto` on photos: the network's calibrated cosine."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..arrays import Array, Arrays, nest, part_of
from ..parallel.threads import Workers
from ..scoring.centroids import Centroids, person_centroids
from ..scoring.cosines import Cosines, CosineScorer
from ..vision.profile import Profile
from ..vision.sample import FaceSample, embeddings_of
from .base import ComponentView, FittedMethod, Gallery, State


def counted_faces(album: Sequence[FaceSample], profile: Profile | None) -> list[FaceSample]:
    """One person's faces, without those that show someone else."""
    if not profile:
        return list(album)
    outliers = profile.outliers(embeddings_of(album))
    return [
        face for face, outlier in zip(album, outliers, strict=True) if face.forced or not outlier
    ]


def fit(gallery: Gallery, workers: Workers, earlier: State | None = None) -> State:
    """Everyone's centroids, sorted by owner. Unchanged people keep those of the `earlier` state."""
    profile, old = gallery.profile, earlier or State()
    assert profile

    def centroids(place: int) -> Centroids:
        album = counted_faces(gallery.album(place), profile)
        faces = Centroids.of_faces(embeddings_of(album), profile)
        found = person_centroids(faces, np.array([face.forced for face in album]), profile)
        return Centroids(*(array.astype(np.float32) for array in found))  # as they are stored

    changed = [place for place in range(len(gallery.people)) if place not in old.unchanged]
    parts = list(workers.progress(workers.map(centroids, changed), "Fitting people", len(changed)))
    owners = [np.full(len(part.lengths), place) for place, part in zip(changed, parts, strict=True)]
    if old.unchanged:
        before, new_place = old.arrays["owners"], np.full(old.arrays["owners"].max() + 1, -1)
        new_place[list(old.unchanged.values())] = list(old.unchanged)
        kept = new_place[before] >= 0
        parts.append(Centroids(**part_of(old.arrays, "centroids")).pick(kept))
        owners.append(new_place[before][kept])
    if not parts:
        return State()
    order = np.argsort(np.concatenate(owners), kind="stable")
    stored = Centroids.joined(parts).pick(order)._asdict()
    return State({**nest(centroids=stored), "owners": np.concatenate(owners)[order]})


def scorer(profile: Profile, arrays: Arrays) -> CosineScorer:
    """In double precision, so that the size of a batch cannot change a rounded score."""
    centroids = Centroids(**{k: a.astype(float) for k, a in part_of(arrays, "centroids").items()})
    extra = np.diff(arrays["owners"], prepend=-1) == 0
    means = centroids.pick(~extra) if extra.any() else centroids
    return CosineScorer(profile, means, centroids.pick(extra), arrays["owners"][extra])


def means(arrays: Arrays) -> Array:
    """People x width: everyone's mean embedding, from the arrays that `fit` returned."""
    return arrays["centroids.vectors"][np.diff(arrays["owners"], prepend=-1) != 0]


def load(gallery: Gallery, state: State) -> FittedMethod[Cosines]:
    assert gallery.profile
    cosines = scorer(gallery.profile, state.arrays)
    return FittedMethod(
        partial(_compare, cosines),
        cosines.calibrate,
        cosines.threshold,
        partial(_components, cosines),
        ceiling=partial(_ceiling, cosines),
        reads_pixels=False,
        caveat=gallery.profile.shortfall,
    )


def _ceiling(cosines: CosineScorer, faces: Sequence[FaceSample], people: list[int]) -> Array:
    return cosines.ceiling(embeddings_of(faces), people)


def _compare(cosines: CosineScorer, faces: Sequence[FaceSample]) -> Cosines:
    return cosines.compare(embeddings_of(faces))


def _components(cosines: CosineScorer, raw: Cosines, people: list[str]) -> list[ComponentView]:
    nats: Array = cosines.calibrate(raw)[0]
    best = int(nats.argmax())
    cosine = raw.extras[0, cosines.owners == best].max(initial=raw.means[0, best])
    usual, floor = cosines.bars(raw, best)
    remark = f"cosine {cosine:.2f}; ruling out strangers takes {usual:.2f}, relatives {floor:.2f}"
    return [ComponentView("network", people[best], float(nats[best]), remark)]
