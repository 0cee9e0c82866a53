"""The features of a recipe: pixels, texture, gradients, local patterns and embeddings.

Xie's learned descriptor is in `learned.py`.
"""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np

from ..arrays import Array, Arrays, Size
from ..inputs.images import grey, rgb
from ..linalg import rows, unit, unit_samples
from ..vision.alignment import Alignment
from ..vision.profile import whiten
from ..vision.sample import FaceSample, embeddings_of
from .base import Gallery
from .network import counted_faces
from .stages import Features, Needs, choice, image_size, setting
lazy from ..opencv import cv2

DIRECTIONS = 8  # into which `Gradients` sorts edges
POOLING_STEP, POOLING_SIGMA = 5, 3.6  # in pixels
MOST_CLUSTERED = 20_000  # k-means sees a random sample of this many vectors
EIGHT_NEIGHBOURS = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]


def grey_views(faces: Sequence[FaceSample], alignment: Alignment, size: Size) -> Array:
    """Return the aligned faces in grey, as faces x height x width, with values from 0 to 255."""
    return np.array([grey(alignment.view(face, size)) for face in faces])


def with_mirror_images(images: Array) -> Array:
    """Return the images, followed by each one flipped from left to right."""
    return np.concatenate([images, images[:, :, ::-1]])


@dataclass(frozen=True)
class GreyFeatures(Features):
    """Features that are computed from the aligned grey image. Override `describe`."""

    size: Size = image_size(30, 25)

    def extract(self, state: Arrays, faces: Sequence[FaceSample], alignment: Alignment) -> Array:
        return self.describe(state, grey_views(faces, alignment, self.size))

    def gallery_samples(self, state: Arrays, gallery: Gallery, person: int) -> Array:
        images = grey_views(gallery.faces_of(person), gallery.alignment, self.size)
        return self.describe_enrolled(state, images)

    def describe(self, state: Arrays, images: Array) -> Array:
        """Return a sample for each image. `images` is faces x height x width, from 0 to 255."""
        raise NotImplementedError

    def describe_enrolled(self, state: Arrays, images: Array) -> Array:
        """Describe one enrolled person's images. Override this to append altered copies."""
        return self.describe(state, images)


@dataclass(frozen=True)
class Pixels(GreyFeatures):
    """The grey image itself, as in the chapter."""

    norm: str = choice("unit", "zero-mean", "none")

    @property
    def is_image(self) -> bool:
        return True

    def describe(self, state: Arrays, images: Array) -> Array:
        """Scale each image as `norm` says: to 0..1, or to unit length with or without its mean."""
        if self.norm == "none":
            return images / 255
        if self.norm == "zero-mean":
            images = images - images.mean(axis=(1, 2), keepdims=True)
        return unit_samples(images)


@dataclass(frozen=True)
class Colour(Features):
    """Red, green and blue, each at unit norm (E46). A grey image is the same in all three."""

    size: Size = image_size(30, 25)

    @property
    def is_image(self) -> bool:
        return True

    def extract(self, state: Arrays, faces: Sequence[FaceSample], alignment: Alignment) -> Array:
        images = np.array([rgb(alignment.view(face, self.size)) for face in faces])
        return images / np.maximum(np.linalg.norm(images, axis=(1, 2), keepdims=True), 1e-6)


def blur(image: Array, sigma: float) -> Array:
    """Apply a Gaussian blur."""
    return cv2.GaussianBlur(image, (0, 0), sigma)


def sharpness(portrait: Array) -> float:
    """Measure fine detail relative to coarse, in the middle of a face that is 64 pixels high."""
    fine, coarse = ((portrait - blur(portrait, sigma))[10:-10, 10:-10].std() for sigma in (1.5, 6))
    return float(fine / (coarse + 1e-6))


@dataclass(frozen=True)
class Texture(GreyFeatures):
    """Fine detail, with the lighting divided out."""

    size: Size = image_size(64, 56)
    sigma: float = setting(1.5, 0.3, 20)

    @property
    def is_image(self) -> bool:
        return True

    def describe(self, state: Arrays, images: Array) -> Array:
        return np.array([self._local_contrast(image) for image in images])

    def _local_contrast(self, image: Array) -> Array:
        """Subtract the blurred log image, and divide what remains by its local RMS."""
        logs = np.log(np.maximum(image, 0) + 2)  # light multiplies, so in logs it can be subtracted
        detail = logs - blur(logs, self.sigma)
        return np.tanh(detail / np.sqrt(blur(detail * detail, 2 * self.sigma) + 1e-5))


