"""Turn a file into the faces of each of its pages or frames: detect, choose and embed.

`storage.cache.CachedExtraction` gives the same results from an index.
"""

import hashlib
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Size
from ..errors import FacerecError, UnreadableError
from ..inputs.decoders import open_pages
from ..inputs.images import Picture
from ..inputs.sources import Source
from ..parallel.threads import Workers
from . import weights
from .alignment import Alignment
from .embedder import Embedder
from .geometry import TEMPLATE, rescale, roll_of, scale_of, similarity
from .origins import Origin, PictureId, crop_origin
from .profile import Profile
from .sample import CERTAIN, SURE, DetectedFaces, Detections, Extracted, FaceSample
from .scanning import Detection, find_faces
from .views import embed_views, view_key
lazy from ..inputs.timeline import Frame
lazy from ..inputs.video import sampled_frames

VERSION = 8  # Raise this whenever the same picture would give other faces or embeddings.
LARGEST_CROP = 640  # An image with more pixels on its longer side is a photo.
SMALLEST_CROP = 4  # An image with fewer pixels on its shorter side shows no face.
KEPT_CROP_SIDE = 256  # A ready-made crop is reduced to this many pixels on its longer side.
CROP_FILL = 0.3  # If a sure face fills a smaller share of its image, that image is a photo.
CROP_ROLL = 35  # The same holds if a certain face is tilted by more degrees than this.
KEPT_REACH = 76  # Template pixels kept around a face's centre: the network's 56, and a margin.

MOST_AT_ONCE = 480  # sources for `photos`: a whole number of batches, and one query of an index


@dataclass(frozen=True)
class FaceExtractor:
    """Finds the faces in pictures, in the form that a gallery with this `alignment` needs.

    Without an `embedder`, the samples get no embedding.
    """

    detector: str  # Either "yunet" or "haar".
    embedder: Embedder | None
    alignment: Alignment = Alignment()
    declared_crops: bool = False  # The user said that every image is a ready-made crop.
    main_only: bool = False
    thorough: bool = True  # Also make rotated scans, which are too slow for the frames of a video.

    def __getstate__(self) -> dict[str, object]:
        """Pickle YuNet's weights too, because the workers of a cluster may not have them."""
        return vars(self) | {"_weights": weights.YUNET if self.detector == "yunet" else None}

    @classmethod
    def named(cls, detector: str, embedder: Embedder | None) -> FaceExtractor:
        """Make the extractor for the detector "auto", "yunet", "haar" or "none".

        "auto" means YuNet if there is an `embedder`, and otherwise the Haar cascade. "none"
        declares every image to be a ready-made crop.
        """
        if detector not in ("auto", "yunet", "haar", "none"):
            raise FacerecError(f"there is no detector '{detector}'; use auto, yunet, haar or none")
        if detector == "yunet":
            weights.require("the detector yunet")
        if detector in ("auto", "none"):
            return cls("yunet" if embedder else "haar", embedder, declared_crops=detector == "none")
        return cls(detector, embedder)

    @property
    def identity(self) -> str:
        """Return a key that is equal for extractors that detect and embed alike."""
        network = self.embedder and self.embedder.identity
        choices = f"{self.declared_crops} {self.main_only} {self.thorough}"
        return f"{VERSION} {self.detector} {network} {choices}"

    @property
    def profile(self) -> Profile | None:
        return self.embedder.profile if self.embedder else None

    def extract(self, picture: Picture) -> list[FaceSample]:
        """Detect, choose and embed the faces of a picture. The main one comes first."""
        if self.skips_detection(picture.size):
            return self.choose(DetectedFaces(as_crop(picture), []))
        return [self.embed(face) for face in self.choose(self.detect(picture))]

    def skips_detection(self, size: Size) -> bool:
        """Tell whether an image is plainly a crop, and no network has a use for its landmarks."""
        return not self.embedder and self.alignment.plainly_a_crop(size)

    def detect(self, picture: Picture, for_gallery: bool = False) -> DetectedFaces:
        """Find the faces in a picture. The result is the same for any alignment.

        Declared crops get landmarks only `for_gallery`, as they then set its alignment.
        """
        if self.declared_crops:
            main = self.main_detection(picture) if for_gallery else None
            return DetectedFaces(as_crop(picture, main, declared=True), [])
        found = find_faces(picture, self.detector, self.main_only, self.thorough)
        main = found[0] if found else None
        is_photo = max(picture.size) > LARGEST_CROP or (main and _shows_a_photo(main, picture))
        whole = None if is_photo else as_crop(picture, main)
        return DetectedFaces(whole, [_sample_of(face, picture) for face in found])

    def choose(self, detected: DetectedFaces) -> list[FaceSample]:
        """Return the whole image if it is a crop like the gallery's, and otherwise its faces.

        A crop that is tiny or of one flat colour gives no face.
        """
        whole, faces = detected
        if not (whole and self.alignment.takes_whole(whole)):
            return faces
        return [whole] if min(whole.size) >= SMALLEST_CROP and np.ptp(whole.pixels) else []

    def choose_for_gallery(self, detected: DetectedFaces) -> list[FaceSample]:
        """Choose as `choose` does, but keep a whole image that one face fills in any gallery.

        A gallery of photos may later turn into a gallery of crops, which needs the whole image.
        """
        whole, faces = detected
        if whole and (
            self.alignment.takes_whole(whole) or (whole.confidence >= SURE and len(faces) == 1)
        ):
            return [whole] if np.ptp(whole.pixels) else []
        return faces

    def embed(self, face: FaceSample) -> FaceSample:
        """Return the face with its embedding, which is the mean over its views.

        It is returned unchanged if it has a current embedding, or if there is no embedder.
        """
        if not (self.embedder and self.lacks_embedding(face)):
            return face
        key = self.embedder.tag + view_key(face, self.alignment)
        views = embed_views(face, self.alignment, self.embedder)
        return replace(face, embedding=views.mean(axis=0), view_key=key)

    def lacks_embedding(self, face: FaceSample) -> bool:
        """Tell whether `embed` would have to run the network for this face."""
        if not self.embedder:
            return False
        key = self.embedder.tag + view_key(face, self.alignment)
        return face.embedding is None or face.view_key != key

    def main_detection(self, picture: Picture) -> Detection | None:
        """Return the most prominent face in a picture, if there is one."""
        return next(iter(find_faces(picture, self.detector, main_only=True)), None)


