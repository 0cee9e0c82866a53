"""Find the faces in a picture: scans of all of it propose boxes, and close-ups confirm them.

A scan is one pass of the detector over the whole picture. A close-up is a pass over one box.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..inputs.images import Picture
from .confirmation import PLAINLY_UPRIGHT, PROMISING, SHARP_SIDE, SMALLEST_ROTATED, confirm_faces
from .detectors import BOX, detect_with_cascade, detect_with_yunet, rolls_of, sides_of
from .lighting import brightened_scene
from .sample import LIKELY, SURE
lazy from ..opencv import cv2

# The size of a scan is its area, given as the side of a square.
COARSE_SCAN, SIDEWAYS_SCAN, USUAL_SCAN, FINE_SCAN = 192, 416, 660, 1110
FAINT = 0.1  # The lowest confidence that earns a box a close-up.
MAX_FAINT_BOXES = 32  # Foliage gives hundreds, so only the best in a scan get a close-up.
TINY_IN_SCAN = 20  # Two faces of fewer pixels in a scan suggest a crowd with still smaller ones.
CASCADE_FACE_SIDE = 80  # The pixels across a face in the cascade's close-up.


class Detection(NamedTuple):
    """One face, in the pixels of its upright picture."""

    corners: Array  # 2 x 2: the top left and the bottom right of its box.
    landmarks: Array  # 5 x 2
    confidence: float
    prominence: float  # How much a viewer would take this face for the subject.


def find_faces(
    picture: Picture, detector: str, main_only: bool = False, thorough: bool = True
) -> list[Detection]:
    """Return the faces that "yunet" or "haar" finds in a picture, the most prominent first.

    With `main_only`, return just the first. Unless `thorough`, make no rotated scans.
    """
    scanner = Scanner(picture, detector, main_only)
    scanner.scan_upright(thorough)
    if thorough:
        scanner.scan_rotated()
    faces = scanner.faces
    prominences = _prominences(faces, picture)
    halves = (faces["width"] + 1j * faces["height"]) / 2
    points = np.column_stack(
        [faces["centre"] - halves, faces["centre"] + halves, faces["landmarks"]]
    )
    points = np.stack([points.real, points.imag], axis=2)
    confidences = faces["confidence"].tolist()
    return [
        Detection(
            points[index, :2], points[index, 2:], confidences[index], float(prominences[index])
        )
        for index in np.argsort(-prominences, kind="stable")[: 1 if main_only else None].tolist()
    ]


class Scanner:
    """Scans one picture, and collects the confirmed `faces`."""

    def __init__(self, picture: Picture, detector: str, main_only: bool = False) -> None:
        self.picture, self.faces = picture, np.empty(0, BOX)
        self._is_cascade, self._main_only = detector == "haar", main_only
        self._side = math.sqrt(math.prod(picture.size))
        self._usual = self._view(min(max(0.75 * self._side, COARSE_SCAN), USUAL_SCAN))

    def scan_upright(self, thorough: bool) -> None:
        """Scan the upright picture, and add the confirmed faces to `faces`.

        A coarser scan finds very large faces. A finer one follows if the faces suggest a crowd, or
        if the scan is `thorough` and the cascade has found nothing.
        """
        boxes, scale = self._propose(self._usual), _side_of(self._usual) / self._side
        if _side_of(self._usual) > 1.6 * COARSE_SCAN:  # YuNet misses faces above 300 pixels.
            coarse = self._propose(_reduced(self._usual, COARSE_SCAN))
            is_large = sides_of(coarse) * COARSE_SCAN / self._side >= SHARP_SIDE
            boxes = np.concatenate([boxes, coarse[is_large]])
        self._add_faces(boxes, scale, FAINT)
        is_crowd = np.count_nonzero(sides_of(self.faces) * scale < TINY_IN_SCAN) > 1
        # The cascade sees nothing below 24 pixels, where YuNet still gives a faint box.
        found_nothing = self._is_cascade and thorough and not len(self.faces)
        if (is_crowd and scale < 0.5) or (found_nothing and scale < 0.7):
            self._scan(self._view(min(FINE_SCAN, self._side)), PROMISING)

    def scan_rotated(self) -> None:
        """Scan in other directions, for rotated faces that gave no box in the upright scans.

        Without a recorded orientation, a picture may lie on its side or be a page of prints that
        do. One sideways scan shows most faces on either side, as YuNet also proposes faces that are
        upside down. Any direction in which a face is found then gets a scan at the usual size.
        """
        if self._is_cascade:
            for quarter_turns in () if len(self.faces) else (1, 2, 3):
                self._scan(self._usual, PROMISING, quarter_turns)
            return
        is_oriented = self.picture.oriented_by_camera or any(self.picture.turn)
        may_be_page = self._side > FINE_SCAN
        if not is_oriented and (may_be_page or 0 not in self._quarter_turns_of_faces()):
            view = _reduced(self._usual, SIDEWAYS_SCAN)
            for quarter_turns in (1,) if len(self.faces) else (1, 2, 3):
                self._scan(view, 2 * FAINT, quarter_turns)
        for quarter_turns in sorted(self._quarter_turns_of_faces() - {0}):
            self._scan(self._usual, PROMISING, quarter_turns)

    def confirm(self, boxes: Array, scale: float) -> Array:
        """Return the faces among the `boxes` of a scan at this `scale`."""
        confirm = _confirm_with_cascade if self._is_cascade else confirm_faces
        return confirm(self.picture, boxes, scale)

    def _quarter_turns_of_faces(self) -> set[int]:
        """Return the quarter turns to the left that would set the faces found so far upright."""
        return {round(roll / 90) % 4 for roll in rolls_of(self.faces).tolist()}

    def _view(self, side: float) -> Array:
        """Resize the picture to the area of a square of this side, and brighten its dark parts."""
        longest = 4 * FINE_SCAN / max(self.picture.size)  # A thin strip must not grow unbounded.
        scale = min(side / self._side, longest)
        if 0.5 < scale < 1:
            return brightened_scene(_reduced(self.picture.view(1.0), scale * self._side))
        return brightened_scene(self.picture.view(scale))

    def _scan(self, view: Array, min_confidence: float, quarter_turns: int = 0) -> None:
        """Detect in `view`, rotated to the left by `quarter_turns`, and add the confirmed faces."""
        boxes = self._propose(view, quarter_turns)
        self._add_faces(boxes, _side_of(view) / self._side, min_confidence)

    def _add_faces(self, boxes: Array, scale: float, min_confidence: float) -> None:
        """Confirm the new boxes of a scan at this `scale`, and keep those that are faces."""
        boxes = boxes[np.argsort(-boxes["confidence"], kind="stable")]
        needed = np.where(sides_of(boxes) >= SMALLEST_ROTATED, min_confidence, PROMISING)
        boxes = boxes[boxes["confidence"] >= needed]
        boxes = _without_duplicates(boxes, self.faces, min_confidence=LIKELY)
        boxes = boxes[: np.count_nonzero(boxes["confidence"] >= PROMISING) + MAX_FAINT_BOXES]
        if self._main_only:
            boxes = self._possible_main_faces(boxes)
        if len(boxes):
            found = self.confirm(boxes, scale)
            found = found[np.argsort(-found["confidence"], kind="stable")]
            self.faces = np.concatenate([self.faces, _without_duplicates(found, self.faces)])

    def _propose(self, view: Array, quarter_turns: int = 0) -> Array:
        """Detect in a view of the whole picture, and return boxes in the picture's pixels."""
        boxes = _detect_rotated(view, quarter_turns, self._is_cascade)
        return _map_to_picture(boxes, np.divide(view.shape[1::-1], self.picture.size[::-1]))

    def _possible_main_faces(self, boxes: Array) -> Array:
        """Drop the boxes that cannot be the main face, as a confident one is far more prominent."""
        sure = np.concatenate([self.faces, boxes[boxes["confidence"] >= PLAINLY_UPRIGHT]])
        at_best = 1.5 * _prominences(boxes, self.picture) / boxes["confidence"]
        return boxes[at_best >= _prominences(sure, self.picture).max(initial=0)]


