"""An upright picture that gives its pixels at any scale, and helpers for pixels and boxes."""

import math
import threading
from contextlib import nullcontext
from functools import cached_property

import numpy as np
lazy import xxhash

from ..arrays import Array, Size
from .decoders import open_pages
from .rasters import Page, Raster, decoding, least_reduction, shrink
lazy from ..opencv import cv2

# A large JPEG is first decoded to at least the area of a square with this side. Stored labels
# depend on it through `Picture.pixel_hash`.
FIRST_DECODE_SIDE = 1100
ENOUGH_DETAIL = 72  # With fewer decoded pixels across a view, a JPEG is decoded again, larger.
SMALL_PIXELS = 1_000_000  # Views of a larger image are taken from halved copies of it.

Box = tuple[float, float, float, float]  # x, y, width, height

_huge_decode = threading.Lock()  # Huge images are decoded one at a time, to bound the memory.


class Picture:
    """An upright image. A JPEG is decoded at the smallest size that serves each request.

    `content` is a page, or a file's bytes, of which the first page or frame is taken. It may also
    be uint8 pixels: height x width for grey, or height x width x 3 for RGB.

    `size` and all boxes refer to the upright image. `turn` is what makes the stored pixels upright,
    and `oriented_by_camera` tells whether a camera recorded it.
    """

    def __init__(self, content: bytes | Array | Page) -> None:
        if isinstance(content, bytes):
            content = open_pages(content, first_frame=True)[0]
        if isinstance(content, Page):
            page = content
            raster = _decode(page, FIRST_DECODE_SIDE / math.sqrt(page.pixel_count or 1))
        else:
            page, raster = None, Raster(content, Size(*content.shape[:2]))
        self.turn, self.oriented_by_camera = raster.turn, raster.oriented_by_camera
        self.size = Size(*raster.size[::-1]) if self.turn.transpose else raster.size
        self._first_decode = raster.pixels
        self._use_raster(raster, page)

    def _use_raster(self, raster: Raster, page: Page | None) -> None:
        """Take later views from this raster. Keep `page` only if it can be decoded larger."""
        self._page = page if raster.is_draft else None  # kept while it has more detail to give
        self._reduction = round(max(raster.size) / max(raster.pixels.shape[:2]))
        self._pyramid = [raster.pixels]  # Each further level is half the size of the one before.

    @cached_property
    def pixel_hash(self) -> bytes:
        """Return 16 bytes that identify the stored pixels, whatever the file's metadata says."""
        pixels = np.ascontiguousarray(self._first_decode)
        return xxhash.xxh3_128_digest(pixels.data, seed=pixels.shape[1])

    @property
    def decoded_scale(self) -> float:
        """Return the largest scale, up to 1, that `view` can serve without decoding again."""
        return 1 / self._reduction

    def view(self, scale: float, box: tuple[int, int, int, int] | None = None) -> Array:
        """Return the grey or RGB pixels of the image, or of a box inside it, at this scale.

        If a JPEG was decoded with too little detail for this view, it is decoded again, larger.
        """
        x, y, width, height = box or (0, 0, self.size.width, self.size.height)
        size = Size(max(1, round(height * scale)), max(1, round(width * scale)))
        if self._page and self.decoded_scale < min(0.9 * scale, ENOUGH_DETAIL / max(width, height)):
            self._use_raster(_decode(self._page, 0.9 * scale), self._page)
        if self.turn.flip_across:
            x = self.size.width - x - width
        if self.turn.flip_down:
            y = self.size.height - y - height
        if self.turn.transpose:
            x, y, width, height, size = y, x, height, width, Size(*size[::-1])
        if self._reduction == 1 and math.prod(self.size) <= SMALL_PIXELS:
            part = resize(self._pyramid[0][y : y + height, x : x + width], size)
        else:
            part = self._resample((x, y, width, height), size, scale)
        return self.turn.upright(part)  # Turning the whole image would cost far more.

    def _resample(self, stored_box: Box, size: Size, scale: float) -> Array:
        """Interpolate a box from the smallest level of the pyramid that has enough pixels."""
        level = max(0, math.floor(math.log2(self.decoded_scale / scale)))
        while len(self._pyramid) <= level and min(self._pyramid[-1].shape[:2]) > 1:
            self._pyramid.append(shrink(self._pyramid[-1], 2))
        level = min(level, len(self._pyramid) - 1)
        x, y, width, height = (value * self.decoded_scale / 2**level for value in stored_box)
        across, down = width / size.width, height / size.height
        to_source = np.array([[across, 0, x + (across - 1) / 2], [0, down, y + (down - 1) / 2]])
        flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
        return cv2.warpAffine(self._pyramid[level], to_source, size[::-1], None, flags, border)

    def around(self, centre: Array, reach: float, scale: float) -> tuple[Array, Array, Array]:
        """Crop the square that extends `reach` from `centre`, clipped to the image, at `scale`.

        Returns the pixels, the x and y of their top left corner in the image, and their exact scale
        along x and y.
        """
        limit = np.array(self.size[::-1])
        low = np.clip(np.floor(centre - reach), 0, limit - 1).astype(int)
        extent = np.clip(np.ceil(centre + reach), low + 1, limit).astype(int) - low
        pixels = self.view(scale, (int(low[0]), int(low[1]), int(extent[0]), int(extent[1])))
        return pixels, low, np.array(pixels.shape[1::-1]) / extent


def _decode(page: Page, scale: float) -> Raster:
    """Decode a page at `scale` or larger. Raises `UnreadableError` if it is damaged."""
    with _huge_decode if least_reduction(page.pixel_count) > 1 else nullcontext(), decoding():
        return page.decode(scale)


def resize(pixels: Array, size: Size) -> Array:
    """Reduce by area averaging, as the papers' figures need, or enlarge by cubic interpolation."""
    if pixels.shape[:2] == size:
        return pixels
    reducing = size.height <= pixels.shape[0] and size.width <= pixels.shape[1]
    method = cv2.INTER_AREA if reducing else cv2.INTER_CUBIC
    return cv2.resize(pixels, size[::-1], interpolation=method)


def grey(pixels: Array) -> Array:
    """Convert grey or RGB pixels to grey."""
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def rgb(pixels: Array) -> Array:
    """Convert grey or RGB pixels to RGB."""
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def overlap(a: Box, b: Box) -> float:
    """Return the intersection over union of two boxes."""
    across, down = (max(0, min(a[i] + a[i + 2], b[i] + b[i + 2]) - max(a[i], b[i])) for i in (0, 1))
    return across * down / (a[2] * a[3] + b[2] * b[3] - across * down or 1)
