"""Define a gallery's alignment: the rectangle around a face that every method compares.

In a gallery of photos each face is warped to it by its own landmarks. In a gallery of ready-made
crops the rectangle is that of the crops, which are used as they are.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Arrays, Size
from ..inputs.images import resize
from .geometry import TEMPLATE, align, rescale, roll_of, scale_of, similarity
from .sample import CERTAIN, SURE, FaceSample

PHOTO_SIZE = Size(88, 77)
PHOTO_LANDMARKS = (TEMPLATE - (17.5, 22) + 0.5) / PHOTO_SIZE[::-1]
SHAPE_TOLERANCE = 0.16  # Images have the same shape if the logs of their aspect ratios are so near.
MIN_SPREAD = 0.175  # In a crop, the landmarks' deviation is at least this share of the side.
# On average, aligned crops differ by less than these degrees of roll, and their landmarks by less
# than this share of the side. ORL, which is loosely aligned, has 3 and 0.07.
ROLL_SCATTER, LANDMARK_SCATTER = 5, 0.115
MAX_OFFSET = 0.35  # A crop's landmarks may lie this share of their spread from the gallery's.
GRID = 64  # The median landmarks are rounded to this grid, so one more photo seldom moves them.


class CropGeometry(NamedTuple):
    """The evidence that one enrolled face gives about its gallery's alignment."""

    size: Size | None = None  # The size of its image, if that may be a crop.
    landmarks: Array | None = None  # As fractions of that size, if confidence reaches SURE.
    declared_crop: bool = False

    @classmethod
    def of(cls, face: FaceSample) -> CropGeometry:
        """Take a face's image size and relative landmarks, if its image may be a ready-made crop.

        A face that was cut out of a photo gets neither.
        """
        if not face.whole:
            return cls()
        return cls(
            Size(int(face.box[3]), int(face.box[2])), _relative_landmarks(face), face.declared_crop
        )


