"""Brighten what is too dark for the networks. Well-lit pixels are returned as they are."""

import math

import numpy as np

from ..arrays import Array
from ..inputs.images import grey
lazy from ..opencv import cv2

DIM, BRIGHT = 64, 160  # A face whose highlights are below the first level is raised to the second.
MAX_GAIN = 24
NOISY_GAIN = 6  # Above this gain a sensor's noise shows, so it is blurred away.
CELL = 16  # In a scan, a square of this many pixels across shares one gain.


def brightened_face(pixels: Array) -> Array:
    """Brighten an image of one face if its middle is dark, whatever the light behind it."""
    height, width = pixels.shape[:2]
    middle = grey(pixels)[height // 4 : height - height // 4, width // 4 : width - width // 4]
    if np.count_nonzero(middle >= DIM) > 0.05 * middle.size:
        return pixels
    gain = BRIGHT / max(float(np.percentile(middle, 95)), BRIGHT / MAX_GAIN)
    raised = cv2.convertScaleAbs(pixels, alpha=gain)
    return _denoised(raised) if gain > NOISY_GAIN else raised


def _denoised(pixels: Array) -> Array:
    """Reduce noise: blur the colour strongly, and the brightness only a little."""
    if pixels.ndim == 3:
        channels = cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)
        channels[..., 1:] = cv2.blur(channels[..., 1:], (11, 11))
        pixels = cv2.cvtColor(channels, cv2.COLOR_YCrCb2RGB)
    return cv2.GaussianBlur(pixels, (0, 0), 1.1)


def brightened_scene(pixels: Array) -> Array:
    """Brighten each dark region of a scan separately, so that a lamp elsewhere hides nobody."""
    height, width = pixels.shape[:2]
    grid = (math.ceil(width / CELL), math.ceil(height / CELL))
    cells = cv2.resize(grey(pixels[::4, ::4]), grid, interpolation=cv2.INTER_AREA)
    highlights = cv2.dilate(cells, np.ones((5, 5), np.uint8))
    if highlights.min() >= DIM / 2:
        return pixels
    gains = np.clip(1.5 * DIM / np.maximum(highlights, 1, dtype=np.float32), 1, MAX_GAIN)
    smooth = cv2.resize(cv2.blur(gains, (3, 3)), (width, height))
    channels = pixels.size // smooth.size
    return cv2.multiply(pixels, cv2.merge([smooth] * channels), dtype=cv2.CV_8U)
