"""A face network: from aligned faces to embeddings."""

from collections.abc import Sequence
from functools import cache, partial

import cv2
import numpy as np

from ..arrays import Array
from ..inputs.images import rgb
from ..parallel.pool import InstancePool
from . import weights
from .geometry import TEMPLATE, TEMPLATE_SIZE, align
from .profile import Profile


class Embedder:
    """One network, and the `profile` that holds every constant on its scale.

    The `file` is not read until a face is embedded. Any thread may use it.
    """

    def __init__(self, file: weights.Weights, profile: Profile) -> None:
        self.profile = profile
        self.identity = f"{file.sha256} rgb 0-255"  # its weights and its input convention
        self._networks = InstancePool(partial(_load, file))

    def portrait(self, pixels: Array, landmarks: Array) -> Array:
        """A face with these 5 x 2 landmarks, aligned as the network takes it."""
        return align(pixels, landmarks, TEMPLATE, TEMPLATE_SIZE)

    def embed(self, portraits: Sequence[Array]) -> Array:
        """Portraits x the network's width. A face that is hard to read gets a short embedding."""
        embeddings = []
        with self._networks.borrow() as network:
            for portrait in portraits:
                network.setInput(cv2.dnn.blobFromImage(rgb(portrait)), "data")
                embeddings.append(network.forward()[0].copy())
        return np.array(embeddings)

    def warm_up(self) -> None:
        """Start loading the network while the caller does something else."""
        self._networks.warm_up()


def _load(file: weights.Weights) -> cv2.dnn.Net:
    return cv2.dnn.readNetFromONNX(np.frombuffer(weights.load(file), np.uint8))


@cache
def sface() -> Embedder:
    """The default network: SFace, by Zhong et al. (2021)."""
    return Embedder(weights.SFACE, Profile.shipped("sface"))
