"""Sample the frames of a local video file."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import cv2

from ..arrays import Array
from ..errors import UnreadableError
from .images import why_unopened

# A playlist under a video's name must not make FFmpeg open anything else.
os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = "protocol_whitelist;none"
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")

SHORTFALL = 0.9  # a video that ends before this share of its stated length is cut off


class Sample(NamedTuple):
    time: float
    pixels: Array  # RGB


@contextmanager
def _opened(path: str) -> Iterator[cv2.VideoCapture]:
    """OpenCV gets the open file, never a name: that could be a URL, or not UTF-8."""
    try:
        with open(path, "rb") as file:
            capture = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
            try:
                yield capture
            finally:
                capture.release()
    except (OSError, ValueError) as error:
        raise UnreadableError(why_unopened(path, error)) from None


def samples(path: str, every: float) -> Iterator[Sample]:
    with _opened(path) as capture:
        yield from _sampled(capture, every)


def frame_at(path: str, time: float) -> Array:
    with _opened(path) as capture:
        capture.set(cv2.CAP_PROP_POS_MSEC, 1000 * time)
        found, pixels = capture.read()
    if not found:
        raise UnreadableError(f"the video has no frame at {time} seconds")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def _sampled(capture: cv2.VideoCapture, every: float) -> Iterator[Sample]:
    stated, rate = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
    frames, time, due = 0, 0.0, 0.0
    while capture.grab():
        time = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        frames += 1
        if time >= due - 1e-4 and (pixels := capture.retrieve()[1]) is not None:
            due = (math.floor(time / every + 1e-3) + 1) * every
            yield Sample(round(time, 3), cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
    if not frames:
        raise UnreadableError("not a video, or damaged beyond recognition")
    # Either figure alone misleads where the frame rate varies.
    if frames + 2 < SHORTFALL * stated and rate > 0 and time + 2 / rate < SHORTFALL * stated / rate:
        raise UnreadableError(f"the video is cut off at {time:.1f} of {stated / rate:.1f} seconds")