def _side_of(view: Array) -> float:
    """Return the side of the square that has the same area as an image."""
    return math.sqrt(view.shape[0] * view.shape[1])


def _reduced(pixels: Array, side: float) -> Array:
    """Reduce pixels to at most the area of a square of this side.

    Linear interpolation is several times faster than area averaging. It does not alias as long as
    each step keeps at least half of the size.
    """
    scale = min(1.0, side / _side_of(pixels))
    target = [max(1, round(length * scale)) for length in pixels.shape[1::-1]]
    while (size := list(pixels.shape[1::-1])) != target:
        pixels = cv2.resize(pixels, np.maximum(target, np.floor_divide(size, 2)).tolist())
    return pixels


def _prominences(faces: Array, picture: Picture) -> Array:
    """Rate how much a viewer would take each face for the subject: large, clear and central."""
    middle = complex(picture.size.width, picture.size.height) / 2
    off_centre = abs(faces["centre"] - middle) / max(picture.size)
    return sides_of(faces) * faces["confidence"] * np.exp(-8 * off_centre**2)


def _without_duplicates(boxes: Array, known: Array, min_confidence: float = 0.0) -> Array:
    """Drop each box that overlaps a `known` face, or an earlier box of `min_confidence` or more."""
    everything = np.concatenate([known, boxes])
    centres, reaches = everything["centre"], sides_of(everything) / 2
    counts = everything["confidence"] >= min_confidence
    counts[: len(known)] = True
    kept = np.ones(len(everything), bool)
    for start in range(len(known), len(everything), 256):  # A crowd has too many pairs to hold.
        rows = slice(start, start + 256)
        overlap = abs(centres[rows, None] - centres) < np.maximum(reaches[rows, None], reaches)
        kept[rows] = ~np.tril(overlap & counts, start - 1).any(axis=1)
    return boxes[kept[len(known) :]]


