"""One face, cut from its image, and the geometry of its five landmarks."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from ..arrays import Array, Size
from ..inputs.images import Box, resize

# Eyes, nose and mouth corners, as SFace expects them in its 112 x 112 input.
TEMPLATE = np.array([(38.29, 51.70), (73.53, 51.50), (56.03, 71.74), (41.55, 92.37), (70.73, 92.2)])
TEMPLATE_SIZE = Size(112, 112)
LIKELY = 0.75  # a detector's confidence that is worth acting on
SURE = 0.86  # upside-down, covered and false faces seldom reach this confidence
CERTAIN = 0.89  # and hardly ever this


@dataclass(eq=False)
class FaceSample:
    pixels: Array  # grey or RGB: the face with a margin, or all of a ready-made crop
    landmarks: Array | None  # 5 x 2, in `pixels`; None where no detector saw the face
    box: Box  # in the upright, full-size image
    confidence: float = 0.0
    whole: bool = False  # `pixels` is the whole image, so it may be a ready-made crop
    declared_crop: bool = False  # the user said that it is one
    prominence: float = 1.0  # how much a viewer would take it for the subject
    embeddings: dict[bytes, Array] = field(default_factory=dict)  # by the view that gave each
    network_seconds: float = 0.0  # what the last of them cost

    @property
    def size(self) -> Size:
        return Size(*self.pixels.shape[:2])


def similarity(source: Array, target: Array) -> Array:
    """The 2 x 3 rotation, scaling and shift that best maps points onto others."""
    s, t = source @ (1, 1j), target @ (1, 1j)
    centred = s - s.mean()
    turn = np.vdot(centred, t) / max(np.vdot(centred, centred).real, 1e-6)
    shift = t.mean() - turn * s.mean()
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def scale_of(matrix: Array) -> float:
    return max(float(np.hypot(*matrix[:, 0])), 1e-6)


def rescale(points: Array, factor: Array | float) -> Array:
    """Where points land in a resized image. Coordinates name the centres of pixels."""
    return (points + 0.5) * factor - 0.5


def align(pixels: Array, landmarks: Array, target: Array, size: Size) -> Array:
    """Warp a face so that its landmarks fall on `target`."""
    scale = scale_of(similarity(landmarks, target))
    if not 0.6 < scale < 1.5:  # warping neither anti-aliases nor enlarges smoothly
        old = np.array(pixels.shape[:2])
        new = np.clip(np.round(old * scale), 1, 1024).astype(int)
        pixels = resize(pixels, Size(*new.tolist()))
        landmarks = rescale(landmarks, (new / old)[::-1])
    return cv2.warpAffine(pixels, similarity(landmarks, target), size[::-1])
