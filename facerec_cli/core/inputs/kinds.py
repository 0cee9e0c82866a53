"""Tell images from videos, and both from the other files in a folder."""

import codecs
import os
import stat
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from io import BytesIO
from typing import IO, cast

from .. import open_databases
from ..errors import UnreadableError
from .decoders import HEAD, is_raw, open_with_pillow, starts_as_image
from .images import MAX_BYTES, Source
from .pipes import Pipe
lazy from .containers import holds_run_of_images, holds_video


def _suffixes(names: str) -> frozenset[str]:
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
LONGEST_FRAME = 2**23  # bytes, in a stream of images
SIGNATURE = 3  # So many first bytes are the same in all images of a format.


class Kind(Enum):
    IMAGE = auto()
    VIDEO = auto()


def suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def kind_by_name(path: str) -> Kind | None:
    ending = suffix(path)
    if ending in IMAGE_SUFFIXES:
        return Kind.IMAGE
    return Kind.VIDEO if ending in VIDEO_SUFFIXES else None


def kind_by_content(path: str) -> Kind | None:
    """Tell from its content whether a regular file is an image or a video, or return None."""
    if open_databases.is_held(path):
        return None
    try:
        with open(path, "rb") as file:
            head = file.read(HEAD)
            is_text = b"\0" not in head or head.startswith(codecs.BOM_UTF16_LE)
            if suffix(path) in SHARED_SUFFIXES and not starts_as_image(head):
                return None if is_text else Kind.VIDEO
            if not is_text and _is_video(file, head):
                return Kind.VIDEO
            return Kind.IMAGE if _is_image(file, head, is_text, path) else None
    except OSError:
        return Kind.VIDEO if suffix(path) in SHARED_SUFFIXES else None


def _is_image(file: IO[bytes], head: bytes, is_text: bool, path: str) -> bool:
    """Tell by its content whether a file is an image."""
    if is_text:  # A PGM may be text, but a note that starts with "BMW" must not pass as a BMP.
        with suppress(Exception):
            return open_with_pillow(file) is not None
        return False
    if starts_as_image(head):
        return True
    return is_raw(path)


def _is_video(file: IO[bytes], head: bytes) -> bool:
    if starts_as_image(head):
        file.seek(0)
        return _is_run_of_images(file.read(2 * LONGEST_FRAME))
    return holds_video(file)


def _is_run_of_images(content: bytes) -> bool:
    """Tell whether images follow each other as in MJPEG, and are not parts of one MPO file."""
    if content.find(content[:SIGNATURE], 1) < 0:  # An ordinary photo need not load FFmpeg.
        return False
    with suppress(Exception):
        first = open_with_pillow(BytesIO(content))
        return bool(first and "mp" not in first.info) and holds_run_of_images(BytesIO(content))
    return False


def recognised(source: Source) -> Source:
    """Return the input, marked if it is a video. A pipe is read as far as it takes to tell.

    A video or an animation under an image's name shows only later, as a `VideoError`.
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
    """Return a live stream if frames arrive before the pipe ends, or else all that it held."""
    stream = Source(path, file=cast(IO[bytes], pipe), video=True)
    while len(pipe.kept) < 32 and pipe.read_ahead():
        pass
    if starts_as_image(bytes(pipe.kept[:HEAD])):
        searched = 1
        while len(pipe.kept) < 2 * LONGEST_FRAME:
            if pipe.kept.find(pipe.kept[:SIGNATURE], searched) > 0 and _is_run_of_images(
                bytes(pipe.kept)
            ):
                return stream
            searched = max(1, len(pipe.kept) - SIGNATURE)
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
