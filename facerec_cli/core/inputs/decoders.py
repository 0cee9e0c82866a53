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
from typing import IO, Any

import numpy as np
lazy import imagecodecs
lazy import rawpy
lazy from PIL import Image, TiffImagePlugin
lazy from pillow_heif.as_plugin import HeifImageFile

from ..arrays import Array, Size
from ..errors import UnreadableError, VideoError
from .rasters import (
    ORIENTATION,
    Page,
    Raster,
    Turn,
    check_size,
    is_deep_grey,
    least_reduction,
    raster_of_image,
    raster_of_samples,
    read_orientation,
    samples_as_shown,
    turn_of,
)
lazy from .containers import holds_video
lazy from .heif import heif_pages, heif_type

# Naming the formats keeps out those that Pillow hands to other programs, such as PostScript.
COMMON_FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF")
OTHER_FORMATS = ("WEBP", "AVIF", "JPEG2000", "PSD", "QOI")
ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
SMALL_PNG = 2**17  # the most bytes, and the most pixels
# A PNG with any of these chunks may be animated, transparent or turned, or make libpng warn.
PNG_EXTRAS = re.compile(b"acTL|tRNS|eXIf|tEXt|zTXt|iTXt|iCCP")
HEAD = 4096  # This many bytes are enough for each library to recognise its own files.

START_MARKER, END_MARKER, SCAN_MARKER = b"\xff\xd8\xff", b"\xff\xd9", b"\xff\xda"
TABLE_MARKERS = (b"\xff\xc4", b"\xff\xcc", b"\xff\xdb", b"\xff\xdd")  # may lie between scans
SEGMENT_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
METADATA_PREFIXES = {"exif": b"Exif\0\0", "xmp": b"http://ns.adobe.com/xap/1.0/\0"}
REDUCTIONS = (1, 2, 4, 8)  # the factors for which libjpeg has fast code

type Tags = TiffImagePlugin.ImageFileDirectory_v2

SUBFILE_TYPE, WIDTH, HEIGHT, BITS, PHOTOMETRIC, PLANAR = 254, 256, 257, 258, 262, 284
SUB_DIRECTORIES, SAMPLE_FORMAT, DNG_VERSION = 330, 339, 50706
EXTENTS = ((273, 279), (324, 325))  # the offsets and lengths of strips, and of tiles
THUMBNAIL_OR_MASK = 0b101
WHITE_IS_ZERO, BLACK_IS_ZERO, RGB = 0, 1, 2
DISPLAYABLE = range(9)  # grey, RGB, a palette, CMYK and so on, but no sensor's mosaic
MAX_PAGES = 10_000

EXIF_OF_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)  # LibRaw numbers the orientations in its own way
FULL_SIZE = 0.9  # of the sensor's width; cameras crop its edges
HALVED_FROM = 8_000_000  # pixels; halving needs no demosaicing, which takes seconds
SRGB_CURVE = (2.4, 12.92)
CLIPPED = 1e-4  # the share of pixels that brightening may burn out; a small face is under 1%


def open_pages(content: bytes, first_frame: bool = False) -> list[Page]:
    """Open each image in a file, without decoding it.

    Raises `VideoError` for a video, and for an animation unless `first_frame` is set.
    """
    if not content:
        raise UnreadableError("the file is empty")
    if content.startswith(START_MARKER):
        return [jpeg_page(content)]
    if page := _small_png_page(content):
        return [page]
    if images := directories(content):
        raw = raw_page(content)  # LibRaw also claims some plain TIFFs that name a camera.
        is_raw = raw and raw.pixel_count > largest_picture(images)
        return [raw] if raw and is_raw else tiff_pages(content, images)
    if image := open_with_pillow(io.BytesIO(content)):
        pixel_count = check_size(*image.size)
        if is_animation(image) and not first_frame:
            raise VideoError
        return [Page(pixel_count, partial(_decode_with_pillow, image))]
    if pages := heif_pages(content, first_frame) or _jpeg_xl_pages(content):
        return pages
    if raw := raw_page(content):
        return [raw]
    if holds_video(io.BytesIO(content)):
        raise VideoError
    raise UnreadableError("not an image or a video in a format that facerec reads, or damaged")


def starts_as_image(head: bytes) -> bool:
    """Tell whether a decoder claims a file that starts so. LibRaw would need the whole file."""
    return (
        head.startswith(START_MARKER)
        or is_tiff(head)
        or any(_pillow_openers(head))
        or bool(heif_type(head) or imagecodecs.jpegxl_check(head))
    )


