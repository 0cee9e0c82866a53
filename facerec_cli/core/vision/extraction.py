"""Turn a file into the faces of each of its pages or frames.

`storage.cache.CachedExtraction` gives the same results from an index.
"""

import hashlib
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ..errors import UnreadableError
from ..inputs.decoders import open_pages
from ..inputs.images import Picture
from ..inputs.sources import Source
from ..parallel.threads import Workers
from .extractor import FaceExtractor, as_crop
from .origins import Origin, PictureId, crop_origin
from .sample import DetectedFaces, Detections, Extracted
lazy from ..inputs.timeline import Frame
lazy from ..inputs.video import sampled_frames

MOST_AT_ONCE = 480  # sources for `photos`: a whole number of batches, and one query of an index


class ExtractedPhoto(NamedTuple):
    """The pages of a photo, as far as they could be read."""

    source: Source
    pages: list[Extracted]
    error: UnreadableError | None = None  # a `VideoError` if the file turned out to be a video


class Extraction:
    """Decodes files and extracts their faces.

    `pixels` says that a method will compare the faces' pixels, so an index must keep them exactly.
    """

    def photos(
        self,
        sources: Sequence[Source],
        extractor: FaceExtractor,
        workers: Workers,
        pixels: bool,
        for_gallery: bool = False,
    ) -> Generator[list[ExtractedPhoto]]:
        """Yield up to `MOST_AT_ONCE` photos in order, in lists of as many as are ready."""
        work = partial(extract_photo, extractor=extractor, for_gallery=for_gallery)
        for photo in workers.spread(work, map(workers.sendable, sources)) if sources else ():
            yield [photo]

    def video(
        self, source: Source, extractor: FaceExtractor, every: float, workers: Workers, pixels: bool
    ) -> Iterator[Extracted]:
        """Yield a frame for each `every` seconds. Raises `UnreadableError` where it breaks off."""

        def extract(frame: Frame) -> Extracted:
            picture = frame.picture()
            detections = detect(picture, extractor, time=frame.time)
            return choose_and_embed(detections, extractor)._replace(picture=picture)

        frames = sampled_frames(source, every, workers.jobs)
        # A stream is searched frame by frame, as a queue of frames would be a lag.
        return map(extract, frames) if source.is_live else workers.map(extract, frames)

    def close(self) -> None:
        """Release the index, if there is one."""


def extract_photo(
    source: Source, extractor: FaceExtractor, for_gallery: bool = False
) -> ExtractedPhoto:
    """Extract the faces of every page of one photo. An error is returned, not raised."""
    found: list[Extracted] = []
    try:
        content = source.read()
        file_hash, cropped_from = hashlib.sha256(content).digest(), crop_origin(content)
        for number, page in enumerate(open_pages(content), 1):
            detections = detect(
                Picture(page), extractor, file_hash, number, None, cropped_from, for_gallery
            )
            found.append(choose_and_embed(detections, extractor))
    except UnreadableError as error:  # a new one, as its traceback would keep the pixels alive
        return ExtractedPhoto(source, found, type(error)(str(error)))
    return ExtractedPhoto(source, found)


def identify_picture(
    picture: Picture, file_hash: bytes = b"", page: int = 1, time: float | None = None
) -> PictureId:
    """Make the id by which a decoded picture is known."""
    return PictureId(file_hash, picture.pixel_hash, picture.size, picture.turn, page, time)


def detect(
    picture: Picture,
    extractor: FaceExtractor,
    file_hash: bytes = b"",
    page: int = 1,
    time: float | None = None,
    cropped_from: Origin | None = None,
    for_gallery: bool = False,
) -> Detections:
    """Find the faces in a picture, and give each its origin."""
    if extractor.skips_detection(picture.size):
        faces = DetectedFaces(as_crop(picture), [])
    else:
        faces = extractor.detect(picture, for_gallery)
    picture_id = identify_picture(picture, file_hash, page, time)
    return Detections(picture_id, faces, cropped_from).with_origins()


def choose_and_embed(detections: Detections, extractor: FaceExtractor) -> Extracted:
    """Pick the faces that the extractor's gallery compares, and embed those that need it."""
    embedded = {face: extractor.embed(face) for face in extractor.choose(detections.faces)}
    faces = detections.faces.map(lambda face: embedded.get(face, face))
    picture = detections.picture
    return Extracted(
        picture.size, list(embedded.values()), picture.time, None, detections._replace(faces=faces)
    )
