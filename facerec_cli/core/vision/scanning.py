"""Find the faces in a picture: scans propose boxes, and a close look judges each by itself."""

import math

import numpy as np

from ..arrays import Array, Size
from ..inputs.images import Picture, resize
from .confirmation import FAIR, SMALL_FACE, confirm
from .detectors import Detection, Detector, haar
from .lighting import brightened_scene
from .sample import LIKELY, SURE

# Scans are sized by their area, given as the side of a square.
SMALL_SCAN, USUAL_SCAN, FINE_SCAN = 192, 555, 1110
SPECK = 20  # pixels in a scan: a face below this is hard to see, and two suggest a crowd
FAINT = 0.12  # the least confidence that earns a look, unless the box is a speck
MOST_FAINT = 64  # boxes of a scan that get a look though the detector doubts them
CASCADE_FACE = 80  # pixels that a face gets when the cascade looks closely


def find_faces(
    picture: Picture, detector: Detector, main_only: bool = False, thorough: bool = True
) -> list[Detection]:
    """The faces in a picture, the most prominent first; with `main_only`, just that one.

    If `thorough`, a picture that shows no upright face is scanned again, finer and turned.
    """
    scanner = _Scanner(picture, detector, main_only)
    side = math.sqrt(math.prod(picture.size))
    usual = scanner.view(min(max(0.75 * side, SMALL_SCAN), USUAL_SCAN))
    scale = usual.shape[1] / picture.size.width
    views = [usual]
    if scale * side > 1.6 * SMALL_SCAN:  # a face that fills the usual scan is too large for YuNet
        size = (max(1, round(n * SMALL_SCAN / side)) for n in picture.size)
        views.append(resize(usual, Size(*size)))
    scanner.scan(*views)

    crowd = sum(face.side * scale < SPECK for face in scanner.faces) > 1
    if (crowd or (thorough and not scanner.faces)) and scale < 0.7:
        scanner.scan(scanner.view(min(FINE_SCAN, side)))
    # If the picture itself lies on its side, its small faces are too faint until it is turned.
    quarters = {round(face.roll / 90) % 4 for face in scanner.faces} or {1, 2, 3}
    if thorough and 0 not in quarters:
        for turns in sorted(quarters):
            scanner.scan(usual, turns=turns)
    return sorted(scanner.faces, key=lambda face: -prominence(face, picture))[: scanner.wanted]


def prominence(face: Detection, picture: Picture) -> float:
    """How much a viewer would take a face for the subject: it is large, clear and central."""
    x, y = (face.centre - np.divide(picture.size[::-1], 2)) / max(picture.size)
    return face.side * face.confidence * math.exp(-8 * (x * x + y * y))


class _Scanner:
    """The faces confirmed so far in one picture."""

    def __init__(self, picture: Picture, detector: Detector, main_only: bool) -> None:
        self._picture, self._detector = picture, detector
        self.wanted = 1 if main_only else None
        self.faces: list[Detection] = []

    def view(self, side: float) -> Array:
        """The picture with the area of a square of this side."""
        scale = side / math.sqrt(math.prod(self._picture.size))
        longest = 4 * FINE_SCAN / max(self._picture.size)  # a thin strip must not grow unbounded
        return brightened_scene(self._picture.view(min(scale, longest)))

    def scan(self, *views: Array, turns: int = 0) -> None:
        """Add the faces that these views of the whole picture show after some quarter turns."""
        boxes = [
            box.placed(0, np.divide(view.shape[1::-1], self._picture.size[::-1]))
            for view in views
            for box in _turned(view, self._detector, turns)
        ]
        boxes = [box for box in boxes if box.confidence >= FAINT or _is_a_speck(box)]
        boxes.sort(key=lambda box: -box.confidence)
        clear = sum(box.confidence >= FAIR for box in boxes)
        refuted: list[Detection] = []
        for box in boxes[: clear + MOST_FAINT]:
            near = _near(box, self.faces)
            known = any(map(box.overlaps, near)) or any(map(box.matches, _near(box, refuted)))
            if known or self._is_outshone(box):
                continue
            if self._detector is haar:
                face = _confirm_with_cascade(self._picture, box, turns)
            else:
                face = confirm(self._picture, self._detector, box, near)
            # Few pictures lie on their side, so it takes a sure face to say that this one does.
            if face is None or (turns and not self.faces and face.confidence < SURE):
                refuted.append(box)
            elif not any(map(face.overlaps, near)):
                self.faces.append(face)

    def _is_outshone(self, box: Detection) -> bool:
        """Whether a box cannot be the main face, even if a look finds it larger and clear."""
        if not (self.wanted and self.faces):
            return False
        at_best = 1.5 * prominence(box._replace(confidence=1.0), self._picture)
        return at_best < max(prominence(face, self._picture) for face in self.faces)


def _near(box: Detection, faces: list[Detection]) -> list[Detection]:
    """Those within reach of the looks at a box, picked at once since a crowd has thousands."""
    if len(faces) < 8:
        return faces
    corners = np.array([face.points[:2] for face in faces])
    reach = 2 * box.side + np.ptp(corners, axis=1)
    within = (np.abs(corners.mean(axis=1) - box.centre) < reach).all(axis=1)
    return [faces[number] for number in np.flatnonzero(within)]


def _is_a_speck(box: Detection) -> bool:
    """Whether a box is hard to see only because the scan reduced it."""
    return box.side * box.scale < min(SPECK, box.side / 2)


def _confirm_with_cascade(picture: Picture, box: Detection, turns: int) -> Detection | None:
    """The cascade sees only upright faces, so it looks again at the scan's own turn."""
    if box.side * box.scale < SMALL_FACE or box.confidence < LIKELY:
        pixels, corner, exact = picture.around(box.centre, box.side, CASCADE_FACE / box.side)
        again = [face.placed(corner, exact) for face in _turned(pixels, haar, turns)]
        box = max(filter(box.overlaps, again), key=lambda face: face.confidence, default=box)
    return box if box.confidence >= LIKELY else None


def _turned(pixels: Array, detector: Detector, turns: int) -> list[Detection]:
    """Detect after quarter turns to the left; the points are those of the unturned pixels."""
    if turns == 0:
        return detector(pixels)
    last = pixels.shape[1] - 1
    return [
        face._replace(points=np.column_stack([last - face.points[:, 1], face.points[:, 0]]))
        for face in _turned(np.ascontiguousarray(np.rot90(pixels)), detector, turns - 1)
    ]
