"""Regression block by block (Naseem, Togneri and Bennamoun 2010), so a cover spoils only its own.

The image is a grid of cells, and a block is `span` x `span` cells. Inner products are taken once
for each cell and summed for each block, so overlapping blocks cost nothing more.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...arrays import Array, Arrays, Size, single
from ...errors import FacerecError
from ...linalg import closeness, condense, stack_named
from ..stages import setting
from .lrc import Regressor, rank_setting

FLAT = 1e-4  # of the image's mean energy in a block; everyone would fit such a block perfectly


@dataclass(frozen=True)
class Modular(Regressor):
    needs_image: ClassVar[bool] = True
    people_axis: ClassVar[int] = 1
    grid: Size = setting(Size(8, 7), 1, 32)
    span: int = setting(1, 1, 32)
    penalty: float = setting(0.1, 0, 1e3)
    rank: int = rank_setting()

    def __post_init__(self) -> None:
        if self.span > min(self.grid):
            raise FacerecError(f"span={self.span} does not fit in grid={self.grid}; lower it")

    def fit(self, albums: Sequence[Array]) -> Arrays:
        parts = stack_named([self._fit_person(condense(album, self.rank)) for album in albums])
        return {name: np.ascontiguousarray(part.swapaxes(0, 1)) for name, part in parts.items()}

    def _fit_person(self, album: Array) -> Arrays:
        cells = self._cells(album)  # cells x photos x pixels
        wide = cells.astype(np.float64)
        totals = self._blocks(wide.sum(axis=2)) / np.sqrt(cells.shape[2] * self.span**2)
        gram = self._blocks(wide @ wide.swapaxes(1, 2)) - totals[:, :, None] * totals[:, None]
        energy = np.einsum("bii->bi", gram)
        scale = np.where(energy > FLAT * energy.mean() + 1e-12, energy, np.inf) ** -0.5
        strength, axes = np.linalg.eigh(gram * scale[:, :, None] * scale[:, None])
        strength = np.where(strength > 1e-7, strength, np.inf)
        gain = np.sqrt((1 - (self.penalty / (strength + self.penalty)) ** 2) / strength)
        whiten = scale[:, :, None] * axes * gain[:, None]  # turns inner products into Qy
        offset = np.einsum("bi,bij->bj", totals, whiten)
        return single(cells=cells, whiten=whiten, offset=offset)

    def explained(self, state: Arrays, x: Array) -> tuple[Array, Array]:
        """Blocks x people x probes: the share of each that a person explains; and which count."""
        cells = self._cells(x)
        count, people, rank, pixels = state["cells"].shape
        totals = self._blocks(cells.sum(axis=2)) / np.float32(np.sqrt(pixels * self.span**2))
        energy = self._blocks((cells * cells).sum(axis=2)) - totals**2
        varied = energy > FLAT * np.maximum(energy.mean(axis=0), (totals**2).mean(axis=0)) + 1e-12
        products = self._blocks(state["cells"].reshape(count, -1, pixels) @ cells.swapaxes(1, 2))
        fit = state["whiten"].swapaxes(2, 3) @ products.reshape(-1, people, rank, len(x))
        fit -= state["offset"][..., None] * totals[:, None, None]
        share = np.einsum("bprn,bprn->bpn", fit, fit) / np.where(varied, energy, np.inf)[:, None]
        return share, varied

    def score(self, state: Arrays, x: Array) -> Array:
        share, varied = self.explained(state, x)
        return (closeness(1 - share).sum(axis=0) / np.maximum(varied.sum(axis=0), 1)).T

    def _cells(self, images: Array) -> Array:
        down, across = self.grid
        height, width = images.shape[1] // down, images.shape[2] // across
        if min(height, width) < 1:
            raise FacerecError(f"grid={self.grid} has more cells than the image has pixels")
        top, left = images.shape[1] % down // 2, images.shape[2] % across // 2
        inner = images[:, top : top + down * height, left : left + across * width]
        split = inner.reshape(len(images), down, height, across, -1)
        return split.transpose(1, 3, 0, 2, 4).reshape(down * across, len(images), -1)

    def _blocks(self, by_cell: Array) -> Array:
        grid = by_cell.reshape(*self.grid, -1)
        down, across = (side - self.span + 1 for side in self.grid)
        strips = sum((grid[n : n + down] for n in range(1, self.span)), grid[:down])
        blocks = sum((strips[:, n : n + across] for n in range(1, self.span)), strips[:, :across])
        return blocks.reshape(-1, *by_cell.shape[1:])
