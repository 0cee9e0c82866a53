"""Sparse representation classification (Wright et al. 2009).

A probe is coded over the whole gallery: minimise |x|₁ + |e|₁ subject to y = Ax + e, where e takes
up what covers the face. The person whose part of x leaves the least residual wins.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...arrays import Array, Arrays
from ...linalg import TINY, closeness, condense, owners, rows, span, unit
from ..stages import Needs, setting
from .lrc import Regressor, rank_setting

# These set how fast ADMM converges, not where.
RELAXATION = 1.7
STEP = 0.1
ERROR_UNIT = 0.3


@dataclass(frozen=True)
class Sparse(Regressor):
    needs: ClassVar[Needs] = Needs(people=2, most_faces=5_000)
    fits_people_apart: ClassVar[bool] = False
    iterations: int = setting(30, 1, 100_000)
    error: float = setting(3.0, 0.001, 1e3)  # the weight of |e|₁
    rank: int = rank_setting()

    def fit(self, albums: Sequence[Array]) -> Arrays:
        albums = [unit(rows(condense(album, self.rank))) for album in albums]
        atoms = np.concatenate(albums)
        strengths, basis = span(atoms)
        return {
            "atoms": atoms,
            "owners": owners(albums),
            "basis": basis,
            "coordinates": atoms @ basis.T,
            "gain": 1 / (strengths**2 + ERROR_UNIT**2),
        }

    def code(self, state: Arrays, y: Array) -> tuple[Array, Array]:
        """x and e for each probe, by ADMM: project onto the constraint, then shrink."""
        basis, coordinates = state["basis"], state["coordinates"]
        bound = STEP * ERROR_UNIT * self.error
        x, e = np.zeros((len(y), len(coordinates)), np.float32), np.zeros_like(y)
        dual_x, dual_e = x, e
        for _ in range(self.iterations):
            free_x, free_e = x - dual_x, e - dual_e
            gap = y - ERROR_UNIT * free_e
            inside = gap @ basis.T
            pull = (inside - free_x @ coordinates) * state["gain"]
            on_x = free_x + pull @ coordinates.T
            on_e = free_e + (gap + (ERROR_UNIT**2 * pull - inside) @ basis) / ERROR_UNIT
            mixed_x = dual_x + x + RELAXATION * (on_x - x)
            mixed_e = dual_e + e + RELAXATION * (on_e - e)
            x = mixed_x - np.clip(mixed_x, -STEP, STEP)
            dual_x, dual_e = mixed_x - x, np.clip(mixed_e, -bound, bound)
            e = mixed_e - dual_e
        return x, ERROR_UNIT * e

    def score(self, state: Arrays, x: Array) -> Array:
        code, _ = self.code(state, unit(rows(x)))
        clean = code @ state["atoms"]  # y − e
        energy = np.vecdot(clean, clean) + TINY
        edges = np.flatnonzero(np.diff(state["owners"])) + 1
        parts = zip(np.split(code, edges, axis=1), np.split(state["atoms"], edges), strict=True)
        residuals = (clean - own @ atoms for own, atoms in parts)
        return closeness(np.array([(np.vecdot(r, r) + TINY) / energy for r in residuals])).T
