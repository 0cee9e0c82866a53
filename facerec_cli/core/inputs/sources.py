"""An input that is not yet decoded: how one is made, and whether it is an image or a video.

An input may be a file, a pipe, or an image in memory.
"""

import codecs
import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from io import BytesIO
from typing import IO, Any, cast

import numpy as np
lazy from PIL.Image import Image

from ..arrays import Array
from ..errors import FacerecError, UnreadableError, VideoError
from ..files import is_open_database
from .decoders import HEAD, is_raw, open_with_pillow, starts_as_image
from .rasters import check_size, decoding, samples_as_shown, upright_pixels
lazy from .containers import holds_run_of_images, holds_video

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]
type ImageLike = Path | bytes | bytearray | memoryview | Image | Array

MAX_BYTES = 2**30
MAX_FRAME_BYTES = 2**23  # of one image in a run of images, such as MJPEG
SIGNATURE_BYTES = 3  # This many first bytes are the same in all images of one format.
CHUNK_BYTES = 2**16


def _suffixes(names: str) -> frozenset[str]:
    """Turn a text such as "jpg png" into a set of extensions with their dots."""
    return frozenset(f".{name}" for name in names.split())


IMAGE_SUFFIXES = _suffixes(
    "apng avif avifs bmp dib gif heic heics heif heifs hif insp j2k jfif jp2 jpe jpeg jpf jpg jps "
    "jpx jxl mpo pbm pfm pgm png pnm ppm psd qoi tif tiff webp "
    # Camera RAW
    "3fr arw cr2 cr3 crw dcr dng erf fff gpr iiq kdc mef mos mrw nef nrw orf ori pef raf rw2 rwl "
    "sr2 srf srw x3f "
    # These are not read, but they are photos, so each gets an error and is not skipped.
    "bpg dpx exr flif jxr pam pcd pct pcx pict psb tga wdp xcf"
)
VIDEO_SUFFIXES = _suffixes(
    "264 265 3g2 3gp asf avi dav divx dv f4v flv h264 h265 hevc insv lrv m2t m2ts m2v m4v mjpeg "
    "mjpg mkv mov mp4 mpe mpeg mpg mxf ogv qt rm rmvb tod vob webm wmv wtv y4m"
)
SHARED_SUFFIXES = _suffixes("mod mp mts ts")  # video, or else source code such as TypeScript


class Kind(Enum):
    IMAGE = auto()
    VIDEO = auto()


@dataclass(frozen=True)
class Source:
    """An input that has not been decoded, under the name that the user gave it."""

    path: str
    content: bytes | None = field(default=None, repr=False)  # set if it is not on this disk
    error: str | None = None  # why it is already known to be unreadable
    file: IO[bytes] | None = None  # set if it is already open, as standard input is
    video: bool = False  # whether it is known to be a video; `recognised` finds out
    listed: bool = False  # whether its kind is already known, as from a folder's listing

    @property
    def is_live(self) -> bool:
        """Tell whether this is a live stream, which is a video that arrives through a pipe."""
        return self.video and self.file is not None and not self.file.seekable()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the input at its start. Any failure to read it becomes an `UnreadableError`."""
        if self.error:
            raise UnreadableError(self.error)
        try:
            if self.content is not None:
                yield BytesIO(self.content)
            elif self.file:
                if self.file.seekable():
                    self.file.seek(0)
                yield self.file
            else:
                if "\0" in self.path:
                    raise OSError("a path cannot hold a NUL")
                with open(self.path, "rb") as file:
                    yield file
        except (OSError, UnicodeError) as error:
            raise UnreadableError(describe_open_error(self.path, error)) from None

    def read(self) -> bytes:
        """Read all the bytes of an image. Raises `VideoError` for a video."""
        if self.video:
            raise VideoError
        if self.content is not None:
            return self.content
        with self.open() as file:
            # On macOS, a pipe's size is what has arrived so far.
            size = os.fstat(file.fileno()).st_size if file.seekable() else 0
            if size <= MAX_BYTES and len(content := file.read(size or MAX_BYTES + 1)) <= MAX_BYTES:
                return content
            if size and holds_video(file):
                raise VideoError
        raise UnreadableError("the file is over the limit of 1 GiB for an image")

    def packed(self) -> Source:
        """Return a copy that carries its bytes, so that it can be sent to another machine.

        A video is only marked as one, and an unreadable file carries its error instead.
        """
        try:
            return Source(self.path, self.read())
        except VideoError:
            return Source(self.path, video=True)
        except UnreadableError as error:
            return Source(self.path, error=str(error))


def describe_open_error(path: str, error: Exception) -> str:
    """Say in a few words why a file could not be opened."""
    if "://" in path:
        return "only local files are read; download it first"
    return str(getattr(error, "strerror", None) or error).lower()


def as_iterable(given: Any) -> Iterable[Any]:
    """Wrap a single path or image in a list, so that it is not iterated over by mistake."""
    single = (str, os.PathLike, bytes, bytearray, memoryview, np.ndarray, Source)
    return [given] if isinstance(given, single) or _is_pillow_image(given) else given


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
            return Source(name or "<image>", _encode_pnm(upright_pixels(image)))
    raise FacerecError(
        f"an image is a path, bytes, a PIL image or a NumPy array, not {type(image).__name__}"
    )


def _is_pillow_image(given: Any) -> bool:
    """Tell whether this is a Pillow image, without importing Pillow."""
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
    """Write grey or RGB pixels as a PNM file, which is the pixels after a short header."""
    if not pixels.size:
        raise FacerecError(f"the image is empty: its shape is {pixels.shape}")
    height, width = pixels.shape[:2]
    return b"P%d %d %d 255\n" % (5 if pixels.ndim == 2 else 6, width, height) + pixels.tobytes()


class Pipe:
    """A pipe that buffers what it reads, so that several decoders can examine its start.

    `forget` ends the buffering.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._position, self._keeping = file, 0, True
        self.kept = bytearray()
        self.waited = 0.0  # seconds spent waiting for the writer

    def read(self, size: int) -> bytes:
        """Return up to `size` bytes, and wait only if none have arrived."""
        if self._position == len(self.kept):
            if not self._keeping:
                self.kept, self._position = bytearray(), 0
                return self._receive(size)
            self.read_ahead()
        chunk = bytes(self.kept[self._position : self._position + size])
        self._position += len(chunk)
        return chunk

    def read_ahead(self) -> bool:
        """Add the next bytes to `kept`. Return False at the end, or once `kept` is full."""
        self.kept += (chunk := self._receive(CHUNK_BYTES) if len(self.kept) <= MAX_BYTES else b"")
        return bool(chunk)

    def forget(self) -> None:
        """Rewind to the start, and stop buffering. What is already buffered is read once more."""
        self._position, self._keeping = 0, False

    def seekable(self) -> bool:
        return False

    def _receive(self, size: int) -> bytes:
        """Read from the real pipe, and count the time that this takes."""
        start = time.monotonic()
        chunk = os.read(self._file.fileno(), size)
        self.waited += time.monotonic() - start
        return chunk


