"""The linear algebra that several stages share. Samples are rows."""

from collections.abc import Sequence

import numpy as np

from .arrays import Array, Arrays

TINY = 1e-12
RANK_TOLERANCE = 1e-4  # singular values below this share of the largest are rounding noise
LEAST_ERROR = 1e-6  # a squared residual of unit vectors in single precision is noise below this


def rows(x: Array) -> Array:
    return x.reshape(len(x), -1)


def unit(x: Array) -> Array:
    """Scale the last axis to unit length. Zero stays zero."""
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), TINY)


def unit_samples(x: Array) -> Array:
    return unit(rows(x)).reshape(x.shape)


def span(x: Array, rank: int | None = None) -> tuple[Array, Array]:
    """The singular values of `x` and an orthonormal basis of its rows, cut at their rank.

    Works on the smaller Gram matrix, in double precision: many times faster than a direct SVD.
    """
    wide = x.astype(np.float64)
    few = len(x) <= x.shape[1]
    energy, vectors = np.linalg.eigh(wide @ wide.T if few else wide.T @ wide)
    energy, vectors = energy[::-1], vectors[:, ::-1].T
    kept = np.flatnonzero(energy > max(RANK_TOLERANCE**2 * energy[0], TINY))[:rank]
    strengths = np.sqrt(energy[kept])
    basis = vectors[kept] @ wide / strengths[:, None] if few else vectors[kept]
    return strengths.astype(x.dtype), fix_signs(basis).astype(x.dtype)


def fix_signs(vectors: Array) -> Array:
    """Make the largest entry of each row positive, so that results repeat across machines."""
    peaks = np.take_along_axis(vectors, np.abs(vectors).argmax(axis=1)[:, None], axis=1)
    return vectors * np.sign(peaks)


def condense(album: Array, rank: int) -> Array:
    """At most `rank` rows that stand for an album: itself, or its strongest components."""
    if len(album) <= rank:
        return album
    strengths, basis = span(rows(album), rank)
    scaled = basis * strengths[:, None] * np.float32(np.sqrt(rank / len(album)))
    return scaled.reshape(-1, *album.shape[1:])


def best_ratio(between: Array, within: Array, count: int, ridge: float) -> Array:
    """The rows u that maximise u·between·u / u·within·u: a generalised eigenproblem.

    `ridge` times its mean eigenvalue is added to `within`.
    """
    spread, axes = np.linalg.eigh(within.astype(np.float64))
    spread = np.maximum(spread, 0)
    whiten = axes / np.sqrt(spread + ridge * spread.mean() + TINY)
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
    return {name: stack([part[name] for part in parts]) for name in parts[0]}


def owners(albums: Sequence[Array]) -> Array:
    """For each row of the joined albums, the number of its person."""
    return np.repeat(np.arange(len(albums)), [len(album) for album in albums])


def from_the_others(album: Array) -> Array:
    """Row j holds the least-squares coefficients of sample j on the album's other samples."""
    gram = album.astype(np.float64) @ album.T
    inverse = np.linalg.inv(gram + (1e-7 * gram.trace() / len(gram) + TINY) * np.eye(len(gram)))
    return (np.eye(len(gram)) - inverse / inverse.diagonal()[:, None]).astype(album.dtype)


def closeness(squared_error: Array) -> Array:
    """Minus the log of a residual: higher is better, and strangers' values are near normal."""
    return -0.5 * np.log(np.maximum(squared_error, LEAST_ERROR))