def _detect_rotated(pixels: Array, quarter_turns: int, with_cascade: bool) -> Array:
    """Detect after some quarter turns to the left, and return boxes in the unrotated pixels."""
    rotated = np.ascontiguousarray(np.rot90(pixels, quarter_turns)) if quarter_turns else pixels
    boxes = detect_with_cascade(rotated) if with_cascade else detect_with_yunet(rotated, FAINT)
    right, bottom = pixels.shape[1] - 1, 1j * (pixels.shape[0] - 1)
    origin = (0, right, right + bottom, bottom)[quarter_turns]
    for field in ("centre", "landmarks"):
        boxes[field] = origin + boxes[field] * 1j**quarter_turns
    if quarter_turns % 2:
        boxes["width"], boxes["height"] = boxes["height"].copy(), boxes["width"].copy()
    return boxes


def _map_to_picture(boxes: Array, scales: Array, corner: complex = 0) -> Array:
    """Convert boxes in place from a view's pixels to the picture's, and return them.

    The view has these `scales` along x and y, and starts at `corner` in the picture.
    """
    across, down = scales.tolist()
    for field in ("centre", "landmarks"):
        points = boxes[field] + (0.5 + 0.5j)
        boxes[field] = points.real / across + 1j * points.imag / down + (corner - 0.5 - 0.5j)
    boxes["width"] /= across
    boxes["height"] /= down
    return boxes


def _confirm_with_cascade(picture: Picture, boxes: Array, scan_scale: float) -> Array:
    """Run the cascade again around each small or doubtful box, and return the likely faces."""
    directions = np.round(rolls_of(boxes) / 90).astype(int) % 4
    doubtful = (sides_of(boxes) * scan_scale < SHARP_SIDE) | (boxes["confidence"] < LIKELY)
    for index in np.flatnonzero(doubtful):
        centre, side = boxes["centre"][index], float(sides_of(boxes[index]))
        pixels, corner, scales = picture.around(
            np.array([centre.real, centre.imag]), side, CASCADE_FACE_SIDE / side
        )
        again = _detect_rotated(pixels, int(directions[index]), with_cascade=True)
        again = _map_to_picture(again, scales, complex(*corner))
        again = again[abs(again["centre"] - centre) < np.maximum(sides_of(again), side) / 2]
        if len(again):
            boxes[index] = again[again["confidence"].argmax()]
    # Few pictures lie on their side, so it takes a sure face to say that this one does.
    is_plausible = not directions.any() or boxes["confidence"].max() >= SURE
    return boxes[(boxes["confidence"] >= LIKELY) & is_plausible]
