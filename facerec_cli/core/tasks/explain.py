"""Why a face got its answer: what the best person's photos can and cannot account for."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..linalg import unit_samples
from ..methods.auto.method import Auto, FittedAuto
from ..methods.classifiers.trimmed import Trimmed
from ..methods.classifiers.weighted import refitter
from ..methods.features.pixels import grey_views
from ..methods.features.texture import blur
from ..vision.sample import FaceSample
from .searcher import Searcher

HEIGHT = 80
COVER_SHARE = 0.55  # of a pixel's surroundings that must be outliers, for it to count as covered


class ComponentView(NamedTuple):
    component: str
    best_person: str
    z_score: float  # of the best person, in deviations above the others
    weight: float  # its share of the vote


class Explanation(NamedTuple):
    probe: Array
    reconstruction: Array
    covered: Array
    nearest: Array
    nearest_path: str
    components: list[ComponentView]


def explain(searcher: Searcher, face: FaceSample, album: dict[str, FaceSample]) -> Explanation:
    """`album` holds the best person's faces, by path."""
    alignment, paths = searcher.alignment, list(album)
    size = alignment.size_at(HEIGHT)
    probe, photos = (
        grey_views([face], alignment, size),
        grey_views(list(album.values()), alignment, size),
    )

    trimmed, y = Trimmed(), unit_samples(probe).reshape(1, -1)
    errors = trimmed.residuals(refitter(trimmed.fit([photos])["basis"], y), y, size)[0]
    trimmed_away = ~trimmed.pure(errors).reshape(size)
    describer = Auto(searcher.uses_network)
    embeddings = np.array(
        [describer.mean_embedding([each], alignment)[0] for each in (face, *album.values())]
    )
    nearest = int((embeddings[1:] @ embeddings[0]).argmax())
    return Explanation(
        probe[0],
        probe[0] - errors.reshape(size) * np.linalg.norm(probe),
        blur(trimmed_away.astype(np.float32), 2.5) > COVER_SHARE,
        alignment.view(album[paths[nearest]], alignment.size_at(2 * HEIGHT)),
        paths[nearest],
        _component_views(searcher, face),
    )


def _component_views(searcher: Searcher, face: FaceSample) -> list[ComponentView]:
    if not isinstance(searcher.matcher, FittedAuto):
        return []
    fused_scores = searcher.matcher.fused_scores(face)
    weights = fused_scores.weights[0] / fused_scores.weights[0].sum()
    votes = zip(
        fused_scores.components,
        fused_scores.best_people[0],
        fused_scores.z_scores[0],
        weights,
        strict=True,
    )
    return [
        ComponentView(name, searcher.people[best], float(z), float(w)) for name, best, z, w in votes
    ]
