"""Decode an image file, upright and no larger than the work needs."""

import io
import math
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ..arrays import Array, Size
from ..errors import UnreadableError

MAX_PIXELS = 256_000_000
MAX_BYTES = 2**30
FIRST_DECODE = 1100  # pixels, as the side of a square: the least that a large JPEG is decoded to
ENOUGH_DETAIL = 72  # decoded pixels across a view; with fewer, the JPEG is decoded again, larger
SMALL_PIXELS = 1_000_000  # up to here an image is simply held as an array
MAX_DECODED_PIXELS = 50_000_000  # larger images are reduced, and decoded one at a time

# Naming the formats keeps out those that Pillow hands to other programs, such as PostScript.
COMMON_FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF")
OTHER_FORMATS = ("WEBP", "TIFF", "AVIF", "HEIF", "JPEG2000")

BILINEAR = Image.Resampling.BILINEAR

Box = tuple[float, float, float, float]  # x, y, width, height

Image.MAX_IMAGE_PIXELS = None  # MAX_PIXELS takes its place
# Blocks this large go back to the system when freed; smaller ones stay with their thread.
Image.core.set_block_size(64 * 2**20)  # type: ignore[attr-defined]
warnings.filterwarnings("ignore", module=r"PIL\.")
_large_decode = threading.Lock()


@dataclass(frozen=True)
class Source:
    """An input by the name that the user gave it, with its bytes if they are not on this disk."""

    path: str
    content: bytes | None = None
    error: str | None = None

    def read(self) -> bytes:
        if self.error:
            raise UnreadableError(self.error)
        if self.content is not None:
            return self.content
        try:
            with open(self.path, "rb") as file:
                size = os.fstat(file.fileno()).st_size
                content = file.read(size or MAX_BYTES + 1) if size <= MAX_BYTES else None
        except (OSError, ValueError) as error:
            raise UnreadableError(why_unopened(self.path, error)) from None
        if content is None or len(content) > MAX_BYTES:
            raise UnreadableError("the file is over the limit of 1 GiB for an image")
        return content

    def packed(self) -> "Source":
        """The same input, fit to travel to another machine."""
        try:
            return Source(self.path, self.read())
        except UnreadableError as error:
            return Source(self.path, error=str(error))


def why_unopened(path: str, error: Exception) -> str:
    if "://" in path:
        return "only local files are read; download it first"
    return str(getattr(error, "strerror", None) or error).lower()


@cache
def _register_heif() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()


def open_image(file: str | io.BytesIO) -> Image.Image:
    try:
        return Image.open(file, formats=COMMON_FORMATS)
    except UnidentifiedImageError:
        _register_heif()  # only now: loading the rarer decoders would slow every start
        return Image.open(file, formats=OTHER_FORMATS)


def is_image(path: str) -> bool:
    try:
        with open_image(path):
            return True
    except Exception:
        return False


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        raise UnreadableError("not an image, or damaged beyond recognition") from None
    except MemoryError:
        raise UnreadableError("there is not enough memory to decode it") from None
    except Exception as error:  # decoders raise many kinds
        raise UnreadableError(f"the image is damaged or cut off: {error}") from None


class Turn(NamedTuple):
    """An EXIF orientation. Only the small views are turned: 12 megapixels would take 35 ms."""

    transpose: bool
    flip_across: bool
    flip_down: bool

    def upright(self, stored: Array) -> Array:
        pixels = cv2.transpose(stored) if self.transpose else stored
        if self.flip_across:
            pixels = cv2.flip(pixels, 1)
        return cv2.flip(pixels, 0) if self.flip_down else pixels

    def stored(self, corners: Array) -> Array:
        """Two corners of a box, as shares of the upright image, in the image as it is stored."""
        flipped = np.sort(np.where([self.flip_across, self.flip_down], 1 - corners, corners), 0)
        return flipped[:, ::-1] if self.transpose else flipped


TURNS = {n: Turn(n > 4, n in (2, 3, 6, 7), n in (3, 4, 7, 8)) for n in range(1, 9)}


