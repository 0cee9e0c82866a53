"""From a file to the face samples of each of its pages or frames. An index can stand in for it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ..arrays import Size
from ..inputs.images import Picture, Source, pages
from ..parallel.threads import Workers
from ..vision.extractor import FaceExtractor
from ..vision.sample import FaceSample

if TYPE_CHECKING:
    from ..inputs.timeline import Frame


class Extracted(NamedTuple):
    """The faces of one page of a photo, or of one sampled frame. It says nothing of a gallery."""

    size: Size  # upright
    faces: list[FaceSample]  # the main one first
    time: float | None = None  # of a frame, in seconds
    picture: Picture | None = None  # of a frame that was decoded just now


class Extraction:
    """Decodes a file and extracts its faces.

    Both methods give what they can, in order, and raise `UnreadableError` where the file breaks
    off. A search passes live streams, and videos whose frames it wants, to this class itself.
    """

    def photo(self, source: Source, extractor: FaceExtractor) -> Iterator[Extracted]:
        """Each page. Raises `VideoError` if it is a video after all. Any thread may call it."""
        for page in pages(source.read()):
            picture = Picture(page)
            yield Extracted(picture.size, extractor.extract(picture))

    def video(
        self, source: Source, extractor: FaceExtractor, every: float, workers: Workers
    ) -> Iterator[Extracted]:
        """A frame for each `every` seconds, those with no face too."""
        from ..inputs.video import sampled_frames

        def extract(frame: "Frame") -> Extracted:
            picture = frame.picture()
            return Extracted(picture.size, extractor.extract(picture), frame.time, picture)

        frames = sampled_frames(source, every, workers.jobs)
        # A stream is searched frame by frame, as a queue of frames would be a lag.
        return map(extract, frames) if source.is_live else workers.map(extract, frames)
