"""When a player shows each frame, and which frames to search."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from .images import Picture

LONGEST_STEP = 10.0  # seconds; in a format that may be spliced, FFmpeg takes more for a splice
LONG_STILL = 0.5  # seconds
DISORDER = 0.5  # seconds that a timestamp may go back without the clock having been reset


class Frame(NamedTuple):
    """One frame of a video. Its pixels are converted only when asked for, on any thread."""

    time: float  # seconds from the start, as a player shows them
    picture: Callable[[], Picture]
    duration: float = 0.0
    after_gap: bool = False  # its timestamp leapt ahead: a join, or else a very long still


class Clock:
    """Turns timestamps into seconds of play, across a late start, a splice or a reset."""

    def __init__(self, start: float | None, may_jump: bool) -> None:
        self._offset, self._may_jump = start, may_jump
        self._time, self._next, self._sound = 0.0, 0.0, 0.0
        self._stamp: float | None = None
        self.leapt = False  # just now

    def hear(self, seconds: float) -> None:
        """Sound that plays on shows that a gap between two frames is a still, and no splice."""
        self._sound += seconds

    def time(self, stamp: float | None, duration: float) -> float:
        """Of the next frame, in the order of display."""
        time, self.leapt = self._next, False
        if stamp is not None and stamp != self._stamp:
            step = math.nan if self._offset is None else stamp - self._offset - self._time
            longest = LONGEST_STEP + max(0, self._sound - self._time)
            if -DISORDER < step < (longest if self._may_jump else math.inf):
                time = self._time + max(step, 0)
            else:
                self._offset, self.leapt = stamp - time, step > 0
        self._time, self._next, self._stamp = time, time + duration, stamp
        return time

    def interval(self, stamp: float, every: float) -> int:
        """The number of the sampling interval that a timestamp is likely to fall in."""
        return interval(stamp - (self._offset or 0), every)


def interval(time: float, every: float) -> int:
    return math.floor((time + 2e-4) / every)  # timestamps are rounded


def sampled(frames: Iterable[Frame], every: float) -> Iterator[Frame]:
    """The first frame of each interval of `every` seconds.

    Where the frame rate varies, a frame that stays on screen is given too: when it comes, and at
    the last interval in which it shows.
    """
    due, given, last = 0.0, None, None
    for frame in frames:
        if last:
            yield from _held(last, last is given, frame.time, due, every, frame.after_gap)
        if frame.time + 2e-4 >= due or frame.after_gap:
            due, given = (interval(frame.time, every) + 1) * every, frame
            yield frame._replace(time=round(frame.time, 3))
        last = frame
    if last:
        yield from _held(last, last is given, last.time + last.duration, due, every)


def _held(
    frame: Frame, given: bool, until: float, due: float, every: float, before_gap: bool = False
) -> Iterator[Frame]:
    lingers = until - due > every / 2
    if (lingers or before_gap) and not given:
        yield frame._replace(time=round(frame.time, 3))
    if lingers and until - frame.time > max(1.5 * every, LONG_STILL):
        yield frame._replace(time=round(interval(until - every / 2, every) * every, 3))