@cache
def _pooling_matrix(length: int, shift: float) -> Array:
    """Return the matrix that blurs one axis and samples it every POOLING_STEP pixels."""
    count = max(2, round(length / POOLING_STEP))
    centres = (np.arange(count) - (count - 1) / 2) * POOLING_STEP + (length - 1) / 2 + shift
    weights = np.exp(-0.5 * ((np.arange(length) - centres[:, None]) / POOLING_SIGMA) ** 2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _edge_maps(images: Array) -> Array:
    """Share each gradient between its two nearest directions.

    The result is images x directions x height x width.
    """
    down, across = np.gradient(np.sqrt(np.maximum(images, 0)), axis=(1, 2))
    direction = np.arctan2(down, across)[:, None] * np.float32(DIRECTIONS / (2 * np.pi))
    away = np.abs(direction - np.arange(-3, 5, dtype=np.float32)[:, None, None])
    share = np.maximum(1 - np.minimum(away, DIRECTIONS - away), 0)
    return share * np.sqrt(down * down + across * across)[:, None]


def _pool(edges: Array, down: float = 0, across: float = 0) -> Array:
    """Pool edge maps into unit vectors, on a grid that is moved by `down` and `across` pixels."""
    height, width = edges.shape[2:]
    pooled = rows(np.sqrt(_pooling_matrix(height, down) @ edges @ _pooling_matrix(width, across).T))
    return unit(pooled - pooled.mean(axis=1, keepdims=True))


@dataclass(frozen=True)
class Gradients(GreyFeatures):
    """Blurred maps of edge directions, which tolerate pose and loose alignment."""

    size: Size = image_size(56, 48)
    shift: float = setting(0.0, 0, 8)  # in pixels

    def describe(self, state: Arrays, images: Array) -> Array:
        return _pool(_edge_maps(images))

    def describe_enrolled(self, state: Arrays, images: Array) -> Array:
        """Describe each photo and its mirror image, also moved by `shift` in four directions."""
        edges, s = _edge_maps(with_mirror_images(images)), self.shift
        moves = dict.fromkeys([(0.0, 0.0), (s, 0), (-s, 0), (0, s), (0, -s)])
        return np.concatenate([_pool(edges, *move) for move in moves])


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
        """Return a histogram of the 59 uniform patterns for each cell of each image."""
        is_brighter = neighbour_differences(images, EIGHT_NEIGHBOURS) >= 0
        patterns = np.packbits(is_brighter, axis=-1)[..., 0]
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
        """Learn a codebook of ternary patterns from a sample of the gallery's images."""
        images = np.concatenate(training_images(gallery, self.size, people=40, photos=2))
        patterns = self._split_ternary(images).reshape(-1, len(DISK))
        return {"words": learn_codebook(patterns, self.codebook)}

    def describe(self, state: Arrays, images: Array) -> Array:
        """Return each image's cell histograms of codebook words, scaled to unit length."""
        words = state["words"]
        codes = (nearest_word(self._split_ternary(image[None])[:, 0], words) for image in images)
        return unit(np.array([cell_histograms(c, len(words), self.cell).ravel() for c in codes]))

    def _split_ternary(self, images: Array) -> Array:
        """Split each ternary pattern into two binary ones: brighter neighbours, and darker."""
        differences = neighbour_differences(images, DISK)
        return np.array([differences > self.tolerance, differences < -self.tolerance], np.float32)


@dataclass(frozen=True)
class Embedding(Features):
    """The network's embedding, whitened and scaled to unit length."""

    needs: ClassVar[Needs] = Needs(most_faces=10_000_000)
    uses_network: ClassVar[bool] = True

    def fit(self, gallery: Gallery) -> Arrays:
        assert gallery.profile
        return {"average": gallery.profile.average, "whitening": gallery.profile.whitening}

    def extract(self, state: Arrays, faces: Sequence[FaceSample], alignment: Alignment) -> Array:
        return unit(whiten(embeddings_of(faces), **state)).astype("float32")

    def gallery_samples(self, state: Arrays, gallery: Gallery, person: int) -> Array:
        faces = counted_faces(gallery.faces_of(person), gallery.profile)
        return self.extract(state, faces, gallery.alignment)
