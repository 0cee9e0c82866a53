"""Decide which of YuNet's boxes are faces, and find the roll and the landmarks of each.

YuNet gives a tilted face nearly upright landmarks, so one detection cannot tell the roll. It is
most confident when it sees the face upright, though, so the roll is found by trying several.

A scan is one pass of the detector over the whole picture, and a close-up is a pass over one box. A
logistic regression on their confidences and the box's size decides what is a face. Its weights are
in `RULE_FILE`.
"""

import json
import math
from functools import cache
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..inputs.images import Picture
from .closeups import CONTEXT, LARGE_TILED, MIRRORED, PLAIN, SMALL_TILED, TILED, CloseUps, Style
from .detectors import rolls_of, sides_of
from .geometry import angle_between

RULE_FILE = Path(__file__).with_name("face_rule.json")  # benchmarks/fit_face_rule.py writes it.
FEATURES = ("scan", "better close-up", "worse close-up", "size", "fill", "constant")

# The rolls to try, in degrees from the current estimate.
FULL_CIRCLE, NEARBY = np.arange(8) * 45.0, np.arange(8) * 15 - 52.5
TILTED = 8  # A face whose landmarks show this many degrees of roll may have much more.
UNDERSTATED = 2  # A face's roll is about this many times what its landmarks show.
ASKEW = 10  # An error of fewer degrees is not worth another close-up.
SMALLEST_ROTATED = 24  # A face of fewer pixels is found only if it is about upright.
LARGEST_TIGHT_CROP = 512  # In a larger picture, a box that fills it is no likelier to be a face.
SHARP_SIDE = 44  # A face with fewer pixels than this in a scan gets rough landmarks from it.

# These confidences save work and choose the roll. The regression decides what is a face.
HOPELESS = 0.4  # A face seldom gets less at every roll, even in a small tile.
PROMISING = 0.5  # A face hardly ever gets less once it is upright.
CLEAR = 0.8  # A close-up that reaches this has placed its face well.
PLAINLY_UPRIGHT = 0.91  # A face that is far from upright hardly ever gets more.
TIE = 0.015  # Confidences that differ by less than this say nothing about the roll.


