"""Sample the frames of a video, an animation or a live stream, as a player shows them."""

import math
import struct
import time
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.format import Flags
from av.video.frame import PictureType

from ..arrays import Array
from ..errors import UnreadableError
from .containers import TruncationCheck, is_run_of_images, open_video
from .decoders import HEAD, open_animation, starts_as_image
from .images import Picture
from .rasters import Turn, decoding, upright_pixels
from .sources import Pipe, Source
from .timeline import Clock, Frame, FrameDropper, mark_wanted, sample, skip_to_keyframes
lazy from ..opencv import cv2

USUAL_RATE = 25  # frames a second, where a stream does not say
USUAL_ANIMATION_STEP = 0.1  # seconds that browsers give a frame that asks for 0.01 or less
FEW_FRAMES = 16  # Up to this many pictures may be a slide show, so each one is searched.
CUT_LEVELS = 16  # grey levels by which an image differs from the last, if it shows something else
KNOWN_COLOUR_MATRICES, UNSPECIFIED = (1, 4, 5, 6, 7, 9), 2  # from YUV to RGB, as H.273 numbers them
SKIPPABLE_CODECS = ("h264", "hevc", "mpeg2video")  # they mark the frames that no others need


def sampled_frames(source: Source, every: float, threads: int = 1) -> Iterator[Frame]:
    """Yield a frame for each `every` seconds. Raise `UnreadableError` where the video breaks off.

    Frames of a live stream are dropped while the caller is slower than the camera.
    """
    with source.open() as file:
        if isinstance(file, Pipe):
            file.forget()
            with open_video(file, starts_as_image(bytes(file.kept[:HEAD]))) as (container, stream):
                yield from _sample_stream(container, stream, every, file)
        elif animation := open_animation(file):
            with decoding():
                frames = _decode_animation(animation)
                yield from frames if animation.n_frames <= FEW_FRAMES else sample(frames, every)
        else:
            with open_video(file) as (container, stream):
                yield from sample(_decode_file(container, stream, every, threads), every)


def _decode_animation(image: Any) -> Iterator[Frame]:
    """Yield every frame of an animated Pillow image."""
    seconds = 0.0
    for number in range(image.n_frames):
        image.seek(number)
        pixels = upright_pixels(image)
        stated = image.info.get("duration", 0) / 1000
        duration = stated if stated > 0.01 else USUAL_ANIMATION_STEP
        yield Frame(round(seconds, 3), partial(Picture, pixels), duration)
        seconds += duration


def _decode_file(
    container: InputContainer, stream: av.VideoStream, every: float, threads: int
) -> Iterator[Frame]:
    """Decode a video file, skipping frames that sampling each `every` seconds does not need.

    Raises `UnreadableError` at the end if the file is cut off or gave no frame.
    """
    codec, decoder = stream.codec_context, _Decoder(container, stream)
    codec.thread_type, codec.thread_count = "AUTO", min(threads, 8)
    truncation = TruncationCheck(container, stream)
    packets = truncation.watch(_demux(container))
    if is_run_of_images(container):
        for packet in islice(packets, FEW_FRAMES):
            yield from decoder.decode(packet)
    packets = mark_wanted(packets, stream, decoder.clock, every)
    for each in skip_to_keyframes(packets, stream, lambda: decoder.intra_keyframes > 1):
        packet, wanted = each.packet, each.wanted
        if each.after_skip:
            yield from decoder.decode(_flush_packet(stream))
            codec.flush_buffers()
        if packet.stream is stream and not wanted and codec.codec.intra_only:
            continue
        if packet.stream is stream and codec.name in SKIPPABLE_CODECS:
            codec.skip_frame = "DEFAULT" if wanted else "NONREF"
        yield from decoder.decode(packet)
    decoder.require_a_frame()
    if truncation.is_cut_off(decoder.failures, decoder.clean_frames):
        raise UnreadableError(f"the video is cut off after {decoder.time:.1f} seconds")


def _demux(container: InputContainer) -> Iterator[Any]:
    """Yield the packets of every stream. Damage ends them as the end of the file would."""
    try:
        yield from container.demux()
    except av.FFmpegError:
        yield from map(_flush_packet, container.streams.video)


def _flush_packet(stream: av.VideoStream) -> Any:
    """Make the empty packet that has a decoder give up the frames that it still holds."""
    packet: Any = av.Packet()
    packet.stream, packet.time_base = stream, stream.time_base
    return packet


def _sample_stream(
    container: InputContainer, stream: av.VideoStream, every: float, pipe: Pipe
) -> Iterator[Frame]:
    """Yield the sampled frames of a live stream, as far as the caller keeps up with them."""
    stream.codec_context.thread_type = "SLICE"  # a thread for each frame would hold frames back
    decoder, dropper = _Decoder(container, stream), FrameDropper(pipe)
    frames: Iterator[Frame] = chain.from_iterable(map(decoder.decode, _demux(container)))
    if container.format.flags & Flags.no_timestamps.value or is_run_of_images(container):
        frames = _time_by_arrival(frames, stream, pipe)
    for frame in sample(frames, every):
        if not dropper.should_drop(frame.time) or frame.after_cut:
            yield frame
    decoder.require_a_frame()


