"""Run the two face detectors, YuNet and the Haar cascade, on pixels at the scale they are given.

Both return boxes as a structured array, so that all the boxes of a picture are processed by a few
NumPy calls. A Python loop over boxes would hold the interpreter lock and stall the other threads.
"""

from functools import lru_cache, partial

import numpy as np
lazy from cv2.data import haarcascades

from ..arrays import Array
from ..inputs.images import grey
from ..parallel.threads import InstancePool
from . import runtimes, weights
from .geometry import CENTRED_TEMPLATE
from .sample import CERTAIN, LIKELY, SURE
lazy from ..opencv import cv2

# A point is the complex number x + iy, so one multiplication both rotates and scales it.
BOX = np.dtype(
    [
        ("centre", complex),
        ("width", float),
        ("height", float),
        ("landmarks", complex, 5),
        ("confidence", float),
    ]
)

STRIDES = (8, 16, 32)
HEADS = ("cls", "obj", "bbox", "kps")
YUNET = runtimes.Graph(
    weights.YUNET,
    "input",
    (-1, 3, -1, -1),
    tuple(f"{head}_{stride}" for head in HEADS for stride in STRIDES),
    full_precision=True,  # Both runtimes then find the same boxes.
)
MAX_OVERLAP = 0.3  # The intersection over union above which two boxes show the same face.
SMALL_INPUT = 256 * 256  # Up to this many pixels, OpenVINO gains too little to repay its loading.

# YuNet's average landmarks within the unit square that the cascade draws.
HAAR_LANDMARKS = np.array([0.31 + 0.39j, 0.69 + 0.39j, 0.5 + 0.6j, 0.345 + 0.76j, 0.655 + 0.76j])
# Maps the cascade's votes to YuNet's confidence. Shadows get up to 20 votes, and most faces more.
HAAR_VOTES = ([3, 4, 14, 24, 80], [0.7, LIKELY, SURE, CERTAIN, 0.95])


def sides_of(boxes: Array) -> Array:
    """Return the side of the square that has the same area as each box."""
    return np.sqrt(boxes["width"] * boxes["height"])


def rolls_of(boxes: Array) -> Array:
    """Return how many degrees clockwise from upright the landmarks of each box are."""
    return np.angle(np.vecdot(CENTRED_TEMPLATE, boxes["landmarks"]), deg=True)


def run_yunet(images: Array, min_confidence: float) -> tuple[Array, Array]:
    """Run YuNet (Wu, Peng and Yu 2023) on a batch of grey or RGB images of one size.

    Returns the box of every cell that reaches `min_confidence`, and the index of its image. One
    face usually gives several boxes.
    """
    count, rows, columns = images.shape[:3]
    height, width = (side + -side % STRIDES[-1] for side in (rows, columns))
    tensor = np.zeros((count, 3, height, width), np.float32)
    tensor[:, ::-1, :rows, :columns] = images.reshape(count, rows, columns, -1).transpose(
        0, 3, 1, 2
    )
    sessions = _small_yunets if height * width <= SMALL_INPUT else _large_yunets
    with sessions.borrow() as session:
        levels = [output.reshape(count, -1, output.shape[-1]) for output in session(tensor)]
    is_face, is_object, rectangles, landmarks = (
        np.concatenate(levels[start : start + len(STRIDES)], axis=1)
        for start in range(0, len(levels), len(STRIDES))
    )
    confidences = np.sqrt(is_face * is_object)[..., 0]
    found = image_indexes, cells = np.nonzero(confidences >= min_confidence)
    origins, strides = (values[cells] for values in _grid_cells(height, width))
    offsets, log_sizes = rectangles[found].view(np.complex64).T
    boxes = np.empty(len(cells), BOX)
    boxes["centre"] = origins + offsets * strides
    boxes["width"] = np.exp(log_sizes.real) * strides
    boxes["height"] = np.exp(log_sizes.imag) * strides
    boxes["landmarks"] = origins[:, None] + landmarks[found].view(np.complex64) * strides[:, None]
    boxes["confidence"] = confidences[found]
    return boxes, image_indexes


def detect_with_yunet(pixels: Array, min_confidence: float) -> Array:
    """Return one box for each possible face in an image, the most confident first."""
    boxes, _ = run_yunet(pixels[None], min_confidence)
    width, height, centre = boxes["width"], boxes["height"], boxes["centre"]
    rectangles = np.column_stack([centre.real - width / 2, centre.imag - height / 2, width, height])
    kept = cv2.dnn.NMSBoxes(rectangles.tolist(), boxes["confidence"].tolist(), 0, MAX_OVERLAP)
    return boxes[list(kept)]


def detect_with_cascade(pixels: Array) -> Array:
    """Run Viola and Jones's cascade, which needs no weights but only guesses at the landmarks."""
    margin = min(40, min(pixels.shape[:2]) // 4)  # The cascade misses a face at the very edge.
    padded = np.pad(grey(pixels), margin, "edge")
    with _cascades.borrow() as cascade:
        squares, votes = cascade.detectMultiScale2(padded, 1.12, 2, minSize=(24, 24))
    x, y, sides, _ = np.reshape(squares, (-1, 4)).T
    corners = (x - margin) + 1j * (y - margin)
    boxes = np.empty(len(sides), BOX)
    boxes["centre"] = corners + sides * (0.5 + 0.5j)
    boxes["width"] = boxes["height"] = sides
    boxes["landmarks"] = corners[:, None] + sides[:, None] * HAAR_LANDMARKS
    boxes["confidence"] = np.interp(votes, *HAAR_VOTES)
    return boxes


@lru_cache(16)
def _grid_cells(height: int, width: int) -> tuple[Array, Array]:
    """Return the position and the stride of each cell that YuNet scores, in YuNet's order."""
    grids = [
        (np.arange(0, width, stride) + 1j * np.arange(0, height, stride)[:, None]).ravel()
        for stride in STRIDES
    ]
    return np.concatenate(grids), np.repeat(STRIDES, [len(grid) for grid in grids])


def _load_cascade() -> cv2.CascadeClassifier:
    return cv2.CascadeClassifier(haarcascades + "haarcascade_frontalface_alt2.xml")


_cascades = InstancePool(_load_cascade)
_small_yunets = InstancePool(partial(runtimes.with_opencv, YUNET))
_large_yunets = InstancePool(partial(runtimes.load, YUNET))
