"""Calibrate any classifier by its margin: how far the best person scores above the others.

Each classifier has its own scale, so margins are measured in a unit that the gallery supplies. The
unit is the mean margin of the gallery's own faces, each searched for with its person left out. In
that unit, strangers' margins have much the same tail for every method and population. `MarginTail`
describes that tail, which is fitted beforehand.
"""

import json
import math
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Arrays
from ..errors import UnfitError
from ..parallel.threads import Workers, batched

TAIL_FILE = Path(__file__).with_name("margin_tail.json")
FEWEST_PEOPLE = 3  # with one left out, two remain to be compared
# A larger gallery measures its unit more exactly, but lookalikes keep the tail heavy.
MAX_DEGREES_OF_FREEDOM = 20
MIN_UNIT = 1e-3  # a margin below this is rounding noise
USUAL_DEFICIT = 0.5  # a probe counts as hard once it fits everyone this many units worse than usual
MOST_SEARCHES, MOST_SEARCHED_PEOPLE = 128, 64  # to measure the unit
MOST_LEFT_OUT_SINGLY = 10  # a larger gallery is refitted without a fifth of its people at a time
FOLDS = 5
BATCH = 32

type Scorer = Callable[[Array], Array]  # takes samples, and returns scores as samples x people


class MarginTail(NamedTuple):
    """The scale of strangers' margins, in the gallery's unit, for each kind of gallery."""

    apart: float  # for crops, where each person is fitted apart from the others
    jointly: float  # for crops, where a stage learns from everyone together
    photos: float  # for photos, whose mix of ages and sources makes the tail wider
    narrowing: float  # the hardest probes' margins are 1 + this times smaller
    wider: dict[str, float]  # for crops, by the class name of each stage that needs a wider tail

    def width(self, crops: bool, apart: bool, stages: Sequence[object]) -> float:
        """Return the scale for `crops` or photos, and `stages` that fit people `apart` or not."""
        usual = (self.apart if apart else self.jointly) if crops else self.photos
        return max(usual, *(self.wider.get(type(stage).__name__, 0) for stage in stages))


@cache
def shipped_tail() -> MarginTail:
    """Load the tail that `benchmarks/fit_margin.py` fitted."""
    return MarginTail(**json.loads(TAIL_FILE.read_text("utf-8"))["tail"])


class MarginCalibrator(NamedTuple):
    """Converts a classifier's scores to nats. `state` is what `fit` returned."""

    state: Arrays
    width: float
    narrowing: float

    @staticmethod
    def fit(searches: Array, photos: Array) -> Arrays:
        """Measure the unit of a gallery whose people have these numbers of `photos`.

        `searches` is gallery faces x people, with NaN for those who were not enrolled in that
        search. With no searches the unit is NaN, and nobody can be named.
        """
        if not len(searches):
            return {"bias": np.zeros(len(photos)), "unit": np.array(np.nan), "level": np.array(0.0)}
        bias = _photo_count_bias(searches, photos)
        rows = [row[None, ~np.isnan(row)] for row in searches - bias]
        margins, levels = zip(*map(_margins, rows), strict=True)
        unit = max(float(np.mean([margin.max() for margin in margins])), MIN_UNIT)
        return {"bias": bias, "unit": np.array(unit), "level": np.array(np.mean(levels))}

    @property
    def has_unit(self) -> bool:
        """Tell whether the gallery had enough people to measure a unit."""
        return not np.isnan(self.state["unit"])

    def measure(self, scores: Array) -> tuple[Array, Array]:
        """Return the margins (probes x people) and each probe's hardness (probes x 1, from 0 to 1).

        A shadow or a cover makes everyone fit worse than the gallery's own faces do, and that
        draws the scores together.
        """
        margins, level = _margins(scores - self.state["bias"])
        if not self.has_unit:
            return margins, np.zeros_like(level)
        unit = self.state["unit"]
        deficit = np.maximum((self.state["level"] - level) / unit - USUAL_DEFICIT, 0)
        return margins / unit, deficit / (1 + deficit)

    def calibrate(self, scores: Array) -> Array:
        """Convert probes x people scores to nats. Only the photo-count bias can reorder people."""
        margins, hardness = self.measure(scores)
        return margins_to_nats(
            margins * (1 + self.narrowing * hardness) / self.width, scores.shape[1]
        )

    def threshold(self, fpir: float) -> float:
        """Return the score that a share `fpir` of strangers reach against anyone."""
        return math.log(len(self.state["bias"]) / fpir) if self.has_unit else math.inf


