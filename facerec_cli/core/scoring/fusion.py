"""Fuse several components' scores into one, as a short sum that can be read term by term.

Each term is a weight, times one piece of evidence, times one condition. Evidence rises with a
component's score for that person. A condition lies between 0 and 1 and does not depend on that
score. No weight on evidence is negative, so a better score never lowers the result.

A trait is a number measured on a face, such as its sharpness. Conditions are computed from the
traits of a probe and a person, which `methods/components.py` measures.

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
from ..vision.profile import Profile
from .cosines import Centroids, impostor_means
from .decision import USUAL_FPIR

CONSTANTS = Path(__file__).with_name("fusion.json")
NETWORK = "network"  # the name of that component
BIAS = "bias"  # evidence that is always 1, and whose weight may be negative
DEVIATION_PRIOR = 2  # how many people of a cohort the usual deviation is worth
OUTSTANDING = 2.0  # a lead of more than this many deviations is extra evidence
PAIRS_PRIOR = 10  # with this many pairs of people, their mean cosine counts for half
MOST_PAIRED = 500  # people; a larger gallery's risks are measured on a sample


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
            lead, z = _t_norm(level, cohort)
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


def _t_norm(scores: Array, cohort: Array | None = None) -> tuple[Array, Array]:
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


def unclear(centroids: Centroids, profile: Profile) -> Array:
    """Rate embeddings from 0 for clear to 1 for poor. The range is wide, as crops embed short."""
    return _ramp(centroids.lengths / profile.usual_length, 0.95, 0.5)


def uniformity(embeddings: Array, profile: Profile) -> Array:
    """Rate how alike one person's photos are, from 0 to 1. A single photo gets 0."""
    return _ramp(_mean_cosine(profile.vectors(embeddings)), 0, profile.cosine_at(9))


def conditions(probes: Arrays, people: Arrays, count: int) -> Arrays:
    """Compute the conditions of the fusion's terms, for some of `count` enrolled people.

    `probes` and `people` hold their traits by name, among which is `unclear` if there is a network.
    Each condition broadcasts to probes x people.
    """
    probe = {name: trait[:, None] for name, trait in probes.items()}
    found = {
        "no heavy noise": np.ones(1),
        "few people": np.full(1, count**-0.5),
        "many people": np.full(1, 1 - count**-0.5),
        "many photos": _ramp(np.log(people["photos"]), 0, np.log(7)),
        "few photos": 1 / people["photos"],
        "tiny probe": probe["tiny"],
        "minute probe": probe["minute"],
        "large probe": 1 - probe["tiny"],
        "noisy probe": _noisy(probe),
        "blurred probe": _blurred(probe),
        "facelike probe": _ramp(probe["facelike"], 0.2, 0.7),
        "unfacelike probe": _ramp(probe["facelike"], 0.7, 0.2),
        "covered probe": _ramp(probe["blank"], 0, 0.3),
        "unfacelike person": _ramp(people["facelike"], 0.7, 0.2),
        # Two faces with the same flaw look alike.
        "both covered": _ramp(probe["blank"], 0, 0.12) * _ramp(people["blank"], 0, 0.12),
        "both blurred": _blurred(probe) * _blurred(people),
    }
    found["both unfacelike"] = found["unfacelike probe"] * found["unfacelike person"]
    if "unclear" in people:
        found["unclear probe"], found["clear probe"] = probe["unclear"], 1 - probe["unclear"]
        found["both unclear"] = probe["unclear"] * people["unclear"]
    # Heavy noise defeats all but the regression on pixels, so it gets terms of its own.
    heavy = _ramp(probe["sharpness"], 0.68, 0.8)
    return {
        "always": np.ones(1),
        "heavy noise": heavy,
        "heavy noise, many photos": heavy * found["many photos"],
        **{name: (1 - heavy) * condition for name, condition in found.items()},
    }


def gallery_risks(means: Centroids, people: Arrays, profile: Profile) -> Arrays:
    """Measure the signs that the network alone would name too many strangers in this gallery.

    It does so where all faces share a studio or a flaw. Different people then resemble each other
    more than the impostor model expects, each person's photos are nearly alike, or the embeddings
    are short. What that model expects has already been taken off the network's score, so it counts
    against the other signs. Cosines are given in the deviations of impostors.
    """
    count = len(means.lengths)
    pairs, with_several_photos = count * (count - 1) / 2, np.sum(people["photos"] > 1)
    sample = means.pick(slice(None, None, math.ceil(count / MOST_PAIRED)))
    expected = impostor_means(sample, sample, profile).mean()
    unexpected = (_mean_cosine(sample.vectors) - expected) / profile.impostors.deviation
    return {
        "always": np.ones(1),
        "expected resemblance": (expected - profile.usual_cosine) / profile.impostors.deviation,
        "unexpected resemblance": unexpected * pairs / (pairs + PAIRS_PRIOR),
        "people have several photos": with_several_photos / (with_several_photos + 1),
        "their photos are uniform": people["uniformity"].sum() / (with_several_photos + 1),
        "unclear gallery": people["unclear"].mean(),
    }


def pair_risks(probes: Arrays, people: Arrays) -> Arrays:
    """Measure the flaws that a probe and a person share, which the network takes for a likeness."""
    probe = {name: trait[:, None] for name, trait in probes.items()}
    return {
        "both blurred": _blurred(probe) * _blurred(people),
        "both noisy": _noisy(probe) * _noisy(people),
        "both unclear": probe["unclear"] * people["unclear"],
    }


def _blurred(traits: Arrays) -> Array:
    """Rate faces from 0 to 1 for having less fine detail than a face should."""
    return _ramp(traits["sharpness"], 0.35, 0.15)


def _noisy(traits: Arrays) -> Array:
    """Rate faces from 0 to 1 for having more fine detail than a face should."""
    return _ramp(traits["sharpness"], 0.5, 0.68)


def _mean_cosine(vectors: Array) -> Array:
    """Return the mean cosine over all pairs of unit vectors, in linear time. One alone gives 0."""
    count, total = len(vectors), vectors.sum(axis=0)
    return (total @ total - count) / (count * (count - 1)) if count > 1 else np.zeros(())


def _ramp(trait: Array, none: float, full: float) -> Array:
    """Map a trait linearly to 0 at `none` and 1 at `full`, and clip it there."""
    return np.clip((trait - none) / (full - none), 0, 1)
