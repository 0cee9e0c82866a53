"""Generalised linear regression classification (E46–E55): one β for all colour channels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...arrays import Array, Arrays
from ...linalg import LEAST_ERROR, TINY
from ..stages import setting
from .lrc import Regressor, bases, coefficients, rank_setting

EPSILON = 1e-6


def _channels(x: Array, leading: int) -> Array:
    """Channels x ... x pixels. A grey image is one channel."""
    count = x.shape[leading + 2] if x.ndim > leading + 2 else 1
    return np.ascontiguousarray(np.moveaxis(x.reshape(*x.shape[:leading], -1, count), -1, 0))


@dataclass(frozen=True)
class Generalised(Regressor):
    needs_image: ClassVar[bool] = True
    fuzziness: float = setting(2.0, 0.1, 20)  # t of E55
    rank: int = rank_setting()

    def fit(self, albums: Sequence[Array]) -> Arrays:
        basis = bases(albums, self.rank)
        x = _channels(basis.reshape(*basis.shape[:2], *albums[0].shape[1:]), 2)
        return {"x": x, "gram": x.astype(np.float64) @ x.swapaxes(2, 3)}

    def score(self, state: Arrays, x: Array) -> Array:
        """The grade as minus the log of a residual, which for a grey image is that of `lrc`."""
        grade, residual = self.grades(state, x)
        return np.log((grade + TINY) / (1 - grade + TINY)) / self.fuzziness - np.log(residual)

    def grades(self, state: Arrays, x: Array) -> tuple[Array, Array]:
        """Probes x people membership grades (E55), and each probe's mean residual."""
        y, gram = _channels(x, 1), state["gram"]
        moments = np.array([coefficients(*pair) for pair in zip(state["x"], y, strict=True)])
        steady = 1e-9 * np.eye(gram.shape[-1])

        def distances(alpha: Array) -> Array:
            """Channels x probes x people: |ŷ − y| for the β of E54."""
            left = np.einsum("kn,kpij->npij", alpha, gram) + steady
            beta = np.linalg.solve(left, np.einsum("kn,knpi->npi", alpha, moments)[..., None])
            fit = (gram[:, None] @ beta)[..., 0] - 2 * moments
            squared = (y * y).sum(axis=2)[..., None] + (fit * beta[..., 0]).sum(axis=3)
            return np.sqrt(np.maximum(squared, LEAST_ERROR))

        r = distances(np.ones(y.shape[:2])).sum(axis=2)  # E49, E50
        alpha = r.sum(axis=0) / (r + EPSILON)  # E51
        residuals = distances(alpha)
        d = alpha[..., None] * residuals
        relative = d / (d.mean(axis=2, keepdims=True) + EPSILON)
        grade = (1 / (1 + relative**self.fuzziness)).mean(axis=0)  # E55
        return grade, residuals.mean(axis=(0, 2))[:, None]
