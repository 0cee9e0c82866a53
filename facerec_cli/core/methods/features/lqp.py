"""Local quantised patterns (Hussain, Napoléon and Jurie 2012): a disk of 7, split ternary."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...arrays import Array, Arrays, Size
from ...linalg import unit
from ..base import Gallery
from ..stages import Needs, image_size, setting
from .histograms import cell_histograms, codebook, nearest_word, neighbours, sample_albums
from .pixels import GreyFeatures

DISK = [
    (round(radius * math.sin(n * math.tau / count)), round(radius * math.cos(n * math.tau / count)))
    for radius, count in ((1.4, 8), (3, 16))
    for n in range(count)
]


@dataclass(frozen=True)
class Lqp(GreyFeatures):
    needs: ClassVar[Needs] = Needs(most_faces=10_000)
    size: Size = image_size(60, 50)
    cell: int = setting(10, 3, 128)
    tolerance: float = setting(5.0, 0, 255)
    codebook: int = setting(150, 2, 1_000)

    def fit(self, gallery: Gallery) -> Arrays:
        images = np.concatenate(sample_albums(gallery, self.size, people=40, photos=2))
        return {"words": codebook(self._halves(images).reshape(-1, len(DISK)), self.codebook)}

    def describe(self, state: Arrays, images: Array) -> Array:
        words = state["words"]
        codes = (nearest_word(self._halves(image[None])[:, 0], words) for image in images)
        return unit(np.array([cell_histograms(c, len(words), self.cell).ravel() for c in codes]))

    def _halves(self, images: Array) -> Array:
        """The ternary pattern as two binary ones: brighter, and darker."""
        differences = neighbours(images, DISK)
        return np.array([differences > self.tolerance, differences < -self.tolerance], np.float32)
