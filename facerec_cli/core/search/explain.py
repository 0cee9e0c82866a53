"""Explain a face's score, with pictures of only those things that took part in it."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..linalg import unit_samples
from ..methods.auto import unit_vector
from ..methods.base import ComponentContribution
from ..methods.classifiers import Modular, Regression
from ..methods.features import GreyFeatures, Pixels, Texture, blur, grey_views
from ..methods.robust import Huber, Trimmed, refitter
from ..methods.stages import Classifier
from ..vision.alignment import Alignment
from ..vision.sample import FaceSample
from .searcher import Searcher

HEIGHT = 160  # of a panel, in pixels
PANELS = 5  # in an explanation; enrolled faces fill those that no regression needs
MOST_PHOTOS = 256  # of the best person, for the regressions
COVER_SHARE = 0.55  # of a pixel's surroundings that must be outliers, for it to count as covered


class Panel(NamedTuple):
    """One picture in an explanation."""

    caption: str
    pixels: Array  # from 0 to 255
    note: str = ""  # a second line under the caption
    marked: Array | None = None  # from 0 to 1, at any size: where to tint it


class Explanation(NamedTuple):
    panels: list[Panel]
    components: list[ComponentContribution]


def explain(searcher: Searcher, face: FaceSample, enrolled: dict[str, FaceSample]) -> Explanation:
    """Return the pictures and the score components that explain a face's match with a person.

    `enrolled` holds the gallery faces of the best-matching person, by the paths of their photos.
    """
    extractor, fitted = searcher.extractor, searcher.fitted
    alignment, profile = extractor.alignment, extractor.profile
    size, faces = alignment.size_at(HEIGHT), [extractor.embed(each) for each in enrolled.values()]
    panels = [Panel("probe", alignment.view(face, size))]
    for features, classifier in fitted.stages:
        if isinstance(features, GreyFeatures):
            some = faces[:: -(-len(faces) // MOST_PHOTOS)]
            panels += _regression_panels(features, classifier, face, some, alignment)

    probe, *photos = (unit_vector(each, alignment, profile) for each in (face, *faces))
    cosines, paths = np.array(photos) @ probe, list(enrolled)
    for n in np.argsort(-cosines)[: max(1, PANELS - len(panels))].tolist():
        caption = f"cosine {cosines[n]:.2f}" if profile else "their photo"
        panels.append(Panel(caption, alignment.view(faces[n], size), Path(paths[n]).name))
    return Explanation(panels, fitted.components(fitted.compare([face]), searcher.people))


def _regression_panels(
    features: GreyFeatures,
    classifier: Classifier,
    face: FaceSample,
    enrolled: list[FaceSample],
    alignment: Alignment,
) -> Iterator[Panel]:
    """Yield pictures of how well a regression fits the face, or none for other classifiers."""
    probe, photos = (grey_views(each, alignment, features.size) for each in ([face], enrolled))
    shown = grey_views([face], alignment, alignment.size_at(HEIGHT))[0]
    if (
        isinstance(classifier, Modular)
        and classifier.span == 1
        and isinstance(features, Pixels | Texture)
    ):
        state = classifier.fit([features.describe_enrolled({}, photos)])
        shares = classifier.explained(state, features.describe({}, probe))[0].reshape(
            classifier.grid
        )
        poor = np.clip(1 - 2 * shares / max(float(shares.max()), 1e-6), 0, 1)
        yield Panel("blocks that fit poorly", shown, marked=poor)
    elif isinstance(features, Pixels) and isinstance(classifier, Regression | Huber | Trimmed):
        described = features.describe({}, probe)
        y, basis = (
            unit_samples(described).reshape(1, -1),
            classifier.fit([features.describe({}, photos)])["basis"],
        )
        if isinstance(classifier, Trimmed):
            errors = classifier.residuals(refitter(basis, y), y, features.size)[0]
        elif isinstance(classifier, Huber):
            errors = classifier.residuals(refitter(basis, y), y)
        else:
            errors = y - y @ basis[0].T @ basis[0]
        level = probe.mean() * (features.norm == "zero-mean")
        residual = errors.reshape(features.size) * np.linalg.norm(probe - level)
        yield Panel("reconstruction", probe[0] - residual)
        yield Panel("residual", 2 * np.abs(residual))
        if isinstance(classifier, Trimmed):
            trimmed = (~classifier.pure(errors)).reshape(features.size).astype(np.float32)
            covered = blur(trimmed, features.size.height / 32) > COVER_SHARE
            yield Panel("set aside as covered", shown, marked=1.0 * covered)
