"""Look closely at a box that YuNet proposed: is it a face, which way up, with what landmarks?

YuNet gives a tilted face nearly upright landmarks, so one detection cannot tell its roll. It is
most confident, though, when it is shown the face upright.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..deferred import cv2
from ..inputs.images import Picture
from .detectors import Detection, Detector
from .geometry import angle_between, rescale
from .lighting import brightened_face
from .sample import LIKELY, SURE

# Pixels across each kind of look, and across the face in it.
CLOSE, WIDE = (96, 70), (192, 90)
TILE, TILE_FACE = 64, 47
TURNS = np.arange(9) * 40  # degrees, for a sheet of 3 x 3 tiles
MIRRORED = [1, 0, 2, 4, 3]  # the landmarks of a face's mirror image
SETTLED = 4  # degrees between a look and the face in it, at which turning stops
UNDERSTATED = 2  # a roll is at least this many times what YuNet reports
SMALL_FACE = 44  # pixels in a scan; below this its landmarks are rough

# On the scale of YuNet's confidence:
PLAINLY_UPRIGHT = 0.91  # a face that is turned far hardly ever gets more
WORTH_TURNING = 0.23  # and hardly ever less
LEAST_TURNED, TURN_MARGIN = 0.8, 0.015  # a turned look must win clearly: most faces are upright
FAIR, DOUBTED = 0.55, 0.7

TINY = 28  # pixels of the picture. Enlarged from fewer, any blotch looks like a face
# A box is a face if it reaches any row: its confidence, its side, and its confidence when close.
ENOUGH = (
    (0.8, 2 * TINY, 0.3),
    (LIKELY, TINY, 0.45),
    (LIKELY, 0, DOUBTED),
    (FAIR, 2 * TINY, 0.8),
    (0, 0, SURE),
)
CROP_FILL, SMALL_CROP = 0.75, 256  # a tight crop: the share that its face spans, and its pixels


class Look(NamedTuple):
    """What one look saw, in the pixels of the picture. Its confidence is 0 if it saw nothing."""

    face: Detection
    roll: float  # that the look undid

    @property
    def confidence(self) -> float:
        return self.face.confidence


def confirm(picture: Picture, detector: Detector, box: Detection) -> Detection | None:
    """The face at a proposed `box`, with upright landmarks, or None if there is no face."""
    if box.confidence < FAIR and box.side < TINY:
        return None
    close_up = CloseUp(picture, detector, box)
    # The mirror image comes first, as its landmarks err least like those of the scan.
    look = close_up.look(box, box.roll, mirror=True)
    if max(box.confidence, look.confidence) < WORTH_TURNING:
        return None
    look = _set_upright(close_up, box, look)
    estimates = [look.face]
    upright_in_scan = abs(angle_between(box.roll, look.roll)) < 10
    sharp_in_scan = upright_in_scan and box.side * box.scale >= SMALL_FACE
    plain = sharp_in_scan and min(box.confidence, look.confidence) >= PLAINLY_UPRIGHT
    if not plain and max(box.confidence, look.confidence) >= FAIR:
        estimates.append(close_up.look(look.face, look.roll).face)
    close = sum(face.confidence for face in estimates) / len(estimates)
    if not (_is_a_tight_crop(box, picture) or _is_a_face(close_up, box, close)):
        return None

    best = max(face.confidence for face in (box, *estimates))
    estimates = [face for face in estimates if face.confidence > best - 0.15]
    if not estimates or (sharp_in_scan and box.confidence > best - 0.05):
        estimates.insert(0, box)
    landmarks = np.mean([face.landmarks for face in estimates], axis=0)
    return Detection(np.vstack([estimates[0].points[:2], landmarks]), best)


def _is_a_face(close_up: "CloseUp", box: Detection, close: float) -> bool:
    """The fainter a box was in the scan, the more confident the `close` looks must be."""
    if any(
        box.confidence >= in_scan and box.side >= side and close >= when_close
        for in_scan, side, when_close in ENOUGH
    ):
        return True
    if box.confidence < DOUBTED or box.side < TINY:
        return False
    # A profile, or a face in shadow, may be known only with the head and shoulders in view.
    wide = (close_up.look(box, box.roll, mirror, wide=True) for mirror in (False, True))
    return sum(look.confidence for look in wide) / 2 >= DOUBTED


def _is_a_tight_crop(box: Detection, picture: Picture) -> bool:
    """A covered face that fills a small picture has no surroundings to help a look."""
    longest = max(picture.size)
    return box.confidence >= FAIR and longest <= min(box.side / CROP_FILL, SMALL_CROP)


def _set_upright(close_up: "CloseUp", box: Detection, first: Look) -> Look:
    near = _follow_roll(close_up, first)
    if near.confidence >= PLAINLY_UPRIGHT:
        return near
    to_beat = max(box.confidence, near.confidence)
    tile = close_up.best_turn(near.face if near.confidence > box.confidence else box, near.roll)
    if tile.confidence < max(0.5, to_beat - 0.1):
        return near
    turned = _follow_roll(close_up, close_up.look(tile, tile.roll, mirror=True))
    return turned if turned.confidence >= max(LEAST_TURNED, to_beat + TURN_MARGIN) else near


def _follow_roll(close_up: "CloseUp", look: Look) -> Look:
    """Turn after a face's landmarks, for as long as that costs no confidence."""
    for _ in range(3):
        left = angle_between(look.roll, look.face.roll)
        if abs(left) < SETTLED or look.confidence < FAIR:
            break
        further = close_up.look(look.face, look.roll + UNDERSTATED * left, mirror=True)
        if further.confidence < look.confidence - 0.01:
            break
        look = further
    return look


