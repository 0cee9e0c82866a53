"""Classifiers with a closed form: nearest neighbours and linear regressions.

E-numbers are the equations of Chou, Yang and Huang 2016.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..arrays import Array, Arrays, Size, single
from ..errors import FacerecError
from ..linalg import (
    LEAST_ERROR,
    TINY,
    limit_rank,
    neg_log_residual,
    owners,
    rows,
    span,
    stack,
    stack_named,
    unit,
)
from .stages import Classifier, Needs, choice, setting


@dataclass(frozen=True)
class Nearest(Classifier):
    """The nearest gallery sample, by one of the chapter's measures (E11–E15)."""

    regresses: ClassVar[bool] = False
    fits_people_apart: ClassVar[bool] = True
    metric: str = choice("l2", "l1", "linf", "cosine")

    def fit(self, by_person: Sequence[Array]) -> Arrays:
        """Keep every gallery sample, and the row at which each person's samples start."""
        samples = rows(np.concatenate(by_person))
        starts = np.searchsorted(owners(by_person), np.arange(len(by_person)))
        return {"samples": unit(samples) if self.metric == "cosine" else samples, "starts": starts}

    def score(self, state: Arrays, x: Array) -> Array:
        """Return minus the log of each probe's distance to each person's nearest sample."""
        distances = self._distances(state["samples"], rows(x))
        nearest = np.minimum.reduceat(distances, state["starts"], axis=1)
        return -np.log(np.maximum(nearest, TINY))

    def _distances(self, w: Array, y: Array) -> Array:
        """Return the distance from each probe `y` to each gallery sample `w`."""
        if self.metric == "l1":  # E11
            return np.array([np.abs(w - probe).sum(axis=1) for probe in y])
        if self.metric == "linf":  # E13
            return np.array([np.abs(w - probe).max(axis=1) for probe in y])
        if self.metric == "cosine":  # E15
            return 1 - unit(y) @ w.T
        squared = np.einsum("ij,ij->i", w, w) - 2 * y @ w.T + (y * y).sum(axis=1)[:, None]
        return np.sqrt(np.maximum(squared, 0))  # E12


@dataclass(frozen=True)
class MeanCosine(Classifier):
    """The cosine to each person's mean. For embeddings it beats their best single photo."""

    needs: ClassVar[Needs] = Needs(most_faces=10_000_000)
    regresses: ClassVar[bool] = False
    fits_people_apart: ClassVar[bool] = True

    def fit(self, by_person: Sequence[Array]) -> Arrays:
        return {"centres": unit(np.array([rows(samples).mean(axis=0) for samples in by_person]))}

    def score(self, state: Arrays, x: Array) -> Array:
        return unit(rows(x)) @ state["centres"].T

    def stabilise(self, scores: Array) -> Array:
        """Return Fisher's z of the cosine."""
        return np.arctanh(np.clip(scores, LEAST_ERROR - 1, 1 - LEAST_ERROR))


def rank_setting() -> Any:
    """Declare the setting that limits the dimensions of each person's subspace.

    The default leaves room beyond the nine that span nearly all lighting of a face.
    """
    return setting(16, 1, 200)


def subspace_bases(by_person: Sequence[Array], rank: int) -> Array:
    """Return the basis Q of each person's projector H = QᵀQ (E22).

    The result is people x rank x features, padded with zeros.
    """
    return Regression(rank=rank).fit(by_person)["basis"]


def coefficients(basis: Array, y: Array) -> Array:
    """Project probes onto every person's basis at once, giving probes x people x rank."""
    return (y @ basis.reshape(-1, basis.shape[2]).T).reshape(len(y), *basis.shape[:2])


@dataclass(frozen=True)
class Regressor(Classifier):
    """A classifier whose score is minus the log of a residual, for a probe of unit norm."""

    fits_people_apart: ClassVar[bool] = True

    def stabilise(self, scores: Array) -> Array:
        """Return Fisher's z of the correlation between the probe and its fit."""
        correlation = np.sqrt(-np.expm1(-2 * np.abs(scores)))
        return scores + np.sign(scores) * np.log1p(correlation)