def as_crop(picture: Picture, seen: Detection | None = None, declared: bool = False) -> FaceSample:
    """Return the whole picture as one face, with the landmarks of a detection if there is one."""
    pixels = picture.view(min(1.0, KEPT_CROP_SIDE / max(picture.size)))
    box = (0, 0, picture.size.width, picture.size.height)
    face = FaceSample.of(pixels, None, box, whole=True, declared_crop=declared)
    if not seen:
        return face
    landmarks = rescale(seen.landmarks, np.divide(face.size, picture.size)[::-1])
    return replace(
        face, landmarks=landmarks, image_landmarks=seen.landmarks, confidence=seen.confidence
    )


def surroundings(picture: Picture, landmarks: Array) -> tuple[Array, Array, Array]:
    """Crop the face with these 5 x 2 landmarks and a margin, reduced if it is large.

    Returns the pixels, their top left corner in the picture, and their scale along x and y.
    """
    to_picture = similarity(TEMPLATE, landmarks)
    step = scale_of(to_picture)  # The number of picture pixels to one template pixel.
    centre = to_picture @ (56, 56, 1)
    scale = 1.0 if step < 1.45 else 1.25 / step  # Resampling for a small saving would only blur.
    bounding_step = abs(to_picture[0, 0]) + abs(to_picture[0, 1])  # A tilted square is wider.
    return picture.around(centre, KEPT_REACH * max(step, 0.85 * bounding_step), scale)


def _shows_a_photo(face: Detection, picture: Picture) -> bool:
    """Tell whether a face is too small in its image, or too tilted, for that to be a crop."""
    width, height = face.corners[1] - face.corners[0]
    if width * height < CROP_FILL * picture.size.height * picture.size.width:
        return face.confidence >= SURE
    return face.confidence >= CERTAIN and abs(roll_of(face.landmarks)) > CROP_ROLL


def _sample_of(face: Detection, picture: Picture) -> FaceSample:
    """Crop a detected face with a margin, and make a `FaceSample` that has no embedding yet."""
    pixels, corner, scales = surroundings(picture, face.landmarks)
    corners = np.minimum(np.maximum(face.corners, 0), picture.size[::-1]).tolist()
    left, top, right, bottom = (round(value) for point in corners for value in point)
    return FaceSample.of(
        pixels.copy(),
        rescale(face.landmarks - corner, scales),
        (left, top, right - left, bottom - top),
        confidence=face.confidence,
        prominence=face.prominence,
        image_landmarks=face.landmarks,
    )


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
        """Extract the faces of at most `MOST_AT_ONCE` photos, and yield them in order, in lists.

        Each list holds one photo here. A subclass that reads from an index may yield more at once.
        """
        work = partial(extract_photo, extractor=extractor, for_gallery=for_gallery)
        for photo in workers.spread(work, map(workers.sendable, sources)) if sources else ():
            yield [photo]

    def video(
        self, source: Source, extractor: FaceExtractor, every: float, workers: Workers, pixels: bool
    ) -> Iterator[Extracted]:
        """Sample a video each `every` seconds, and yield the embedded faces of each frame.

        Raises `UnreadableError` where the video breaks off.
        """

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
    """Make a picture's `PictureId` from its hashes, size, orientation, page and time."""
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
    """Find the faces in a picture, and record in each which picture and box it comes from."""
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