def open_with_pillow(
    file: IO[bytes], others: tuple[str, ...] = OTHER_FORMATS
) -> Image.Image | None:
    """Open a file with the Pillow plugin that claims it, or return None.

    `Image.open` would apply Pillow's size limit, which is lower than ours and is not ours to set.
    """
    file.seek(0)
    for opener in _pillow_openers(file.read(16), others):
        file.seek(0)
        with suppress(SyntaxError, IndexError, TypeError, struct.error):  # as `Image.open` does
            return opener(file, "")
    return None


def _pillow_openers(
    head: bytes, others: tuple[str, ...] = OTHER_FORMATS
) -> Iterator[Callable[..., Any]]:
    """Yield Pillow's opener for each format that accepts the first bytes of a file."""
    for load_plugins, formats in ((Image.preinit, COMMON_FORMATS), (Image.init, others)):
        load_plugins()
        for opener, accepts in (Image.OPEN[name] for name in formats):
            if accepts and accepts(head) is True:
                yield opener


def open_header(file: IO[bytes]) -> Image.Image:
    """Open an image for its metadata, without decoding it. Raises if the file is no image."""
    if image := open_with_pillow(file, ("TIFF", *OTHER_FORMATS)):
        return image
    file.seek(0)
    return HeifImageFile(file)


def is_animation(image: Image.Image) -> bool:
    return image.format in ANIMATED_FORMATS and getattr(image, "is_animated", False)


def _decode_with_pillow(image: Image.Image, scale: float) -> Raster:
    image.load()
    turn, by_camera = read_orientation(image)
    return raster_of_image(image, turn)._replace(oriented_by_camera=by_camera)


def _small_png_page(content: bytes) -> Page | None:
    """Decode a small, plain PNG at once. Pillow's overhead matters on data sets of crops."""
    if len(content) > SMALL_PNG or not imagecodecs.png_check(content) or PNG_EXTRAS.search(content):
        return None
    with suppress(imagecodecs.PngError, ValueError):  # Pillow forgives more, or names the fault.
        header = imagecodecs.png_info(content)
        pixel_count = math.prod(header["shape"][:2])
        if header["bit_depth"] == 8 and pixel_count <= SMALL_PNG:
            raster = raster_of_samples(imagecodecs.png_decode(content), Turn())
            return Page(pixel_count, lambda scale: raster)
    return None


def _jpeg_xl_pages(content: bytes) -> list[Page]:
    """Open each frame as a page. Return none if the file is not JPEG XL."""
    if not imagecodecs.jpegxl_check(content):
        return []
    header = imagecodecs.jpegxl_info(content, keeporientation=True)
    height, width = header["shape"][header["frames"] > 1 :][:2]

    def decode(number: int, scale: float) -> Raster:
        samples = imagecodecs.jpegxl_decode(content, number, keeporientation=True)
        return raster_of_samples(samples, Turn.of_exif(header["orientation"]))

    return [Page(check_size(width, height), partial(decode, n)) for n in range(header["frames"])]


def jpeg_size(content: bytes) -> Size:
    """Read the size of the stored pixels from the header."""
    return Size(*imagecodecs.jpeg_info(content)["shape"][:2])


def jpeg_page(content: bytes) -> Page:
    """Open the first image. Any that follow it (MPO) are previews, depth maps or a second eye's."""
    return Page(check_size(*jpeg_size(content)[::-1]), partial(decode_jpeg, content))


def decode_jpeg(content: bytes, scale: float) -> Raster:
    """Decode at `scale` or larger. A file may lack its end marker, but none of its pixels."""
    size, (metadata, scan_start) = jpeg_size(content), _read_header(content)
    orientation = read_orientation(metadata) if metadata else (Turn(), False)
    least = least_reduction(size.width * size.height)
    finest = min(factor for factor in REDUCTIONS if factor >= least)
    reduction = max(factor for factor in REDUCTIONS if factor <= max(finest, 1 / scale))
    pixels = None
    if content.rfind(END_MARKER) > scan_start:
        with suppress(imagecodecs.JpegError):
            pixels = _run_libjpeg(content, reduction)
    if pixels is None:
        pixels, reduction = _decode_without_end_marker(content, finest), finest
    return Raster(pixels, size, orientation[0], reduction > finest, orientation[1])


