"""Decode HEIC and other HEIF files.

libheif reads them all. Phones store a photo as a grid of HEVC tiles, and those go to FFmpeg's
decoder instead, which takes half the time.
"""

import io
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
lazy import av
lazy import pillow_heif
lazy from av.container import InputContainer

from ..arrays import Array, Size
from ..errors import UnreadableError, VideoError
from .rasters import (
    ALL_TURNS,
    MAX_DECODED_PIXELS,
    Page,
    Raster,
    Turn,
    check_size,
    raster_of_samples,
    read_orientation,
)
lazy from ..opencv import cv2
lazy from .containers import holds_video

# Skipping the deblocking filter saves a tenth of the time, and hardly shows at a camera's quality.
DECODER_OPTIONS = {"skip_loop_filter": "all", "max_pixels": str(MAX_DECODED_PIXELS)}
THUMBNAIL_CELLS = 16  # A thumbnail and a decoded grid are compared at this many cells a side.
THUMBNAIL_TOLERANCE = 24  # The largest difference in any cell, on the scale of 0 to 255.


def heif_type(head: bytes) -> str:
    """Return the MIME type of a file that starts with these bytes, or "" if it is not HEIF."""
    return pillow_heif.get_file_mimetype(head) if len(head) >= 12 else ""


def heif_pages(content: bytes, first_frame: bool) -> list[Page]:
    """Open each image of a HEIF file, the primary one first. Any other file gives an empty list.

    Raises `VideoError` for a sequence that plays as a video, unless `first_frame` is set.
    """
    if not (mime_type := heif_type(content[:12])):
        return []
    if mime_type.endswith("-sequence") and not first_frame and holds_video(io.BytesIO(content)):
        raise VideoError
    file: Any = pillow_heif.open_heif(content)
    numbers = sorted(range(len(file)), key=lambda number: number != file.primary_index)
    return [Page(check_size(*file[n].size), partial(_decode, content, n)) for n in numbers]


def heif_turn(image: Any) -> Turn:
    """Return the orientation that a pillow-heif image's `irot` and `imir` properties give it."""
    stored = upright = np.arange(6, dtype=np.uint8).reshape(2, 3)
    for name, value, *_ in _transformations(image):
        if name == "irot":
            upright = np.rot90(upright, value // 90)
        elif name == "imir":
            upright = np.flip(upright, value)
    return next(turn for turn in ALL_TURNS if np.array_equal(turn.upright(stored), upright))


def _transformations(image: Any) -> list[tuple[Any, ...]]:
    """List the image's rotation, mirroring and crop, for which pillow-heif has no public name."""
    return list(image._c_image.transformations)


def _decode(content: bytes, number: int, scale: float) -> Raster:
    """Decode one image of a HEIF file: with FFmpeg if its tiles allow, or else with libheif."""
    file: Any = pillow_heif.open_heif(content)  # Open it anew, as it keeps every page it decodes.
    image = file[number]
    turn, samples = heif_turn(image), None
    if image.info.get("tiling"):
        with (
            suppress(av.FFmpegError, ValueError, RuntimeError),
            av.open(io.BytesIO(content), "r", format="mov", options=DECODER_OPTIONS) as container,
        ):
            _check_complete(container, len(content))
            if len(file) == 1 and _can_decode_with_ffmpeg(image):
                samples = _decode_grid(container, image, turn)
    if samples is not None:
        raster = raster_of_samples(samples, turn)
    else:
        raster = raster_of_samples(np.asarray(image), Turn()).stored_with(turn)
    return raster._replace(oriented_by_camera=read_orientation(image.info)[1])


def _check_complete(container: InputContainer, length: int) -> None:
    """Raise if a tile lies beyond the end of the file. libheif would silently leave it blank."""
    for stream in container.streams.video:
        if any(entry.pos + entry.size > length for entry in stream.index_entries):
            raise UnreadableError("the image is damaged or cut off: its data ends early")


def _can_decode_with_ffmpeg(image: Any) -> bool:
    """Tell whether a grid is opaque and uncropped, and has a thumbnail to check the result by."""
    is_cropped = any(name == "clap" for name, *_ in _transformations(image))
    return bool(image.info["thumbnails"]) and not image.has_alpha and not is_cropped


def _decode_grid(container: InputContainer, image: Any, turn: Turn) -> Array | None:
    """Decode the tiles with FFmpeg. Return None unless the result looks like the thumbnail.

    PyAV does not say where each tile belongs. Cameras store them row by row, and the thumbnail
    confirms that, as well as the colours.
    """
    size = Size(*(image.size if turn.transpose else image.size[::-1]))
    pixels, top, left = np.empty((*size, 3), np.uint8), 0, 0
    for tile in _tiles(container):
        if top >= size.height:
            return None
        target = pixels[top : top + tile.shape[0], left : left + tile.shape[1]]
        target[:] = tile[: target.shape[0], : target.shape[1]]  # Tiles overhang the edges.
        left += tile.shape[1]
        if left >= size.width:
            top, left = top + tile.shape[0], 0
    if top < size.height:
        return None
    thumbnail = turn.inverse().upright(np.asarray(image.get_thumbnail(0)))
    step = math.ceil(max(size) / (32 * THUMBNAIL_CELLS))
    ours, theirs = (
        cv2.resize(each, (THUMBNAIL_CELLS, THUMBNAIL_CELLS), interpolation=cv2.INTER_AREA)
        for each in (pixels[step // 2 :: step, step // 2 :: step], thumbnail)
    )
    return pixels if np.abs(ours.astype(int) - theirs).max() <= THUMBNAIL_TOLERANCE else None


def _tiles(container: InputContainer) -> Iterator[Array]:
    """Yield the tiles of the first grid in RGB. A later one, such as a gain map, is left out."""
    dependent = av.stream.Disposition.dependent
    streams = [s for s in container.streams.video if s.disposition & dependent and s.codec_context]
    if not streams:
        return
    decoder, converter = streams[0].codec_context, av.video.reformatter.VideoReformatter()
    decoder.thread_count, decoder.options = 1, dict(DECODER_OPTIONS)
    alike = tuple(s for s in streams if s.codec_context.extradata == decoder.extradata)
    packets = [packet for packet in container.demux(alike) if packet.size]
    for packet in [*sorted(packets, key=lambda packet: packet.stream_index), None]:
        for frame in decoder.decode(packet):
            yield converter.reformat(frame, format="rgb24", threads=1).to_ndarray()
