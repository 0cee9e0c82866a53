"""Linear and kernel maps between the features and the classifier.

E-numbers are the equations of Chou, Yang and Huang 2016.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..arrays import Array, Arrays, single
from ..errors import UnfitError
from ..linalg import (
    TINY,
    fix_signs,
    generalised_eigenvectors,
    leave_one_out_coefficients,
    limit_rank,
    owners,
    rows,
    span,
)
from .stages import Needs, Projection, choice, setting


@dataclass(frozen=True)
class Pca(Projection):
    """Principal component analysis (E1–E6)."""

    dims: int = setting(400, 1, 5_000)
    centred: bool = True

    def for_regression(self) -> Pca:
        return replace(self, centred=False)

    def fit(self, by_person: Sequence[Array]) -> Arrays:
        """Find the mean and the leading principal axes of all the gallery's samples."""
        x = rows(np.concatenate(by_person))
        mean = x.mean(axis=0) * self.centred  # E1
        return {"mean": mean, "axes": require_axes(span(x - mean, self.dims)[1])}  # E2–E4

    def apply(self, state: Arrays, x: Array) -> Array:
        return (rows(x) - state["mean"]) @ state["axes"].T  # E5


@dataclass(frozen=True)
class Ipcr(Projection):
    """Improved principal component regression (E28–E29): PCA without its first components."""

    drop: int = setting(1, 0, 100)  # n of E28: these components mostly follow the lighting
    centre: str = choice("none", "gallery")  # E29 subtracts the gallery's mean

    def fit(self, by_person: Sequence[Array]) -> Arrays:
        state = Pca(self.needs.most_faces, centred=self.centre == "gallery").fit(by_person)
        return {**state, "axes": require_axes(state["axes"][self.drop :])}  # E28

    def apply(self, state: Arrays, x: Array) -> Array:
        return Pca().apply(state, x)  # E29


def require_axes(axes: Array) -> Array:
    """Return the axes of a projection, or raise `UnfitError` if there are none."""
    if not len(axes):
        raise UnfitError("the gallery's photos leave the projection no direction; add photos")
    return axes


def discriminant_axes(by_person: Sequence[Array], dims: int, shrink: float) -> Array:
    """Return the axes with the largest ratio of between-person to within-person scatter."""
    x = np.concatenate(by_person)
    means = np.array([samples.mean(axis=0) for samples in by_person])
    own_mean = means[owners(by_person)]
    between, within = own_mean - x.mean(axis=0), x - own_mean
    count = min(dims, len(by_person) - 1)
    axes = generalised_eigenvectors(between.T @ between, within.T @ within, count, shrink)  # E8
    return axes.astype(np.float32)


@dataclass(frozen=True)
class Lda(Pca):
    """Linear discriminant analysis (E7–E10), regularised and applied after PCA."""

    needs: ClassVar[Needs] = replace(Pca.needs, people=2, photos=2)
    shrink: float = setting(0.1, 1e-9, 1e3)

    def fit(self, by_person: Sequence[Array]) -> Arrays:
        """Find the discriminant axes within the span of the gallery's samples."""
        pca = Pca(dims=Pca.needs.most_faces, centred=self.centred)
        state = pca.fit(by_person)
        reduced = [pca.apply(state, samples) for samples in by_person]
        axes = discriminant_axes(reduced, self.dims, self.shrink)
        return {"mean": state["mean"], "axes": axes @ state["axes"]}


def _squared_distances(a: Array, b: Array) -> Array:
    """Return the squared distance between each row of `a` and each row of `b`."""
    return np.maximum(np.vecdot(a, a)[:, None] - 2 * a @ b.T + np.vecdot(b, b), 0)


@dataclass(frozen=True)
class KernelPca(Pca):
    """PCA in the feature space of a kernel."""

    needs: ClassVar[Needs] = Needs(most_faces=3_000)
    kernel: str = choice("gaussian", "linear")
    width: float = setting(1.0, 0.01, 100)  # σ, in median distances between gallery faces

    def fit(self, by_person: Sequence[Array]) -> Arrays:
        """Find the leading eigenvectors of the gallery's kernel matrix, and keep its samples."""
        x = rows(np.concatenate(by_person))
        bandwidth = np.array(2 * self.width**2 * np.median(_squared_distances(x, x)) + TINY)
        k = self._kernel(x, x, bandwidth).astype(np.float64)
        mean = k.mean(axis=0) * self.centred
        eigenvalues, vectors = np.linalg.eigh(k - mean - mean[:, None] + mean.mean())
        kept = np.flatnonzero(eigenvalues > max(1e-6 * eigenvalues[-1], 1e-5))[::-1][: self.dims]
        axes = require_axes(fix_signs(vectors.T[kept]) / np.sqrt(eigenvalues[kept])[:, None])
        if self.centred:
            axes -= axes.mean(axis=1, keepdims=True)  # this centres each probe's kernel row too
        return single(samples=x, spread=bandwidth, mean=mean, axes=axes)

    def apply(self, state: Arrays, x: Array) -> Array:
        return super().apply(state, self._kernel(rows(x), state["samples"], state["spread"]))

    def _kernel(self, a: Array, b: Array, bandwidth: Array) -> Array:
        return a @ b.T if self.kernel == "linear" else np.exp(-_squared_distances(a, b) / bandwidth)