def _run_libjpeg(content: bytes, reduction: int) -> Array:
    """Run libjpeg, which paints grey wherever data is missing."""
    samples = imagecodecs.jpeg8_decode(content, scale=reduction)
    if samples.shape[2:] == (4,):  # JPEG stores CMYK inverted.
        inks = Image.frombytes("CMYK", samples.shape[1::-1], samples, "raw", "CMYK;I")
        return np.asarray(inks.convert("RGB"))
    return samples_as_shown(samples)


def _decode_without_end_marker(content: bytes, reduction: int) -> Array:
    """Decode the scans alone. They are complete if no data that follows them changes a pixel."""
    end, scanning = len(content), False
    for marker, position, _ in _segments(content):
        scanning = scanning or marker == SCAN_MARKER
        if scanning and marker not in (SCAN_MARKER, *TABLE_MARKERS):
            end = position  # Some phones put their own data where the end marker should be.
            break
    pixels, padded = (
        _run_libjpeg(content[:end] + padding + END_MARKER, reduction)
        for padding in (b"", bytes(range(1, 255)) * 4)
    )
    if not np.array_equal(pixels, padded):
        raise EOFError("its data ends early")
    return pixels


def _read_header(content: bytes) -> tuple[dict[str, bytes], int]:
    """Return the EXIF and XMP blocks, and the position at which the first scan starts."""
    metadata: dict[str, bytes] = {}
    for marker, position, payload in _segments(content):
        if marker == SCAN_MARKER:
            return metadata, position
        for name, prefix in METADATA_PREFIXES.items():
            if payload.startswith(prefix):
                metadata.setdefault(name, payload)
    raise EOFError("its data ends early")


def _segments(content: bytes) -> Iterator[tuple[bytes, int, bytes]]:
    """Yield the marker, position and payload of each segment."""
    end = 2
    while marker := SEGMENT_MARKER.search(content, end):
        start = marker.end()
        end = start + int.from_bytes(content[start : start + 2])
        yield marker[0], marker.start(), content[start + 2 : end]


def is_tiff(head: bytes) -> bool:
    return head.startswith(tuple(TiffImagePlugin.PREFIXES))


def directories(content: bytes, nested: bool = False) -> list[Tags]:
    """Read the tags of each image in the file. Return none if it is not a TIFF.

    With `nested`, the subdirectories in which RAW files keep their images are read too.
    """
    if not is_tiff(content):
        return []
    file, header = io.BytesIO(content), content[: 16 if 43 in content[2:4] else 8]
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
        offsets += [getattr(tags, "next", 0), *_values(tags, SUB_DIRECTORIES if nested else 0)]
    return list(found.values())


def check_complete(images: list[Tags], length: int) -> None:
    """Raise if any image's data lies beyond the end of the file."""
    for tags in images:
        for offsets, lengths in EXTENTS:
            ends = map(sum, zip(_values(tags, offsets), _values(tags, lengths), strict=False))
            if max(ends, default=0) > length:
                raise EOFError("its data ends early")


def largest_picture(images: list[Tags]) -> int:
    """Count the pixels of the largest displayable image, which in a RAW file is a thumbnail."""
    pictures = [tags for tags in images if tags.get(PHOTOMETRIC) in DISPLAYABLE]
    return 0 if DNG_VERSION in images[0] else max(map(_pixel_count, pictures), default=0)


def tiff_pages(content: bytes, images: list[Tags]) -> list[Page]:
    """Open every page, leaving out the thumbnails and masks that are stored among them."""
    full = [
        (number, tags)
        for number, tags in enumerate(images)
        if not tags.get(SUBFILE_TYPE, 0) & THUMBNAIL_OR_MASK
    ]
    if DNG_VERSION in images[0] or (not full and SUB_DIRECTORIES in images[0]):
        raise UnreadableError(
            "a RAW file that is damaged, or of a camera that LibRaw does not know; export a JPEG"
        )
    return [
        Page(_pixel_count(tags), partial(_decode_tiff, content, number, tags))
        for number, tags in full or [(0, images[0])]
    ]


def _pixel_count(tags: Tags) -> int:
    return check_size(tags.get(WIDTH, 0), tags.get(HEIGHT, 0))


