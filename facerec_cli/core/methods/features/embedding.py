"""The SFace network's embedding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...arrays import Array, Arrays
from ...linalg import unit
from ...vision.alignment import Alignment
from ...vision.embedder import embed
from ...vision.sample import FaceSample
from ..stages import Features, Needs

SAME_PERSON = 0.4  # a cosine that two photos of different people seldom reach
DIFFERENT_PEOPLE = 0.33  # and one that a photo seldom fails to reach with its person's others


def outliers(embeddings: Array) -> Array:
    """Which of a person's photos look like someone else than the rest of them."""
    x = unit(embeddings)
    if len(x) < 3:
        return np.zeros(len(x), bool)
    rest = x.sum(axis=0) - x
    agreement = (np.vecdot(rest, rest) - (len(x) - 1)) / ((len(x) - 1) * (len(x) - 2))
    return (np.vecdot(x, unit(rest)) < DIFFERENT_PEOPLE) & (agreement > SAME_PERSON)


@dataclass(frozen=True)
class Embedding(Features):
    needs: ClassVar[Needs] = Needs(most_faces=10_000_000)
    uses_network: ClassVar[bool] = True

    def extract(self, state: Arrays, faces: Sequence[FaceSample], alignment: Alignment) -> Array:
        return np.array([embed(face, alignment) for face in faces])

    def album(self, state: Arrays, faces: Sequence[FaceSample], alignment: Alignment) -> Array:
        embeddings = self.extract(state, faces, alignment)
        return embeddings[~outliers(embeddings)]