@dataclass(frozen=True)
class KernelLda(KernelPca):
    """Kernel PCA, followed by regularised LDA."""

    needs: ClassVar[Needs] = replace(Lda.needs, most_faces=KernelPca.needs.most_faces)
    shrink: float = setting(0.1, 1e-9, 1e3)

    def fit(self, by_person: Sequence[Array]) -> Arrays:
        """Find the discriminant axes among the gallery's kernel principal components."""
        kpca = KernelPca(self.needs.most_faces, self.centred, self.kernel, self.width)
        state = kpca.fit(by_person)
        reduced = [kpca.apply(state, samples) for samples in by_person]
        axes = discriminant_axes(reduced, self.dims, self.shrink)
        return {**state, "axes": axes @ state["axes"]}


PERSON_RANK = 16  # the most dimensions of one person, as in the classifiers' default


def reduce_to_span(by_person: Sequence[Array]) -> tuple[Array, list[Array]]:
    """Return a basis of the gallery's span, and each person's samples in its coordinates."""
    by_person = [rows(limit_rank(samples, PERSON_RANK)) for samples in by_person]
    basis = require_axes(span(np.concatenate(by_person))[1])
    return basis, [samples @ basis.T for samples in by_person]


def within_error(by_person: Sequence[Array]) -> Array:
    """Return the within-person error matrix (E42).

    Each sample is regressed on its person's other samples. With itself among them, the error would
    be zero.
    """
    errors = np.concatenate(
        [x - leave_one_out_coefficients(x) @ x for x in by_person if len(x) > 1]
    )
    return errors.T @ errors / len(errors)


def between_error(by_person: Sequence[Array]) -> Array:
    """Return the between-person error matrix (E41).

    It is the sum over people of (I − H) S (I − H), where S is the scatter of all samples and H is
    the person's projector. Their own samples add nothing to that.
    """
    x = np.concatenate(by_person).astype(np.float64)
    scatter = x.T @ x
    subspace_bases = [span(samples)[1] for samples in by_person]
    q = np.concatenate(subspace_bases)
    qs = q @ scatter
    pieces = np.split(qs, np.cumsum([len(basis) for basis in subspace_bases])[:-1])
    hsh = q.T @ np.concatenate([p @ b.T @ b for p, b in zip(pieces, subspace_bases, strict=True)])
    return (len(by_person) * scatter - q.T @ qs - qs.T @ q + hsh) / (len(x) * (len(by_person) - 1))


@dataclass(frozen=True)
class Urc(Projection):
    """Unitary regression (E32–E36): keeps the directions with the least within-person error."""

    needs: ClassVar[Needs] = replace(Projection.needs, photos=2)
    keep: float = setting(0.95, 0.01, 1)

    def fit(self, by_person: Sequence[Array]) -> Arrays:
        """Keep the share `keep` of the axes, starting with the least within-person error."""
        basis, by_person = reduce_to_span(by_person)
        least_error_first = np.linalg.eigh(within_error(by_person))[1].T  # E36
        count = max(1, round(self.keep * len(basis)))
        return {"axes": fix_signs(least_error_first[:count]) @ basis}


@dataclass(frozen=True)
class Ldrc(Projection):
    """Linear discriminant regression (E37–E45): maximises between- over within-person error."""

    needs: ClassVar[Needs] = replace(Projection.needs, people=2, photos=2)
    keep: float = setting(0.5, 0.01, 1)
    dims: int = setting(5_000, 1, 5_000)
    shrink: float = setting(0.1, 1e-9, 1e3)

    def fit(self, by_person: Sequence[Array]) -> Arrays:
        """Find the axes with the greatest ratio of between-person to within-person error."""
        basis, by_person = reduce_to_span(by_person)
        count = min(self.dims, max(1, round(self.keep * len(basis))))
        between, within = between_error(by_person), within_error(by_person)
        axes = generalised_eigenvectors(between, within, count, self.shrink)  # E45
        return {"axes": axes.astype(np.float32) @ basis}
