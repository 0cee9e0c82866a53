"""Read a video's container with FFmpeg: open it safely, and tell whether it is complete."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import IO, Any

import av
from av.container import InputContainer
from av.stream import Disposition

from ..errors import UnreadableError
from .rasters import MAX_DECODED_PIXELS

# A playlist under a video's name must not make FFmpeg open another file, or an address.
OPTIONS = {"protocol_whitelist": "none", "max_pixels": str(MAX_DECODED_PIXELS)}
LIVE_OPTIONS = {"analyzeduration": "1", "fpsprobesize": "0"}  # or FFmpeg first studies 5 seconds
IMAGE_OPTIONS = {"formatprobesize": "2048"}  # or FFmpeg reads a megabyte before it accepts MJPEG
COVER_ART = Disposition.attached_pic | Disposition.timed_thumbnails
DOUBTFUL_SCORE = 25  # FFmpeg's score for a guess at the format, such as MJPEG for a PDF with photos
JPEG_END = b"\xff\xd9"
# A phone's photo names this XMP namespace if a depth map or another image is appended to it.
APPENDED_IMAGES = b"ns.google.com/photos/"

LENGTH_TOLERANCE = (0.5, 5.0)  # a stated length may be off by a tenth, within these seconds
MAX_FINAL_FAILURES = 8  # packets that the decoder may refuse at the end of a complete file
REORDERED_FRAMES = 4  # frames that may be shown after the one that is stored last
DVD_PART_BYTES = 10**9  # a DVD splits its film into files of this size, even inside a frame
UNKNOWN_FRAME_COUNT = 2**30  # stated by an AVI that was written to a pipe
TRANSPORT_PACKET_BYTES = (188, 192, 204)


class _Reader:
    """Hides a file's name from FFmpeg, which would trust the suffix and take `.txt` for a video.

    PyAV swallows a Ctrl-C that arrives during a call from FFmpeg, so it is kept in `failure`.
    `read` is a generator because Python handles signals as a function starts, before any `try` in
    it, whereas a generator resumes inside its `try`.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self.failure: BaseException | None = None
        next(chunks := self._chunks(file))
        self.read = chunks.send
        if file.seekable():
            self.seek, self.tell = partial(_seek, file), file.tell

    def _chunks(self, file: IO[bytes]) -> Generator[bytes, int]:
        """Yield as many bytes of the file as each `send` asks for.

        An exception is stored in `failure`, and from then on the file appears to have ended.
        """
        try:
            size = yield b""
            while True:
                size = yield file.read(size)
        except GeneratorExit:
            return
        except BaseException as error:
            self.failure = error
        while True:
            yield b""


def _seek(file: IO[bytes], offset: int, whence: int) -> int:
    """Seek, or return -1 if a damaged file points nowhere. PyAV would print an exception."""
    try:
        return file.seek(offset, whence)
    except OSError, ValueError, OverflowError:
        return -1