def suffix(path: str) -> str:
    """Return a file name's extension in lower case, with its dot."""
    return os.path.splitext(path)[1].lower()


def kind_by_name(path: str) -> Kind | None:
    """Tell from its extension whether a file is an image or a video, or return None."""
    ending = suffix(path)
    if ending in IMAGE_SUFFIXES:
        return Kind.IMAGE
    return Kind.VIDEO if ending in VIDEO_SUFFIXES else None


def kind_by_content(path: str) -> Kind | None:
    """Tell from its content whether a regular file is an image or a video, or return None."""
    if is_open_database(path):
        return None
    try:
        with open(path, "rb") as file:
            head = file.read(HEAD)
            is_text = b"\0" not in head or head.startswith(codecs.BOM_UTF16_LE)
            if suffix(path) in SHARED_SUFFIXES and not starts_as_image(head):
                return None if is_text else Kind.VIDEO
            if is_text:  # A PGM may be text, but a note that starts with "BMW" is not a BMP.
                return Kind.IMAGE if _pillow_info(file) is not None else None
            if _is_video(file, head):
                return Kind.VIDEO
            return Kind.IMAGE if starts_as_image(head) or is_raw(path) else None
    except OSError:
        return Kind.VIDEO if suffix(path) in SHARED_SUFFIXES else None


def _is_video(file: IO[bytes], head: bytes) -> bool:
    """Tell whether a file that starts with `head` is a video or a run of images."""
    if starts_as_image(head):
        file.seek(0)
        return _is_run_of_images(file.read(2 * MAX_FRAME_BYTES))
    return holds_video(file)


def _is_run_of_images(content: bytes) -> bool:
    """Tell whether images follow each other as in MJPEG, and are not parts of one MPO file."""
    if content.find(content[:SIGNATURE_BYTES], 1) < 0:  # An ordinary photo need not load FFmpeg.
        return False
    info = _pillow_info(BytesIO(content))
    return info is not None and "mp" not in info and holds_run_of_images(BytesIO(content))


def _pillow_info(file: IO[bytes]) -> dict[Any, Any] | None:
    """Return what Pillow reads in a file's header, or None if it cannot open the file."""
    with suppress(Exception):
        return image.info if (image := open_with_pillow(file)) else None
    return None


def recognised(source: Source) -> Source:
    """Return the input with `video` set if it is a video, or with `error` if it is unreadable.

    A pipe is read as far as it takes to tell. A video or an animation that has an image's extension
    is not noticed here, and raises `VideoError` when it is decoded.
    """
    if source.listed or source.video or source.error:
        return source
    try:
        if source.content is None and not source.file:
            mode = os.stat(source.path).st_mode
            if stat.S_ISREG(mode):
                kind = kind_by_name(source.path) or kind_by_content(source.path)
                return replace(source, video=True) if kind is Kind.VIDEO else source
            source = replace(source, file=open(source.path, "rb"))  # noqa: SIM115
        with source.open() as file:
            if file.seekable():
                return replace(source, video=_is_video(file, file.read(HEAD)))
            return _from_pipe(source.path, Pipe(file))
    except UnreadableError as error:
        return Source(source.path, error=str(error))
    except OSError, ValueError:
        return source  # Reading it will report the cause.


def _from_pipe(path: str, pipe: Pipe) -> Source:
    """Make a `Source` of a pipe: a live stream if it carries video, or else all of its bytes."""
    stream = Source(path, file=cast(IO[bytes], pipe), video=True)
    while len(pipe.kept) < 32 and pipe.read_ahead():
        pass
    if starts_as_image(bytes(pipe.kept[:HEAD])):
        searched = 1
        while len(pipe.kept) < 2 * MAX_FRAME_BYTES:
            has_new_start = pipe.kept.find(pipe.kept[:SIGNATURE_BYTES], searched) > 0
            if has_new_start and _is_run_of_images(bytes(pipe.kept)):
                return stream
            searched = max(1, len(pipe.kept) - SIGNATURE_BYTES)
            if not pipe.read_ahead():
                break
    elif pipe.kept and holds_video(cast(IO[bytes], pipe)):
        return stream
    while pipe.read_ahead():
        pass
    if len(pipe.kept) > MAX_BYTES:
        raise UnreadableError(
            "over 1 GiB came, and no frame; send MPEG-TS, Matroska or MJPEG, or name the file"
        )
    return recognised(Source(path, bytes(pipe.kept)))
