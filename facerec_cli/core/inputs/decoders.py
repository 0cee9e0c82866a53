"""Open an image file's pages with the decoder that its content calls for.

JPEG goes to libjpeg, camera RAW to LibRaw, and most other formats to Pillow. HEIC has a module of
its own. Each library is loaded only when a file needs it.
"""

import io
import math
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from mmap import mmap
from typing import IO, Any

import numpy as np
lazy import imagecodecs
lazy import rawpy
lazy from PIL import Image, TiffImagePlugin
lazy from PIL.ExifTags import Base as Tag
lazy from pillow_heif.as_plugin import HeifImageFile

from ..arrays import Array, Size
from ..errors import UnreadableError, VideoError
from . import rasters
from .rasters import Page, Raster, Turn, check_size, least_reduction, read_orientation
lazy from .containers import holds_video
lazy from .heif import heif_pages, heif_type

type Tags = TiffImagePlugin.ImageFileDirectory_v2

HEAD = 4096  # This many bytes are enough for each library to recognise its own files.

# Naming the formats keeps out those that Pillow hands to other programs, such as PostScript.
COMMON_FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF")
OTHER_FORMATS = ("WEBP", "AVIF", "JPEG2000", "PSD", "QOI")
ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
SMALL_PNG = 2**17  # the most bytes, and the most pixels
# A PNG with any of these chunks may be animated, transparent or turned, or make libpng warn.
PNG_EXTRAS = re.compile(b"acTL|tRNS|eXIf|tEXt|zTXt|iTXt|iCCP")

JPEG_START, JPEG_END, JPEG_SCAN = b"\xff\xd8\xff", b"\xff\xd9", b"\xff\xda"
JPEG_TABLES = (b"\xff\xc4", b"\xff\xcc", b"\xff\xdb", b"\xff\xdd")  # These may lie between scans.
JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
JPEG_METADATA = {"exif": b"Exif\0\0", "xmp": b"http://ns.adobe.com/xap/1.0/\0"}
JPEG_REDUCTIONS = (1, 2, 4, 8)  # the factors for which libjpeg has fast code

MAX_PAGES = 10_000
THUMBNAIL_OR_MASK = 0b101  # bits of a TIFF's NewSubfileType
WHITE_IS_ZERO, BLACK_IS_ZERO, RGB = 0, 1, 2  # values of its PhotometricInterpretation
DISPLAYABLE = range(9)  # those values, a palette, CMYK and so on, but no sensor's mosaic

EXIF_OF_LIBRAW_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)  # LibRaw numbers the orientations in its own way.
FULL_SIZE_PREVIEW = 0.9  # of the sensor's width, whose edges cameras crop
HALVED_FROM = 8_000_000  # pixels; half size needs no demosaicing, which takes seconds


@rasters.decoding()
def open_pages(content: bytes, first_frame: bool = False) -> list[Page]:
    """Open each image in a file, without decoding it.

    Raises `VideoError` for a video, and for an animation unless `first_frame` is set.
    """
    if not content:
        raise UnreadableError("the file is empty")
    if content.startswith(JPEG_START):  # Any later images (MPO) are previews or depth maps.
        return [Page(check_size(*_jpeg_size(content)[::-1]), partial(_decode_jpeg, content))]
    if page := _small_png_page(content):
        return [page]
    if _is_tiff(content):
        return _tiff_pages(content)
    if image := open_with_pillow(io.BytesIO(content)):
        pixel_count = check_size(*image.size)
        if not first_frame and _is_animation(image):
            raise VideoError
        return [Page(pixel_count, partial(_decode_with_pillow, image))]
    if pages := heif_pages(content, first_frame) or _jpeg_xl_pages(content):
        return pages
    if raw := _raw_page(content):
        return [raw]
    if holds_video(io.BytesIO(content)):
        raise VideoError
    raise UnreadableError("not an image or a video in a format that facerec reads, or damaged")


