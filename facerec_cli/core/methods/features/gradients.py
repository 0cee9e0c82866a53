"""Blurred maps of edge directions, which forgive pose and loose alignment."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ...arrays import Array, Arrays, Size
from ...linalg import rows, unit
from ..stages import image_size, setting
from .pixels import GreyFeatures

DIRECTIONS = 8
STEP = 5
SIGMA = 3.6


@cache
def _pooling(length: int, shift: float) -> Array:
    """Blurring and then sampling every STEP pixels, as one matrix."""
    count = max(2, round(length / STEP))
    centres = (np.arange(count) - (count - 1) / 2) * STEP + (length - 1) / 2 + shift
    weights = np.exp(-0.5 * ((np.arange(length) - centres[:, None]) / SIGMA) ** 2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _edges(images: Array) -> Array:
    """Images x directions x height x width: each gradient, split between its two nearest."""
    down, across = np.gradient(np.sqrt(np.maximum(images, 0)), axis=(1, 2))
    direction = np.arctan2(down, across)[:, None] * np.float32(DIRECTIONS / (2 * np.pi))
    away = np.abs(direction - np.arange(-3, 5, dtype=np.float32)[:, None, None])
    share = np.maximum(1 - np.minimum(away, DIRECTIONS - away), 0)
    return share * np.sqrt(down * down + across * across)[:, None]


def _pooled(edges: Array, down: float = 0, across: float = 0) -> Array:
    height, width = edges.shape[2:]
    pooled = rows(np.sqrt(_pooling(height, down) @ edges @ _pooling(width, across).T))
    return unit(pooled - pooled.mean(axis=1, keepdims=True))


@dataclass(frozen=True)
class Gradients(GreyFeatures):
    size: Size = image_size(56, 48)
    shift: float = setting(0.0, 0, 8)  # pixels

    def describe(self, state: Arrays, images: Array) -> Array:
        return _pooled(_edges(images))

    def describe_album(self, state: Arrays, images: Array) -> Array:
        """Each photo also stands mirrored, and moved by `shift` in four directions."""
        edges, s = _edges(np.concatenate([images, images[:, :, ::-1]])), self.shift
        moves = dict.fromkeys([(0.0, 0.0), (s, 0), (-s, 0), (0, s), (0, -s)])
        return np.concatenate([_pooled(edges, *move) for move in moves])
