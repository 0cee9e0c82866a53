"""Choose and weigh the terms of `auto`'s score fusion, on random galleries of degraded crops."""

import json
import math
import re
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from facerec_cli.core.scoring.fusion import (
    BIAS,
    CONSTANTS,
    NETWORK,
    ScoreFusion,
    Term,
    fusion_name,
    shipped_fusion,
)

from . import trials
from .corpus import CONDITIONS, EVERYDAY_SETS, FOLDS, STUDIO_SETS
from .fit_discount import fit_discount
from .trials import random_searches

FITTED_ON = (
    "ORL (AT&T Laboratories Cambridge) and Extended Yale B (Georghiades et al. 2001; Lee et al. "
    "2005), and without a network 120 people of LFW (Huang et al. 2007) too, clean and with "
    "facerec's degradations; the discount also on crops of LFW, CFP (Sengupta et al. 2016), FG-NET "
    "(Lanitis et al. 2002) and RMFD (Wang et al. 2020); by `python -m benchmarks.refit`"
)
TERMS = {True: 30, False: 24}  # with a network, and without
REPEATS = 4
ALL_FOLDS = tuple(range(FOLDS))
RIVALS = 4  # the people of each search who enter the fit
AIM = 0.7  # the share of the allowed rate that each cell may use; unseen people need the rest
CELLS_WITHIN_RATE = 0.98  # the share of the cells in which the rate must hold
PRICES = (1, 500)  # the least and most that naming a stranger costs, against missing someone
USUAL_WORTH = 4  # a search of a clean gallery weighs this much more, and a clean probe again
RANKING = 3.0  # the weight of ranking the right person first, named or not


class Examples(NamedTuple):
    """Training examples. Each has its closest rivals, with the true person first if enrolled."""

    evidence: np.ndarray  # searches x rivals x evidence
    conditions: np.ndarray  # searches x rivals x conditions
    offset: np.ndarray  # searches x rivals: minus the threshold at 1%, or far less for padding
    enrolled: np.ndarray
    worth: np.ndarray
    cell: np.ndarray  # the circumstances in which the rate must hold
    names: tuple[list[str], list[str]]


def sets_for(network, cache):
    """Load the trials that the terms are fitted on, with or without the network's scores."""
    if network:
        return [trials.load(name, cache) for name in STUDIO_SETS]
    sets = [trials.load(name, cache) for name in (*STUDIO_SETS, "lfw")]
    return [
        replace(
            s,
            scores={k: v for k, v in s.scores.items() if k != NETWORK},
            template_traits={k: v for k, v in s.template_traits.items() if k != "unclear"},
        )
        for s in sets
    ]


def usual_impostors(sets):
    """Measure each component's impostor scores: their mean, deviation and rise with photos."""

    def usual(data, name):
        clean = data.templates.condition == "clean"
        table, photos = data.scores[name][:, clean], np.log(data.template_traits["photos"][clean])
        per_photo, mean = np.polyfit(photos, np.median(table, axis=0), 1)
        return mean, np.median((table - per_photo * photos).std(axis=1)), per_photo

    found = {name: np.mean([usual(data, name) for data in sets], 0) for name in sets[0].scores}
    return {name: tuple(numbers.round(3).tolist()) for name, numbers in found.items()}


def gather_examples(fusion, searches):
    """Compute the evidence and conditions of every probe against its closest rivals."""
    numbers, parts = defaultdict(lambda: len(numbers)), []
    for search in searches:
        (_, _, rows, columns, truth), cells = search, search.cells
        raw, shape = search.component_scores(), (len(rows), len(columns))
        evidence = fusion.evidence(raw)
        z = np.array([value for name, value in evidence.items() if name.endswith(" z")])
        threat = z.max(axis=0) + 0.3 * z.sum(axis=0) + 1e3 * (np.arange(shape[1]) == truth[:, None])
        rivals = np.argsort(-threat, axis=1)[:, np.arange(RIVALS) % shape[1]]
        tables = [
            np.stack([np.broadcast_to(x, shape) for x in each.values()], -1, dtype=np.float32)
            for each in (evidence, raw.conditions)
        ]
        offset = -fusion.threshold(0.01, shape[1]) - 99.0 * (np.arange(RIVALS) >= shape[1])
        usual = np.array([kind not in CONDITIONS and many for _, kind, _, many, _ in cells])
        worth = USUAL_WORTH ** (usual * (1 + np.array([cell[-1] == "clean" for cell in cells])))
        picked = [np.take_along_axis(table, rivals[..., None], axis=1) for table in tables]
        parts.append(
            [
                *picked,
                np.tile(offset, (len(rows), 1)),
                truth >= 0,
                worth,
                [numbers[c] for c in cells],
            ]
        )
    return Examples(
        *map(np.concatenate, zip(*parts, strict=True)), (list(evidence), list(raw.conditions))
    )


def fit_weights(searches, x, start, signed, prices, steps):
    """Fit a softmax regression over the rivals and "unknown", from the weights at `start`."""
    known = searches.enrolled * searches.worth
    count = known.sum()
    price = np.where(known, 0, prices[searches.cell])
    scale = np.sqrt((x[::7] ** 2).mean(axis=0)) + 1e-3

    def loss(scaled):
        scores = (x @ (scaled / scale).astype(np.float32)).reshape(
            searches.offset.shape
        ) + searches.offset
        chance = softmax(scores, axis=1)
        total = scores.max(axis=1) - np.log(chance.max(axis=1))
        named, misranked = 1 / (1 + np.exp(-total.clip(-50))), total - scores[:, 0]
        missed = np.logaddexp(0, -scores[:, 0])
        # The logs let hopeless probes fade, so that they do not bend the fit.
        value = known @ (3 * np.log1p(missed / 3) + RANKING * 3 * np.log1p(misranked / 3))
        value += price @ np.logaddexp(0, total)
        rank = known * RANKING / (1 + misranked / 3)
        pull = chance * (price * named + rank)[:, None]
        pull[:, 0] -= rank + known * -np.expm1(-missed) / (1 + missed / 3)
        return value / count, pull.ravel().astype(np.float32) @ x / scale / count

    bounds = [(None if free else 0, None) for free in signed]
    best = minimize(
        loss, start * scale, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": steps}
    )
    return best.x / scale


