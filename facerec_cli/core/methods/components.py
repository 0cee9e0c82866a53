"""Fit and score the three regressions of `auto`, and measure the traits that weigh them.

Each person's template is fitted from their own faces alone, so any set of templates can be stacked
and scored together. A portrait is a face as an aligned grey image of the size `PORTRAIT`.
"""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Arrays, Size, nest, part_of
from ..inputs.images import resize
from ..linalg import stack_named, unit
from ..vision.alignment import Alignment
from ..vision.sample import FaceSample
from .classifiers import Modular, Regression
from .features import Gradients, GreyFeatures, Pixels, Texture, grey_views, sharpness
from .stages import Classifier

COMMON_GRADIENTS = Path(__file__).with_name("common_gradients.npy")
PORTRAIT = Size(64, 56)
THUMBNAIL = Size(48, 42)
RANK = 12  # the most dimensions of one person's subspace
TINY = 28  # a face with fewer rows than this is compared at its own resolution
MINUTE = 16  # with fewer rows than this, the fusion weighs the components differently again
COARSE_HEIGHTS = np.array([10, 14, 19, 25])  # a tiny face in a photo gets the nearest of these


class Component(NamedTuple):
    """One regression: the features that it compares, and its classifier."""

    features: GreyFeatures
    classifier: Classifier


COMPONENTS = {
    "texture": Component(Texture(), Modular(rank=RANK)),
    "gradients": Component(Gradients(shift=2.6), Regression(penalty=0.02, rank=2 * RANK)),
    "pixels": Component(Pixels(norm="zero-mean"), Regression(penalty=0.02, rank=RANK)),
}

type Stacked = dict[str, Arrays]  # each component's classifier, fitted to the same people


@cache
def _common_gradients() -> Array:
    """Load an orthonormal basis of the gradient features that all faces share."""
    return np.load(COMMON_GRADIENTS)


def _remove_common_gradients(gradients: Array) -> Array:
    """Project out the directions that all faces share, which leaves what tells people apart."""
    return gradients - gradients @ _common_gradients().T @ _common_gradients()


def resized(images: Array, size: Size) -> Array:
    """Resize each of several images."""
    return np.array([resize(image, size) for image in images])


def _describe(
    component: str, describe: Callable[[Arrays, Array], Array], portraits: Array
) -> Array:
    """Compute one component's features, with its `describe` function for probes or galleries."""
    samples = describe({}, resized(portraits, COMPONENTS[component].features.size))
    return _remove_common_gradients(samples) if component == "gradients" else samples


def fit_person(portraits: Array) -> Arrays:
    """Fit one person's template. It keeps thumbnails, to be refitted for tiny probes."""
    states = {
        name: classifier.fit([_describe(name, features.describe_enrolled, portraits)])
        for name, (features, classifier) in COMPONENTS.items()
    }
    thumbnails = np.clip(resized(portraits[:RANK], THUMBNAIL).round(), 0, 255).astype(np.uint8)
    half_precision = {name: array.astype(np.float16) for name, array in nest(**states).items()}
    return {**half_precision, "thumbnails": thumbnails}


def portraits(faces: Sequence[FaceSample], alignment: Alignment) -> Array:
    """Return the grey images that the regressions start from, as faces x height x width."""
    return grey_views(faces, alignment, PORTRAIT)


def _gradients(portraits: Array) -> Array:
    """Compute the gradient features, with what all faces share still in them."""
    features = COMPONENTS["gradients"].features
    return features.describe({}, resized(portraits, features.size))


def mean_gradients(portraits: Array) -> Array:
    """Summarise faces as one unit vector, which stands in for an embedding without a network."""
    return unit(_remove_common_gradients(_gradients(portraits)).mean(axis=0))


def image_traits(portraits: Array) -> Arrays:
    """Measure the mean traits of faces x height x width `portraits`: one probe, or one person."""
    cells = portraits.reshape(len(portraits), 8, 8, -1, 8).std(axis=(2, 4))
    common_share = np.linalg.norm(_gradients(portraits) @ _common_gradients().T, axis=1)
    return {
        "sharpness": np.asarray(np.mean([sharpness(portrait) for portrait in portraits])),
        "facelike": np.asarray(common_share.mean()),  # from 0 to 1: how like faces in general
        "blank": np.asarray(np.mean(cells < 1)),  # the share of the face that is flat
    }


def probe_traits(portrait: Array, rows: float) -> Arrays:
    """Measure a probe's traits. `rows` is the face's height in its own image, in pixels."""
    sizes = {"tiny": np.array(1.0 * (rows < TINY)), "minute": np.array(1.0 * (rows < MINUTE))}
    return image_traits(portrait[None]) | sizes


def coarse_size(face: FaceSample, alignment: Alignment) -> Size | None:
    """Choose the resolution to which the gallery is reduced for a tiny face. Others get None."""
    height = alignment.resolution(face)
    if height >= TINY:
        return None
    if alignment.takes_whole(face):
        return face.size
    return alignment.size_at(int(COARSE_HEIGHTS[np.abs(COARSE_HEIGHTS - height).argmin()]))


def coarsened(person: Arrays, size: Size) -> Arrays:
    """Refit a person's template from their thumbnails, reduced to this `size`."""
    return fit_person(resized(resized(person["thumbnails"].astype(np.float32), size), PORTRAIT))


def stack(people: Sequence[Arrays]) -> Stacked:
    """Join several people's templates, so that each component scores them in one product."""
    templates = {}
    for name, (_, classifier) in COMPONENTS.items():
        axis = classifier.people_axis
        joined = stack_named([part_of(person, name) for person in people])
        templates[name] = {
            key: np.ascontiguousarray(np.moveaxis(array.squeeze(axis + 1), 0, axis), np.float32)
            for key, array in joined.items()
        }
    return templates


def score(templates: Stacked, portraits: Array) -> Arrays:
    """Return each component's probes x people scores, as logs to even out easy and hard faces."""
    closeness = {
        name: classifier.score(templates[name], _describe(name, features.describe, portraits))
        for name, (features, classifier) in COMPONENTS.items()
    }
    return {name: np.log(np.maximum(x, 0) + 0.02, dtype=float) for name, x in closeness.items()}