@dataclass(frozen=True)
class Alignment:
    """The size of the rectangle, and where in it the five landmarks lie."""

    size: Size = PHOTO_SIZE
    points: tuple[float, ...] = tuple(PHOTO_LANDMARKS.ravel().tolist())  # Fractions of the size.
    crops: bool = False  # The gallery consists of ready-made crops, which are used as they are.

    @classmethod
    def of(cls, geometries: Iterable[CropGeometry]) -> Alignment:
        """Choose a gallery's alignment from the geometry of its enrolled faces.

        If most are crops of one shape, either aligned alike or declared by the user, it has their
        median size and landmarks. Otherwise it is the default, for photos.
        """
        voters, sized, undetected = 0, [], []
        for geometry in geometries:
            if geometry.size and geometry.landmarks is None and not geometry.declared_crop:
                if 0.9 < geometry.size.height / geometry.size.width < 1.6:
                    undetected.append(geometry)
                continue
            voters += 1
            if geometry.size:
                sized.append(geometry)
        if not voters:  # No face was detected, so the images' shape is the only evidence.
            sized = [g for g in undetected if g.size and 8 <= min(g.size) <= max(g.size) <= 256]
            voters = len(sized)
        if not sized:
            return cls()
        size = sorted(g.size for g in sized if g.size)[len(sized) // 2]
        alike = [g for g in sized if g.declared_crop or (g.size and _same_shape(g.size, size))]
        if 2 * len(alike) <= voters:
            return cls()
        seen = np.array([g.landmarks for g in alike if g.landmarks is not None])
        if not len(seen):
            return cls(size, crops=True)
        median = np.round(np.median(seen, axis=0) * GRID) / GRID
        spread = np.sqrt(median.var(axis=0).sum())
        aligned = spread >= MIN_SPREAD and _are_aligned(alike, size)
        if not (aligned or any(g.declared_crop for g in alike)):
            return cls()
        return cls(size, tuple(median.ravel().tolist()), crops=True)

    @cached_property
    def relative_landmarks(self) -> Array:
        """Return the 5 x 2 landmarks as fractions of the rectangle's width and height."""
        return np.reshape(self.points, (5, 2))

    def size_at(self, height: int) -> Size:
        """Return the size of the rectangle when it is scaled to this height."""
        return Size(height, max(1, round(height * self.size.width / self.size.height)))

    def landmarks(self, size: Size) -> Array:
        """Return the 5 x 2 landmarks in the pixels of a rectangle of this size."""
        return self.relative_landmarks * size[::-1] - 0.5

    def plainly_a_crop(self, size: Size) -> bool:
        """Tell from its size alone whether an image is a crop like those of a gallery of crops.

        It must have their exact size, or else their shape and a height below both theirs and 40.
        """
        small = size.height < min(self.size.height, 40) and _same_shape(size, self.size)
        return self.crops and (size == self.size or small)

    def takes_whole(self, face: FaceSample) -> bool:
        """Tell whether a face's whole image is to be compared as it is, without alignment.

        That holds for a declared crop. In a gallery of crops, it also holds for an image of their
        shape whose face has about their scale and position, or that is small and has no certain
        detection.
        """
        if face.declared_crop:
            return True
        size = CropGeometry.of(face).size
        if not (self.crops and size and _same_shape(size, self.size)):
            return False
        if (relative_landmarks := _relative_landmarks(face)) is None or face.confidence < CERTAIN:
            return size.height <= 2.5 * self.size.height
        zoom = scale_of(similarity(self.landmarks(self.size), relative_landmarks * self.size[::-1]))
        shift = np.abs(relative_landmarks.mean(axis=0) - self.relative_landmarks.mean(axis=0)).max()
        return bool(0.72 < zoom < 1.35 and shift < 0.25)

    def misses(self, crop: FaceSample) -> bool:
        """Tell whether a crop's face is certain, and lies far from the gallery's landmarks."""
        if crop.landmarks is None or crop.confidence < CERTAIN:
            return False
        usual = self.landmarks(crop.size)
        offset = np.linalg.norm(crop.landmarks - usual, axis=1).mean()
        return bool(offset > MAX_OFFSET * np.sqrt(usual.var(axis=0).sum()))

    def view(self, face: FaceSample, size: Size) -> Array:
        """Return the face in this alignment at the given size: grey or RGB, from 0 to 255."""
        pixels = face.pixels
        if face.landmarks is not None and not self.takes_whole(face):
            canvas = self.size_at(min(self.size.height, 112))
            pixels = align(pixels, face.landmarks, self.landmarks(canvas), canvas)
        return resize(pixels.astype(np.float32), size)

    def resolution(self, face: FaceSample) -> float:
        """Return how many of the face's own pixels span the rectangle from top to bottom."""
        if face.landmarks is None or self.takes_whole(face):
            return face.size.height
        return self.size.height * scale_of(similarity(self.landmarks(self.size), face.landmarks))

    def to_arrays(self) -> Arrays:
        return {name: np.array(getattr(self, name)) for name in ("size", "points", "crops")}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Alignment:
        size, points, crops = (arrays[name].tolist() for name in ("size", "points", "crops"))
        return cls(Size(*size), tuple(points), crops)


def _are_aligned(geometries: list[CropGeometry], size: Size) -> bool:
    """Tell whether crops are aligned: most have one size, and roll and landmarks vary little."""
    seen = np.array([each.landmarks for each in geometries if each.landmarks is not None])
    if np.array_equal(seen[:, 0, 1], seen[:, 1, 1]):
        return True  # Level eyes are the cascade's guess, which aligns no better than the crop.
    if 2 * sum(geometry.size == size for geometry in geometries) <= len(geometries):
        return False
    rolls = np.array([roll_of(landmarks * size[::-1]) for landmarks in seen])
    offset = np.linalg.norm(seen - np.median(seen, axis=0), axis=2).mean()
    return bool(
        np.abs(rolls - np.median(rolls)).mean() < ROLL_SCATTER and offset < LANDMARK_SCATTER
    )


def _relative_landmarks(face: FaceSample) -> Array | None:
    """Return the landmarks as fractions of the image's size, or None below `SURE` confidence."""
    if face.landmarks is None or face.confidence < SURE:
        return None
    return rescale(face.landmarks, 1 / np.array(face.size[::-1])) + 0.5


def _same_shape(a: Size, b: Size) -> bool:
    """Tell whether two sizes have nearly the same aspect ratio."""
    return abs(math.log(a.height * b.width / (a.width * b.height))) < SHAPE_TOLERANCE
