"""Tell a video file that is cut off from one that merely has an odd length."""

from typing import Any

import av
from av.container import InputContainer

from ..errors import UnreadableError

SLACK = (0.5, 5.0)  # the least and the most seconds, of a tenth, that a stated length may be off
FEW_PACKETS = 8
UNKNOWN_COUNT = 2**30  # of frames, in an AVI that was written to a pipe
TRANSPORT_PACKETS = (188, 192, 204)  # bytes


class Ending:
    """Watches a file's packets pass, then compares them with what the file says of itself."""

    def __init__(self, container: InputContainer) -> None:
        self._container = container
        self._reached = 0.0  # by any stream, as sound may outlast the picture
        self._broken = False  # the last video packet
        self._position = 0  # where that starts

    def note(self, packet: Any, is_video: bool) -> None:
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is not None:
            end = float((stamp + (packet.duration or 0)) * packet.time_base)
            self._reached = max(self._reached, end)
        if is_video and packet.size:
            self._broken, self._position = packet.is_corrupt, packet.pos or self._position

    def check(self, stream: av.VideoStream, time: float | None, failures: int) -> None:
        """`time` is that of the last frame, and `failures` counts the packets refused after it."""
        if self._broken or failures > FEW_PACKETS or self._lacks_data(stream):
            raise UnreadableError(f"the video is cut off after {time:.1f} seconds")

    def _lacks_data(self, stream: av.VideoStream) -> bool:
        container, size = self._container, self._container.size or 0
        match container.format.name.partition(",")[0]:
            case "mov":  # its index is exact, whereas an edit list bends its length
                return any(entry.pos + entry.size > size for entry in stream.index_entries)
            case "mpegts":  # it states no length
                return all(size % n and (size - self._position) % n for n in TRANSPORT_PACKETS)
            case "avi":  # FFmpeg would scale the stated length to the file's size
                stated = float(stream.frames * stream.time_base) * (stream.frames < UNKNOWN_COUNT)
            case _ if container.duration_estimation_method == "stream":
                stated = (container.duration or 0) / av.time_base
            case _:
                return False
        return self._reached < stated - min(max(SLACK[0], stated / 10), SLACK[1])
