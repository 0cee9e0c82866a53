"""Iterative regressions that withstand occlusion and noise.

E-numbers are the equations of Chou, Yang and Huang 2016. Residuals and weights have the shape
people x probes x pixels, so that many regressions are solved at once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..arrays import Array, Arrays
from ..linalg import TINY, limit_rank, neg_log_residual, owners, rows, span, unit
from .classifiers import Regressor, rank_setting, subspace_bases
from .stages import Needs, choice, setting

VALUES_AT_ONCE = 120_000  # few enough to stay in the processor's cache

type Refit = Callable[[Array], Array]  # takes a weight for each pixel, and returns y − Xβ


@dataclass(frozen=True)
class Reweighted(Regressor):
    """A regression that weights each pixel by its residual, and then fits again."""

    rank: int = rank_setting()

    def fit(self, by_person: Sequence[Array]) -> Arrays:
        return {"basis": subspace_bases(by_person, self.rank)}

    def score_people(self, refit: Refit, y: Array, shape: tuple[int, ...]) -> Array:
        """Return scores as people x probes. `shape` is that of a probe before it was flattened."""
        raise NotImplementedError

    def score(self, state: Arrays, x: Array) -> Array:
        """Score the probes against a few people at a time, which bounds the memory."""
        y, basis = unit(rows(x)), state["basis"]
        step = max(1, VALUES_AT_ONCE // y.size)
        parts = [
            self.score_people(refitter(basis[start : start + step], y), y, x.shape[1:])
            for start in range(0, len(basis), step)
        ]
        return np.concatenate(parts).T


def refitter(basis: Array, y: Array) -> Refit:
    """Make a function that solves weighted least squares for these people and probes."""
    people, rank, pixels = basis.shape
    pairs = (basis[:, :, None] * basis[:, None]).reshape(people, -1, pixels).swapaxes(1, 2)
    ridge = 1e-6 * np.eye(rank, dtype=np.float32)  # padding and heavy trimming leave XᵀWX singular

    def refit(weights: Array) -> Array:
        gram = (weights @ pairs).reshape(people, -1, rank, rank) + ridge
        beta = np.linalg.solve(gram, ((weights * y) @ basis.swapaxes(1, 2))[..., None])
        return y - beta[..., 0] @ basis

    return refit


@dataclass(frozen=True)
class Huber(Reweighted):
    """Robust linear regression (E24–E25), with Huber's loss applied to each pixel."""

    # γ of E25, as a multiple of the probe's RMS. If it followed the residuals instead, the lit
    # half of a shadowed face would count as outliers.
    gamma: float = setting(0.6, 0.001, 1e9)
    iterations: int = setting(5, 1, 200)
    measure: str = choice("loss", "distance")  # the score: E25's sum, or E23's norm

    def residuals(self, refit: Refit, y: Array) -> Array:
        """Return the residuals after iteratively reweighted least squares."""
        gamma = self.gamma / y.shape[1] ** 0.5
        errors = refit(np.ones((1, y.shape[1]), np.float32))
        for _ in range(self.iterations):
            errors = refit(gamma / np.maximum(np.abs(errors), gamma))  # ρ'(e) / e
        return errors

    def score_people(self, refit: Refit, y: Array, shape: tuple[int, ...]) -> Array:
        """Return minus the log of each robust fit's squared residual, or of its Huber loss."""
        size = np.abs(self.residuals(refit, y))
        if self.measure == "distance":
            return neg_log_residual(np.vecdot(size, size))
        inner = np.minimum(size, self.gamma / y.shape[1] ** 0.5)
        return neg_log_residual(np.vecdot(inner, 2 * size - inner))  # 2γ times the sum of E25


MAD_TO_SIGMA = 0.6745


def median(magnitudes: Array) -> Array:
    """Return the median along the last axis. Of two middle values it takes the upper."""
    middle = magnitudes.shape[-1] // 2
    return np.partition(magnitudes, middle, axis=-1)[..., middle, None]


def hampel(deviations: Array, typical: Array) -> Array:
    """Express deviations in robust standard deviations (E56). `typical` is their median size."""
    return np.abs(deviations) / (np.maximum(typical, 1e-7) / MAD_TO_SIGMA)


