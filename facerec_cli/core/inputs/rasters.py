"""What every image decoder returns: 8-bit pixels as a viewer shows them, within size limits."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
lazy from PIL import ExifTags, Image

from ..arrays import Array, Size
from ..errors import UnreadableError
lazy from ..opencv import cv2

MAX_PIXELS = 256_000_000
MAX_DECODED_PIXELS = 50_000_000  # Larger images are reduced, and decoded one at a time.
BAND_ROWS = 256  # Huge images are converted in bands, to avoid a second copy in memory.
GREY_MODES = ("1", "L", "LA", "La")
OUTLIER_PERCENT = 0.1  # of the values at each end, which may be hot pixels or mean "no data"


class Turn(NamedTuple):
    """One of EXIF's eight orientations, as the steps that make stored pixels upright, in order."""

    transpose: bool = False
    flip_across: bool = False
    flip_down: bool = False

    @classmethod
    def of_exif(cls, tag: object) -> Turn:
        """Convert an EXIF orientation. Any value outside 2 to 8 leaves the pixels as they are."""
        return cls(tag in (5, 6, 7, 8), tag in (2, 3, 6, 7), tag in (3, 4, 7, 8))

    def upright(self, stored: Array) -> Array:
        """Turn stored pixels upright."""
        pixels = cv2.transpose(stored) if self.transpose else stored
        if self.flip_across:
            pixels = cv2.flip(pixels, 1)
        return cv2.flip(pixels, 0) if self.flip_down else pixels

    def inverse(self) -> Turn:
        """Return the turn that undoes this one."""
        return Turn(True, self.flip_down, self.flip_across) if self.transpose else self


ALL_TURNS = tuple(map(Turn.of_exif, range(1, 9)))


class Raster(NamedTuple):
    """Decoded pixels, lying as the file stores them."""

    pixels: Array  # uint8 in grey or RGB, perhaps reduced by a whole factor
    size: Size  # before any reduction
    turn: Turn = Turn()
    is_draft: bool = False  # Decoding again at a larger scale would give more detail.
    oriented_by_camera: bool = False

    def stored_with(self, turn: Turn) -> Raster:
        """Undo the orientation `turn` that a decoder has applied, and record it in the result.

        The pixels then lie as the file stores them, and do not depend on its metadata.
        """
        size = Size(*self.size[::-1]) if turn.transpose else self.size
        return self._replace(pixels=turn.inverse().upright(self.pixels), size=size, turn=turn)


class Page(NamedTuple):
    """One image in a file, not yet decoded."""

    pixel_count: int
    decode: Callable[[float], Raster]  # takes the smallest scale that is acceptable


def read_orientation(image: Image.Image | Mapping[str, Any]) -> tuple[Turn, bool]:
    """Return the orientation of an image or of its `info`, and whether a camera recorded it.

    Scanners write an orientation too, but no exposure time. As in a viewer, metadata that cannot
    be read does not spoil the picture.
    """
    turn, by_camera = Turn(), False
    if isinstance(image, Mapping):
        metadata, image = image, Image.new("L", (1, 1))
        image.info.update(metadata)
    with suppress(Exception):
        exif = image.getexif()
        if (tag := exif.get(ExifTags.Base.Orientation)) is not None:
            turn = Turn.of_exif(tag)
            by_camera = ExifTags.Base.ExposureTime in exif.get_ifd(ExifTags.IFD.Exif)
    return turn, by_camera


def check_size(width: int, height: int) -> int:
    """Return the number of pixels, or raise `UnreadableError` if it is over the limit."""
    if width * height > MAX_PIXELS:
        raise UnreadableError(
            f"{width} x {height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels; "
            "reduce the image"
        )
    return width * height


def least_reduction(pixel_count: int) -> int:
    """Return the whole factor by which each side must shrink to fit `MAX_DECODED_PIXELS`."""
    return max(1, math.ceil(math.sqrt(pixel_count / MAX_DECODED_PIXELS)))


@contextmanager
def decoding() -> Iterator[None]:
    """Convert whatever a decoder raises into an `UnreadableError`."""
    _ = cv2.error  # Load OpenCV first, so that a broken installation is not blamed on the image.
    try:
        yield
    except UnreadableError:
        raise
    except MemoryError:
        raise UnreadableError("there is not enough memory to decode it") from None
    except ImportError as error:
        raise UnreadableError(f"its decoder does not load ({error}); reinstall facerec") from None
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0) / 1e6
        raise UnreadableError(
            f"it is over the limit of {limit:.0f} megapixels for this format; reduce the image"
        ) from None
    except Exception as error:  # Decoders raise many kinds of exception.
        cause = " ".join(str(error).split())
        raise UnreadableError(f"the image is damaged or cut off: {cause}") from None


