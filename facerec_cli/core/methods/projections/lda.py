"""Linear discriminant analysis (E7–E10), after PCA and regularised."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ...arrays import Array, Arrays
from ...linalg import best_ratio, owners
from ..stages import Needs, setting
from .pca import Pca


def discriminants(albums: Sequence[Array], dims: int, shrink: float) -> Array:
    x, means = np.concatenate(albums), np.array([album.mean(axis=0) for album in albums])
    own_mean = means[owners(albums)]
    between, within = own_mean - x.mean(axis=0), x - own_mean
    count = min(dims, len(albums) - 1)
    axes = best_ratio(between.T @ between, within.T @ within, count, shrink)  # E8
    return axes.astype(np.float32)


@dataclass(frozen=True)
class Lda(Pca):
    needs: ClassVar[Needs] = replace(Pca.needs, people=2, photos=2)
    shrink: float = setting(0.1, 1e-9, 1e3)

    def fit(self, albums: Sequence[Array]) -> Arrays:
        pca = Pca(dims=Pca.needs.most_faces, centred=self.centred)
        state = pca.fit(albums)
        axes = discriminants([pca.apply(state, album) for album in albums], self.dims, self.shrink)
        return {"mean": state["mean"], "axes": axes @ state["axes"]}
