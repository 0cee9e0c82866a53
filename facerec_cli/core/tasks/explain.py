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
from ..vision.sample import Face
from .searcher import Searcher

HEIGHT = 80
COVER_SHARE = 0.55  # of a pixel's surroundings that must be outliers, for it to count as covered


class Opinion(NamedTuple):
    expert: str
    favourite: str
    standing: float  # of the best person, in deviations above the others
    weight: float  # its share of the vote


class Explanation(NamedTuple):
    probe: Array
    reconstruction: Array
    covered: Array
    nearest: Array
    nearest_path: str
    opinions: list[Opinion]


def explain(searcher: Searcher, face: Face, album: dict[str, Face]) -> Explanation:
    """`album` holds the best person's faces, by path."""
    frame, paths = searcher.frame, list(album)
    size = frame.size_at(HEIGHT)
    probe, photos = grey_views([face], frame, size), grey_views(list(album.values()), frame, size)

    trimmed, y = Trimmed(), unit_samples(probe).reshape(1, -1)
    errors = trimmed.residuals(refitter(trimmed.fit([photos])["basis"], y), y, size)[0]
    outliers = ~trimmed.pure(errors).reshape(size)
    describer = Auto(searcher.uses_network)
    gists = np.array([describer.gist([each], frame)[0] for each in (face, *album.values())])
    nearest = int((gists[1:] @ gists[0]).argmax())
    return Explanation(
        probe[0],
        probe[0] - errors.reshape(size) * np.linalg.norm(probe),
        blur(outliers.astype(np.float32), 2.5) > COVER_SHARE,
        frame.view(album[paths[nearest]], frame.size_at(2 * HEIGHT)),
        paths[nearest],
        _opinions(searcher, face),
    )


def _opinions(searcher: Searcher, face: Face) -> list[Opinion]:
    if not isinstance(searcher.matcher, FittedAuto):
        return []
    verdict = searcher.matcher.verdict(face)
    weights = verdict.weights[0] / verdict.weights[0].sum()
    votes = zip(verdict.experts, verdict.favourites[0], verdict.standings[0], weights, strict=True)
    return [Opinion(name, searcher.people[best], float(z), float(w)) for name, best, z, w in votes]
