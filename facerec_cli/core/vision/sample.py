"""The record of one face, which every command works on and which the model and index store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, Size
from ..inputs.images import Box, Picture
from .origins import Origin, PictureId

LIKELY = 0.75  # a detector's confidence that is worth acting on
SURE = 0.86  # upside-down, covered and false faces seldom reach this confidence
CERTAIN = 0.89  # and hardly ever this


@dataclass(frozen=True, eq=False)
class FaceSample:
    """One face: where it was detected, its embedding once that is known, and pixels on demand."""

    read_pixels: Callable[[], Array]
    size: Size  # of `pixels`
    landmarks: Array | None  # 5 x 2, in `pixels`; None where no detector saw the face
    box: Box  # in the upright, full-size image
    confidence: float = 0.0
    whole: bool = False  # `pixels` is the whole image, so it may be a ready-made crop
    declared_crop: bool = False  # the user said that the image is a crop
    prominence: float = 1.0  # how much a viewer would take this face for the photo's subject
    embedding: Array | None = None  # as the network gave it: its length is the face's quality
    view_key: bytes = b""  # which network and views gave the embedding
    image_landmarks: Array | None = None  # as `landmarks`, but in the upright, full-size image
    origin: Origin | None = None  # which face of which picture this is
    stored_id: int | None = None  # its row in the model or index that it was read from
    forced: bool = False  # enrolled with `force`: it is used even if it looks like an outlier
    misfiled: bool = False  # it is labelled as one person, but plainly shows another

    @classmethod
    def of(cls, pixels: Array, landmarks: Array | None, box: Box, **traits: Any) -> FaceSample:
        """Make a sample whose pixels are already in memory."""
        return cls(partial(np.asarray, pixels), Size(*pixels.shape[:2]), landmarks, box, **traits)

    @cached_property
    def pixels(self) -> Array:
        """Return height x width (x RGB): the face with a margin, or all of a ready-made crop."""
        return self.read_pixels()


class DetectedFaces(NamedTuple):
    """The two ways to read a picture. A gallery's alignment chooses between them."""

    whole: FaceSample | None  # the picture itself, if it may be a ready-made crop
    detected: list[FaceSample]  # the faces that were detected in it, the main one first

    def all(self) -> list[FaceSample]:
        """List the whole picture, if it may be a crop, and then the detected faces."""
        return [self.whole, *self.detected] if self.whole else self.detected

    def map(self, change: Callable[[FaceSample], FaceSample]) -> DetectedFaces:
        """Apply a function to every face."""
        return DetectedFaces(self.whole and change(self.whole), list(map(change, self.detected)))


class Detections(NamedTuple):
    """Everything that the detector found in one picture. The model and the index store this."""

    picture: PictureId
    faces: DetectedFaces
    cropped_from: Origin | None = None  # if the picture is a crop that `group` wrote

    def with_origins(self) -> Detections:
        """Return a copy in which each face records its picture and its box.

        In a crop that `group` wrote, the main face gets its origin in the source photo instead.
        """
        main = (self.faces.whole, *self.faces.detected[:1]) if self.cropped_from else ()

        def with_origin(face: FaceSample) -> FaceSample:
            origin = self.cropped_from if face in main else Origin(self.picture, face.box)
            return replace(face, origin=origin)

        return self._replace(faces=self.faces.map(with_origin))


class Extracted(NamedTuple):
    """The faces of one page of a photo, or of one sampled frame, ready to be compared."""

    size: Size  # upright
    faces: list[FaceSample]  # the main one first
    time: float | None = None  # of a frame, in seconds
    picture: Picture | None = None  # of a frame that was decoded just now
    detections: Detections | None = None  # what `faces` were chosen from


def embeddings_of(faces: Sequence[FaceSample]) -> Array:
    """Stack the faces' embeddings into an array of faces x the network's width."""
    return np.array([face.embedding for face in faces])
