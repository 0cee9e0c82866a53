"""Fuse several components' scores into one, as a short sum that can be read term by term.

Each term is a weight, times one piece of evidence, times one condition. Evidence rises with a
component's score for that person. A condition lies between 0 and 1 and does not depend on that
score. No weight on evidence is negative, so a better score never lowers the result.
`benchmarks/fit_fusion.py` chooses the terms and writes them to fusion.json, together with the
discount on the network's own score.
"""

import json
import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Arrays
from .decision import USUAL_FPIR

CONSTANTS = Path(__file__).with_name("fusion.json")
BIAS = "bias"  # evidence that is always 1, and whose weight may be negative
DEVIATION_PRIOR = 2  # how many people of a cohort the usual deviation is worth
OUTSTANDING = 2.0  # a lead of more than this many deviations is extra evidence


class ComponentScores(NamedTuple):
    """The components' raw scores for some probes and people, and the conditions of each pair."""

    scores: Arrays  # by component: probes x people
    conditions: Arrays  # by name: anything that broadcasts to probes x people
    photos: Array  # how many each person has
    cohort: Arrays | None = None  # scores for a sample of the gallery, if `scores` is a shortlist


class Term(NamedTuple):
    """One summand of a fusion: its weight, times the evidence, times the condition."""

    evidence: str  # a component's name and a kind, as in "texture lead"; or BIAS
    condition: str
    weight: float


class ScoreFusion(NamedTuple):
    """The fitted constants of one fusion, and the functions that apply them."""

    # By component: the usual mean and deviation, and how the mean rises with the log of the photos.
    impostors: dict[str, tuple[float, float, float]]
    terms: list[Term]
    stricter: float  # how far the threshold moves for each nat of FPIR below 1%
    looser: float  # the same above 1%
    discount: dict[str, float]  # for each risk, the nats that it takes off the network's own score

    def evidence(self, raw: ComponentScores) -> Arrays:
        """Normalise each component's scores against impostors, as the features that are fused.

        Each feature is probes x people, except for a constant bias.
        """
        found = {BIAS: np.ones(1)}
        for name, (usual, deviation, per_photo) in self.impostors.items():
            mean = usual + per_photo * np.log(raw.photos)  # more photos fit anyone better
            level = (raw.scores[name] - mean) / deviation
            cohort = (raw.cohort[name] - mean.mean()) / deviation if raw.cohort else None
            lead, z = t_norm(level, cohort)
            kinds = {
                "level": level,  # above what impostors score in any gallery
                "lead": lead,  # above this probe's scores for the other people
                "z": z,  # the same, in their own deviations
                "margin": _lead_over_runner_up(level),
                "outstanding": np.maximum(z - OUTSTANDING, 0),
            }
            found |= {f"{name} {kind}": _compress(value) for kind, value in kinds.items()}
        return found

    def parts(self, raw: ComponentScores) -> Arrays:
        """Return what each component, and the bias, adds to the probes x people fused scores."""
        evidence, zero = self.evidence(raw), 0 * next(iter(raw.scores.values()))
        parts = dict.fromkeys([*self.impostors, BIAS], zero)
        for name, condition, weight in self.terms:
            part = name.partition(" ")[0]
            parts[part] = parts[part] + weight * evidence[name] * raw.conditions[condition]
        return parts

    def fuse(self, raw: ComponentScores) -> Array:
        """Return the fused scores, as probes x people in nats."""
        return np.sum(list(self.parts(raw).values()), axis=0)

    def network_discount(self, risks: Arrays) -> Array:
        """Return the nats to take off the network's own score. On everyday crops that is 0."""
        return np.maximum(sum(weight * risks[name] for name, weight in self.discount.items()), 0)

    def threshold(self, fpir: float, people: int) -> float:
        """Return the fused score that at most a share `fpir` of strangers reach against anyone."""
        slope = self.stricter if fpir < USUAL_FPIR else self.looser
        return math.log(people / USUAL_FPIR) + slope * math.log(USUAL_FPIR / fpir)


def t_norm(scores: Array, cohort: Array | None = None) -> tuple[Array, Array]:
    """Compare probes x people `scores`, whose usual deviation is 1, with each probe's cohort.

    That is its scores for the other people, unless a `cohort` is given. Returns each score's lead
    over the cohort's mean, and that lead in the cohort's own deviations. Both are 0 in a
    gallery of one.
    """
    pool, own = (scores, 1) if cohort is None else (cohort, 0)
    count = pool.shape[1] - own
    total, squares = ((pool**n).sum(axis=1, keepdims=True) - own * scores**n for n in (1, 2))
    mean = total / max(count, 1)
    spread = np.maximum(squares - total * mean, 0) + DEVIATION_PRIOR
    lead = (scores - mean) * count / (count + 1)
    return lead, lead / np.sqrt(spread / (max(count - 1, 0) + DEVIATION_PRIOR))


def _lead_over_runner_up(scores: Array) -> Array:
    """Give each probe's best person their lead over the runner-up, and everyone else 0."""
    if scores.shape[1] < 2:
        return np.zeros_like(scores)
    return np.maximum(scores - np.partition(scores, -2, axis=1)[:, -2:-1], 0)


def _compress(z: Array) -> Array:
    """Compress large values, so that no single component can overrule the others."""
    return 6 * np.arcsinh(z / 6)


def fusion_name(network: bool) -> str:
    """Return the key under which fusion.json holds the fusion with or without a network."""
    return "with a network" if network else "without"


@cache
def shipped_fusion(network: bool) -> ScoreFusion:
    """Load the fusion that comes with the package, for a model with or without a network."""
    fields = json.loads(CONSTANTS.read_bytes())[fusion_name(network)]
    return ScoreFusion(**fields | {"terms": [Term(*term) for term in fields["terms"]]})