def degrees_of_freedom(people: int) -> int:
    """Return the degrees of freedom with which a gallery of this size measures its unit."""
    return min(max(people - 2, 1), MAX_DEGREES_OF_FREEDOM)


def margins_to_nats(margins: Array, people: int) -> Array:
    """Convert margins, divided by the tail's width, to nats by a Rayleigh tail of uncertain scale.

    The best of all `people` exceeds m with probability (1 + m²/ν)^(-ν/2), and a given one of them
    as many times more rarely. Below zero the score only keeps the order.
    """
    nu = degrees_of_freedom(people)
    rarity = nu / 2 * np.log1p(np.maximum(margins, 0) ** 2 / nu)
    return rarity + math.log(people) / (1 - np.minimum(margins, 0))


def _margins(scores: Array) -> tuple[Array, Array]:
    """Return each score's margin, and the level, which is the mean score of all but the best.

    Margins start halfway between the level and the runner-up, because a face that resembles two
    people is likely to be neither.
    """
    if scores.shape[1] == 1:
        return np.zeros_like(scores), scores
    ranked = np.partition(scores, -2, axis=1)
    level = ranked[:, :-1].mean(axis=1, keepdims=True)
    return scores - (level + ranked[:, -2:-1]) / 2, level


def _photo_count_bias(searches: Array, photos: Array) -> Array:
    """Estimate how much better each person fits strangers for having more photos than others."""
    size = np.where(np.isnan(searches), np.nan, np.log(photos))
    score, size = (x - np.nanmean(x, axis=1, keepdims=True) for x in (searches, size))
    gain = np.nansum(score * size) / (np.nansum(size**2) + 1.0)
    return max(gain, 0.0) * np.log(photos / photos.min())


def score_as_strangers(
    by_person: Sequence[Array],
    photos: Sequence[int],
    scorer_for: Callable[[list[int]], Scorer],
    must_refit: bool,
    workers: Workers,
) -> Array:
    """Search for gallery faces with their own person left out, and return searches x people.

    The score of anyone who was left out is NaN. `scorer_for` fits the method to the people at the
    given indices. If each person is fitted apart, one fit serves all searches. A stage that learns
    from everyone flatters the faces that it has seen, so with `must_refit` no fit sees its probes.
    """
    probes, people = _choose_probes(by_person, photos), len(by_person)
    searched = list(dict.fromkeys(person for person, _ in probes))
    at_once = 1 if people <= MOST_LEFT_OUT_SINGLY else people // FOLDS
    searches = [np.zeros((0, people))]
    for group in batched(searched, at_once if must_refit else people):
        enrolled = [person for person in range(people) if not (must_refit and person in group)]
        try:
            score = scorer_for(enrolled)
        except UnfitError:  # it cannot be learned without these people
            continue
        owners = [person for person, _ in probes if person in group]
        samples = (by_person[person][n] for person, n in probes if person in group)
        scores = np.full((len(owners), people), np.nan)
        scores[:, enrolled] = np.vstack(
            [*workers.map(score, map(np.array, batched(samples, BATCH)))]
        )
        scores[range(len(owners)), owners] = np.nan
        searches.append(scores)
    return np.concatenate(searches)


def _choose_probes(by_person: Sequence[Array], photos: Sequence[int]) -> list[tuple[int, int]]:
    """Choose the pairs of a person and a photo to search for, whatever the people's names.

    Each person is searched for equally often. Otherwise someone with many photos, whom strangers
    resemble most, would be absent from most of the searches. Only a person's first `photos`
    samples are chosen, since any others are altered copies.
    """
    if len(by_person) < FEWEST_PEOPLE:
        return []
    order = sorted(range(len(by_person)), key=lambda person: by_person[person][0].flat[::2].sum())
    order = order[:: math.ceil(len(order) / MOST_SEARCHED_PEOPLE)]
    counts = {person: min(photos[person], len(by_person[person])) for person in order}
    turns = range(min(MOST_SEARCHES // len(order), max(counts.values())))
    return [(person, turn % counts[person]) for turn in turns for person in order]
