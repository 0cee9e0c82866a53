"""Choose the packets of a video that need no decoding, as no sampled frame depends on them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from .timeline import LONGEST_STEP, Clock

LOOK_AHEAD = 16  # frames; no codec reorders them further
WORTH_SKIPPING = 4  # frames, as the decoder's threads must then start again


class Marked(NamedTuple):
    """A packet of any stream."""

    packet: Any
    stamp: float | None = None  # in seconds, if it is a frame that shows
    wanted: bool = True  # it may be sampled: as the first of an interval, or as a still
    stands_alone: bool = False  # a keyframe, after which no frame refers to an earlier one
    after_skip: bool = False  # so the decoder must start afresh, as after a seek


def marked(packets: Iterable[Any], stream: Any, clock: Clock, every: float) -> Iterator[Marked]:
    waiting: deque[Marked] = deque()
    stamps: deque[float] = deque(maxlen=2 * LOOK_AHEAD + 1)
    frames = 0  # among those waiting

    def mark_first() -> Marked:
        packet, stamp, *_ = first = waiting.popleft()
        if stamp is None:
            return first
        before = max((other for other in stamps if other < stamp), default=stamp - every)
        after = min((other for other in stamps if other > stamp), default=stamp + every)
        is_first = clock.interval(before, every) != clock.interval(stamp, every)
        alone = packet.is_keyframe and all(w.stamp is None or w.stamp > stamp for w in waiting)
        return Marked(packet, stamp, is_first or after - stamp > every / 2, alone)

    for packet in packets:
        if packet.stream is stream and packet.pts is not None and not packet.is_discard:
            stamps.append(float(packet.pts * packet.time_base))
            waiting.append(Marked(packet, stamps[-1]))
            frames += 1
        else:
            waiting.append(Marked(packet))
        while frames > LOOK_AHEAD or len(waiting) > 100 * LOOK_AHEAD or (waiting and not frames):
            frames -= waiting[0].stamp is not None
            yield mark_first()
    while waiting:
        yield mark_first()


def without_tails(
    packets: Iterable[Marked], stream: Any, keyframes_are_whole: Callable[[], bool]
) -> Iterator[Marked]:
    """Leaves out the frames between the last one that is wanted and the next keyframe."""
    tail: list[Marked] = []
    for each in packets:
        if each.packet.stream is not stream:
            yield each
        elif each.wanted or each.packet.is_keyframe or _is_too_long(tail, each):
            if len(tail) >= WORTH_SKIPPING and each.stands_alone and keyframes_are_whole():
                yield each._replace(after_skip=True)
            else:
                yield from (*tail, each)
            tail = []
        else:
            tail.append(each)
    yield from tail


def _is_too_long(tail: list[Marked], following: Marked) -> bool:
    """The clock would take a longer gap for a join."""
    return bool(tail) and abs((following.stamp or 0) - (tail[0].stamp or 0)) > LONGEST_STEP / 2
