"""Directions that say little about who a face is. `benchmarks/fit_auto.py` finds them."""

from functools import cache
from pathlib import Path

import numpy as np

from ...arrays import Array

FILE = Path(__file__).with_name("nuisance.npz")


@cache
def directions(expert: str) -> Array:
    """Rows at right angles. A unit row removes its direction, and a shorter one damps it.

    For `sface` they are the ways in which bad images look alike; for `gradients`, what all faces
    share.
    """
    with np.load(FILE) as stored:
        return stored[expert]


def damp(x: Array, expert: str) -> Array:
    return x - x @ directions(expert).T @ directions(expert)


def gist_of(embeddings: Array) -> tuple[Array, Array]:
    """The direction of some embeddings' mean once damped, and their quality.

    That is their length, which falls as faces get harder to read, and the share lost in damping.
    """
    plain, kept = embeddings.mean(axis=0), damp(embeddings, "sface")
    centre, length = kept.mean(axis=0), np.linalg.norm(kept, axis=1).mean()
    lost = 1 - np.linalg.norm(centre) / np.linalg.norm(plain)
    return centre / np.linalg.norm(centre), np.array([length, lost], np.float32)
