"""Find the threshold that names at most a chosen share of strangers.

For normalised scores, searching N people at a false-positive identification rate f takes a
threshold near log(N / f). A `ThresholdModel` corrects that line.
"""

import math
from typing import NamedTuple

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
