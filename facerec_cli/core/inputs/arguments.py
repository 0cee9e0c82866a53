"""Accept what callers of the library pass: one or several paths, bytes, images or arrays."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
lazy from PIL.Image import Image

from ..arrays import Array
from ..errors import FacerecError
from .images import Source
from .rasters import check_size, decoding, samples_as_shown, to_displayable, turn_of

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]


def as_iterable(given: Any) -> Iterable[Any]:
    """Wrap a single path or image in a list, so that it is not iterated over by mistake."""
    return [given] if is_single(given) else given


type ImageLike = str | os.PathLike[str] | bytes | bytearray | memoryview | Image | Array


def is_single(given: object) -> bool:
    """Tell whether this is one input, even if it can be iterated over as if it were several."""
    single = (str, os.PathLike, bytes, bytearray, memoryview, np.ndarray, Source)
    return isinstance(given, single) or _is_pillow_image(given)


def as_source(image: ImageLike | Source, name: str | None = None) -> Source:
    """Make a `Source` from a path, a file's bytes, a Pillow image or an array.

    An array is uint8, and height x width for grey, height x width x 3 for RGB, or x 4 for RGBA.
    A Pillow image is turned upright by its EXIF tag. `name` stands in records where a path would,
    and is `<bytes>`, `<image>` or `<array>` by default. The pixels are copied, into a PNM file.
    """
    if isinstance(image, Source):
        return image
    if isinstance(image, str | os.PathLike):
        return Source(os.fsdecode(image))
    if isinstance(image, bytes | bytearray | memoryview):
        return Source(name or "<bytes>", bytes(image))
    if isinstance(image, np.ndarray):
        return Source(name or "<array>", _encode_pnm(_validate_array(image)))
    if _is_pillow_image(image):
        with decoding():
            check_size(*image.size)
            image.load()
            pixels = turn_of(image).upright(np.asarray(to_displayable(image)))
        return Source(name or "<image>", _encode_pnm(pixels))
    raise FacerecError(
        f"an image is a path, bytes, a PIL image or a NumPy array, not {type(image).__name__}"
    )


def _is_pillow_image(given: Any) -> bool:
    return hasattr(given, "getbands")


def _validate_array(pixels: Array) -> Array:
    """Return the array as grey or RGB, or say how to convert it."""
    if pixels.dtype != np.uint8:
        raise FacerecError(
            f"an image array must be uint8, not {pixels.dtype}; scale it to 0-255, then use "
            '.astype("uint8")'
        )
    if not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4))):
        channels_first = pixels.ndim == 3 and len(pixels) in (1, 3, 4)
        raise FacerecError(
            "an image array must be height x width, or height x width x 3 in RGB, not of shape "
            f"{pixels.shape}" + ("; use .transpose(1, 2, 0)" if channels_first else "")
        )
    check_size(*pixels.shape[1::-1])
    return pixels if pixels.shape[2:] in ((), (3,)) else samples_as_shown(pixels)


def _encode_pnm(pixels: Array) -> bytes:
    if not pixels.size:
        raise FacerecError(f"the image is empty: its shape is {pixels.shape}")
    height, width = pixels.shape[:2]
    return b"P%d %d %d 255\n" % (5 if pixels.ndim == 2 else 6, width, height) + pixels.tobytes()
