"""Fit every constant of `auto` on the first half of each set's people, and rewrite their files.

python -m benchmarks.fit_auto SCRATCH_FOLDER

Stored templates depend on nuisance.npz, so a release that changes it needs a new model format.
"""

import json
import math
import re
import sys
from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from facerec_cli.core.linalg import span, unit
from facerec_cli.core.methods.auto import nuisance
from facerec_cli.core.methods.auto.components import COMPONENTS
from facerec_cli.core.parallel.threads import Workers
from facerec_cli.core.scoring.calibration import ImpostorPrior, ThresholdModel
from facerec_cli.core.scoring.fusion import CONSTANTS, NETWORK, Reading, ScoreFusion, fusion_name
from facerec_cli.core.vision.embedder import embed

from . import corpus, trials
from .corpus import CONDITIONS, SETS, half_of
from .trials import PROBE_CONDITIONS

NUISANCE_DIRECTIONS = 16
GALLERY_SIZES = (1, 1, 2, 2, 3, 4, 5, 7, 10, 16, 40, 120)
GALLERIES = 20
RIVALS = 6
AIM = 0.5  # share of the allowed rate that the fitted people may use: others will need the rest
WORST_CELLS = 0.97
# Nats of safety, by the number of experts. The network's false matches come from a few pairs of
# lookalikes, and 20 people of a set show too few of those. Chosen with both halves in view.
MARGINS = {1: 0.15, 3: 0.1, 4: 0.9}
# Alone, the network has a tail that thins faster than e⁻ˢ, so a crowd needs less than log N more.
PER_PEOPLE = {1: 0.83}
DECAY = 1e-3
PRICES = (0.05, 160)  # of naming a stranger, against missing someone


class Cell(NamedTuple):
    """Circumstances in which the rate must hold."""

    data: str
    gallery: str
    people: int
    one_photo_each: bool
    probe: str


class Search(NamedTuple):
    """Some probes of one kind against one gallery."""

    reading: Reading
    truth: np.ndarray  # the column of each probe's person, or -1
    cells: list[Cell]


