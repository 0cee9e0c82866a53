"""Codebooks and cell histograms, which the local descriptors share."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ...arrays import Array, Size
from ...deferred import cv2
from ...linalg import rows, unit
from ..base import Gallery
from .pixels import grey_views

MOST_VECTORS = 20_000


def sample_albums(gallery: Gallery, size: Size, people: int, photos: int) -> list[Array]:
    """Grey images of a bounded part of the gallery, whatever the names and order of its people."""
    albums = [
        grey_views(gallery.album(person)[:photos], gallery.alignment, size)
        for person in range(len(gallery.people))
    ]
    return sorted(albums, key=lambda album: (-len(album), album.tobytes()))[:people]


def codebook(vectors: Array, words: int) -> Array:
    """The centres that k-means finds among the rows of `vectors`; the same on every run."""
    picked = np.random.default_rng(0).permutation(len(vectors))[:MOST_VECTORS]
    samples, words = vectors[picked].astype(np.float32), min(words, len(picked))

    def cluster() -> Array:
        cv2.setRNGSeed(0)
        stop, labels = (cv2.TERM_CRITERIA_MAX_ITER, 15, 0.0), np.zeros((len(picked), 1), np.int32)
        return cv2.kmeans(samples, words, labels, stop, 1, cv2.KMEANS_PP_CENTERS)[2]

    with ThreadPoolExecutor(1) as thread:  # OpenCV's generator is the thread's: spare the caller's
        return thread.submit(cluster).result()


def nearest_word(vectors: Array, words: Array) -> Array:
    closeness = vectors.reshape(-1, words.shape[1]) @ words.T
    closeness -= np.vecdot(words, words) / 2
    return closeness.argmax(axis=1).reshape(vectors.shape[:-1])


def cell_histograms(codes: Array, bins: int, cell: int) -> Array:
    """From images of codes to the roots of their counts in each cell, at unit norm."""
    count, height, width = codes.shape
    down, across = max(1, round(height / cell)), max(1, round(width / cell))
    row, column = np.arange(height) * down // height, np.arange(width) * across // width
    place = row[:, None] * across + column
    slots = (np.arange(count)[:, None, None] * down * across + place) * bins + codes
    counts = np.bincount(slots.ravel(), minlength=count * down * across * bins)
    return unit(rows(np.sqrt(counts.astype(np.float32)).reshape(count, -1)))


def neighbours(images: Array, offsets: list[tuple[int, int]]) -> Array:
    """Images x height x width x offsets: each neighbour minus the pixel itself."""
    reach = int(np.abs(offsets).max())
    padded = np.pad(images, ((0, 0), (reach, reach), (reach, reach)), "edge")
    height, width = images.shape[1:]
    shifted = [padded[:, reach + y :, reach + x :][:, :height, :width] for y, x in offsets]
    return np.stack(shifted, axis=-1) - images[..., None]


RING = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