class CloseUp:
    """The surroundings of a box, cut from its picture once for all the looks at it."""

    def __init__(self, picture: Picture, detector: Detector, box: Detection) -> None:
        scale = CLOSE[1] / box.side
        scale = min(1.0 if scale > 0.6 else scale, picture.decoded_scale)  # warps would alias
        pixels, self._corner, self._scale = picture.around(box.centre, 1.15 * box.side, scale)
        self._pixels, self._detector = brightened_face(pixels), detector

    def look(self, at: Detection, roll: float, mirror: bool = False, wide: bool = False) -> Look:
        """Detect again, with the picture turned so that a face of this roll is upright."""
        side, face_side = WIDE if wide else CLOSE
        pixels, to_picture = self._view(at, roll, side, face_side, mirror)
        aimed = [face for face in self._detector(pixels) if _is_aimed_at(face, side, face_side)]
        if not aimed:
            return Look(at._replace(confidence=0.0), roll)
        return Look(_mapped(max(aimed, key=lambda face: face.confidence), to_picture), roll)

    def best_turn(self, at: Detection, roll: float) -> Detection:
        """The most confident of looks all round. On one sheet they cost a third as much."""
        tiles, maps = zip(
            *(self._view(at, roll + turn, TILE, TILE_FACE) for turn in TURNS), strict=True
        )
        sheet = np.vstack([np.hstack(tiles[first : first + 3]) for first in (0, 3, 6)])
        for face in sorted(self._detector(sheet), key=lambda face: -face.confidence):
            column, row = np.clip(face.centre // TILE, 0, 2).astype(int)
            in_tile = face._replace(points=face.points - (TILE * column, TILE * row))
            if (column or row) and _is_aimed_at(in_tile, TILE, TILE_FACE):  # tile 0 is unturned
                return _mapped(in_tile, maps[3 * row + column])
        return at._replace(confidence=0.0)

    def _view(
        self, at: Detection, roll: float, side: int, face_side: int, mirror: bool = False
    ) -> tuple[Array, Array]:
        """Side x side pixels, and the 2 x 3 transform from them to the picture."""
        step = at.side / face_side
        cos, sin = step * math.cos(math.radians(roll)), step * math.sin(math.radians(roll))
        (x, y), flip, half = at.centre.tolist(), -1 if mirror else 1, (side - 1) / 2
        to_picture = np.array(
            [
                (flip * cos, -sin, x - half * (flip * cos - sin)),
                (flip * sin, cos, y - half * (flip * sin + cos)),
            ]
        )
        to_cut = to_picture * self._scale[:, None]
        to_cut[:, 2] = rescale(to_picture[:, 2] - self._corner, self._scale)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        pixels = cv2.warpAffine(self._pixels, to_cut, (side, side), flags=flags)
        return pixels, to_picture


def _is_aimed_at(face: Detection, side: int, face_side: int) -> bool:
    off_centre = math.dist(face.centre, (side / 2, side / 2))
    return off_centre < 0.41 * face_side and face.side > 0.46 * face_side


def _mapped(face: Detection, to_picture: Array) -> Detection:
    turn, origin = to_picture[:, :2], to_picture[:, 2]
    centre = turn @ face.centre + origin
    half = np.hypot(*(turn * face.extent / 2).T)  # of the upright box around the face's ellipse
    landmarks = face.landmarks @ turn.T + origin
    if turn[0, 0] * turn[1, 1] < turn[0, 1] * turn[1, 0]:
        landmarks = landmarks[MIRRORED]
    return Detection(np.vstack([centre - half, centre + half, landmarks]), face.confidence)