class Candidates:
    """The boxes that one scan proposed. Making this runs the close-ups that find their rolls.

    `boxes` holds those that may still be faces, `_close` the best close-up of each, and `_rolls`
    the roll that this close-up undid.
    """

    def __init__(self, picture: Picture, boxes: Array) -> None:
        self._picture, self._close_ups = picture, CloseUps(picture, boxes)
        self._indexes = np.flatnonzero(self._worth_close_ups(boxes))
        self.boxes = boxes[self._indexes]
        self._rolls = rolls_of(self.boxes)
        self._close = self._close_up(np.s_[:], self.boxes, self._rolls, MIRRORED)

        # Most faces are upright, so a far roll has to win clearly. A nearby one only must not lose.
        best = np.maximum(self.boxes["confidence"], self._close["confidence"])
        may_be_rotated = (best < PLAINLY_UPRIGHT) & (sides_of(self.boxes) >= SMALLEST_ROTATED)
        self._try_rolls(may_be_rotated, FULL_CIRCLE, TILED, best + TIE)
        tilted = (abs(rolls_of(self._close)) > TILTED) & (self._close["confidence"] >= CLEAR)
        self._try_rolls(tilted, NEARBY, LARGE_TILED, self._close["confidence"] - TIE)

    def accepted(self) -> Array:
        """Return a mask of the boxes that the logistic regression accepts as faces.

        The costly close-up with context is run only for boxes whose outcome it could change.
        """
        weights = _rule_weights()
        is_face = self.features(np.zeros(len(self.boxes))) @ weights > 0
        may_be_face = self.features(np.full(len(self.boxes), PLAINLY_UPRIGHT)) @ weights > 0
        if not (undecided := may_be_face & ~is_face).any():
            return is_face
        return self.features(self.confidences_in_context(undecided)) @ weights > 0

    def confidences_in_context(self, selected: Array) -> Array:
        """Return YuNet's confidence in a wider, grey close-up of each `selected` box.

        The other boxes get 0.
        """
        targets = np.where(self._close["confidence"] >= PROMISING, self._close, self.boxes)
        in_context = self._close_up(selected, targets, self._rolls, CONTEXT)
        confidences = np.zeros(len(targets))
        confidences[selected] = in_context["confidence"]
        return confidences

    def features(self, in_context: Array) -> Array:
        """Return the regression's input, boxes x `FEATURES`, given `confidences_in_context`."""
        close = self._close["confidence"]
        better, worse = np.maximum(close, in_context), np.minimum(close, in_context)
        # A face may fail one view completely, so low confidences all count the same.
        confidences = np.clip([self.boxes["confidence"], better, worse], PROMISING, 0.99)
        sides, is_rotated = sides_of(self.boxes), np.cos(np.radians(self._rolls)) < math.sqrt(0.5)
        # Enlarged from few pixels, any blotch looks like a face. A tight crop has no context.
        size = np.log2(np.minimum(sides / 64, 1))
        longest = max(self._picture.size)
        fill = np.minimum(sides / longest, 1) ** 2 * (~is_rotated & (longest <= LARGEST_TIGHT_CROP))
        log_odds = np.log(confidences / (1 - confidences))
        return np.array([*log_odds, size, fill, np.ones(len(sides))]).T

    def refined(self, selected: Array, scan_scale: float) -> Array:
        """Return the `selected` boxes, each with the mean of its good estimates of the landmarks.

        The estimates come from the scan, from the mirrored close-up and, unless those two are both
        sure, from a plain close-up. That one also undoes the roll that the mirrored one still saw.
        """
        boxes, close = self.boxes, self._close
        sharp_in_scan = abs(angle_between(rolls_of(boxes), self._rolls)) < ASKEW
        sharp_in_scan &= sides_of(boxes) * scan_scale >= SHARP_SIDE
        is_sure = np.minimum(boxes["confidence"], close["confidence"]) >= PLAINLY_UPRIGHT
        remaining_rolls = angle_between(self._rolls, rolls_of(close))
        rolls = self._rolls + UNDERSTATED * remaining_rolls * (close["confidence"] >= CLEAR)
        again, plain = selected & ~is_sure, np.zeros_like(close)
        plain[again] = self._close_up(again, close, rolls, PLAIN)

        estimates = np.stack([boxes, close, plain], axis=1)[selected]
        best = estimates["confidence"].max(axis=1)
        good = estimates["confidence"] > best[:, None] - (0.05, 0.15, 0.15)
        good[:, 0] &= sharp_in_scan[selected] | ~good[:, 1:].any(axis=1)
        faces = estimates[np.arange(len(estimates)), good.argmax(axis=1)]
        faces["landmarks"] = np.vecmat(good / good.sum(axis=1)[:, None], estimates["landmarks"])
        faces["confidence"] = best
        return faces

    def _close_up(self, which: Array | slice, targets: Array, rolls: Array, style: Style) -> Array:
        """Run one close-up for each box that `which` selects, on its target and at its roll."""
        indexes = self._indexes[which]
        return self._close_ups.detect(indexes, targets[which], rolls[which, None], style)[:, 0]

    def _worth_close_ups(self, boxes: Array) -> Array:
        """Return a mask of the boxes that deserve close-ups.

        A box of low confidence must show a face at one of nine rolls. Most such boxes are false, so
        the nine share one input of the network.
        """
        hopeful = boxes["confidence"] >= PROMISING
        if len(faint := np.flatnonzero(~hopeful)):
            rolls = np.tile(np.arange(9) * 40.0, (len(faint), 1))
            tiles = self._close_ups.detect(faint, boxes[faint], rolls, SMALL_TILED)
            hopeful[faint] = tiles["confidence"].max(axis=1) >= HOPELESS
        return hopeful

    def _try_rolls(self, selected: Array, offsets: Array, style: Style, to_beat: Array) -> None:
        """Search for a better roll for each `selected` box, at `offsets` degrees from its own.

        Where a close-up at the best of them reaches the confidence `to_beat`, it replaces the box's
        entries in `_close` and `_rolls`.
        """
        if not len(rows := np.flatnonzero(selected)):
            return
        targets = np.where(self._close["confidence"] >= CLEAR, self._close, self.boxes)[rows]
        rolls = self._rolls[rows, None] + offsets
        tiles = self._close_ups.detect(self._indexes[rows], targets, rolls, style)
        winners = tiles["confidence"].argmax(axis=1)
        best = tiles[np.arange(len(rows)), winners]
        # The confidence is almost level for 30 degrees around upright, so find the middle.
        around = angle_between(offsets[winners, None], offsets)
        weights = np.maximum(tiles["confidence"] - best["confidence"][:, None] + 0.25, 0)
        weights *= abs(around) <= 60
        rolls = self._rolls[rows] + offsets[winners] + np.average(around, 1, weights)

        may_win = best["confidence"] >= np.maximum(PROMISING, to_beat[rows] - 0.1)
        may_win &= abs(angle_between(self._rolls[rows], rolls)) >= ASKEW
        rows, best, rolls = rows[may_win], best[may_win], rolls[may_win]
        close = self._close_ups.detect(self._indexes[rows], best, rolls[:, None], MIRRORED)[:, 0]
        won = close["confidence"] >= np.maximum(CLEAR, to_beat[rows])
        self._close[rows[won]], self._rolls[rows[won]] = close[won], rolls[won]


def confirm_faces(picture: Picture, boxes: Array, scan_scale: float) -> Array:
    """Check a scan's `boxes` in close-ups, and return the faces, with refined landmarks.

    A logistic regression on YuNet's confidences and each box's size decides which are faces.
    """
    candidates = Candidates(picture, boxes)
    return candidates.refined(candidates.accepted(), scan_scale)


@cache
def _rule_weights() -> Array:
    """Load the logistic regression's weights, in the order of `FEATURES`."""
    weights = json.loads(RULE_FILE.read_bytes())["weights"]
    return np.array([weights[name] for name in FEATURES])