def starts_as_image(head: bytes) -> bool:
    """Tell whether these first bytes are those of an image format that we decode.

    RAW formats that are not based on TIFF are missed, as LibRaw needs the whole file.
    """
    return (
        head.startswith(JPEG_START)
        or _is_tiff(head)
        or any(_pillow_openers(head))
        or bool(heif_type(head) or imagecodecs.jpegxl_check(head))
    )


def open_header(file: IO[bytes]) -> Any:
    """Open a file as a Pillow image, for its metadata. Return None if that fails for any reason."""
    file.seek(0)
    head = file.read(HEAD)
    with suppress(Exception):  # Decoders raise many kinds of exception.
        if image := open_with_pillow(file):
            return image
        file.seek(0)
        if _is_tiff(head):
            return TiffImagePlugin.TiffImageFile(file)
        return HeifImageFile(file) if heif_type(head) else None
    return None


def open_animation(file: IO[bytes]) -> Any:
    """Open an animated GIF, PNG, WebP or AVIF with Pillow. Return None for any other file."""
    with suppress(Exception):
        if (image := open_with_pillow(file)) and _is_animation(image):
            return image
    return None


def open_with_pillow(file: IO[bytes]) -> Image.Image | None:
    """Open a file with the Pillow plugin that claims it, or return None.

    `Image.open` would apply Pillow's size limit, which is lower than ours and is not ours to set.
    """
    file.seek(0)
    for opener in _pillow_openers(file.read(16)):
        file.seek(0)
        with suppress(SyntaxError, IndexError, TypeError, struct.error):  # as `Image.open` does
            return opener(file, "")
    return None


def _pillow_openers(head: bytes) -> Iterator[Callable[..., Any]]:
    """Yield Pillow's opener for each format that accepts the first bytes of a file."""
    for load_plugins, formats in ((Image.preinit, COMMON_FORMATS), (Image.init, OTHER_FORMATS)):
        load_plugins()
        for opener, accepts in (Image.OPEN[name] for name in formats):
            if accepts and accepts(head) is True:
                yield opener


def _is_animation(image: Image.Image) -> bool:
    return image.format in ANIMATED_FORMATS and getattr(image, "is_animated", False)


def _decode_with_pillow(image: Image.Image, scale: float) -> Raster:
    """Decode an opened Pillow image, and read its orientation. `scale` is ignored."""
    image.load()
    turn, by_camera = read_orientation(image)
    return rasters.raster_of_image(image, turn)._replace(oriented_by_camera=by_camera)


def _small_png_page(content: bytes) -> Page | None:
    """Decode a small 8-bit PNG without metadata at once, or return None for any other file.

    This bypasses Pillow, whose overhead matters on data sets of crops.
    """
    if len(content) > SMALL_PNG or not imagecodecs.png_check(content) or PNG_EXTRAS.search(content):
        return None
    with suppress(imagecodecs.PngError, ValueError):  # Pillow forgives more, or names the fault.
        header = imagecodecs.png_info(content)
        pixel_count = math.prod(header["shape"][:2])
        if header["bit_depth"] == 8 and pixel_count <= SMALL_PNG:
            raster = rasters.raster_of_samples(imagecodecs.png_decode(content), Turn())
            return Page(pixel_count, lambda scale: raster)
    return None


def _jpeg_xl_pages(content: bytes) -> list[Page]:
    """Open each frame of a JPEG XL file as a page. Return an empty list for any other file."""
    if not imagecodecs.jpegxl_check(content):
        return []
    header = imagecodecs.jpegxl_info(content, keeporientation=True)
    height, width = header["shape"][header["frames"] > 1 :][:2]

    def decode(number: int, scale: float) -> Raster:
        samples = imagecodecs.jpegxl_decode(content, number, keeporientation=True)
        return rasters.raster_of_samples(samples, Turn.of_exif(header["orientation"]))

    return [Page(check_size(width, height), partial(decode, n)) for n in range(header["frames"])]


def _jpeg_size(content: bytes) -> Size:
    """Read the size of the stored pixels from the header."""
    return Size(*imagecodecs.jpeg_info(content)["shape"][:2])


