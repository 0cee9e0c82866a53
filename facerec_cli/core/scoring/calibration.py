"""Find the threshold that names at most a chosen share of strangers.

For normalised scores, searching N people at a false-positive identification rate f takes a
threshold near log(N / f). A `ThresholdModel` corrects that line.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Arrays
from .margin import sample_count_bias
from .normalisation import ImpostorPrior, t_norm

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
    """T-norms scores with a known prior, and takes their threshold from the gallery."""

    state: Arrays
    prior: ImpostorPrior

    @staticmethod
    def fit(searches: Array, photos: Array, prior: ImpostorPrior) -> Arrays:
        """`searches` is gallery faces x people, with NaN for each face's own person."""
        bias, thresholds = np.zeros(len(photos)), GENERAL_THRESHOLDS
        if len(searches):
            bias = sample_count_bias(searches, photos)
            strangers = (searches - bias)[~np.isnan(searches)].reshape(len(searches), -1)
            thresholds = fit_thresholds(t_norm(strangers, prior))
        return {"bias": bias, "thresholds": np.array(thresholds)}

    def calibrate(self, raw: Array) -> Array:
        return t_norm(raw - self.state["bias"], self.prior)

    def threshold(self, fpir: float) -> float:
        models = GENERAL_THRESHOLDS, ThresholdModel(*self.state["thresholds"].tolist())
        return max(each.threshold(fpir, len(self.state["bias"])) for each in models)


def fit_thresholds(normalised: Array) -> ThresholdModel:
    """The line through the upper half of what the gallery's own strangers scored at best."""
    best = np.sort(normalised.max(axis=1))
    middle, upper = best[len(best) // 2], best[len(best) // 2 :]
    slope = ((upper - middle).sum() + 10 * GENERAL_THRESHOLDS.stricter) / (len(upper) + 9)
    return ThresholdModel.line(
        float(middle - slope * math.log(2 * normalised.shape[1])), float(slope)
    )
