"""Least squares with a weight for each pixel, for many people and probes at once.

Arrays here are people x probes x pixels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays import Array, Arrays
from ...linalg import rows, unit
from .lrc import Regressor, bases, rank_setting

CHUNK = 120_000  # values worked on at once, so that they stay in the processor's cache

Refit = Callable[[Array], Array]  # from weights to the residuals y − Xβ


@dataclass(frozen=True)
class Reweighted(Regressor):
    """A regression that looks at its own residuals and fits again."""

    rank: int = rank_setting()

    def fit(self, albums: Sequence[Array]) -> Arrays:
        return {"basis": bases(albums, self.rank)}

    def judge(self, refit: Refit, y: Array, shape: tuple[int, ...]) -> Array:
        """People x probes, for probes `y` that were of this `shape` before they were flattened."""
        raise NotImplementedError

    def score(self, state: Arrays, x: Array) -> Array:
        y, basis = unit(rows(x)), state["basis"]
        step = max(1, CHUNK // y.size)
        parts = [
            self.judge(refitter(basis[start : start + step], y), y, x.shape[1:])
            for start in range(0, len(basis), step)
        ]
        return np.concatenate(parts).T


def refitter(basis: Array, y: Array) -> Refit:
    people, rank, pixels = basis.shape
    pairs = (basis[:, :, None] * basis[:, None]).reshape(people, -1, pixels).swapaxes(1, 2)
    steady = 1e-6 * np.eye(rank, dtype=np.float32)  # padding and heavy trimming leave XᵀWX singular

    def refit(weights: Array) -> Array:
        gram = (weights @ pairs).reshape(people, -1, rank, rank) + steady
        beta = np.linalg.solve(gram, ((weights * y) @ basis.swapaxes(1, 2))[..., None])
        return y - beta[..., 0] @ basis

    return refit
