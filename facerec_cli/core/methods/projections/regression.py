"""Projections that serve regression: URC (E32–E36) and LDRC (E37–E45).

Both are learned in the coordinates of the gallery's span, and neither centres.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ...arrays import Array, Arrays
from ...linalg import best_ratio, condense, fix_signs, from_the_others, rows, span
from ..stages import Needs, Projection, setting
from .pca import varied

RANK = 16  # as the classifier caps each person


def in_span(albums: Sequence[Array]) -> tuple[Array, list[Array]]:
    albums = [rows(condense(album, RANK)) for album in albums]
    basis = varied(span(np.concatenate(albums))[1])
    return basis, [album @ basis.T for album in albums]


def within_error(albums: Sequence[Array]) -> Array:
    """E42. Each sample is fitted by its person's other photos: with itself, the error is zero."""
    errors = np.concatenate([x - from_the_others(x) @ x for x in albums if len(x) > 1])
    return errors.T @ errors / len(errors)


def between_error(albums: Sequence[Array]) -> Array:
    """E41, as the sum over people of (I − H) S (I − H). A person's own samples add nothing."""
    x = np.concatenate(albums).astype(np.float64)
    scatter = x.T @ x
    bases = [span(album)[1] for album in albums]
    q = np.concatenate(bases)
    qs = q @ scatter
    pieces = np.split(qs, np.cumsum([len(basis) for basis in bases])[:-1])
    hsh = q.T @ np.concatenate([p @ b.T @ b for p, b in zip(pieces, bases, strict=True)])
    return (len(albums) * scatter - q.T @ qs - qs.T @ q + hsh) / (len(x) * (len(albums) - 1))


@dataclass(frozen=True)
class Urc(Projection):
    needs: ClassVar[Needs] = replace(Projection.needs, photos=2)
    keep: float = setting(0.95, 0.01, 1)

    def fit(self, albums: Sequence[Array]) -> Arrays:
        basis, albums = in_span(albums)
        least_error_first = np.linalg.eigh(within_error(albums))[1].T  # E36
        count = max(1, round(self.keep * len(basis)))
        return {"axes": fix_signs(least_error_first[:count]) @ basis}


@dataclass(frozen=True)
class Ldrc(Projection):
    needs: ClassVar[Needs] = replace(Projection.needs, people=2, photos=2)
    keep: float = setting(0.5, 0.01, 1)
    dims: int = setting(5_000, 1, 5_000)
    shrink: float = setting(0.1, 1e-9, 1e3)

    def fit(self, albums: Sequence[Array]) -> Arrays:
        basis, albums = in_span(albums)
        count = min(self.dims, max(1, round(self.keep * len(basis))))
        axes = best_ratio(between_error(albums), within_error(albums), count, self.shrink)  # E45
        return {"axes": axes.astype(np.float32) @ basis}
