"""Read a pipe as its bytes arrive, and keep up with a camera at its other end."""

import math
import os
import time
from typing import IO

from .images import MAX_BYTES

CHUNK = 2**16
LATE = 0.5  # seconds behind the camera, from which only one frame is searched in each `THINNED`
THINNED = 1.0  # seconds; so after a short delay, nobody who stayed that long is missed
HOPELESS = 3.0  # seconds behind, from which those are dropped too
CAUGHT_UP = 0.1  # seconds of waiting for a frame, which no backlog would allow
LONGEST_DROP = 1.0  # seconds spent dropping, after which a frame is searched however late


class Pipe:
    """Keeps what it reads until `forget`, so that one library after another can try the start."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._position, self._keeping = file, 0, True
        self.kept = bytearray()
        self.waited = 0.0  # seconds spent waiting for the writer

    def read(self, size: int) -> bytes:
        """What has arrived, waiting only if nothing has."""
        if self._position == len(self.kept):
            if not self._keeping:
                self.kept, self._position = bytearray(), 0
                return self._arrived(size)
            self.read_ahead()
        chunk = bytes(self.kept[self._position : self._position + size])
        self._position += len(chunk)
        return chunk

    def read_ahead(self) -> bool:
        """Add to `kept`. False at the end, or once it is full."""
        self.kept += (chunk := self._arrived(CHUNK) if len(self.kept) <= MAX_BYTES else b"")
        return bool(chunk)

    def forget(self) -> None:
        """Go back to the start for the last time."""
        self._position, self._keeping = 0, False

    def seekable(self) -> bool:
        return False

    def _arrived(self, size: int) -> bytes:
        start = time.monotonic()
        chunk = os.read(self._file.fileno(), size)
        self.waited += time.monotonic() - start
        return chunk


class Pace:
    """How far the search is behind a live stream.

    A stream that comes faster than it plays, as from `cat`, puts the search ahead, and loses no
    frame. Time spent waiting for the pipe shows that the search is neither ahead nor behind.
    """

    def __init__(self, pipe: Pipe) -> None:
        self._pipe, self._behind, self._dropping_since = pipe, 0.0, math.inf
        self._last: tuple[float, float, float] | None = None
        self._searched = -math.inf  # the last moment that was not dropped

    def drops(self, moment: float) -> bool:
        """Whether to pass over the frame that plays at `moment`, in seconds."""
        now, waited = time.monotonic(), self._pipe.waited
        then, last_moment, last_waited = self._last or (now, moment, waited)
        if math.isfinite(self._searched):  # the first search is slow once, as it loads things
            self._last = now, moment, waited
        # What piled up before the first frame cannot be seen, so drop more than seems needed.
        gained = (moment - last_moment) * (1 if last_moment == self._searched else 0.5)
        behind = self._behind + (now - then) - gained
        self._behind = math.copysign(max(0, abs(behind) - (waited - last_waited)), behind)
        if waited - last_waited > CAUGHT_UP:
            self._behind = min(self._behind, 0)
        late = self._behind > (LATE if moment - self._searched < THINNED else HOPELESS)
        if late and now - self._dropping_since < LONGEST_DROP:
            self._dropping_since = min(self._dropping_since, now)
            return True
        self._dropping_since, self._searched = math.inf, moment
        return False