def jpeg_segments(content: bytes | mmap, position: int = 2) -> Iterator[tuple[bytes, int, bytes]]:
    """Yield the marker, position and payload of each segment of a JPEG, from `position` on.

    Pillow reads no header of the 200 megapixels that some phones take, unless a setting is changed
    that belongs to the program which imports this library.
    """
    while marker := JPEG_MARKER.search(content, position):
        start = marker.end()
        position = start + int.from_bytes(content[start : start + 2])
        yield marker[0], marker.start(), content[start + 2 : position]


def _decode_jpeg(content: bytes, scale: float) -> Raster:
    """Decode a JPEG at `scale` or larger, as far as the limit on decoded pixels allows.

    The file may lack its end marker. Raises `EOFError` if any of its pixels are missing.
    """
    size, (metadata, scan_start) = _jpeg_size(content), _read_jpeg_header(content)
    turn, by_camera = read_orientation(metadata) if metadata else (Turn(), False)
    least = least_reduction(size.width * size.height)
    finest = min(factor for factor in JPEG_REDUCTIONS if factor >= least)
    reduction = max(factor for factor in JPEG_REDUCTIONS if factor <= max(finest, 1 / scale))
    if content.rfind(JPEG_END) > scan_start:
        with suppress(imagecodecs.JpegError):
            pixels = _run_libjpeg(content, reduction)
            return Raster(pixels, size, turn, reduction > finest, by_camera)
    pixels = _decode_without_end_marker(content, scan_start, finest)
    return Raster(pixels, size, turn, oriented_by_camera=by_camera)


def _read_jpeg_header(content: bytes) -> tuple[dict[str, bytes], int]:
    """Return the EXIF and XMP blocks, and the position at which the first scan starts."""
    metadata: dict[str, bytes] = {}
    for marker, position, payload in jpeg_segments(content):
        if marker == JPEG_SCAN:
            return metadata, position
        for name, prefix in JPEG_METADATA.items():
            if payload.startswith(prefix):
                metadata.setdefault(name, payload)
    raise EOFError("its data ends early")


def _run_libjpeg(content: bytes, reduction: int) -> Array:
    """Decode to grey or RGB with libjpeg, which paints grey wherever data is missing."""
    samples = imagecodecs.jpeg8_decode(content, scale=reduction)
    if samples.shape[2:] == (4,):  # JPEG stores CMYK inverted.
        inks = Image.frombytes("CMYK", samples.shape[1::-1], samples, "raw", "CMYK;I")
        return np.asarray(inks.convert("RGB"))
    return rasters.samples_as_shown(samples)


def _decode_without_end_marker(content: bytes, scan_start: int, reduction: int) -> Array:
    """Decode a JPEG that lacks its end marker. Raises `EOFError` if pixels are missing.

    The scans are decoded twice, with and without padding after them, and are complete if both
    results agree. Some phones put their own data where the end marker should be, so that is cut off
    first.
    """
    segments, of_image = jpeg_segments(content, scan_start), (JPEG_SCAN, *JPEG_TABLES)
    end = next((position for marker, position, _ in segments if marker not in of_image), None)
    pixels, padded = (
        _run_libjpeg(content[:end] + padding + JPEG_END, reduction)
        for padding in (b"", bytes(range(1, 255)) * 4)
    )
    if not np.array_equal(pixels, padded):
        raise EOFError("its data ends early")
    return pixels


def _is_tiff(head: bytes) -> bool:
    return head.startswith(tuple(TiffImagePlugin.PREFIXES))


