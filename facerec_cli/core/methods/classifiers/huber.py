"""Robust linear regression classification (E24–E25), with Huber's loss read per pixel."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...linalg import closeness
from ..stages import choice, setting
from .weighted import Refit, Reweighted


@dataclass(frozen=True)
class Huber(Reweighted):
    # γ of E25, in the probe's RMS. Scaled by the residuals instead, it would take the lit half
    # of a shadowed face for outliers.
    gamma: float = setting(0.6, 0.001, 1e9)
    iterations: int = setting(5, 1, 200)
    measure: str = choice("loss", "distance")  # of a fit: the sum of E25, or the norm of E23

    def residuals(self, refit: Refit, y: Array) -> Array:
        gamma = self.gamma / y.shape[1] ** 0.5
        errors = refit(np.ones((1, y.shape[1]), np.float32))
        for _ in range(self.iterations):
            errors = refit(gamma / np.maximum(np.abs(errors), gamma))  # ρ'(e) / e
        return errors

    def judge(self, refit: Refit, y: Array, shape: tuple[int, ...]) -> Array:
        size = np.abs(self.residuals(refit, y))
        if self.measure == "distance":
            return closeness(np.vecdot(size, size))
        inner = np.minimum(size, self.gamma / y.shape[1] ** 0.5)
        return closeness(np.vecdot(inner, 2 * size - inner))  # 2γ times the sum of E25