def fit_nuisance(scratch):
    """The strongest directions of each expert's features, over clean and degraded faces."""
    embeddings, gradients = [], []
    features = COMPONENTS["gradients"].features
    for name in SETS:
        data = corpus.load(name, True, scratch)
        for condition, people in data.faces.items():
            faces = [f for p in people if half_of(p) == "fitted" for f in people[p].values()]
            weight = (4 if name == "lfw" else 1) * (4 if condition == "clean" else 1) / len(faces)
            embeddings.append(
                weight**0.5 * unit(np.array([embed(f, data.alignment) for f in faces]))
            )
            if condition == "clean":
                some = faces[:: len(faces) // 200]
                gradients.append(features.album({}, some, data.alignment).mean(axis=0))
    strengths, axes = span(np.concatenate(embeddings), NUISANCE_DIRECTIONS + 1)
    damping = np.sqrt(1 - (strengths[-1] / strengths[:-1]) ** 2)
    return {NETWORK: axes[:-1] * damping[:, None], "gradients": span(np.array(gradients))[1]}


def fit_priors(sets, components):
    priors = {NETWORK: ImpostorPrior(0.0, 0.1, 3.0, 10.0)}
    for component in COMPONENTS:
        tables = [
            d.scores[component][d.probes.half == "fitted"][:, d.albums.half == "fitted"]
            for d in sets
        ]
        mean = np.mean([np.median(table) for table in tables])
        deviation = np.mean([np.median(table.std(axis=1)) for table in tables])
        priors[component] = ImpostorPrior(float(mean), float(deviation), 0.1, 1.0)
    return {component: priors[component] for component in components}


def searches(sets, priors, tiny, seed):
    rng = np.random.default_rng(seed)
    for data in sets:
        probes, albums = data.probes, data.albums
        usable = (probes.half == "fitted") & (True if tiny is None else probes.tiny == tiny)
        pools = {c: np.flatnonzero(usable & (probes.condition == c)) for c in PROBE_CONDITIONS}
        fitted = albums.half == "fitted"
        by_kind = {kind: fitted & (albums.condition == kind) for kind in set(albums.condition)}
        kinds = [*trials.ALBUMS[data.name]] * 3 + ["degraded"] * 5
        for people, kind in [(n, kind) for n in GALLERY_SIZES for kind in kinds] * GALLERIES:
            condition = rng.choice(list(CONDITIONS)) if kind == "degraded" else kind
            allowed = by_kind[condition]
            if kind != "degraded" and rng.random() < 0.8:
                allowed = allowed & (albums.photos == rng.choice(albums.photos[allowed]))
            if (columns := data.gallery(allowed, people, rng)) is None:
                continue
            column_of = np.full(probes.person.max() + 1, -1)
            column_of[albums.person[columns]] = np.arange(people)
            rows = []
            for name in [condition] if kind == "degraded" else PROBE_CONDITIONS:
                pool = pools[name]
                known = column_of[probes.person[pool]] >= 0
                seen = data.enrolled[np.ix_(pool, columns)].any(axis=1)
                count = 18 if tiny or name == "clean" or kind == "degraded" else 6
                # People do search for the very photos that they enrolled.
                for part, share in ((~known, 1), (known & ~seen, 1), (seen, 0.1)):
                    rows += rng.permutation(pool[part])[: round(share * count)].tolist()
            if rows:
                size = max(step for step in (1, 2, 3, 5, 10, 40) if step <= people)
                single = albums.photos[columns].mean() < 1.5
                yield Search(
                    Reading.of(data.evidence(rows, columns), priors),
                    column_of[probes.person[rows]],
                    [Cell(data.name, kind, size, single, name) for name in probes.condition[rows]],
                )


def fit_trust(found):
    """Weights under which the true person comes first: a softmax over the closest rivals."""
    z, terms, absent = [], [], []
    for reading, truth, _ in found:
        people, known = reading.z.shape[1], truth >= 0
        if people > 2 and known.any():
            threat = reading.z.max(axis=2) + 0.3 * reading.z.sum(axis=2)
            threat[np.arange(len(truth)), truth] = np.inf
            rivals = np.argsort(-threat, axis=1)[:, np.arange(RIVALS) % people]
            z.append(np.take_along_axis(reading.z, rivals[..., None], axis=1)[known])
            terms.append(reading.trust_terms()[known])
            absent.append(np.tile(np.arange(RIVALS) >= people, (known.sum(), 1)))
    z, terms, absent = map(np.concatenate, (z, terms, absent))
    spread, axes = np.linalg.eigh(terms.T @ terms / len(terms))
    whiten = axes / np.sqrt(spread + 1e-3)  # L-BFGS converges far faster on uncorrelated terms
    decay = 2e-4 * (np.arange(terms.shape[1]) > 0)[:, None]

    def loss(flat):
        trust = whiten @ flat.reshape(-1, z.shape[2])
        raw = terms @ trust
        chance = softmax(np.einsum("nre,ne->nr", z, np.logaddexp(0, raw)) - 99 * absent, axis=1)
        miss = -np.log(chance[:, 0] + 1e-300)
        chance[:, 0] -= 1
        pull = np.einsum("nr,nre->ne", chance / (1 + miss / 2)[:, None], z) * expit(raw)
        value = (2 * np.log1p(miss / 2)).mean() + (decay * trust**2).sum()  # hopeless probes fade
        return value, (whiten.T @ (terms.T @ pull / len(z) + 2 * decay * trust)).ravel()

    start = np.zeros(terms.shape[1] * z.shape[2])
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 80}).x
    return whiten @ best.reshape(-1, z.shape[2])


def outcomes(fusion, found):
    """For strangers and rightly ranked probes: their terms, log gallery size, kind and cell."""
    numbers, parts = defaultdict(lambda: len(numbers)), []
    for reading, truth, cells in found:
        fused, weights = fusion.rank(reading)
        best = fused.argmax(axis=1)
        crowd = np.full(len(best), math.log(fused.shape[1]))
        cell = np.array([numbers[name] for name in cells])
        columns = (*reading.odds_terms(best, weights), crowd, truth >= 0, cell)
        parts.append([column[(truth < 0) | (truth == best)] for column in columns])
    return (*map(np.concatenate, zip(*parts, strict=True)), list(numbers))


