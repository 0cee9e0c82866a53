"""Trimmed linear regression classification (E56–E62): set the covered pixels aside and refit."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...arrays import Array
from ...linalg import TINY, closeness
from ..stages import choice, setting
from .weighted import Refit, Reweighted

MAD_TO_SIGMA = 0.6745


def median(magnitudes: Array) -> Array:
    """Along the last axis. Of an even number, the upper of the middle two."""
    middle = magnitudes.shape[-1] // 2
    return np.partition(magnitudes, middle, axis=-1)[..., middle, None]


def hampel(deviations: Array, typical: Array) -> Array:
    """E56: deviations from the centre, in robust units, given their `typical` (median) size."""
    return np.abs(deviations) / (np.maximum(typical, 1e-7) / MAD_TO_SIGMA)


@dataclass(frozen=True)
class Trimmed(Reweighted):
    needs_image: ClassVar[bool] = True
    cutoff: float = setting(2.24, 0.5, 1e9)
    steps: int = setting(2, 1, 50)
    start: str = choice("trimmed", "plain")  # the fit whose errors show which pixels are pure

    def judge(self, refit: Refit, y: Array, shape: tuple[int, ...]) -> Array:
        if self.start == "trimmed":
            return closeness(self.residuals(refit, y, shape)[1])
        errors = refit(np.ones((1, y.shape[1]), np.float32))  # E59
        pure = hampel(errors, np.median(np.abs(errors), -1, keepdims=True)) < self.cutoff  # E60
        errors = pure * refit(pure.astype(np.float32))  # E62
        return closeness(np.vecdot(errors, errors))  # E61

    def stabilise(self, scores: Array) -> Array:
        """Fisher's z, for a residual that is measured against the fit and not the probe."""
        return np.arcsinh(np.exp(scores))

    def residuals(self, refit: Refit, y: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """The errors of the best fit, and its misfit."""
        best, least = y, np.array(np.inf, np.float32)
        for start in _starts(shape):
            errors = refit(start)
            for _ in range(self.steps):  # least trimmed squares on half the pixels
                errors = refit(_better_half(errors))
            misfit = _misfit(errors, y)
            best = np.where((misfit < least)[..., None], errors, best)
            least = np.minimum(misfit, least)
        errors = refit(self.pure(best).astype(np.float32))  # E62
        misfit = _misfit(errors, y)
        # Where the cover came back in with the refit, the trimmed fit stands.
        return np.where((misfit < 2 * least)[..., None], errors, best), np.minimum(misfit, least)

    def pure(self, errors: Array) -> Array:
        return hampel(errors, median(np.abs(errors))) < self.cutoff  # E60


def _starts(shape: tuple[int, ...]) -> Array:
    """The whole face, and each half of it: one of them is likely to miss the cover."""
    down, across = np.indices(shape)[:2]
    top, left = down < shape[0] / 2, across < shape[1] / 2
    return np.array([top | ~top, top, ~top, left, ~left], np.float32).reshape(5, 1, -1)


def _better_half(errors: Array) -> Array:
    size = np.abs(errors)
    return (size <= median(size)).astype(np.float32)


def _misfit(errors: Array, y: Array) -> Array:
    """Trimmed error over the fit's own energy: β = 0 fits a dark cover, but explains nothing."""
    kept = _better_half(errors)
    error, fit = kept * errors, kept * (y - errors)
    return (np.vecdot(error, error) + TINY) / (np.vecdot(fit, fit) + TINY)
