"""Local binary patterns (Ahonen, Hadid and Pietikäinen 2006): uniform patterns, cell histograms."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array, Arrays, Size
from ..stages import image_size, setting
from .histograms import RING, cell_histograms, neighbours
from .pixels import GreyFeatures

_patterns = np.arange(256, dtype=np.uint8)
_uniform = np.bitwise_count(_patterns ^ (_patterns << 1 | _patterns >> 7)) <= 2
BIN_OF_PATTERN = np.cumsum(_uniform) * _uniform  # 58 uniform patterns; the others share bin 0


@dataclass(frozen=True)
class Lbp(GreyFeatures):
    size: Size = image_size(64, 56)
    cell: int = setting(8, 3, 128)

    def describe(self, state: Arrays, images: Array) -> Array:
        patterns = np.packbits(neighbours(images, RING) >= 0, axis=-1)[..., 0]
        return cell_histograms(BIN_OF_PATTERN[patterns], 59, self.cell)
