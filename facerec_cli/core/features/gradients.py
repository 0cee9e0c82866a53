"""Blurred maps of edge directions, which forgive pose and loose alignment."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ..arrays import Array, Arrays, Size
from ..linalg import rows, unit
from ..stages import image_size
from .pixels import GreyFeatures

DIRECTIONS = 8
STEP = 5
SIGMA = 3.6


@cache
def _pooling(length: int) -> Array:
    """Blurring and then sampling every STEP pixels, as one matrix. Symmetric, for mirroring."""
    count = max(2, round(length / STEP))
    centres = (np.arange(count) - (count - 1) / 2) * STEP + (length - 1) / 2
    weights = np.exp(-0.5 * ((np.arange(length) - centres[:, None]) / SIGMA) ** 2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@dataclass(frozen=True)
class Gradients(GreyFeatures):
    size: Size = image_size(56, 48)

    def describe(self, state: Arrays, images: Array) -> Array:
        down, across = np.gradient(np.sqrt(np.maximum(images, 0)), axis=(1, 2))
        direction = np.arctan2(down, across)[:, None] * np.float32(DIRECTIONS / (2 * np.pi))
        away = np.abs(direction - np.arange(-3, 5, dtype=np.float32)[:, None, None])
        share = np.maximum(1 - np.minimum(away, DIRECTIONS - away), 0)
        edges = share * np.sqrt(down * down + across * across)[:, None]
        pooled = rows(np.sqrt(_pooling(images.shape[1]) @ edges @ _pooling(images.shape[2]).T))
        return unit(pooled - pooled.mean(axis=1, keepdims=True))

    def describe_album(self, state: Arrays, images: Array) -> Array:
        return self.describe(state, np.concatenate([images, images[:, :, ::-1]]))