def _tiff_pages(content: bytes) -> list[Page]:
    """Open the pages of a TIFF, without thumbnails and masks. A RAW file gives one page."""
    if not (images := _tiff_directories(content)):
        raise EOFError("it has no pages")
    is_dng = Tag.DNGVersion in images[0]
    if raw := _raw_page(content):  # LibRaw also claims some plain TIFFs that name a camera.
        shown = [t for t in images if t.get(Tag.PhotometricInterpretation) in DISPLAYABLE]
        if is_dng or raw.pixel_count > max(map(_tiff_pixel_count, shown), default=0):
            return [raw]
    numbers = [
        n for n, t in enumerate(images) if not t.get(Tag.NewSubfileType, 0) & THUMBNAIL_OR_MASK
    ]
    if is_dng or (not numbers and Tag.SubIFDs in images[0]):
        raise UnreadableError(
            "a RAW file that is damaged, or of a camera that LibRaw does not know; export a JPEG"
        )
    return [
        Page(_tiff_pixel_count(images[n]), partial(_decode_tiff, content, n, images[n]))
        for n in numbers or [0]
    ]


def _tiff_directories(content: bytes, nested: bool = False) -> list[Tags]:
    """Read the tags of each image in a TIFF.

    With `nested`, the subdirectories in which RAW files keep their images are read too.
    """
    is_big_tiff = 43 in content[2:4]
    file, header = io.BytesIO(content), content[: 16 if is_big_tiff else 8]
    found: dict[int, Tags] = {}
    offsets = [TiffImagePlugin.ImageFileDirectory_v2(header).next]
    while offsets:
        if not (offset := offsets.pop()) or offset in found:
            continue
        if len(found) == MAX_PAGES:
            raise UnreadableError(f"it is over the limit of {MAX_PAGES:,} pages; split the file")
        found[offset] = tags = TiffImagePlugin.ImageFileDirectory_v2(header)
        file.seek(min(offset, len(content)))  # Beyond the end, it gives a page with no tags.
        tags.load(file)
        offsets += [getattr(tags, "next", 0), *(_tag_values(tags, Tag.SubIFDs) if nested else ())]
    return list(found.values())


def _tiff_pixel_count(tags: Tags) -> int:
    """Return a TIFF page's number of pixels. Raises `UnreadableError` if it is over the limit."""
    return check_size(tags.get(Tag.ImageWidth, 0), tags.get(Tag.ImageLength, 0))


def _tag_values(tags: Tags, tag: int) -> tuple[Any, ...]:
    """Return a TIFF tag's values as a tuple, even if there is one or none."""
    values = tags.get(tag, ())
    return values if isinstance(values, tuple) else (values,)


def _decode_tiff(content: bytes, number: int, tags: Tags, scale: float) -> Raster:
    """Decode one page of a TIFF with Pillow, or with libtiff where Pillow cannot."""
    if not (pixel_count := _tiff_pixel_count(tags)):
        raise EOFError(f"page {number + 1} is missing")
    bits = max(_tag_values(tags, Tag.BitsPerSample), default=1)
    photometric = tags.get(Tag.PhotometricInterpretation)
    is_unsigned = max(_tag_values(tags, Tag.SampleFormat), default=1) == 1
    is_huge = least_reduction(pixel_count) > 1  # Pillow's own limit may refuse it.
    is_grey_or_rgb = photometric in (WHITE_IS_ZERO, BLACK_IS_ZERO, RGB) and bits >= 8
    if is_huge or (is_grey_or_rgb and (bits > 16 or not is_unsigned)):
        samples = imagecodecs.tiff_decode(content, number, asrgb=not is_grey_or_rgb)
        if is_grey_or_rgb and tags.get(Tag.PlanarConfiguration) == 2 and samples.ndim == 3:
            samples = np.moveaxis(samples, 0, -1)
        raster = rasters.raster_of_samples(samples, Turn.of_exif(tags.get(Tag.Orientation)))
        if not is_grey_or_rgb:  # In making RGB, libtiff applies the flips but does not transpose.
            flips = raster.turn._replace(transpose=False)
            raster = raster._replace(pixels=flips.upright(raster.pixels))
        inverted = is_grey_or_rgb and photometric == WHITE_IS_ZERO
    else:
        image = TiffImagePlugin.TiffImageFile(io.BytesIO(content))
        image.seek(number)
        turn, _ = read_orientation(image)
        image.load()  # Pillow turns the image upright, and inverts it if it has up to 8 bits.
        inverted = photometric == WHITE_IS_ZERO and rasters.is_deep_grey(image)
        raster = rasters.raster_of_image(image, Turn()).stored_with(turn)
    return raster._replace(pixels=255 - raster.pixels) if inverted else raster


