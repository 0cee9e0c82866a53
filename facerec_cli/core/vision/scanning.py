"""Choose the scales and turns at which a detector looks at a picture."""

import math

import numpy as np

from ..arrays import Array
from ..inputs.images import Picture
from .detectors import Detection, Detector, haar
from .sample import LIKELY, SURE

# Scans are sized by their area, given as the side of a square.
SMALL_SCAN, USUAL_SCAN, FINE_SCAN = 192, 555, 1110
SMALL_FACE = 44  # pixels in a scan; below this the landmarks are rough
CLOSE_FACE = 80  # pixels that a face gets on a closer look


def detect(picture: Picture, detector: Detector, may_be_turned: bool = True) -> list[Detection]:
    side = math.sqrt(picture.size.height * picture.size.width)
    longest = 4 * FINE_SCAN / max(picture.size)  # a thin strip must not grow without bound
    scale = min(np.clip(0.75 * side, SMALL_SCAN, USUAL_SCAN) / side, longest)
    found = _scan(picture, detector, scale)
    if scale * side > 1.6 * SMALL_SCAN:  # a face that fills the usual scan is too large for YuNet
        found = _merge(found, _scan(picture, detector, min(SMALL_SCAN / side, longest)))

    crowd = sum(face.side * scale < 20 and face.confidence >= LIKELY for face in found) > 1
    if found and _best(found) < SURE:
        found[0] = look_closer(picture, detector, found[0])
    if (crowd or _best(found) < LIKELY) and scale < 0.7:
        scale = min(FINE_SCAN / side, 1.0, longest)
        found = _merge(found, _scan(picture, detector, scale))

    # YuNet sees a face that is upside down, faintly. The cascade does not see it at all.
    if may_be_turned and _best(found) < (LIKELY if detector is haar else SURE):
        usual = min(scale, USUAL_SCAN / side)
        turned = max((_scan(picture, detector, usual, turns) for turns in (1, 2, 3)), key=_best)
        if _best(turned) >= max(SURE, _best(found) + 0.04):
            found = turned
    bar = min(LIKELY, _best(found))
    return [face for face in found if face.confidence >= bar]


def look_closer(picture: Picture, detector: Detector, face: Detection) -> Detection:
    """Detect again around a face that was small in the scan, for better landmarks."""
    if face.side * face.scale >= SMALL_FACE:
        return face
    pixels, corner, exact = picture.around(face.centre, face.side, CLOSE_FACE / face.side)
    across = face.landmarks[1] - face.landmarks[0]
    turns = round(math.atan2(across[1], across[0]) / (math.pi / 2)) % 4
    again = [found.placed(corner, exact) for found in _turned(pixels, detector, turns)]
    return max(filter(face.overlaps, again), key=lambda found: found.confidence, default=face)


def _best(found: list[Detection]) -> float:
    return max((face.confidence for face in found), default=0.0)


def _scan(picture: Picture, detector: Detector, scale: float, turns: int = 0) -> list[Detection]:
    pixels = picture.view(scale)
    exact = np.divide(pixels.shape[1::-1], picture.size[::-1])
    return _merge([face.placed(0, exact) for face in _turned(pixels, detector, turns)], [])


def _turned(pixels: Array, detector: Detector, turns: int) -> list[Detection]:
    """Detect after quarter turns to the left; the points are those of the unturned pixels."""
    if turns == 0:
        return detector(pixels)
    last = pixels.shape[1] - 1
    return [
        face._replace(points=np.column_stack([last - face.points[:, 1], face.points[:, 0]]))
        for face in _turned(np.ascontiguousarray(np.rot90(pixels)), detector, turns - 1)
    ]


def _merge(first: list[Detection], second: list[Detection]) -> list[Detection]:
    kept: list[Detection] = []
    for face in sorted(first + second, key=lambda face: -face.confidence):
        if not any(map(face.overlaps, kept)):
            kept.append(face)
    return kept