class Picture:
    """An upright image. A JPEG is decoded at the smallest size that serves each request."""

    def __init__(self, content: bytes | Array) -> None:
        self._content = b""
        self._pixels: Array | None = None
        if not isinstance(content, bytes):
            self._pixels, self.size = content, Size(*content.shape[:2])
            return
        if not content:
            raise UnreadableError("the file is empty")
        with _decoding():
            image = open_image(io.BytesIO(content))
        if image.width * image.height > MAX_PIXELS:
            raise UnreadableError(
                f"{image.width} x {image.height} pixels is over the limit of "
                f"{MAX_PIXELS // 10**6} megapixels; reduce the image"
            )
        if image.format in ("JPEG", "MPO") and image.width * image.height > SMALL_PIXELS:
            self._content = content
        self._decode(image, scale=FIRST_DECODE / math.sqrt(image.width * image.height))

    def _decode(self, image: Image.Image, scale: float) -> None:
        pixels = image.width * image.height
        least_reduction = math.ceil(math.sqrt(pixels / MAX_DECODED_PIXELS))
        with _large_decode if least_reduction > 1 else nullcontext(), _decoding():
            width, height = image.size
            scale = min(scale, 1 / least_reduction)
            if self._content:
                image.draft(None, (max(1, int(width * scale)), max(1, int(height * scale))))
            image.load()
            if not self._content:
                width, height = image.size  # a TIFF turns itself upright as it loads
            self._complete = not self._content or image.width * least_reduction >= width
            self._turn = TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1), TURNS[1])
            self.size = Size(width, height) if self._turn.transpose else Size(height, width)
            image = _eight_bit(image)
            if image.width * image.height > MAX_DECODED_PIXELS:
                image = image.reduce(least_reduction)
            self._image = image
            if pixels <= SMALL_PIXELS:
                self._pixels = self._turn.upright(np.asarray(image))

    def view(self, scale: float, box: tuple[int, int, int, int] | None = None) -> Array:
        """The pixels of a box inside the image, or of all of it: grey, or RGB."""
        x, y, width, height = box or (0, 0, self.size.width, self.size.height)
        size = Size(max(1, round(height * scale)), max(1, round(width * scale)))
        if self._pixels is not None:
            return resize(self._pixels[y : y + height, x : x + width], size)
        needed = min(0.9 * scale, ENOUGH_DETAIL / max(width, height))
        if not self._complete and max(self._image.size) < needed * max(self.size):
            self._decode(open_image(io.BytesIO(self._content)), 0.9 * scale)
        corners = np.array([(x, y), (x + width, y + height)]) / self.size[::-1]
        left, top, right, bottom = (self._turn.stored(corners) * self._image.size).ravel()
        stored_size = size if self._turn.transpose else size[::-1]
        part = self._image.resize(stored_size, BILINEAR, (left, top, right, bottom), reducing_gap=1)
        return self._turn.upright(np.asarray(part))

    def around(self, centre: Array, reach: float, scale: float) -> tuple[Array, Array, Array]:
        """The part within `reach` of a point, with its corner and its exact scale along x and y."""
        limit = np.array(self.size[::-1])
        low = np.clip(np.floor(centre - reach), 0, limit - 1).astype(int)
        extent = np.clip(np.ceil(centre + reach), low + 1, limit).astype(int) - low
        pixels = self.view(scale, (int(low[0]), int(low[1]), int(extent[0]), int(extent[1])))
        return pixels, low, np.array(pixels.shape[1::-1]) / extent


def _eight_bit(image: Image.Image) -> Image.Image:
    if image.mode in ("L", "RGB"):
        return image
    if image.mode[0] in "IF":  # convert() would clip; sensors often fill only 10 or 12 of the bits
        deep = np.asarray(image)
        if not deep.dtype.isnative:
            deep = deep.astype(deep.dtype.newbyteorder())
        return Image.fromarray(cv2.convertScaleAbs(deep, alpha=255 / (float(deep.max()) or 1)))
    return image.convert("L" if image.mode in ("1", "LA") else "RGB")


def resize(pixels: Array, size: Size) -> Array:
    """Area averaging to reduce, as the papers' figures need; cubic to enlarge."""
    if pixels.shape[:2] == size:
        return pixels
    reducing = size.height <= pixels.shape[0] and size.width <= pixels.shape[1]
    method = cv2.INTER_AREA if reducing else cv2.INTER_CUBIC
    return cv2.resize(pixels, size[::-1], interpolation=method)


def grey(pixels: Array) -> Array:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def rgb(pixels: Array) -> Array:
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