def _decode_tiff(content: bytes, number: int, tags: Tags, scale: float) -> Raster:
    """Decode one page of a TIFF, with imagecodecs where Pillow cannot."""
    if not _pixel_count(tags):
        raise EOFError(f"page {number + 1} is missing")
    bits, photometric = max(_values(tags, BITS), default=1), tags.get(PHOTOMETRIC)
    is_unsigned = max(_values(tags, SAMPLE_FORMAT), default=1) == 1
    is_huge = least_reduction(_pixel_count(tags)) > 1  # Pillow's own limit may refuse it.
    is_grey_or_rgb = photometric in (WHITE_IS_ZERO, BLACK_IS_ZERO, RGB) and bits >= 8
    if is_huge or (is_grey_or_rgb and (bits > 16 or not is_unsigned)):
        samples = imagecodecs.tiff_decode(content, number, asrgb=not is_grey_or_rgb)
        if is_grey_or_rgb and tags.get(PLANAR) == 2 and samples.ndim == 3:
            samples = np.moveaxis(samples, 0, -1)
        raster = raster_of_samples(samples, Turn.of_exif(tags.get(ORIENTATION)))
        if not is_grey_or_rgb:  # In making RGB, libtiff applies the flips but does not transpose.
            flips = raster.turn._replace(transpose=False)
            raster = raster._replace(pixels=flips.upright(raster.pixels))
        inverted = is_grey_or_rgb and photometric == WHITE_IS_ZERO
    else:
        image = TiffImagePlugin.TiffImageFile(io.BytesIO(content))
        image.seek(number)
        turn = turn_of(image)
        image.load()  # Pillow turns the image upright, and inverts it if it has up to 8 bits.
        inverted = photometric == WHITE_IS_ZERO and is_deep_grey(image)
        raster = raster_of_image(image, Turn()).stored_with(turn)
    return raster._replace(pixels=255 - raster.pixels) if inverted else raster


def _values(tags: Tags, tag: int) -> tuple[Any, ...]:
    """Return a tag's values as a tuple, even if there is one or none."""
    values = tags.get(tag, ())
    return values if isinstance(values, tuple) else (values,)


def is_raw(path: str) -> bool:
    with suppress(rawpy.LibRawError, OSError, UnicodeError), rawpy.imread(path):
        return True
    return False


def raw_page(content: bytes) -> Page | None:
    """Open a RAW file, or return None if LibRaw does not know it."""
    try:
        with rawpy.imread(io.BytesIO(content)) as raw:
            pixel_count = check_size(raw.sizes.width, raw.sizes.height)
    except rawpy.LibRawError:
        return None
    return Page(pixel_count, partial(_decode_raw, content))


def _decode_raw(content: bytes, scale: float) -> Raster:
    """Decode a camera RAW file: its full-size preview if it has one, or else its sensor data."""
    tags = directories(content, nested=True)
    check_complete(tags, len(content))
    with rawpy.imread(io.BytesIO(content)) as raw:
        sizes = raw.sizes
        turn = Turn.of_exif(EXIF_OF_FLIP[sizes.flip % 8])
        by_camera = raw.other.shutter_speed > 0  # Film scanners write RAW files too.
        try:
            if preview := _full_size_preview(raw):
                if not tags:
                    with suppress(rawpy.LibRawFileUnsupportedError):
                        raw.unpack()  # Nothing else tells whether the file is complete.
                raster = decode_jpeg(preview, scale if tags else 1)
                return raster._replace(turn=turn, oriented_by_camera=by_camera)
            samples = _develop(raw, halved=sizes.width * sizes.height >= HALVED_FROM)
        except rawpy.LibRawFileUnsupportedError:
            raise UnreadableError(
                "a RAW file whose compression LibRaw does not know; export a JPEG"
            ) from None
        except rawpy.LibRawError:
            raise EOFError("the sensor's data cannot be read") from None
    reduction = round(sizes.width / samples.shape[1]) or 1
    size = Size(samples.shape[0] * reduction, samples.shape[1] * reduction)
    return raster_of_samples(samples, turn)._replace(size=size, oriented_by_camera=by_camera)


def _full_size_preview(raw: rawpy.RawPy) -> bytes | None:
    """Return the embedded JPEG if it is full size, and lies as the sensor does."""
    with suppress(rawpy.LibRawError, RuntimeError, ValueError):
        if isinstance(content := raw.extract_thumb().data, bytes):
            height, width = jpeg_size(content)
            check_size(width, height)
            lies_alike = (width >= height) == (raw.sizes.width >= raw.sizes.height)
            if lies_alike and width >= FULL_SIZE * raw.sizes.width:
                return content
    return None


def _develop(raw: rawpy.RawPy, halved: bool) -> Array:
    """Convert the sensor's data to RGB, without turning it."""
    return raw.postprocess(
        half_size=halved,
        demosaic_algorithm=rawpy.DemosaicAlgorithm.LINEAR,
        use_camera_wb=True,
        auto_bright_thr=CLIPPED,
        gamma=SRGB_CURVE,
        user_flip=0,
    )
