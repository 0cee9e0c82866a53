"""The cosine to each person's mean, which for embeddings beats their best single photo."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...arrays import Array, Arrays
from ...linalg import LEAST_ERROR, rows, unit
from ..stages import Classifier, Needs


@dataclass(frozen=True)
class MeanCosine(Classifier):
    needs: ClassVar[Needs] = Needs(most_faces=10_000_000)
    regresses: ClassVar[bool] = False
    fits_people_apart: ClassVar[bool] = True

    def fit(self, albums: Sequence[Array]) -> Arrays:
        return {"centres": unit(np.array([rows(album).mean(axis=0) for album in albums]))}

    def score(self, state: Arrays, x: Array) -> Array:
        return unit(rows(x)) @ state["centres"].T

    def stabilise(self, scores: Array) -> Array:
        """Fisher's z of the cosine."""
        return np.arctanh(np.clip(scores, LEAST_ERROR - 1, 1 - LEAST_ERROR))
