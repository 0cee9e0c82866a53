"""Make raw scores comparable between probes and between people.

T-norm compares each score with the same probe's scores for the other people: its cohort. The result
is in nats: a given stranger scores above s against a given person about once in eˢ times.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ..arrays import Array


class ImpostorPrior(NamedTuple):
    """What strangers score, known beforehand, and how many people in a cohort each is worth."""

    mean: float
    deviation: float
    mean_weight: float
    deviation_weight: float


def cohort(scores: Array, prior: ImpostorPrior) -> tuple[Array, Array]:
    """For each probe, the mean and deviation of its scores for everyone but the best person."""
    others = scores.shape[1] - 1
    best = scores.max(axis=1, keepdims=True)
    total = scores.sum(axis=1, keepdims=True, dtype=float) - best
    mean = (total + prior.mean_weight * prior.mean) / (others + prior.mean_weight)
    spread = ((scores - mean) ** 2).sum(axis=1, keepdims=True) - (best - mean) ** 2
    spread = np.maximum(spread, 1e-12) + prior.deviation_weight * prior.deviation**2
    return mean, np.sqrt(spread / (max(others - 1, 0) + prior.deviation_weight))


def nats_of(z: Array) -> Array:
    """Minus the log of the share of a normal curve that lies above `z` deviations."""
    grid, nats = _normal_tail()  # evenly spaced, so `np.interp` would search it for nothing
    steps = np.clip((z - grid[0]) * ((len(grid) - 1) / (grid[-1] - grid[0])), 0, len(grid) - 1)
    below = np.fmin(steps, len(grid) - 2).astype(np.intp)
    return nats.take(below) + (steps - below) * np.diff(nats).take(below)


def deviations_of(nats: Array) -> Array:
    """The inverse of `nats_of`."""
    return np.interp(nats, *_normal_tail()[::-1])


@cache
def _normal_tail() -> tuple[Array, Array]:
    z = np.linspace(-7, 37, 881)
    return z, -np.log([math.erfc(value / math.sqrt(2)) / 2 for value in z])
