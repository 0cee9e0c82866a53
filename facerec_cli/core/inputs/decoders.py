"""Ask each library in turn whether an image file is its own. The rarer ones load only then."""

from __future__ import annotations

import io
import re
from functools import partial
from typing import IO, Any

import numpy as np

from ..errors import UnreadableError, VideoError
from .jpeg import decode_jpeg, turn_of
from .pillow import Image, TiffImagePlugin
from .rasters import Page, Raster, Turn, check_size, raster_of_image, raster_of_samples
from .tiff import directories, largest_picture, tiff_pages

# Naming the formats keeps out those that Pillow hands to other programs, such as PostScript.
COMMON_FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF")
OTHER_FORMATS = ("WEBP", "AVIF", "JPEG2000", "PSD", "QOI")
ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
HEAD = 4096  # bytes that are enough for each library to know its own files


def open_pages(content: bytes, first_frame: bool = False) -> list[Page]:
    """The images of a file.

    Raises `VideoError` for a video; and for an animation, unless `first_frame` will do.
    """
    if not content:
        raise UnreadableError("the file is empty")
    if images := directories(content):
        raw = _raw_pages(content)  # LibRaw also claims some plain TIFFs that name a camera
        return (
            raw if raw and raw[0].pixels > largest_picture(images) else tiff_pages(content, images)
        )
    if image := open_with_pillow(io.BytesIO(content)):
        pixels = check_size(*image.size)
        if is_animation(image) and not first_frame:
            raise VideoError
        is_jpeg = image.format in ("JPEG", "MPO")
        return [Page(pixels, partial(decode_jpeg, content) if is_jpeg else partial(_load, image))]
    for pages_of in (partial(_heif_pages, first_frame=first_frame), _jpeg_xl_pages, _raw_pages):
        if pages := pages_of(content):
            return pages
    from .containers import holds_video

    if holds_video(io.BytesIO(content)):
        raise VideoError
    raise UnreadableError("not an image or a video in a format that facerec reads, or damaged")


def starts_as_image(head: bytes) -> bool:
    """Whether a decoder claims a file that starts so. LibRaw cannot tell from the start alone."""
    if head.startswith(tuple(TiffImagePlugin.PREFIXES)):
        return True
    for load, formats in ((Image.preinit, COMMON_FORMATS), (Image.init, OTHER_FORMATS)):
        load()
        if any(accepts and accepts(head) is True for _, accepts in map(Image.OPEN.get, formats)):  # type: ignore[misc]
            return True
    return bool(_heif_type(head)) or _is_jpeg_xl(head)


def open_with_pillow(
    file: IO[bytes], others: tuple[str, ...] = OTHER_FORMATS
) -> Image.Image | None:
    for formats in (COMMON_FORMATS, others):
        try:
            return Image.open(file, formats=formats)
        except Image.UnidentifiedImageError:  # type: ignore[attr-defined]
            continue
    return None


def open_header(file: IO[bytes]) -> Image.Image:
    """An image whose metadata can be read without decoding it. Raises if there is none."""
    if image := open_with_pillow(file, ("TIFF", *OTHER_FORMATS)):
        return image
    from pillow_heif.as_plugin import HeifImageFile

    file.seek(0)
    return HeifImageFile(file)


def is_animation(image: Image.Image) -> bool:
    return image.format in ANIMATED_FORMATS and getattr(image, "is_animated", False)


def _load(image: Image.Image, scale: float) -> Raster:
    image.load()
    return raster_of_image(image, turn_of(image))


def _raw_pages(content: bytes) -> list[Page]:
    from .raw import raw_page

    return [page] if (page := raw_page(content)) else []


def _heif_type(head: bytes) -> str:
    import pillow_heif

    return pillow_heif.get_file_mimetype(head[:HEAD]) if len(head) >= 12 else ""


def _heif_pages(content: bytes, first_frame: bool) -> list[Page]:
    """The primary image, then the others of a burst. libheif turns them upright."""
    import pillow_heif

    if not (kind := _heif_type(content)):
        return []
    if kind.endswith("-sequence") and not first_frame:
        from .containers import holds_video

        if holds_video(io.BytesIO(content)):
            raise VideoError

    def decode(number: int, scale: float) -> Raster:
        stored = pillow_heif.open_heif(content)[number]  # anew, as it would keep every page
        return raster_of_samples(np.asarray(stored), Turn())

    file: Any = pillow_heif.open_heif(content)
    numbers = sorted(range(len(file)), key=lambda number: number != file.primary_index)
    return [Page(check_size(*file[n].size), partial(decode, n)) for n in numbers]


def _is_jpeg_xl(head: bytes) -> bool:
    import imagecodecs

    return bool(imagecodecs.jpegxl_check(head))


def _jpeg_xl_pages(content: bytes) -> list[Page]:
    """One for each frame. libjxl turns them upright."""
    if not _is_jpeg_xl(content):
        return []
    import imagecodecs

    def shape(number: int | None) -> list[int]:
        """imagecodecs has no call for the header, but reads only that to refuse a wrong buffer."""
        try:
            imagecodecs.jpegxl_decode(content, number, out=np.empty(1, np.uint8))
        except ValueError as error:
            return [int(side) for side in re.findall(r"\d+", str(error).rpartition("shape=")[2])]
        return [1, 1]

    def decode(number: int, scale: float) -> Raster:
        return raster_of_samples(imagecodecs.jpegxl_decode(content, number, numthreads=1), Turn())

    first, every = shape(0), shape(None)
    pixels = check_size(first[1], first[0])
    return [Page(pixels, partial(decode, n)) for n in range(every[0] if every != first else 1)]
