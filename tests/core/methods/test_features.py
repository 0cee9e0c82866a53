"""LBP and LQP against their definitions, written out pixel by pixel."""

import itertools
import math
from collections import Counter

import cv2
import numpy as np
import pytest
from PIL import Image
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances

from facerec_cli.core.methods.features import Lbp, Lqp, learn_codebook
from tests.helpers import PROBES

IMAGES = np.array(
    [Image.open(path).resize((12, 18)) for path in sorted(PROBES.glob("*/8.png"))[:4]], np.float32
)
CELL = 6


def around(image, y, x, radius, count):
    """Each pixel nearest to a point of a circle, minus its centre. The border is repeated."""
    angles = np.arange(count) * math.tau / count
    down = np.clip(y + np.round(radius * np.sin(angles)), 0, image.shape[0] - 1).astype(int)
    across = np.clip(x + np.round(radius * np.cos(angles)), 0, image.shape[1] - 1).astype(int)
    return image[down, across] - image[y, x]


def similarities(labels):
    """The Bhattacharyya coefficient of each pair of images, which no numbering of bins changes."""
    counts = [
        Counter(
            (y // CELL, x // CELL, each) for y, x in np.ndindex(i.shape) for each in labels(i, y, x)
        )
        for i in IMAGES
    ]
    pairs = itertools.product(counts, repeat=2)
    return [sum(math.sqrt(a[key] * b[key]) for key in a) / a.total() for a, b in pairs]


def test_lbp_counts_uniform_patterns_in_cells():
    def labels(image, y, x):
        bits = around(image, y, x, 1, 8) >= 0
        return [tuple(bits) if np.sum(bits != np.roll(bits, 1)) <= 2 else "other"]

    ours = Lbp(cell=CELL).describe({}, IMAGES)
    assert ours.shape == (4, 3 * 2 * 59)
    assert (ours @ ours.T).ravel() == pytest.approx(similarities(labels), abs=1e-5)


def test_lqp_counts_the_nearest_words_of_both_halves_of_a_ternary_disk():
    words = np.random.default_rng(0).random((12, 24), np.float32)

    def labels(image, y, x):
        disk = np.r_[around(image, y, x, 1.4, 8), around(image, y, x, 3, 16)]
        halves = np.array([disk > 5, disk < -5], float)
        return enumerate(np.linalg.norm(halves[:, None] - words, axis=2).argmin(axis=1))

    ours = Lqp(cell=CELL).describe({"words": words}, IMAGES)
    assert (ours @ ours.T).ravel() == pytest.approx(similarities(labels), abs=1e-5)


def test_the_codebook_is_as_tight_as_scikit_learns():
    vectors = np.lib.stride_tricks.sliding_window_view(IMAGES, (3, 3), (1, 2)).reshape(-1, 9)
    ours = pairwise_distances(vectors, learn_codebook(vectors, 10)).min(axis=1)
    assert np.sum(ours**2) < 1.1 * KMeans(10, random_state=0).fit(vectors).inertia_


def test_learning_a_codebook_leaves_opencvs_random_numbers_alone():
    def draw(between):
        cv2.setRNGSeed(5)
        between()
        return cv2.randu(np.zeros(4), 0, 1).tolist()

    assert draw(lambda: learn_codebook(IMAGES.reshape(-1, 12), 3)) == draw(lambda: None)
