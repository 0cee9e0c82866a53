"""Work out when a player shows each frame of a video, and choose the frames to search.

`sample` picks among decoded frames. `mark_wanted` and `skip_to_keyframes` foresee its choice from
the packets' timestamps, so that frames on which no sample depends are never decoded.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from time import monotonic
from typing import Any, NamedTuple

from .images import Picture
from .sources import Pipe

MAX_STEP = 10.0  # seconds; FFmpeg takes a longer gap in MPEG-TS or VOB for two joined recordings
LONG_STILL = 0.5  # seconds on screen, from which a frame is sampled at both of its ends
MAX_STEP_BACK = 0.5  # seconds; a timestamp that goes further back means that the clock reset
ROUNDING = 2e-4  # seconds by which a rounded timestamp may be early

# A search that is behind the camera takes a frame only if this share of its lag has passed since
# the last one. Samples thus grow sparser as the lag grows, until the search keeps up.
GAP_PER_LAG = 0.5
CAUGHT_UP = 0.1  # seconds of waiting for one frame, which proves that there is no backlog
MAX_DROP_SECONDS = 1.0  # seconds spent dropping frames, after which one is searched however late

LOOK_AHEAD = 16  # frames; no codec reorders them further than this
MIN_SKIPPED = 4  # frames; skipping fewer does not pay for restarting the decoder's threads


class Frame(NamedTuple):
    """One frame of a video. Its pixels are converted only when asked for, on any thread."""

    time: float  # seconds from the start, as a player shows them
    picture: Callable[[], Picture]
    duration: float = 0.0
    after_cut: bool = False  # it may show another scene than the frame before, so it is sampled


class Clock:
    """Turns timestamps into seconds of play, across a late start, a join or a reset."""

    def __init__(self, start: float | None, may_jump: bool) -> None:
        """Start at the timestamp `start`. `may_jump` is set for formats that can be joined."""
        self._offset, self._may_jump = start, may_jump
        self._time, self._next_time, self._sound_seconds = 0.0, 0.0, 0.0
        self._timestamp: float | None = None
        self.jumped_ahead = False  # at the latest frame

    def add_sound(self, seconds: float) -> None:
        """Add to the seconds of audio seen so far.

        If audio plays on through a gap in the video, that gap is a held frame, and not a join
        between two recordings.
        """
        self._sound_seconds += seconds

    def advance(self, timestamp: float | None, duration: float) -> float:
        """Move the clock to the next frame, and return its time of play in seconds.

        Frames must come in the order of display. Where the timestamps jump, play goes on without a
        gap.
        """
        time, self.jumped_ahead = self._next_time, False
        if timestamp is not None and timestamp != self._timestamp:
            step = math.nan if self._offset is None else timestamp - self._offset - self._time
            longest = MAX_STEP + max(0, self._sound_seconds - self._time)
            if -MAX_STEP_BACK < step < (longest if self._may_jump else math.inf):
                time = self._time + max(step, 0)
            else:
                self._offset, self.jumped_ahead = timestamp - time, step > 0
        self._time, self._next_time, self._timestamp = time, time + duration, timestamp
        return time

    def interval(self, timestamp: float, every: float) -> int:
        """Return the number of the sampling interval that a timestamp is likely to fall in."""
        return _interval(timestamp - (self._offset or 0), every)


def _interval(time: float, every: float) -> int:
    """Return the number of the sampling interval that a time of play falls in."""
    return math.floor((time + ROUNDING) / every)


def sample(frames: Iterable[Frame], every: float) -> Iterator[Frame]:
    """Yield the first frame of each interval of `every` seconds, and those on both sides of a cut.

    Where the frame rate varies, a frame that stays on screen is yielded too: when it appears, and
    again in the last interval in which it shows.
    """
    due, yielded, last = 0.0, None, None
    for frame in frames:
        if last:
            yield from _sample_still(last, last is yielded, frame.time, due, every, frame.after_cut)
        if frame.time + ROUNDING >= due or frame.after_cut:
            due, yielded = (_interval(frame.time, every) + 1) * every, frame
            yield frame._replace(time=round(frame.time, 3))
        last = frame
    if last:
        yield from _sample_still(last, last is yielded, last.time + last.duration, due, every)


def _sample_still(
    frame: Frame, yielded: bool, until: float, due: float, every: float, before_cut: bool = False
) -> Iterator[Frame]:
    """Yield up to two extra samples of a frame that stays on screen for long, or ends a shot.

    The first is at its start, unless that was already `yielded`. A frame that is held for long gets
    another near `until`, when it ends. `due` is the time of the next regular sample.
    """
    stays_long = until - due > every / 2
    if (stays_long or before_cut) and not yielded:
        yield frame._replace(time=round(frame.time, 3))
    if stays_long and until - frame.time > max(1.5 * every, LONG_STILL):
        yield frame._replace(time=round(_interval(until - every / 2, every) * every, 3))


class MarkedPacket(NamedTuple):
    """A packet of any stream, with what is known about the need to decode it."""

    packet: Any
    timestamp: float | None = None  # in seconds, if it is a frame that is shown
    wanted: bool = True  # it may be sampled, as the first of an interval or as a still
    stands_alone: bool = False  # it is a keyframe, and no later frame refers to an earlier one
    after_skip: bool = False  # packets before it were left out, so the decoder must start afresh


def mark_wanted(
    packets: Iterable[Any], stream: Any, clock: Clock, every: float
) -> Iterator[MarkedPacket]:
    """Yield every packet, marking the frames of `stream` that `sample` may pick as wanted.

    This is judged from the timestamps of neighbouring packets, without decoding any.
    """
    waiting: deque[MarkedPacket] = deque()
    timestamps: deque[float] = deque(maxlen=2 * LOOK_AHEAD + 1)
    waiting_frames = 0

    def mark_oldest() -> MarkedPacket:
        packet, time, *_ = first = waiting.popleft()
        if time is None:
            return first
        before = max((other for other in timestamps if other < time), default=time - every)
        after = min((other for other in timestamps if other > time), default=time + every)
        starts_interval = clock.interval(before, every) != clock.interval(time, every)
        stands_alone = packet.is_keyframe and all(
            later.timestamp is None or later.timestamp > time for later in waiting
        )
        return MarkedPacket(packet, time, starts_interval or after - time > every / 2, stands_alone)

    for packet in packets:
        if packet.stream is stream and packet.pts is not None and not packet.is_discard:
            timestamps.append(float(packet.pts * packet.time_base))
            waiting.append(MarkedPacket(packet, timestamps[-1]))
            waiting_frames += 1
        else:
            waiting.append(MarkedPacket(packet))
        while waiting and (not 0 < waiting_frames <= LOOK_AHEAD or len(waiting) > 100 * LOOK_AHEAD):
            waiting_frames -= waiting[0].timestamp is not None
            yield mark_oldest()
    while waiting:
        yield mark_oldest()


def skip_to_keyframes(
    packets: Iterable[MarkedPacket], stream: Any, keyframes_are_whole: Callable[[], bool]
) -> Iterator[MarkedPacket]:
    """Yield the packets, without the frames between a wanted one and the next keyframe.

    Frames are skipped only if there are at least `MIN_SKIPPED`, and decoding can restart at that
    keyframe. The keyframe is then marked `after_skip`.
    """
    unwanted: list[MarkedPacket] = []
    for each in packets:
        if each.packet.stream is not stream:
            yield each
        elif each.wanted or each.packet.is_keyframe or _is_gap_too_long(unwanted, each):
            if len(unwanted) >= MIN_SKIPPED and each.stands_alone and keyframes_are_whole():
                yield each._replace(after_skip=True)
            else:
                yield from (*unwanted, each)
            unwanted = []
        else:
            unwanted.append(each)
    yield from unwanted


def _is_gap_too_long(unwanted: list[MarkedPacket], following: MarkedPacket) -> bool:
    """Tell whether skipping more could leave a gap that the clock would take for a join."""
    if not unwanted:
        return False
    return abs((following.timestamp or 0) - (unwanted[0].timestamp or 0)) > MAX_STEP / 2


class FrameDropper:
    """Estimates how far a search lags behind a live stream, and drops frames to make that up.

    A stream that comes faster than it plays, as from `cat`, puts the search ahead, and loses no
    frame. Time spent waiting for the pipe shows that the search is neither ahead nor behind.
    """

    def __init__(self, pipe: Pipe) -> None:
        self._pipe, self._lag, self._dropping_since = pipe, 0.0, math.inf
        self._last: tuple[float, float, float] | None = None  # clock, frame's time, total wait
        self._searched = -math.inf  # the time of the last frame that was not dropped

    def should_drop(self, frame_time: float) -> bool:
        """Update the estimated lag, and tell whether to skip the frame that plays at this time.

        Call it once for each frame, in order.
        """
        now, waited = monotonic(), self._pipe.waited
        then, last_frame_time, last_waited = self._last or (now, frame_time, waited)
        if math.isfinite(self._searched):  # the first search is slow, as it loads the networks
            self._last = now, frame_time, waited
        # The backlog from before the first frame cannot be seen, so drop more than seems needed.
        gained = (frame_time - last_frame_time) * (1 if last_frame_time == self._searched else 0.5)
        lag = self._lag + (now - then) - gained
        self._lag = math.copysign(max(0, abs(lag) - (waited - last_waited)), lag)
        if waited - last_waited > CAUGHT_UP:
            self._lag = min(self._lag, 0)
        is_too_soon = frame_time - self._searched < GAP_PER_LAG * self._lag
        if is_too_soon and now - self._dropping_since < MAX_DROP_SECONDS:
            self._dropping_since = min(self._dropping_since, now)
            return True
        self._dropping_since, self._searched = math.inf, frame_time
        return False
