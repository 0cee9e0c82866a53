"""Directions that say little about who a face is. `benchmarks/fit_auto.py` finds them."""

from functools import cache
from pathlib import Path

import numpy as np

from ...arrays import Array

FILE = Path(__file__).with_name("nuisance.npz")


@cache
def directions(component: str) -> Array:
    """Rows at right angles. A unit row removes its direction, and a shorter one damps it.

    For `sface` they are the ways in which bad images look alike; for `gradients`, what all faces
    share.
    """
    with np.load(FILE) as stored:
        return stored[component]


def damp(x: Array, component: str) -> Array:
    return x - x @ directions(component).T @ directions(component)


def mean_embedding_of(embeddings: Array) -> tuple[Array, Array]:
    """The direction of some embeddings' mean once damped, and their quality.

    That is their length, which falls as faces get harder to read, and the share lost in damping.
    """
    plain, kept = embeddings.mean(axis=0), damp(embeddings, "sface")
    centre, length = kept.mean(axis=0), np.linalg.norm(kept, axis=1).mean()
    lost = 1 - np.linalg.norm(centre) / np.linalg.norm(plain)
    return centre / np.linalg.norm(centre), np.array([length, lost], np.float32)