@dataclass(frozen=True)
class Trimmed(Reweighted):
    """Trimmed linear regression (E56–E62): sets the covered pixels aside, and fits again."""

    needs_image: ClassVar[bool] = True
    cutoff: float = setting(2.24, 0.5, 1e9)
    steps: int = setting(2, 1, 50)
    start: str = choice("trimmed", "plain")  # the fit that decides which pixels are outliers

    def score_people(self, refit: Refit, y: Array, shape: tuple[int, ...]) -> Array:
        """Return minus the log of each fit's residual on the pixels that are not covered."""
        if self.start == "trimmed":
            return neg_log_residual(self.residuals(refit, y, shape)[1])
        errors = refit(np.ones((1, y.shape[1]), np.float32))  # E59
        pure = hampel(errors, np.median(np.abs(errors), -1, keepdims=True)) < self.cutoff  # E60
        errors = pure * refit(pure.astype(np.float32))  # E62
        return neg_log_residual(np.vecdot(errors, errors))  # E61

    def stabilise(self, scores: Array) -> Array:
        """Return Fisher's z, given that the residual is relative to the fit and not the probe."""
        return np.arcsinh(np.exp(scores))

    def residuals(self, refit: Refit, y: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """Return the residuals of the best trimmed fit, and its relative error."""
        best, least = y, np.array(np.inf, np.float32)
        for start in _starting_masks(shape):
            errors = refit(start)
            for _ in range(self.steps):  # least trimmed squares on half the pixels
                errors = refit(_better_half(errors))
            misfit = _relative_error(errors, y)
            best = np.where((misfit < least)[..., None], errors, best)
            least = np.minimum(misfit, least)
        errors = refit(self.pure(best).astype(np.float32))  # E62
        misfit = _relative_error(errors, y)
        # If refitting let the cover back in, keep the trimmed fit.
        return np.where((misfit < 2 * least)[..., None], errors, best), np.minimum(misfit, least)

    def pure(self, errors: Array) -> Array:
        """Mark the pixels that are not outliers, which the chapter calls pure."""
        return hampel(errors, median(np.abs(errors))) < self.cutoff  # E60


def _starting_masks(shape: tuple[int, ...]) -> Array:
    """Return masks of the whole face and of each half. One is likely to miss the cover."""
    down, across = np.indices(shape)[:2]
    top, left = down < shape[0] / 2, across < shape[1] / 2
    return np.array([top | ~top, top, ~top, left, ~left], np.float32).reshape(5, 1, -1)


def _better_half(errors: Array) -> Array:
    """Return a mask of the half of the pixels with the smallest errors."""
    size = np.abs(errors)
    return (size <= median(size)).astype(np.float32)


def _relative_error(errors: Array, y: Array) -> Array:
    """Divide the trimmed error by the energy of the fit.

    Without that, β = 0 would win on a dark cover, which it fits perfectly.
    """
    kept = _better_half(errors)
    error, fit = kept * errors, kept * (y - errors)
    return (np.vecdot(error, error) + TINY) / (np.vecdot(fit, fit) + TINY)


# These affect how fast ADMM converges, but not its solution.
RELAXATION = 1.7
STEP = 0.1
ERROR_UNIT = 0.3


@dataclass(frozen=True)
class Sparse(Regressor):
    """Sparse representation classification (Wright et al. 2009).

    A probe is coded over the whole gallery A, by minimising |x|₁ + |e|₁ subject to y = Ax + e. The
    term e absorbs whatever covers the face. The person whose part of x leaves the least residual
    wins.
    """

    needs: ClassVar[Needs] = Needs(people=2, most_faces=5_000)
    fits_people_apart: ClassVar[bool] = False
    iterations: int = setting(30, 1, 100_000)
    error: float = setting(3.0, 0.001, 1e3)  # the weight of |e|₁
    rank: int = rank_setting()

    def fit(self, by_person: Sequence[Array]) -> Arrays:
        """Make the dictionary of everyone's samples, and the factors that coding reuses."""
        by_person = [unit(rows(limit_rank(samples, self.rank))) for samples in by_person]
        atoms = np.concatenate(by_person)
        singular_values, basis = span(atoms)
        return {
            "atoms": atoms,
            "owners": owners(by_person),
            "basis": basis,
            "coordinates": atoms @ basis.T,
            "gain": 1 / (singular_values**2 + ERROR_UNIT**2),
        }

    def code(self, state: Arrays, y: Array) -> tuple[Array, Array]:
        """Find x and e for each probe by ADMM, which projects onto y = Ax + e and then shrinks."""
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
        """Code each probe, and return minus the log of the residual of each person's atoms."""
        code, _ = self.code(state, unit(rows(x)))
        clean = code @ state["atoms"]  # y − e
        energy = np.vecdot(clean, clean) + TINY
        edges = np.flatnonzero(np.diff(state["owners"])) + 1
        parts = zip(np.split(code, edges, axis=1), np.split(state["atoms"], edges), strict=True)
        residuals = (clean - own @ atoms for own, atoms in parts)
        return neg_log_residual(np.array([(np.vecdot(r, r) + TINY) / energy for r in residuals])).T
