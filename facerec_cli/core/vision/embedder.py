"""Embed aligned faces with a network, in the colour order and scale that it expects."""

import hashlib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import FacerecError
from ..inputs.images import grey, rgb
from . import weights
from .geometry import TEMPLATE, TEMPLATE_SIZE, align, rescale
from .network import Network, Port, UnsuitableError
from .profile import Profile

ORDERS = ("rgb", "bgr")
PER_IMAGE = "per-image"  # FaceNet's: each image has zero mean and unit deviation
# The means and deviations, for red, green and blue.
SCALES = {
    "-1..1": ((127.5,), (127.5,)),
    "0..255": ((0.0,), (1.0,)),
    "0..1": ((0.0,), (255.0,)),
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "caffe": ((123.68, 116.779, 103.939), (1.0,)),
}


class Convention(NamedTuple):
    """The order of the colours that a network expects, and their scale."""

    order: str
    scale: str  # one of SCALES, PER_IMAGE, or such as "mean=131/104/91,std=1"

    def __str__(self) -> str:
        return f"{self.order},{self.scale}"

    @classmethod
    def parse(cls, text: str) -> Convention:
        """Read a convention such as "rgb,-1..1"."""
        order, _, scale = text.lower().replace(" ", "").partition(",")
        try:
            if order in ORDERS and (scale == PER_IMAGE or _mean_and_deviation(scale)):
                return cls(order, scale)
        except ValueError:
            pass
        raise FacerecError(
            f"'{text}' is not an input convention; give rgb or bgr, a comma, and one of "
            f"{', '.join(SCALES)}, {PER_IMAGE} or mean=R/G/B,std=R/G/B"
        )

    def apply(self, pixels: Array) -> Array:
        """Normalise pixel values and order the colours as the network expects, in float32.

        `pixels` is height x width x 3 (RGB) or x 1. The shape and the order of the axes do not
        change.
        """
        values = pixels.astype(np.float32)
        if self.scale == PER_IMAGE:
            values = (values - values.mean()) / np.maximum(values.std(), 1)
        elif self.scale != "0..255":
            mean, deviation = (
                np.array(each if pixels.shape[2] == 3 else np.mean(each), np.float32)
                for each in _mean_and_deviation(self.scale)
            )
            values = (values - mean) / deviation
        return values[..., ::-1] if self.order == "bgr" else values


def _mean_and_deviation(scale: str) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Parse an input scale, such as "0..1" or "mean=127.5,std=128", for each colour."""
    if scale in SCALES:
        return SCALES[scale]
    if match := re.fullmatch("mean=(.+),std=(.+)", scale):
        mean, deviation = (tuple(map(float, part.split("/"))) for part in match.groups())
        is_finite = all(map(math.isfinite, mean + deviation))
        if {len(mean), len(deviation)} <= {1, 3} and is_finite and min(deviation) > 0:
            return mean, deviation
    raise ValueError(scale)


SFACE_CONVENTION = Convention("rgb", "0..255")


@dataclass(frozen=True, eq=False)
class Embedder:
    """A network, its input convention, and the `profile` that calibrates its scores.

    The network's file is not read until a face is embedded. It is thread-safe.
    """

    network: Network
    convention: Convention
    profile: Profile
    calibrated: bool = True  # If not, the profile is estimated from the gallery's own faces.
    convention_settled: bool = True  # If not, a larger gallery may reveal a better one.

    @property
    def identity(self) -> str:
        """Return a key that is equal for embedders whose embeddings can be compared."""
        return f"{self.network.file.sha256} {self.convention}"

    @cached_property
    def tag(self) -> bytes:
        """Return a short hash of `identity`, which marks stored embeddings. SFace's is empty."""
        is_sface = self.identity == f"{weights.SFACE.sha256} {SFACE_CONVENTION}"
        return b"" if is_sface else hashlib.sha256(self.identity.encode()).digest()[:8]

    def align_face(self, pixels: Array, landmarks: Array) -> Array:
        """Align the face that has these 5 x 2 landmarks to the network's input."""
        return align_face(self.network, pixels, landmarks)

    def embed(self, aligned_faces: Sequence[Array]) -> Array:
        """Return one embedding for each aligned face. A poor face gets a shorter vector."""
        embeddings = embed(self.network, self.convention, aligned_faces)
        if not np.isfinite(embeddings).all():
            raise UnsuitableError(self.network.file, f"it gives NaN for input as {self.convention}")
        return embeddings

    def warm_up(self) -> None:
        """Start loading the network while the caller does something else."""
        self.network.warm_up()


def align_face(network: Network, pixels: Array, landmarks: Array) -> Array:
    """Align a face to the five-point template, scaled to the input's height and centred."""
    size = network.size
    target = rescale(TEMPLATE, size.height / TEMPLATE_SIZE.height)
    return align(pixels, landmarks, target + np.array([(size.width - size.height) / 2, 0]), size)


def embed(network: Network, convention: Convention, aligned_faces: Sequence[Array]) -> Array:
    """Return one embedding for each aligned face, as the rows of an array."""
    pixels = (grey(each)[..., None] if network.is_grey else rgb(each) for each in aligned_faces)
    return np.array([network(convention.apply(each)) for each in pixels])


@cache
def sface() -> Embedder:
    """Return the default network: SFace, by Zhong et al. (2021)."""
    tensors = Port("data", "float32", (1, 3, *TEMPLATE_SIZE)), Port("fc1", "float32", (1, 128))
    return Embedder(Network(weights.SFACE, tensors), SFACE_CONVENTION, Profile.shipped("sface"))
