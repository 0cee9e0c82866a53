"""Weigh the components' scores: first who fits best, then how likely that fit is for a stranger.

Both steps are small linear models. `benchmarks/fit_auto.py` fits their constants.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Arrays
from .calibration import ThresholdModel
from .normalisation import ImpostorPrior, cohort

CONSTANTS = Path(__file__).with_name("fusion.json")
NETWORK = "sface"
MINUTE = 16  # rows of pixels


class ComponentScores(NamedTuple):
    """What is known about some probes and the people that they are compared with."""

    scores: Arrays  # by component: probes x people
    resolution: Array  # of each probe
    photos: Array  # of each person
    probe_quality: Array  # as each `mean_embedding` measures it
    person_quality: Array
    cohort: Arrays | None = None  # scores for ordinary people, where `scores` is of a shortlist


class FusedScores(NamedTuple):
    scores: Array  # probes x people: log odds against a stranger
    components: list[str]
    # Probes x components: each one's own best person, its z for the fusion's, and its weight.
    best_people: Array
    z_scores: Array
    weights: Array


class Reading(NamedTuple):
    """Evidence on common scales."""

    evidence: ComponentScores
    z: Array  # probes x people x components: deviations above the probe's cohort
    lead: Array  # the same, in deviations of a usual cohort
    strength: Array  # the raw score
    crowd: Array  # probes x components: the cohort's raw score

    @classmethod
    def of(cls, evidence: ComponentScores, priors: dict[str, ImpostorPrior]) -> "Reading":
        z, lead, strength, crowd = [], [], [], []
        for component, prior in priors.items():
            scores = evidence.scores[component]
            ordinary = (evidence.cohort or evidence.scores)[component]
            mean, deviation = (x.astype(np.float32) for x in cohort(ordinary, prior))
            z.append(_softened((scores - mean) / deviation))
            lead.append(_softened((scores - mean) / prior.deviation))
            strength.append(_scaled(component, scores))
            crowd.append(_scaled(component, mean[:, 0]))
        return cls(evidence, *(np.stack(each, axis=-1) for each in (z, lead, strength, crowd)))

    def setting(self, photos: Array | float, quality: Array) -> Array:
        """Probes x terms: the circumstances, given those of the person or people in question."""
        few = 1 / self.z.shape[1]
        terms = [1.0, few, few**0.5, np.log(photos), self.evidence.resolution < MINUTE]
        ours, theirs = self.evidence.probe_quality.T, quality.T
        if NETWORK in self.evidence.scores:
            terms += [(ours[0] - 8) / 3, (theirs[0] - 8) / 3]
        else:
            terms += [5 * (x - 0.4) for x in (*ours[:2], *theirs[:2])]
        terms.append(20 * ours[-1] * theirs[-1])  # two faces with the same flaw look alike
        return np.column_stack([*np.broadcast_arrays(*terms), self.crowd])

    def trust_terms(self) -> Array:
        """The circumstances, and how decisive each component is on this probe."""
        usual = self.evidence.person_quality.mean(axis=0)
        setting = self.setting(float(self.evidence.photos.mean()), usual)
        return np.column_stack([setting, self.z.max(axis=1) / 3, self.strength.max(axis=1)])

    def odds_terms(self, best: Array, weights: Array) -> tuple[Array, Array]:
        """The circumstances and the findings for each probe's best person."""
        at = np.arange(len(best)), best
        setting = self.setting(self.evidence.photos[best], self.evidence.person_quality[best])
        joint = np.vecdot(self.z[at], weights) / np.linalg.norm(weights, axis=1)
        findings = [np.ones(len(best)), joint, self.z[at], self.lead[at], self.strength[at]]
        return setting, np.column_stack(findings)


def _softened(z: Array) -> Array:
    """So that no component can shout the others down."""
    return 6 * np.arcsinh(z / 6)


def _scaled(component: str, scores: Array) -> Array:
    return 5 * scores if component == NETWORK else np.log(np.maximum(scores, 0) + 0.02) + 2


@dataclass(frozen=True)
class ScoreFusion:
    priors: dict[str, ImpostorPrior]  # by component
    trust: Array  # terms x components
    odds: Array  # circumstances x findings
    # The range of each term in the fit. A linear model says nothing of what lies beyond it.
    setting_range: Array
    findings_range: Array
    tail: ThresholdModel

    def rank(self, reading: Reading) -> tuple[Array, Array]:
        weights = np.logaddexp(0, reading.trust_terms() @ self.trust) + 1e-6
        return np.einsum("npe,ne->np", reading.z, weights.astype(np.float32)), weights

    def weigh(self, evidence: ComponentScores) -> FusedScores:
        reading = Reading.of(evidence, self.priors)
        fused, weights = self.rank(reading)
        best = fused.argmax(axis=1)
        setting, findings = reading.odds_terms(best, weights)
        setting = np.clip(setting, *self.setting_range)
        odds = np.vecdot(setting @ self.odds, np.clip(findings, *self.findings_range))
        scores = fused + (odds - fused.max(axis=1))[:, None]
        z_scores = reading.z[np.arange(len(best)), best]
        return FusedScores(scores, list(self.priors), reading.z.argmax(axis=1), z_scores, weights)


def fusion_name(network: bool, regressions: bool, tiny: bool) -> str:
    if not regressions:
        return "network"
    return ("all" if network else "regressions") + (", tiny" if tiny else "")


@cache
def fusions() -> dict[str, ScoreFusion]:
    return {
        name: ScoreFusion(
            priors={
                component: ImpostorPrior(*prior)
                for component, prior in fusion.pop("priors").items()
            },
            tail=ThresholdModel(*fusion.pop("tail")),
            **{key: np.array(values) for key, values in fusion.items()},
        )
        for name, fusion in json.loads(CONSTANTS.read_bytes()).items()
    }
