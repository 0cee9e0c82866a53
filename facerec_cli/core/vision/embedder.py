"""A face network: from aligned faces to embeddings."""

from collections.abc import Sequence
from functools import cache, partial

import cv2
import numpy as np

from ..arrays import Array
from ..inputs.images import rgb
from ..parallel.pool import InstancePool
from . import runtimes, weights
from .geometry import TEMPLATE, TEMPLATE_SIZE, align
from .profile import Profile


class Embedder:
    """One network, and the `profile` that holds every constant on its scale.

    The `file` is not read until a face is embedded. Any thread may use it.
    """

    def __init__(self, file: weights.Weights, profile: Profile) -> None:
        self.profile = profile
        self.identity = f"{file.sha256} rgb 0-255"  # its weights and its input convention
        graph = runtimes.Graph(file, "data", (1, 3, *TEMPLATE_SIZE), ("fc1",))
        self._sessions = InstancePool(partial(runtimes.load, graph))

    def portrait(self, pixels: Array, landmarks: Array) -> Array:
        """A face with these 5 x 2 landmarks, aligned as the network takes it."""
        return align(pixels, landmarks, TEMPLATE, TEMPLATE_SIZE)

    def embed(self, portraits: Sequence[Array]) -> Array:
        """Portraits x the network's width. A face that is hard to read gets a short embedding."""
        with self._sessions.borrow() as session:  # one at a time, so that no batch changes a result
            return np.array([session(cv2.dnn.blobFromImage(rgb(each)))[0][0] for each in portraits])

    def warm_up(self) -> None:
        """Start loading the network while the caller does something else."""
        self._sessions.warm_up()


@cache
def sface() -> Embedder:
    """The default network: SFace, by Zhong et al. (2021)."""
    return Embedder(weights.SFACE, Profile.shipped("sface"))
