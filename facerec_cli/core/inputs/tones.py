"""From the values that a file stores to the 8-bit grey or RGB that a viewer shows."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from .pillow import Image

GREY_MODES = ("1", "L", "LA", "La")
STRAY = 0.1  # percent of the values, at each end, that may be hot pixels or marks for "no data"


def is_deep(image: Image.Image) -> bool:
    """Whether it is grey of more than 8 bits, which Pillow's `convert` would clip."""
    return image.mode[0] in "IF"


def as_shown(image: Image.Image) -> Image.Image:
    """The image in mode L or RGB."""
    if is_deep(image):
        return Image.fromarray(eight_bit(np.asarray(image)))
    mode = "L" if image.mode in GREY_MODES else "RGB"
    if not image.has_transparency_data:
        return image if image.mode == mode else image.convert(mode)
    if image.mode != mode + "A":
        image = image.convert(mode + "A")
    alpha = image.getchannel("A")
    # A picture drawn in white, with its tones in the transparency, is meant for a dark page.
    drawn_in_white = not any(image.convert("L").histogram(alpha)[:240])
    page = image.convert(mode)
    page.paste("black" if drawn_in_white else "white", mask=alpha.point(lambda value: 255 - value))
    return page


def from_samples(samples: Array) -> Image.Image:
    """The image for height x width samples of any type: grey or RGB, with or without alpha."""
    samples = np.atleast_3d(samples)
    colours = 3 if samples.shape[2] > 2 else 1
    pixels, alpha = eight_bit(samples[..., :colours]), samples[..., colours : colours + 1]
    if alpha.size:
        opaque = np.iinfo(alpha.dtype).max if alpha.dtype.kind in "iu" else 1
        pixels = np.dstack([pixels, (alpha.clip(0, opaque) * (255 / opaque)).astype(np.uint8)])
    return as_shown(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))


def eight_bit(samples: Array) -> Array:
    """Spread the range in use over 0 to 255: sensors fill 10 or 12 of 16 bits, floats any range."""
    if samples.dtype == np.uint8:
        return samples
    black, white = _range_in_use(samples)
    pixels = np.empty(samples.shape, np.uint8)
    for top in range(0, len(samples), 256):  # in bands, as 200 megapixels of floats are 800 MB
        band = np.nan_to_num(samples[top : top + 256].astype(float), nan=black).clip(black, white)
        pixels[top : top + 256] = np.rint((band - black) * (255 / (white - black or 1)))
    return pixels


def _range_in_use(samples: Array) -> tuple[float, float]:
    step = 1 + max(samples.shape) // 1000
    values = samples[::step, ::step].astype(float)
    values = values[np.abs(values) < 1e30]
    if not values.size:
        return 0.0, 1.0
    low, high = np.percentile(values, [STRAY, 100 - STRAY])
    if high > low:
        values = values[np.abs(values - (low + high) / 2) <= 2 * (high - low)]
    low, high = float(values.min()), float(values.max())
    return 0.0 if 0 <= low < high / 2 else low, high  # thermal cameras add a large offset
