"""Fine detail with the lighting divided out."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array, Arrays, Size
from ...deferred import cv2
from ..stages import image_size, setting
from .pixels import GreyFeatures


def blur(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def sharpness(portrait: Array) -> float:
    """Fine detail over coarse, in the middle of a face that is 64 pixels high."""
    fine, coarse = ((portrait - blur(portrait, sigma))[10:-10, 10:-10].std() for sigma in (1.5, 6))
    return float(fine / (coarse + 1e-6))


@dataclass(frozen=True)
class Texture(GreyFeatures):
    size: Size = image_size(64, 56)
    sigma: float = setting(1.5, 0.3, 20)

    @property
    def is_image(self) -> bool:
        return True

    def describe(self, state: Arrays, images: Array) -> Array:
        return np.array([self._detail(image) for image in images])

    def _detail(self, image: Array) -> Array:
        light = np.log(np.maximum(image, 0) + 2)  # lighting multiplies, so its log subtracts
        detail = light - blur(light, self.sigma)
        return np.tanh(detail / np.sqrt(blur(detail * detail, 2 * self.sigma) + 1e-5))