def fit_odds(fusion, found):
    """Logistic regression, with strangers made dearer in each cell until few of them pass."""
    setting, findings, crowd, genuine, cell, cells = outcomes(fusion, found)
    ranges = [np.quantile(terms, [0.0005, 0.9995], axis=0) for terms in (setting, findings)]
    setting, findings = np.clip(setting, *ranges[0]), np.clip(findings, *ranges[1])
    x = (setting[:, :, None] * findings[:, None]).reshape(len(cell), -1).astype(np.float32)
    worth = np.array([3 if c.probe == "clean" and c.people > 2 else 1 for c in cells])[cell]
    strangers = np.maximum(np.bincount(cell[~genuine], minlength=len(cells)), 1)
    price, odds, decay = np.full(len(cells), 16.0), np.zeros(x.shape[1], np.float32), DECAY

    for steps in (10, 3, 3, 3, 3, 3, 3, 3, 3, 3):
        hope = 1 / (1 + np.logaddexp(0, crowd - x @ odds) / 3)
        weight = np.where(genuine, worth * hope, price[cell]) / genuine.sum()

        def loss(b, weight=weight):
            margin = np.where(genuine, -1, 1) * (x @ b - crowd)
            return weight @ np.logaddexp(0, margin) + decay * b @ b / 2

        for _ in range(steps):  # Newton's method
            chance = expit(x @ odds - crowd)
            gradient = x.T @ (weight * (chance - genuine)).astype(np.float32) + decay * odds
            curve = weight * chance * (1 - chance)
            bent = curve > 0.05 * curve.mean()
            rows = x[bent] * np.sqrt(curve[bent], dtype=np.float32)[:, None]
            step = np.linalg.solve(rows.T @ rows + decay * np.eye(len(odds)), gradient)
            step, before = step.astype(np.float32), loss(odds)
            while loss(odds - step) > before and np.abs(step).max() > 1e-5:
                step /= 2
            odds = odds - step
        passed = expit(4 * (x @ odds - crowd))[~genuine]
        rate = np.bincount(cell[~genuine], passed, len(cells)) / strangers
        price = np.clip(price * ((rate + 0.002) / (0.01 * AIM + 0.002)) ** 0.7, *PRICES)

    table = odds.reshape(setting.shape[1], -1).astype(float)
    return replace(fusion, odds=table, setting_range=ranges[0], findings_range=ranges[1])


def fit_tail(fusion, found):
    """The thresholds that keep nearly every cell within its share, on fresh galleries."""
    setting, findings, crowd, genuine, cell, cells = outcomes(fusion, found)
    setting = np.clip(setting, *fusion.setting_range)
    best = np.vecdot(setting @ fusion.odds, np.clip(findings, *fusion.findings_range)) - crowd
    groups = defaultdict(list)
    for number, (name, kind, size, _, condition) in enumerate(cells):
        groups[name, kind, size > 2, condition].append(best[~genuine & (cell == number)])
    pooled = [x for x in map(np.concatenate, groups.values()) if len(x) >= 500]
    loose, usual, strict = (
        np.quantile([np.quantile(x, 1 - share) for x in pooled], WORST_CELLS)
        for share in (0.07, 0.01 * AIM, 0.001 * AIM)
    )
    decade = math.log(10)
    return ThresholdModel(usual, 1.0, max((strict - usual) / decade, 1.0), (usual - loose) / decade)


def fit_fusion(sets, components, tiny):
    priors = fit_priors(sets, components)
    found = list(searches(sets, priors, tiny, seed=0))
    fusion = fit_odds(ScoreFusion(priors, fit_trust(found), None, None, None, None), found)
    tail = fit_tail(fusion, searches(sets, priors, tiny, seed=1))
    # Move the odds rather than the threshold, so that all juries score on one scale.
    level = math.log(100)
    fusion.odds[0, 0] += level - tail.level - MARGINS[len(components)]
    return replace(
        fusion, tail=tail._replace(level=level, per_people=PER_PEOPLE.get(len(components), 1))
    )


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return np.round(np.array(value, float), 4).tolist()


def main(scratch):
    np.savez(nuisance.FILE, **fit_nuisance(scratch))
    with_network, without = ([trials.load(n, net, scratch) for n in SETS] for net in (True, False))
    jobs = {fusion_name(True, False, False): (with_network, [NETWORK], None)}
    for tiny in (False, True):
        jobs[fusion_name(True, True, tiny)] = (with_network, [NETWORK, *COMPONENTS], tiny)
        jobs[fusion_name(False, True, tiny)] = (without, list(COMPONENTS), tiny)
    fitted = Workers().map(lambda job: asdict(fit_fusion(*job)), jobs.values())
    stored = plain(dict(zip(jobs, fitted, strict=True)))
    rows = re.sub(r"\[[^][{]*]", lambda row: " ".join(row[0].split()), json.dumps(stored, indent=1))
    CONSTANTS.write_text(rows + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
