"""Local patterns, counted in the cells of an image: LBP, LQP and their codebooks."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..arrays import Array, Arrays, Size
from ..linalg import rows, unit
from .base import Gallery
from .features import GreyFeatures, grey_views
from .stages import Needs, image_size, setting
lazy from ..opencv import cv2

MOST_CLUSTERED = 20_000  # k-means sees a random sample of this many vectors
EIGHT_NEIGHBOURS = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]


def training_images(gallery: Gallery, size: Size, people: int, photos: int) -> list[Array]:
    """Return grey images of at most `people` people, with at most `photos` of each.

    The choice and its order depend on neither the people's names nor their order in the gallery.
    """
    by_person = [
        grey_views(gallery.faces_of(person)[:photos], gallery.alignment, size)
        for person in range(len(gallery.people))
    ]
    return sorted(by_person, key=lambda images: (-len(images), images.tobytes()))[:people]


def learn_codebook(vectors: Array, words: int) -> Array:
    """Cluster the rows of `vectors` by k-means, and return the centres. Every run agrees."""
    picked = np.random.default_rng(0).permutation(len(vectors))[:MOST_CLUSTERED]
    samples, words = vectors[picked].astype(np.float32), min(words, len(picked))

    def cluster() -> Array:
        cv2.setRNGSeed(0)
        stop, labels = (cv2.TERM_CRITERIA_MAX_ITER, 15, 0.0), np.zeros((len(picked), 1), np.int32)
        return cv2.kmeans(samples, words, labels, stop, 1, cv2.KMEANS_PP_CENTERS)[2]

    # Each thread has its own OpenCV generator, so seeding a new thread leaves the caller's alone.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(cluster).result()


def nearest_word(vectors: Array, words: Array) -> Array:
    """Replace each vector along the last axis with the index of the nearest word."""
    similarity = vectors.reshape(-1, words.shape[1]) @ words.T
    similarity -= np.vecdot(words, words) / 2
    return similarity.argmax(axis=1).reshape(vectors.shape[:-1])


def cell_histograms(codes: Array, bins: int, cell: int) -> Array:
    """Count the codes in each cell of each image. Return the counts' roots, as unit vectors."""
    count, height, width = codes.shape
    down, across = max(1, round(height / cell)), max(1, round(width / cell))
    row, column = np.arange(height) * down // height, np.arange(width) * across // width
    cell_index = row[:, None] * across + column
    slots = (np.arange(count)[:, None, None] * down * across + cell_index) * bins + codes
    counts = np.bincount(slots.ravel(), minlength=count * down * across * bins)
    return unit(rows(np.sqrt(counts.astype(np.float32)).reshape(count, -1)))


def neighbour_differences(images: Array, offsets: list[tuple[int, int]]) -> Array:
    """Subtract each pixel from its neighbours, giving images x height x width x offsets."""
    reach = int(np.abs(offsets).max())
    padded = np.pad(images, ((0, 0), (reach, reach), (reach, reach)), "edge")
    height, width = images.shape[1:]
    shifted = [padded[:, reach + y :, reach + x :][:, :height, :width] for y, x in offsets]
    return np.stack(shifted, axis=-1) - images[..., None]


_patterns = np.arange(256, dtype=np.uint8)
_uniform = np.bitwise_count(_patterns ^ (_patterns << 1 | _patterns >> 7)) <= 2
BIN_OF_PATTERN = np.cumsum(_uniform) * _uniform  # 58 uniform patterns; the others share bin 0


@dataclass(frozen=True)
class Lbp(GreyFeatures):
    """Uniform local binary patterns (Ahonen, Hadid and Pietikäinen 2006)."""

    size: Size = image_size(64, 56)
    cell: int = setting(8, 3, 128)

    def describe(self, state: Arrays, images: Array) -> Array:
        patterns = np.packbits(neighbour_differences(images, EIGHT_NEIGHBOURS) >= 0, axis=-1)[
            ..., 0
        ]
        return cell_histograms(BIN_OF_PATTERN[patterns], 59, self.cell)


# LQP compares a pixel with two rings of neighbours, which together span 7 pixels.
DISK = [
    (round(radius * math.sin(n * math.tau / count)), round(radius * math.cos(n * math.tau / count)))
    for radius, count in ((1.4, 8), (3, 16))
    for n in range(count)
]


@dataclass(frozen=True)
class Lqp(GreyFeatures):
    """Local quantised patterns (Hussain, Napoléon and Jurie 2012)."""

    needs: ClassVar[Needs] = Needs(most_faces=10_000)
    size: Size = image_size(60, 50)
    cell: int = setting(10, 3, 128)
    tolerance: float = setting(5.0, 0, 255)
    codebook: int = setting(150, 2, 1_000)

    def fit(self, gallery: Gallery) -> Arrays:
        images = np.concatenate(training_images(gallery, self.size, people=40, photos=2))
        return {
            "words": learn_codebook(
                self._split_ternary(images).reshape(-1, len(DISK)), self.codebook
            )
        }

    def describe(self, state: Arrays, images: Array) -> Array:
        words = state["words"]
        codes = (nearest_word(self._split_ternary(image[None])[:, 0], words) for image in images)
        return unit(np.array([cell_histograms(c, len(words), self.cell).ravel() for c in codes]))

    def _split_ternary(self, images: Array) -> Array:
        """Split each ternary pattern into two binary ones: brighter neighbours, and darker."""
        differences = neighbour_differences(images, DISK)
        return np.array([differences > self.tolerance, differences < -self.tolerance], np.float32)
