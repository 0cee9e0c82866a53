"""Tell whether a video file is cut off before its end."""

from collections.abc import Iterable, Iterator
from typing import Any

import av
from av.container import InputContainer

from ..errors import UnreadableError
from .jpeg import END_MARKER

SLACK = (0.5, 5.0)  # the least and the most seconds, of a tenth, that a stated length may be off
FEW_PACKETS = 8
REORDERED = 4  # frames that may be shown after the one that is stored last
DVD_PART = 10**9  # bytes; a DVD splits its film into files of this size, even inside a frame
UNKNOWN_COUNT = 2**30  # of frames, in an AVI that was written to a pipe
TRANSPORT_PACKETS = (188, 192, 204)  # bytes


class Ending:
    """Watches a file's packets pass, then compares them with what the file says of itself."""

    def __init__(self, container: InputContainer) -> None:
        self._container = container
        self._is_mjpeg = container.format.name in ("mjpeg", "jpeg_pipe")
        self._reached = 0.0  # by any stream, as sound may outlast the picture
        self._broken = False  # the last video packet
        self._position = 0  # where that starts

    def watch(self, packets: Iterable[Any], stream: av.VideoStream) -> Iterator[Any]:
        for packet in packets:
            self._note(packet, is_video=packet.stream is stream)
            yield packet

    def _note(self, packet: Any, is_video: bool) -> None:
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is not None:
            end = float((stamp + (packet.duration or 0)) * packet.time_base)
            self._reached = max(self._reached, end)
        if is_video and packet.size:
            self._broken, self._position = packet.is_corrupt, packet.pos or self._position
            if self._is_mjpeg:  # whose decoder takes half a frame in silence
                self._broken = END_MARKER not in bytes(packet)[packet.size // 2 :]

    def check(
        self, stream: av.VideoStream, time: float | None, failures: int, clean: float
    ) -> None:
        """Raise if the file is cut off.

        `time` is that of the last frame, `failures` counts the packets refused after it, and
        `clean` the frames since the last damaged one.
        """
        if self._broken or failures > FEW_PACKETS or self._lacks_data(stream, clean < REORDERED):
            raise UnreadableError(f"the video is cut off after {time:.1f} seconds")

    def _lacks_data(self, stream: av.VideoStream, ends_in_a_frame: bool) -> bool:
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
                return ends_in_a_frame and size < DVD_PART
        return self._reached < stated - min(max(SLACK[0], stated / 10), SLACK[1])