def _time_by_arrival(
    frames: Iterator[Frame], stream: av.VideoStream, pipe: Pipe
) -> Iterator[Frame]:
    """Give times to the frames of a stream that has no timestamps.

    They follow the frame rate, except that a frame that had to be waited for gets the time of its
    arrival.
    """
    start, seconds, waited = None, 0.0, math.inf
    for frame in frames:
        start = start or time.monotonic()
        step = 1 / float(stream.codec_context.framerate or USUAL_RATE)
        if pipe.waited - waited > step / 2:
            seconds = max(seconds, time.monotonic() - start)
        waited = pipe.waited
        yield frame._replace(time=seconds, duration=step)
        seconds += step


class _Decoder:
    """Turns packets into frames. As a player does, it skips a damaged packet and goes on."""

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        start = None if container.start_time is None else container.start_time / av.time_base
        self.clock = Clock(start, may_jump=bool(container.format.flags & Flags.ts_discont.value))
        self.time: float | None = None  # of the last frame
        self.failures = 0  # packets that were refused since the last frame
        self.clean_frames = math.inf  # frames since the last damaged one
        self.intra_keyframes = 0  # with gradual refresh, only the first keyframe is a whole picture
        self._stream, self._sound, self._turn = stream, container.streams.audio[:1], Turn()
        self._cuts = _CutDetector() if is_run_of_images(container) else None
        # The container's shape of pixel outranks the codec's, but only the codec's can change.
        stated = stream.sample_aspect_ratio
        self._aspect = stated if stated != stream.codec_context.sample_aspect_ratio else None

    def decode(self, packet: Any) -> Iterator[Frame]:
        """Yield the frames that this packet completes. A packet of sound only feeds the clock."""
        if packet.stream is not self._stream:
            if packet.stream in self._sound and packet.duration:
                self.clock.add_sound(float(packet.duration * packet.time_base))
            return
        try:
            decoded = packet.decode()
        except av.FFmpegError:
            self.failures += bool(packet.size)  # an empty packet only repeats the last frame
            return
        if decoded and packet.size:
            self.failures = 0
        for frame in decoded:
            self.clean_frames = 0 if frame.is_corrupt else self.clean_frames + 1
            self.intra_keyframes += frame.key_frame and frame.pict_type == PictureType.I
            yield self._make_frame(frame)

    def require_a_frame(self) -> None:
        """Raise `UnreadableError` if no frame has been decoded."""
        if self.time is None:
            raise UnreadableError("the video is damaged or cut off: none of its frames can be read")

    def _make_frame(self, frame: av.VideoFrame) -> Frame:
        """Advance the clock, and make a `Frame` with its time, orientation and pixel aspect."""
        stream, timestamp = self._stream, frame.best_effort_timestamp
        tick = float(stream.time_base)
        duration = frame.duration * tick or 1 / float(stream.guessed_rate or USUAL_RATE)
        self.time = self.clock.advance(None if timestamp is None else timestamp * tick, duration)
        if matrix := frame.side_data.get("DISPLAYMATRIX"):  # H.264 may state it only once
            self._turn = _turn_of_matrix(bytes(matrix))
        elif self._cuts:  # but each image has an orientation of its own
            self._turn = Turn()
        aspect = float(self._aspect or stream.codec_context.sample_aspect_ratio or 1)
        after_cut = self._cuts.is_cut(frame) if self._cuts else self.clock.jumped_ahead
        return Frame(self.time, partial(_convert, frame, aspect, self._turn), duration, after_cut)


class _CutDetector:
    """Detects changes of scene among concatenated images, which may be unrelated photos."""

    def __init__(self) -> None:
        self._count = 0
        self._thumbnail: Array = np.zeros(1)

    def is_cut(self, frame: av.VideoFrame) -> bool:
        """Tell whether a frame shows another scene than the previous one, and remember it.

        Among the first `FEW_FRAMES`, a change in any part is enough. Later, the mean change counts.
        """
        small = frame.reformat(16, 16, "gray", interpolation="AREA").to_ndarray().astype(int)
        change, self._thumbnail = np.abs(small - self._thumbnail), small
        self._count += 1
        return (change.max() if self._count <= FEW_FRAMES else change.mean()) > CUT_LEVELS


def _turn_of_matrix(matrix: bytes) -> Turn:
    """Return the orientation nearest to a matrix that takes (x, y) to (ax + cy, bx + dy)."""
    a, b, _, c, d = struct.unpack_from("5i", matrix)
    return Turn(True, c < 0, b < 0) if abs(b) > abs(a) else Turn(False, a < 0, d < 0)


def _convert(frame: av.VideoFrame, aspect: float, turn: Turn) -> Picture:
    """Convert a frame to upright RGB with square pixels."""
    frame.color_trc = frame.color_primaries = UNSPECIFIED  # FFmpeg refuses some that cameras write
    if frame.colorspace not in KNOWN_COLOUR_MATRICES:
        frame.colorspace = UNSPECIFIED
    try:
        pixels = av.video.reformatter.VideoReformatter().reformat(frame, format="rgb24", threads=1)
    except av.FFmpegError:
        raise UnreadableError(f"FFmpeg cannot convert its {frame.format.name} pixels") from None
    stored: Array = pixels.to_ndarray()
    if frame.interlaced_frame:
        stored = stored[::2]  # take one field, as the two were shot at different moments
    width = round(frame.width * aspect) if 1 / 8 <= aspect <= 8 else frame.width
    if stored.shape[:2] != (frame.height, width):
        stored = cv2.resize(stored, (max(1, width), frame.height))
    return Picture(turn.upright(stored))
