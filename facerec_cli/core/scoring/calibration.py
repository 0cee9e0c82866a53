"""Find the threshold that names at most a chosen share of strangers.

For normalised scores, searching N people at a false-positive identification rate f takes a
threshold near log(N / f). A `ThresholdModel` corrects that line.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Arrays
from .normalisation import FEWEST_TO_COMPARE, ImpostorPrior, sample_count_bias, t_norm

USUAL_FPIR = 0.01


class ThresholdModel(NamedTuple):
    """The threshold for one person at 1%, and how it grows with the log of each."""

    level: float
    per_people: float
    stricter: float
    looser: float

    @classmethod
    def line(cls, shift: float, slope: float) -> "ThresholdModel":
        return cls(shift - slope * math.log(USUAL_FPIR), slope, slope, slope)

    def threshold(self, fpir: float, people: int) -> float:
        slope = self.stricter if fpir < USUAL_FPIR else self.looser
        return self.level + self.per_people * math.log(people) + slope * math.log(USUAL_FPIR / fpir)


GENERAL_THRESHOLDS = ThresholdModel.line(-0.5, 1.25)  # real tails are heavier than normal ones


class CohortCalibrator(NamedTuple):
    """For any classifier: its scores are T-normed, and its threshold comes from the gallery."""

    state: Arrays
    prior: ImpostorPrior | None
    threshold_margin: float  # the share by which thresholds rise

    @staticmethod
    def fit(scores: Array, own: Array, photos: Array, prior: ImpostorPrior | None) -> Arrays:
        """From gallery faces x people `scores`, each one's `own` person, and all `photos`."""
        bias, thresholds = np.zeros(len(photos)), GENERAL_THRESHOLDS
        if len(photos) >= FEWEST_TO_COMPARE:
            bias = sample_count_bias(scores, own, photos)
            others = np.arange(len(photos)) != own[:, None]  # without them, a face is a stranger's
            strangers = (scores - bias)[others].reshape(len(scores), -1)
            if prior or strangers.shape[1] >= FEWEST_TO_COMPARE:
                thresholds = fit_thresholds(t_norm(strangers, prior))
        return {"bias": bias, "thresholds": np.array(thresholds)}

    def calibrate(self, raw: Array) -> Array:
        return t_norm(raw - self.state["bias"], self.prior)

    def threshold(self, fpir: float) -> float:
        people = len(self.state["bias"])
        if self.prior is None and people < FEWEST_TO_COMPARE:
            return math.inf
        models = GENERAL_THRESHOLDS, ThresholdModel(*self.state["thresholds"].tolist())
        return (1 + self.threshold_margin) * max(each.threshold(fpir, people) for each in models)


def fit_thresholds(normalised: Array) -> ThresholdModel:
    """The line through the upper half of what the gallery's own strangers scored at best."""
    best = np.sort(normalised.max(axis=1))
    middle, upper = best[len(best) // 2], best[len(best) // 2 :]
    slope = ((upper - middle).sum() + 10 * GENERAL_THRESHOLDS.stricter) / (len(upper) + 9)
    return ThresholdModel.line(
        float(middle - slope * math.log(2 * normalised.shape[1])), float(slope)
    )
