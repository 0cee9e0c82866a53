"""Read a pipe as its bytes arrive, and keep up with a camera at its other end."""

import math
import os
import time
from typing import IO

from .images import MAX_BYTES

CHUNK_BYTES = 2**16
# A search that is behind the camera takes a frame only if this share of its lag has passed since
# the last one. Samples thus grow sparser as the lag grows, until the search keeps up.
GAP_PER_LAG = 0.5
CAUGHT_UP = 0.1  # seconds of waiting for one frame, which proves that there is no backlog
LONGEST_DROP = 1.0  # seconds spent dropping frames, after which one is searched however late


class Pipe:
    """A pipe that keeps what it reads until `forget`, so several decoders can try its start."""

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
        """Go back to the start for the last time, and stop keeping what is read."""
        self._position, self._keeping = 0, False

    def seekable(self) -> bool:
        return False

    def _receive(self, size: int) -> bytes:
        """Read from the real pipe, and count the time that this takes."""
        start = time.monotonic()
        chunk = os.read(self._file.fileno(), size)
        self.waited += time.monotonic() - start
        return chunk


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
        """Tell whether to skip the frame that plays at this time. Call it once for each frame."""
        now, waited = time.monotonic(), self._pipe.waited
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
        if is_too_soon and now - self._dropping_since < LONGEST_DROP:
            self._dropping_since = min(self._dropping_since, now)
            return True
        self._dropping_since, self._searched = math.inf, frame_time
        return False
