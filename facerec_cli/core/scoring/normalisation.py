"""Put raw scores on common scales: deviations above a cohort, and nats."""

import math
from functools import cache

import numpy as np

from ..arrays import Array

DEVIATION_PRIOR = 2  # how many people of a cohort the usual deviation is worth


def t_norm(scores: Array, cohort: Array | None = None) -> tuple[Array, Array]:
    """Compare probes x people `scores`, whose usual deviation is 1, with each probe's cohort.

    That is its scores for the other people, unless a `cohort` is given. Returns each score's lead
    over the cohort's mean, and that lead in the cohort's own deviations. Alone, both are 0.
    """
    pool, own = (scores, 1) if cohort is None else (cohort, 0)
    count = pool.shape[1] - own
    total, squares = ((pool**n).sum(axis=1, keepdims=True) - own * scores**n for n in (1, 2))
    mean = total / max(count, 1)
    spread = np.maximum(squares - total * mean, 0) + DEVIATION_PRIOR
    lead = (scores - mean) * count / (count + 1)
    return lead, lead / np.sqrt(spread / (max(count - 1, 0) + DEVIATION_PRIOR))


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
