"""Linear regression classification (E16–E23), and its ridge form (E26–E27)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ...arrays import Array, Arrays
from ...linalg import closeness, condense, rows, span, stack, unit
from ..stages import Classifier, setting


def rank_setting() -> Any:
    """The most dimensions that one person gets. Nine span nearly all lighting of a face."""
    return setting(16, 1, 200)


def bases(albums: Sequence[Array], rank: int) -> Array:
    """People x rank x features: Q of each person's projector H = QᵀQ (E22), padded with zeros."""
    return Regression(rank=rank).fit(albums)["basis"]


def coefficients(basis: Array, y: Array) -> Array:
    """Probes x people x rank, in one matrix product."""
    return (y @ basis.reshape(-1, basis.shape[2]).T).reshape(len(y), *basis.shape[:2])


@dataclass(frozen=True)
class Regressor(Classifier):
    """A classifier whose score is minus the log of a residual, for a probe of unit norm."""

    fits_people_apart: ClassVar[bool] = True

    def stabilise(self, scores: Array) -> Array:
        """Fisher's z of the correlation between the probe and its fit."""
        correlation = np.sqrt(-np.expm1(-2 * np.abs(scores)))
        return scores + np.sign(scores) * np.log1p(correlation)


@dataclass(frozen=True)
class Regression(Regressor):
    penalty: float = setting(0.0, 0, 1e3)  # λ of E26, for samples of unit norm
    rank: int = rank_setting()

    def fit(self, albums: Sequence[Array]) -> Arrays:
        return {"basis": stack([self._basis(album) for album in albums])}

    def _basis(self, album: Array) -> Array:
        # A person who spanned all the features would fit anyone.
        rank = min(self.rank, max(1, album[0].size // 2))
        strengths, basis = span(condense(unit(rows(album)), rank))
        if not len(basis):
            return np.zeros((1, basis.shape[1]), basis.dtype)
        # E27 leaves λ/(s² + λ) of each component in the residual, so fold the rest into Q.
        left = self.penalty / (strengths**2 + self.penalty)
        return basis * np.sqrt(1 - left**2)[:, None]

    def score(self, state: Arrays, x: Array) -> Array:
        explained = coefficients(state["basis"], unit(rows(x)))
        return closeness(1 - np.einsum("npr,npr->np", explained, explained))  # E23
