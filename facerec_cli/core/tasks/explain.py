"""Why a face got its answer: what the best person's photos can and cannot account for."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..linalg import unit_samples
from ..methods.auto.method import mean_embedding
from ..methods.base import ComponentView
from ..methods.classifiers.trimmed import Trimmed
from ..methods.classifiers.weighted import refitter
from ..methods.features.pixels import grey_views
from ..methods.features.texture import blur
from ..vision.sample import FaceSample
from .searcher import Searcher

HEIGHT = 80
COVER_SHARE = 0.55  # of a pixel's surroundings that must be outliers, for it to count as covered


class Explanation(NamedTuple):
    probe: Array
    reconstruction: Array
    covered: Array
    nearest: Array
    nearest_path: str
    components: list[ComponentView]


def explain(searcher: Searcher, face: FaceSample, album: dict[str, FaceSample]) -> Explanation:
    """`album` holds the best person's faces, by path."""
    alignment, paths = searcher.extractor.alignment, list(album)
    size = alignment.size_at(HEIGHT)
    probe, photos = (
        grey_views([face], alignment, size),
        grey_views(list(album.values()), alignment, size),
    )

    trimmed, y = Trimmed(), unit_samples(probe).reshape(1, -1)
    errors = trimmed.residuals(refitter(trimmed.fit([photos])["basis"], y), y, size)[0]
    trimmed_away = ~trimmed.pure(errors).reshape(size)
    faces = (searcher.extractor.embed(each) for each in (face, *album.values()))
    embeddings = np.array(
        [mean_embedding([f], alignment, searcher.extractor.profile)[0] for f in faces]
    )
    nearest = int((embeddings[1:] @ embeddings[0]).argmax())
    return Explanation(
        probe[0],
        probe[0] - errors.reshape(size) * np.linalg.norm(probe),
        blur(trimmed_away.astype(np.float32), 2.5) > COVER_SHARE,
        alignment.view(album[paths[nearest]], alignment.size_at(2 * HEIGHT)),
        paths[nearest],
        searcher.fitted.components(searcher.fitted.compare([face]), searcher.people),
    )