def raster_of_image(image: Image.Image, turn: Turn) -> Raster:
    """Convert a loaded Pillow image to 8-bit grey or RGB. A huge one is reduced and closed."""
    size, reduction = Size(image.height, image.width), least_reduction(image.width * image.height)
    if reduction == 1:
        return Raster(np.asarray(to_displayable(image)), size, turn)
    with closing(image):
        # Converted one by one, the bands of a deep image would each get their own range.
        whole, rows = to_displayable(image) if is_deep_grey(image) else image, BAND_ROWS * reduction
        bands = []
        for top in range(0, size.height, rows):
            band = whole.crop((0, top, size.width, min(top + rows, size.height)))
            bands.append(np.asarray(to_displayable(band).reduce(reduction)))
    return Raster(np.vstack(bands), size, turn)


def upright_pixels(image: Image.Image) -> Array:
    """Decode a Pillow image's current frame at full size, and turn it upright."""
    check_size(*image.size)
    image.load()
    turn, _ = read_orientation(image)
    return turn.upright(np.asarray(to_displayable(image)))


def raster_of_samples(samples: Array, turn: Turn) -> Raster:
    """Convert an array of any type to an 8-bit grey or RGB raster, reduced if it is huge."""
    size = Size(*samples.shape[:2])
    reduction = least_reduction(size.width * size.height)
    if reduction > 1 and samples.dtype == np.uint8:
        samples = shrink(samples, reduction)
    else:
        samples = samples[::reduction, ::reduction]  # An average would spread NaN and hot pixels.
    return Raster(samples_as_shown(samples), size, turn)


def shrink(pixels: Array, factor: int) -> Array:
    """Average blocks of `factor` x `factor` pixels, which is OpenCV's fastest way to reduce."""
    height, width = (max(1, side // factor) for side in pixels.shape[:2])
    whole_blocks = pixels[: height * factor, : width * factor]
    return cv2.resize(whole_blocks, (width, height), interpolation=cv2.INTER_AREA)


def is_deep_grey(image: Image.Image) -> bool:
    """Tell whether the image is grey of more than 8 bits, which Pillow's `convert` would clip."""
    return image.mode[0] in "IF"


def to_displayable(image: Image.Image) -> Image.Image:
    """Convert an image to mode L or RGB, and flatten any transparency onto white.

    The background is black instead if all that is visible is white.
    """
    if is_deep_grey(image):
        return Image.fromarray(_to_eight_bits(np.asarray(image)))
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


def samples_as_shown(samples: Array) -> Array:
    """Convert grey or RGB samples of any type, with or without alpha, to 8-bit grey or RGB."""
    samples = np.atleast_3d(samples)
    colours = 3 if samples.shape[2] > 2 else 1
    pixels, alpha = _to_eight_bits(samples[..., :colours]), samples[..., colours : colours + 1]
    if not alpha.size:
        return np.ascontiguousarray(pixels if colours == 3 else pixels[..., 0])
    opaque = np.iinfo(alpha.dtype).max if alpha.dtype.kind in "iu" else 1
    alpha = (alpha.clip(0, opaque) * (255 / opaque)).astype(np.uint8)
    return np.asarray(to_displayable(Image.fromarray(np.dstack([pixels, alpha]))))


def _to_eight_bits(samples: Array) -> Array:
    """Convert samples to uint8, stretching the range that they use over 0 to 255.

    Sensors fill only 10 or 12 of 16 bits. Samples that are uint8 already are left as they are.
    """
    if samples.dtype == np.uint8:
        return samples
    black, white = _range_in_use(samples)
    pixels = np.empty(samples.shape, np.uint8)
    for top in range(0, len(samples), BAND_ROWS):
        rows = slice(top, top + BAND_ROWS)
        band = np.nan_to_num(samples[rows].astype(float), nan=black).clip(black, white)
        pixels[rows] = np.rint((band - black) * (255 / (white - black or 1)))
    return pixels


def _range_in_use(samples: Array) -> tuple[float, float]:
    """Estimate the values that stand for black and for white, ignoring outliers."""
    step = 1 + max(samples.shape) // 1000
    values = samples[::step, ::step].astype(float)
    values = values[np.abs(values) < 1e30]
    if not values.size:
        return 0.0, 1.0
    low, high = np.percentile(values, [OUTLIER_PERCENT, 100 - OUTLIER_PERCENT])
    if high > low:
        values = values[np.abs(values - (low + high) / 2) <= 2 * (high - low)]
    low, high = float(values.min()), float(values.max())
    # Zero is black, unless all values share a large offset, as those of thermal cameras do.
    return 0.0 if 0 <= low < high / 2 else low, high
