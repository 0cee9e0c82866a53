"""The linear algebra that several stages share. Each sample is a row."""

from collections.abc import Sequence

import numpy as np

from .arrays import Array, Arrays

TINY = 1e-12
RANK_TOLERANCE = 1e-4  # singular values below this share of the largest are rounding noise
LEAST_ERROR = 1e-6  # a smaller squared residual of unit vectors is noise in single precision


def rows(x: Array) -> Array:
    """Flatten each sample into a row."""
    return x.reshape(len(x), -1)


def unit(x: Array) -> Array:
    """Scale the last axis to unit length. Zero stays zero."""
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), TINY)


def unit_samples(x: Array) -> Array:
    """Scale each sample to unit length, whatever its shape."""
    return unit(rows(x)).reshape(x.shape)


def span(x: Array, rank: int | None = None) -> tuple[Array, Array]:
    """Return the singular values of `x` and an orthonormal basis of its rows, largest first.

    Both are cut at the numerical rank, or at `rank` if that is lower. They come from the smaller
    Gram matrix, in double precision, which is many times faster than a direct SVD.
    """
    precise = x.astype(np.float64)
    is_wide = len(x) <= x.shape[1]
    eigenvalues, vectors = np.linalg.eigh(precise @ precise.T if is_wide else precise.T @ precise)
    eigenvalues, vectors = eigenvalues[::-1], vectors[:, ::-1].T
    kept = np.flatnonzero(eigenvalues > max(RANK_TOLERANCE**2 * eigenvalues[0], TINY))[:rank]
    singular_values = np.sqrt(eigenvalues[kept])
    basis = vectors[kept] @ precise / singular_values[:, None] if is_wide else vectors[kept]
    return singular_values.astype(x.dtype), fix_signs(basis).astype(x.dtype)


def fix_signs(vectors: Array) -> Array:
    """Flip each row whose entry of largest magnitude is negative, so that all machines agree."""
    peaks = np.take_along_axis(vectors, np.abs(vectors).argmax(axis=1)[:, None], axis=1)
    return vectors * np.sign(peaks)


def limit_rank(samples: Array, rank: int) -> Array:
    """Return the samples unchanged if there are at most `rank`, or else a basis for them.

    The basis is their `rank` leading singular vectors, scaled to about the length of a sample.
    """
    if len(samples) <= rank:
        return samples
    singular_values, basis = span(rows(samples), rank)
    scaled = basis * singular_values[:, None] * np.float32(np.sqrt(rank / len(samples)))
    return scaled.reshape(-1, *samples.shape[1:])


def generalised_eigenvectors(between: Array, within: Array, count: int, ridge: float) -> Array:
    """Return the `count` rows u with the largest ratio of u·between·u to u·within·u.

    `within` is regularised by adding `ridge` times its mean eigenvalue to its diagonal.
    """
    eigenvalues, axes = np.linalg.eigh(within.astype(np.float64))
    eigenvalues = np.maximum(eigenvalues, 0)
    whiten = axes / np.sqrt(eigenvalues + ridge * eigenvalues.mean() + TINY)
    vectors = np.linalg.eigh(whiten.T @ between @ whiten)[1]
    return fix_signs((whiten @ vectors[:, ::-1][:, :count]).T)


def stack(parts: Sequence[Array]) -> Array:
    """Stack arrays of unequal shapes, padded with zeros."""
    shape = map(max, zip(*(part.shape for part in parts), strict=True))
    stacked = np.zeros((len(parts), *shape), parts[0].dtype)
    for target, part in zip(stacked, parts, strict=True):
        target[tuple(map(slice, part.shape))] = part
    return stacked


def stack_named(parts: Sequence[Arrays]) -> Arrays:
    """Stack the arrays that have the same name in each of `parts`, padded with zeros."""
    return {name: stack([part[name] for part in parts]) for name in parts[0]}


def owners(by_person: Sequence[Array]) -> Array:
    """Return the index of each sample's person, in the order of the concatenated samples."""
    return np.repeat(np.arange(len(by_person)), [len(samples) for samples in by_person])


def leave_one_out_coefficients(samples: Array) -> Array:
    """Regress each sample on the others, and return the coefficients of sample j in row j."""
    gram = samples.astype(np.float64) @ samples.T
    inverse = np.linalg.inv(gram + (1e-7 * gram.trace() / len(gram) + TINY) * np.eye(len(gram)))
    return (np.eye(len(gram)) - inverse / inverse.diagonal()[:, None]).astype(samples.dtype)


def neg_log_residual(squared_error: Array) -> Array:
    """Return minus the log of a residual, given its square.

    As a score, higher is better, and those of impostors are nearly normally distributed.
    """
    return -0.5 * np.log(np.maximum(squared_error, LEAST_ERROR))
