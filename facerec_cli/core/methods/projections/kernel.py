"""PCA and LDA in the feature space of a kernel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ...arrays import Array, Arrays, single
from ...linalg import TINY, fix_signs, rows
from ..stages import Needs, choice, setting
from .lda import Lda, discriminants
from .pca import Pca, varied


def _squared_distances(a: Array, b: Array) -> Array:
    return np.maximum(np.vecdot(a, a)[:, None] - 2 * a @ b.T + np.vecdot(b, b), 0)


@dataclass(frozen=True)
class KernelPca(Pca):
    needs: ClassVar[Needs] = Needs(most_faces=3_000)
    kernel: str = choice("gaussian", "linear")
    width: float = setting(1.0, 0.01, 100)  # σ, in median distances between gallery faces

    def fit(self, albums: Sequence[Array]) -> Arrays:
        x = rows(np.concatenate(albums))
        spread = np.array(2 * self.width**2 * np.median(_squared_distances(x, x)) + TINY)
        k = self._kernel(x, x, spread).astype(np.float64)
        mean = k.mean(axis=0) * self.centred
        energy, vectors = np.linalg.eigh(k - mean - mean[:, None] + mean.mean())
        kept = np.flatnonzero(energy > max(1e-6 * energy[-1], 1e-5))[::-1][: self.dims]
        axes = varied(fix_signs(vectors.T[kept]) / np.sqrt(energy[kept])[:, None])
        if self.centred:
            axes -= axes.mean(axis=1, keepdims=True)  # this centres each probe's kernel row too
        return single(samples=x, spread=spread, mean=mean, axes=axes)

    def apply(self, state: Arrays, x: Array) -> Array:
        return super().apply(state, self._kernel(rows(x), state["samples"], state["spread"]))

    def _kernel(self, a: Array, b: Array, spread: Array) -> Array:
        return a @ b.T if self.kernel == "linear" else np.exp(-_squared_distances(a, b) / spread)


@dataclass(frozen=True)
class KernelLda(KernelPca):
    needs: ClassVar[Needs] = replace(Lda.needs, most_faces=KernelPca.needs.most_faces)
    shrink: float = setting(0.1, 1e-9, 1e3)

    def fit(self, albums: Sequence[Array]) -> Arrays:
        kpca = KernelPca(self.needs.most_faces, self.centred, self.kernel, self.width)
        state = kpca.fit(albums)
        axes = discriminants([kpca.apply(state, album) for album in albums], self.dims, self.shrink)
        return {**state, "axes": axes @ state["axes"]}