def is_raw(path: str) -> bool:
    """Tell whether LibRaw knows a file as a camera's RAW file."""
    with suppress(rawpy.LibRawError, OSError, UnicodeError), rawpy.imread(path):
        return True
    return False


def _raw_page(content: bytes) -> Page | None:
    """Open a RAW file, or return None if LibRaw does not know it."""
    with suppress(rawpy.LibRawError), rawpy.imread(io.BytesIO(content)) as raw:
        return Page(check_size(raw.sizes.width, raw.sizes.height), partial(_decode_raw, content))
    return None


def _decode_raw(content: bytes, scale: float) -> Raster:
    """Decode a camera RAW file: its full-size preview if it has one, or else its sensor data."""
    if is_tiff := _is_tiff(content):
        _check_tiff_complete(content)
    with rawpy.imread(io.BytesIO(content)) as raw:
        turn = Turn.of_exif(EXIF_OF_LIBRAW_FLIP[raw.sizes.flip % 8])
        by_camera = raw.other.shutter_speed > 0  # Film scanners write RAW files too.
        try:
            preview = _full_size_preview(raw)
            if preview and not is_tiff:
                with suppress(rawpy.LibRawFileUnsupportedError):
                    raw.unpack()  # Nothing else tells whether the file is complete.
            raster = _decode_jpeg(preview, scale if is_tiff else 1) if preview else _develop(raw)
        except rawpy.LibRawFileUnsupportedError:
            raise UnreadableError(
                "a RAW file whose compression LibRaw does not know; export a JPEG"
            ) from None
        except rawpy.LibRawError:
            raise EOFError("the sensor's data cannot be read") from None
    return raster._replace(turn=turn, oriented_by_camera=by_camera)


def _check_tiff_complete(content: bytes) -> None:
    """Raise if a strip or a tile of any image in a TIFF lies beyond the end of the file."""
    extents = (Tag.StripOffsets, Tag.StripByteCounts), (Tag.TileOffsets, Tag.TileByteCounts)
    for tags in _tiff_directories(content, nested=True):
        for offsets, lengths in extents:
            parts = zip(_tag_values(tags, offsets), _tag_values(tags, lengths), strict=False)
            if any(offset + length > len(content) for offset, length in parts):
                raise EOFError("its data ends early")


def _full_size_preview(raw: rawpy.RawPy) -> bytes | None:
    """Return the embedded JPEG if it is full size and, like the sensor's data, not yet rotated."""
    with suppress(rawpy.LibRawError, RuntimeError, ValueError):
        if isinstance(content := raw.extract_thumb().data, bytes):
            height, width = _jpeg_size(content)
            check_size(width, height)
            is_unrotated = (width >= height) == (raw.sizes.width >= raw.sizes.height)
            if is_unrotated and width >= FULL_SIZE_PREVIEW * raw.sizes.width:
                return content
    return None


def _develop(raw: rawpy.RawPy) -> Raster:
    """Demosaic the sensor's data to RGB, at half size if it is large. It is not rotated."""
    sensor = raw.sizes  # LibRaw changes these as it works.
    samples = raw.postprocess(
        half_size=sensor.width * sensor.height >= HALVED_FROM,
        demosaic_algorithm=rawpy.DemosaicAlgorithm.LINEAR,
        use_camera_wb=True,
        auto_bright_thr=1e-4,  # The default lets 1% of the pixels burn out, which may be a face.
        gamma=(2.4, 12.92),  # sRGB
        user_flip=0,
    )
    reduction = round(sensor.width / samples.shape[1]) or 1
    size = Size(samples.shape[0] * reduction, samples.shape[1] * reduction)
    return rasters.raster_of_samples(samples, Turn())._replace(size=size)
