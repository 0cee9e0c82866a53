"""The nearest gallery sample, by one of the chapter's measures (E11–E15)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...arrays import Array, Arrays
from ...linalg import TINY, owners, rows, unit
from ..stages import Classifier, choice


@dataclass(frozen=True)
class Nearest(Classifier):
    regresses: ClassVar[bool] = False
    fits_people_apart: ClassVar[bool] = True
    metric: str = choice("l2", "l1", "linf", "cosine")

    def fit(self, albums: Sequence[Array]) -> Arrays:
        samples = rows(np.concatenate(albums))
        starts = np.searchsorted(owners(albums), np.arange(len(albums)))
        return {"samples": unit(samples) if self.metric == "cosine" else samples, "starts": starts}

    def score(self, state: Arrays, x: Array) -> Array:
        nearest = np.minimum.reduceat(
            self._distances(state["samples"], rows(x)), state["starts"], 1
        )
        return -np.log(np.maximum(nearest, TINY))

    def _distances(self, w: Array, y: Array) -> Array:
        if self.metric == "l1":  # E11
            return np.array([np.abs(w - probe).sum(axis=1) for probe in y])
        if self.metric == "linf":  # E13
            return np.array([np.abs(w - probe).max(axis=1) for probe in y])
        if self.metric == "cosine":  # E15
            return 1 - unit(y) @ w.T
        squared = np.einsum("ij,ij->i", w, w) - 2 * y @ w.T + (y * y).sum(axis=1)[:, None]
        return np.sqrt(np.maximum(squared, 0))  # E12