@contextmanager
def open_video(
    file: IO[bytes], starts_as_image: bool = False
) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Open a video, and yield its container and the video stream that a player would show.

    `starts_as_image` makes FFmpeg accept MJPEG sooner. An error of FFmpeg's, even inside the `with`
    block, becomes an `UnreadableError`.
    """
    if file.seekable():
        file.seek(0)
    reader, options = _Reader(file), OPTIONS if file.seekable() else OPTIONS | LIVE_OPTIONS
    if starts_as_image:
        options = options | IMAGE_OPTIONS
    try:
        with av.open(reader, "r", options=options) as container:
            yield container, _main_stream(container)
    except av.FFmpegError, OSError, ValueError:
        raise UnreadableError("not a video, or cut off or damaged beyond recognition") from None
    finally:
        del reader.read  # this breaks a reference cycle, so the file's bytes are freed at once
        if reader.failure:
            raise reader.failure


def _main_stream(container: InputContainer) -> av.VideoStream:
    """Choose the default video stream, or else the largest. A single picture comes last."""
    streams = [each for each in container.streams.video if not each.disposition & COVER_ART]
    if not streams:
        raise UnreadableError("it holds no video, only sound or data")
    if not (streams := [each for each in streams if each.codec_context]):
        raise UnreadableError("FFmpeg has no decoder for its video; convert it to H.264")

    def rank(stream: av.VideoStream) -> tuple[bool, bool, int]:
        pixels = stream.codec_context.width * stream.codec_context.height
        return stream.frames != 1, bool(stream.disposition & Disposition.default), pixels

    stream = max(streams, key=rank)
    stream.codec_context.options = {"max_pixels": OPTIONS["max_pixels"]}
    return stream


def is_run_of_images(container: InputContainer) -> bool:
    """Tell whether the container is just image files, one after another, as MJPEG is."""
    return container.format.name.endswith("_pipe") or container.format.name == "mjpeg"


def holds_video(file: IO[bytes]) -> bool:
    """Tell whether a file is a video: FFmpeg is sure of its format, and decodes two frames.

    One frame is enough in a pipe. Concatenated images, such as MJPEG, do not count.
    """
    with suppress(UnreadableError), open_video(file) as (container, stream):
        if container.probe_score > DOUBTFUL_SCORE and not is_run_of_images(container):
            enough = 2 if file.seekable() else 1  # a camera's next frame may be long in coming
            return len(_first_frames(container, stream, enough)) == enough
    return False


def holds_run_of_images(file: IO[bytes]) -> bool:
    """Tell whether a file starts with two separate images, as MJPEG does.

    A photo with a preview or a depth map appended to it does not count.
    """
    with suppress(UnreadableError), open_video(file) as (container, stream):
        if is_run_of_images(container) and len(found := _first_frames(container, stream, 2)) == 2:
            (packet, first), (_, second) = found
            content = bytes(packet)
            stands_alone = content.endswith(JPEG_END) and APPENDED_IMAGES not in content
            return stands_alone or (first.width, first.height) == (second.width, second.height)
    return False


def _first_frames(
    container: InputContainer, stream: av.VideoStream, count: int
) -> list[tuple[Any, Any]]:
    """Decode up to `count` frames, and return them as pairs of a packet and its frame."""

    def decode() -> Iterator[tuple[Any, Any]]:
        for packet in container.demux(stream):
            with suppress(av.FFmpegError):  # packets before the first keyframe are refused
                yield from ((packet, frame) for frame in packet.decode())

    stream.codec_context.thread_count = 1
    return list(islice(decode(), count))


class TruncationCheck:
    """Detects a cut-off video, by comparing its packets with the length that its header states."""

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self._container, self._stream = container, stream
        self._is_mjpeg = container.format.name in ("mjpeg", "jpeg_pipe")
        self._seconds = 0.0  # reached by any stream, as sound may outlast the picture
        self._last_is_broken, self._last_position = False, 0  # of the last video packet

    def watch(self, packets: Iterable[Any]) -> Iterator[Any]:
        """Yield the packets of all streams unchanged, and note how far they reach."""
        for packet in packets:
            timestamp = packet.dts if packet.pts is None else packet.pts
            if timestamp is not None:
                end = float((timestamp + (packet.duration or 0)) * packet.time_base)
                self._seconds = max(self._seconds, end)
            if packet.stream is self._stream and packet.size:
                self._last_is_broken = packet.is_corrupt
                self._last_position = packet.pos or self._last_position
                if self._is_mjpeg:  # its decoder accepts half a frame in silence
                    self._last_is_broken = JPEG_END not in bytes(packet)[packet.size // 2 :]
            yield packet

    def is_cut_off(self, failures: int, clean_frames: float) -> bool:
        """Tell whether the file ends too early, once all of its packets have passed.

        `failures` counts the packets that were refused after the last frame, and `clean_frames`
        counts the frames since the last damaged one.
        """
        if self._last_is_broken or failures > MAX_FINAL_FAILURES:
            return True
        container, stream, size = self._container, self._stream, self._container.size or 0
        match container.format.name.partition(",")[0]:
            case "mov":  # its index is exact, whereas an edit list changes its stated length
                return any(entry.pos + entry.size > size for entry in stream.index_entries)
            case "mpegts":  # it states no length, but its packets have a fixed size
                rest = size - self._last_position
                return all(size % n and rest % n for n in TRANSPORT_PACKET_BYTES)
            case "avi":  # FFmpeg would scale its stated length to the size of the file
                is_stated = stream.frames < UNKNOWN_FRAME_COUNT
                stated = float(stream.frames * stream.time_base) if is_stated else 0
            case _ if container.duration_estimation_method == "stream":
                stated = (container.duration or 0) / av.time_base
            case _:
                return clean_frames < REORDERED_FRAMES and size < DVD_PART_BYTES
        least, most = LENGTH_TOLERANCE
        return self._seconds < stated - min(max(least, stated / 10), most)