def fit_terms(searches, wanted):
    """Fit every product of evidence and condition, then drop the least missed, a few at a time."""
    evidence, conditions = (table.reshape(-1, table.shape[2]) for table in searches[:2])
    pairs = np.array(list(np.ndindex(evidence.shape[1], conditions.shape[1])))
    weights, prices = np.zeros(len(pairs)), np.full(searches.cell.max() + 1, 10.0)
    weights[[e > 0 and c == 0 for e, c in pairs]] = 0.3
    strangers = np.maximum(np.bincount(searches.cell[~searches.enrolled], minlength=len(prices)), 1)
    settled = 0
    while settled < 6:
        x = np.ascontiguousarray(evidence[:, pairs[:, 0]] * conditions[:, pairs[:, 1]])
        weights = fit_weights(
            searches, x, weights, pairs[:, 0] == 0, prices, 40 if len(pairs) > 2 * wanted else 120
        )
        scores = (x @ weights.astype(np.float32)).reshape(searches.offset.shape) + searches.offset
        passed = (1 + np.tanh(2 * scores.max(axis=1))) / 2 * ~searches.enrolled
        rates = np.bincount(searches.cell, passed) / strangers
        prices = np.clip(prices * ((rates + 0.003) / (0.01 * AIM + 0.003)) ** 0.5, *PRICES)
        if len(pairs) > wanted:
            doubtful = (np.abs(scores) < 5).ravel()
            kept = _drop_replaceable_terms(
                x[doubtful].astype(float), weights, pairs[:, 0] == 0, wanted
            )
            pairs, weights = pairs[kept[0]], kept[1]
        else:
            settled += 1
    names = searches.names
    return [
        Term(names[0][e], names[1][c], round(float(w), 3))
        for (e, c), w in zip(pairs, weights, strict=True)
    ]


def _drop_replaceable_terms(x, weights, signed, wanted):
    """Drop a quarter of the terms, each time the one for which the others can best stand in."""
    kept = np.flatnonzero((weights != 0) | (np.arange(len(weights)) == 0))
    gram, weights = x.T @ x / len(x) + 1e-5 * np.eye(x.shape[1]), weights[kept]
    for _ in range(len(kept) - max(wanted, min(int(0.75 * len(kept)), 70))):
        inverse = np.linalg.inv(gram[np.ix_(kept, kept)])
        worst = 1 + np.argmin((weights**2 / inverse.diagonal())[1:])  # the plain bias always stays
        weights = weights - inverse[worst] * weights[worst] / inverse[worst, worst]
        kept, weights = np.delete(kept, worst), np.delete(weights, worst)
        weights = np.where(signed[kept], weights, np.maximum(weights, 0))
    return kept, weights


def fit_thresholds(fusion, searches):
    """Move the bias, and set the slopes, so that nearly every cell keeps within its share."""
    cells = defaultdict(list)
    for search in searches:
        best = fusion.fuse(search.component_scores()).max(axis=1)
        excess = best - fusion.threshold(0.01, len(search.columns))
        for cell, value, column in zip(search.cells, excess, search.truth, strict=True):
            if column < 0:
                cells[cell].append(value)
    loose, usual, strict = (
        np.quantile(
            [np.quantile(x, 1 - share) for x in cells.values() if len(x) >= 500], CELLS_WITHIN_RATE
        )
        for share in (0.09, 0.01, 0.001)
    )
    bias, *rest = fusion.terms
    assert bias[:2] == (BIAS, "always")
    return fusion._replace(
        terms=[bias._replace(weight=round(float(bias.weight - usual), 3)), *rest],
        stricter=round(max(float(strict - usual) / math.log(10), 1.0), 3),
        looser=round(float(usual - loose) / math.log(10), 3),
    )


def fit_fusion(sets, folds=ALL_FOLDS):
    """Fit the terms and thresholds on the people of these `folds`, with no discount yet."""
    fusion = ScoreFusion(usual_impostors(sets), [], 1, 1, {})
    searches = gather_examples(fusion, random_searches(sets, folds, REPEATS, seed=0))
    fusion = fusion._replace(terms=fit_terms(searches, TERMS[NETWORK in fusion.impostors]))
    return fit_thresholds(fusion, random_searches(sets, folds, 3 * REPEATS, seed=1))


def write(fusions):
    """Write fusion.json with one term on each line."""
    text = json.dumps(
        {"fitted_on": FITTED_ON} | {fusion_name(n): f._asdict() for n, f in fusions.items()},
        indent=1,
    )
    CONSTANTS.write_text(
        re.sub(r"\[[^][{]*]", lambda row: json.dumps(json.loads(row[0])), text) + "\n"
    )


def refit(cache):
    """Fit both fusions anew. `refit_discount` must follow."""
    write({network: fit_fusion(sets_for(network, cache)) for network in (True, False)})
    shipped_fusion.cache_clear()


def refit_discount(cache):
    """Fit the network's discount for the terms that fusion.json holds."""
    sets = [trials.load(name, cache) for name in (*STUDIO_SETS, *EVERYDAY_SETS)]
    discount = fit_discount(shipped_fusion(True), sets, ALL_FOLDS)
    write({True: shipped_fusion(True)._replace(discount=discount), False: shipped_fusion(False)})
