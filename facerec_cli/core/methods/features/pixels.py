"""The image itself, as in the chapter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays import Array, Arrays, Size
from ...inputs.images import grey, rgb
from ...linalg import unit_samples
from ...vision.alignment import Alignment
from ...vision.sample import FaceSample
from ..base import Gallery
from ..stages import Features, choice, image_size


def grey_views(faces: Sequence[FaceSample], alignment: Alignment, size: Size) -> Array:
    """Faces x height x width, from 0 to 255."""
    return np.array([grey(alignment.view(face, size)) for face in faces])


@dataclass(frozen=True)
class GreyFeatures(Features):
    """Features that are a function of the grey image in the gallery's alignment.

    Write `describe`, which takes faces x height x width, from 0 to 255.
    """

    size: Size = image_size(30, 25)

    def extract(self, state: Arrays, faces: Sequence[FaceSample], alignment: Alignment) -> Array:
        return self.describe(state, grey_views(faces, alignment, self.size))

    def album(self, state: Arrays, gallery: Gallery, place: int) -> Array:
        images = grey_views(gallery.album(place), gallery.alignment, self.size)
        return self.describe_album(state, images)

    def describe(self, state: Arrays, images: Array) -> Array:
        raise NotImplementedError

    def describe_album(self, state: Arrays, images: Array) -> Array:
        return self.describe(state, images)


@dataclass(frozen=True)
class Pixels(GreyFeatures):
    norm: str = choice("unit", "zero-mean", "none")

    @property
    def is_image(self) -> bool:
        return True

    def describe(self, state: Arrays, images: Array) -> Array:
        if self.norm == "none":
            return images / 255
        if self.norm == "zero-mean":
            images = images - images.mean(axis=(1, 2), keepdims=True)
        return unit_samples(images)


@dataclass(frozen=True)
class Colour(Features):
    """Red, green and blue, each at unit norm (E46). A grey image is the same in all three."""

    size: Size = image_size(30, 25)

    @property
    def is_image(self) -> bool:
        return True

    def extract(self, state: Arrays, faces: Sequence[FaceSample], alignment: Alignment) -> Array:
        images = np.array([rgb(alignment.view(face, self.size)) for face in faces])
        return images / np.maximum(np.linalg.norm(images, axis=(1, 2), keepdims=True), 1e-6)
