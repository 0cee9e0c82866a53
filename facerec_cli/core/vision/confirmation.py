"""Look closely at a box that YuNet proposed: is it a face, which way up, with what landmarks?

YuNet gives a tilted face nearly upright landmarks, so one detection cannot tell its roll. It is
most confident, though, when it is shown the face upright.
"""

from collections.abc import Sequence

import numpy as np

from ..inputs.images import Picture
from .detectors import Detection, Detector
from .geometry import angle_between
from .looks import CloseUp, Look
from .sample import CERTAIN, LIKELY, SURE

ALL_ROUND, NEARBY = np.arange(1, 10) * 36, np.arange(-4, 5) * 15  # degrees, for sheets of looks
TILTED, ASKEW = 8, 10  # degrees: a reported roll that is checked, and an error that is mended
SETTLED = 4  # degrees between a look and the face in it, at which turning stops
UNDERSTATED = 2  # a roll is at least this many times what YuNet reports
SMALL_FACE = 44  # pixels in a scan; below this its landmarks are rough

# On the scale of YuNet's confidence:
PLAINLY_UPRIGHT = 0.91  # a face that is turned far hardly ever gets more
WORTH_TURNING = 0.15  # and hardly ever less
LEAST_TURNED, TURN_MARGIN = 0.8, 0.015  # a turned look must win clearly: most faces are upright
FAIR, DOUBTED = 0.55, 0.7

BLOTCH = 28  # pixels of the picture. Enlarged from fewer, any blotch looks like a face
# A box is a face if it reaches any row: its confidence, its side, and its confidence when close.
ENOUGH = (
    (0.8, 2 * BLOTCH, 0.3),
    (LIKELY, BLOTCH, 0.45),
    (LIKELY, 0, DOUBTED),
    (FAIR, 2 * BLOTCH, 0.8),
    (0, 0, SURE),
)
TIGHT_FILL, SMALL_CROP = 0.75, 256  # of a tight crop: the share that its face spans, its pixels


def confirm(
    picture: Picture, detector: Detector, box: Detection, known: Sequence[Detection]
) -> Detection | None:
    """The face at a proposed `box`, with upright landmarks, or None if there is no face.

    The looks pass over the faces already `known`, or they would drift to a clearer neighbour.
    """
    if box.confidence < FAIR and box.side < BLOTCH:
        return None
    close_up = CloseUp(picture, detector, box, known)
    # The mirror image comes first, as its landmarks err least like those of the scan.
    look = close_up.look(box, box.roll, mirror=True)
    if max(box.confidence, look.confidence) < WORTH_TURNING:
        return None
    look = _set_upright(close_up, box, look)
    if box.confidence < FAIR and look.confidence < LEAST_TURNED:
        return None
    unchecked = TILTED if box.confidence < PLAINLY_UPRIGHT else 2 * TILTED
    if abs(look.face.roll) > unchecked and look.confidence >= CERTAIN:
        look = _centred(close_up, look)
    estimates = [look.face]
    upright_in_scan = abs(angle_between(box.roll, look.roll)) < ASKEW
    sharp_in_scan = upright_in_scan and box.side * box.scale >= SMALL_FACE
    if not sharp_in_scan or min(box.confidence, look.confidence) < PLAINLY_UPRIGHT:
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


def _is_a_face(close_up: CloseUp, box: Detection, close: float) -> bool:
    """The fainter a box was in the scan, the more confident the `close` looks must be."""
    if any(
        box.confidence >= in_scan and box.side >= side and close >= when_close
        for in_scan, side, when_close in ENOUGH
    ):
        return True
    if box.confidence < DOUBTED or box.side < BLOTCH:
        return False
    # A profile, or a face in shadow, may be known only with the head and shoulders in view.
    wide = (close_up.look(box, box.roll, mirror, wide=True) for mirror in (False, True))
    return sum(look.confidence for look in wide) / 2 >= DOUBTED


def _is_a_tight_crop(box: Detection, picture: Picture) -> bool:
    """A covered face that fills a small picture has no surroundings to help a look."""
    longest = max(picture.size)
    return box.confidence >= FAIR and longest <= min(box.side / TIGHT_FILL, SMALL_CROP)


def _set_upright(close_up: CloseUp, box: Detection, first: Look) -> Look:
    near = _follow_roll(close_up, first)
    if near.confidence >= PLAINLY_UPRIGHT:
        return near
    if near.confidence < box.confidence:  # the landmarks of a covered face lead astray
        near = first
    to_beat = max(box.confidence, near.confidence)
    at = near.face if near.confidence >= LEAST_TURNED else box
    tile = max(close_up.turned(at, near.roll + ALL_ROUND), key=lambda face: face.confidence)
    if tile.confidence < max(0.5, to_beat - 0.1):
        return near
    turned = _follow_roll(close_up, close_up.look(tile, tile.roll, mirror=True))
    return turned if turned.confidence >= max(LEAST_TURNED, to_beat + TURN_MARGIN) else near


def _centred(close_up: CloseUp, look: Look) -> Look:
    """Confidence is level for some 30 degrees either side of upright: find the middle."""
    seen = np.array([face.confidence for face in close_up.turned(look.face, look.roll + NEARBY)])
    weights = np.maximum(seen - (seen.max() - 0.2), 0)
    left = float(weights @ NEARBY / weights.sum())
    if abs(left) < ASKEW:
        return look
    again = close_up.look(look.face, look.roll + left, mirror=True)
    return again if again.confidence >= look.confidence - 0.015 else look


def _follow_roll(close_up: CloseUp, look: Look) -> Look:
    """Turn after a face's landmarks, for as long as that costs little confidence."""
    for _ in range(3):
        left = angle_between(look.roll, look.face.roll)
        if abs(left) < SETTLED or look.confidence < FAIR:
            break
        further = close_up.look(look.face, look.roll + UNDERSTATED * left, mirror=True)
        if further.confidence < look.confidence - 0.015:
            break
        look = further
    return look