@dataclass(frozen=True)
class Regression(Regressor):
    """Linear regression classification (E16–E23), and its ridge form (E26–E27)."""

    penalty: float = setting(0.0, 0, 1e3)  # λ of E26, for samples of unit norm
    rank: int = rank_setting()

    def fit(self, by_person: Sequence[Array]) -> Arrays:
        return {"basis": stack([self._basis(samples) for samples in by_person])}

    def _basis(self, samples: Array) -> Array:
        """Return an orthonormal basis of one person's samples, shrunk by the ridge penalty."""
        # A person who spanned all the features would fit anyone.
        rank = min(self.rank, max(1, samples[0].size // 2))
        singular_values, basis = span(limit_rank(unit(rows(samples)), rank))
        if not len(basis):
            return np.zeros((1, basis.shape[1]), basis.dtype)
        # E27 leaves λ/(s² + λ) of each component in the residual, so fold the rest into Q.
        remaining = self.penalty / (singular_values**2 + self.penalty)
        return basis * np.sqrt(1 - remaining**2)[:, None]

    def score(self, state: Arrays, x: Array) -> Array:
        """Return minus the log of each probe's residual in each person's subspace."""
        explained = coefficients(state["basis"], unit(rows(x)))
        return neg_log_residual(1 - np.einsum("npr,npr->np", explained, explained))  # E23


EPSILON = 1e-6  # ε of E51 and E55


def _channels_first(x: Array, leading: int) -> Array:
    """Flatten the images that follow the `leading` axes, and move their channels to the front.

    A grey image is one channel.
    """
    count = x.shape[leading + 2] if x.ndim > leading + 2 else 1
    return np.ascontiguousarray(np.moveaxis(x.reshape(*x.shape[:leading], -1, count), -1, 0))


@dataclass(frozen=True)
class Generalised(Regressor):
    """Generalised linear regression (E46–E55): one β for all colour channels."""

    needs_image: ClassVar[bool] = True
    fuzziness: float = setting(2.0, 0.1, 20)  # t of E55
    rank: int = rank_setting()

    def fit(self, by_person: Sequence[Array]) -> Arrays:
        """Compute each person's basis and its Gram matrix, channel by channel."""
        basis = subspace_bases(by_person, self.rank)
        x = _channels_first(basis.reshape(*basis.shape[:2], *by_person[0].shape[1:]), 2)
        return {"x": x, "gram": x.astype(np.float64) @ x.swapaxes(2, 3)}

    def score(self, state: Arrays, x: Array) -> Array:
        """Express the grades as minus the log of a residual. On grey images this equals `lrc`."""
        grade, residual = self.grades(state, x)
        return np.log((grade + TINY) / (1 - grade + TINY)) / self.fuzziness - np.log(residual)

    def grades(self, state: Arrays, x: Array) -> tuple[Array, Array]:
        """Return the membership grades (E55) as probes x people, and each probe's mean residual."""
        y, gram = _channels_first(x, 1), state["gram"]
        moments = np.array([coefficients(*pair) for pair in zip(state["x"], y, strict=True)])
        ridge = 1e-9 * np.eye(gram.shape[-1])

        def distances(alpha: Array) -> Array:
            """Return |ŷ − y| for the β of E54, as channels x probes x people."""
            weighted = np.einsum("kn,kpij->npij", alpha, gram) + ridge
            beta = np.linalg.solve(weighted, np.einsum("kn,knpi->npi", alpha, moments)[..., None])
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


FLAT_BLOCK = 1e-4  # of the mean block's energy; everyone would fit a flatter one perfectly


@dataclass(frozen=True)
class Modular(Regressor):
    """Regression block by block, so that a cover spoils only its own (Naseem et al. 2010).

    The image is a grid of cells, and a block is `span` x `span` cells. Inner products are taken
    once for each cell and summed for each block, so overlapping blocks cost no more.
    """

    needs_image: ClassVar[bool] = True
    people_axis: ClassVar[int] = 1
    grid: Size = setting(Size(8, 7), 1, 32)
    span: int = setting(1, 1, 32)
    penalty: float = setting(0.1, 0, 1e3)
    rank: int = rank_setting()

    def __post_init__(self) -> None:
        if self.span > min(self.grid):
            raise FacerecError(f"span={self.span} does not fit in grid={self.grid}; lower it")

    def fit(self, by_person: Sequence[Array]) -> Arrays:
        """Fit each person's blocks, and stack the results with the people on the second axis."""
        parts = stack_named([self._fit_person(limit_rank(own, self.rank)) for own in by_person])
        return {name: np.ascontiguousarray(part.swapaxes(0, 1)) for name, part in parts.items()}

    def _fit_person(self, samples: Array) -> Arrays:
        """Return a person's cells, and the maps that regress each zero-mean block on them."""
        cells = self._split_into_cells(samples)  # cells x photos x pixels
        precise = cells.astype(np.float64)
        totals = self._sum_over_blocks(precise.sum(axis=2)) / np.sqrt(cells.shape[2] * self.span**2)
        gram = self._sum_over_blocks(precise @ precise.swapaxes(1, 2))
        gram = gram - totals[:, :, None] * totals[:, None]  # as if each block had zero mean
        energy = np.einsum("bii->bi", gram)
        scale = np.where(energy > FLAT_BLOCK * energy.mean() + 1e-12, energy, np.inf) ** -0.5
        eigenvalues, axes = np.linalg.eigh(gram * scale[:, :, None] * scale[:, None])
        eigenvalues = np.where(eigenvalues > 1e-7, eigenvalues, np.inf)
        gain = np.sqrt((1 - (self.penalty / (eigenvalues + self.penalty)) ** 2) / eigenvalues)
        whiten = scale[:, :, None] * axes * gain[:, None]  # turns inner products into Qy
        offset = np.einsum("bi,bij->bj", totals, whiten)
        return single(cells=cells, whiten=whiten, offset=offset)

    def explained(self, state: Arrays, x: Array) -> tuple[Array, Array]:
        """Return the share of each block that each person explains, and which blocks count.

        The first is blocks x people x probes. The second is blocks x probes, and is false where a
        block is flat.
        """
        cells = self._split_into_cells(x)
        count, people, rank, pixels = state["cells"].shape
        root_of_area = np.float32(np.sqrt(pixels * self.span**2))
        totals = self._sum_over_blocks(cells.sum(axis=2)) / root_of_area
        energy = self._sum_over_blocks((cells * cells).sum(axis=2)) - totals**2
        usual_energy = np.maximum(energy.mean(axis=0), (totals**2).mean(axis=0))
        is_textured = energy > FLAT_BLOCK * usual_energy + 1e-12
        cell_products = state["cells"].reshape(count, -1, pixels) @ cells.swapaxes(1, 2)
        products = self._sum_over_blocks(cell_products)
        fit = state["whiten"].swapaxes(2, 3) @ products.reshape(-1, people, rank, len(x))
        fit -= state["offset"][..., None] * totals[:, None, None]
        fit_energy = np.einsum("bprn,bprn->bpn", fit, fit)
        return fit_energy / np.where(is_textured, energy, np.inf)[:, None], is_textured

    def score(self, state: Arrays, x: Array) -> Array:
        """Return the mean of minus the log residual, over the blocks that are not flat."""
        share, is_textured = self.explained(state, x)
        return (neg_log_residual(1 - share).sum(axis=0) / np.maximum(is_textured.sum(axis=0), 1)).T

    def _split_into_cells(self, images: Array) -> Array:
        """Cut the middle of each image into the grid, giving cells x images x pixels."""
        down, across = self.grid
        height, width = images.shape[1] // down, images.shape[2] // across
        if min(height, width) < 1:
            raise FacerecError(f"grid={self.grid} has more cells than the image has pixels")
        top, left = images.shape[1] % down // 2, images.shape[2] % across // 2
        inner = images[:, top : top + down * height, left : left + across * width]
        split = inner.reshape(len(images), down, height, across, -1)
        return split.transpose(1, 3, 0, 2, 4).reshape(down * across, len(images), -1)

    def _sum_over_blocks(self, by_cell: Array) -> Array:
        """Add up the values of the cells in each block. The first axis runs over them."""
        grid = by_cell.reshape(*self.grid, -1)
        down, across = (side - self.span + 1 for side in self.grid)
        strips = sum((grid[n : n + down] for n in range(1, self.span)), grid[:down])
        blocks = sum((strips[:, n : n + across] for n in range(1, self.span)), strips[:, :across])
        return blocks.reshape(-1, *by_cell.shape[1:])
