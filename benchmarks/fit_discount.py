"""Fit the discount on the network's own score, by which `auto` names crops without the fusion.

The discount should be zero in galleries of everyday crops. In every other gallery it should be just
large enough that strangers stay within the stated rate.
"""

from collections import Counter

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from facerec_cli.core.scoring.fusion import gallery_risks, pair_risks

from .corpus import CONDITIONS, EVERYDAY_SETS
from .trials import random_searches

REPEATS = 5
AIM = 0.006  # the share of strangers that may be named in each cell, at an FPIR of 0.01
DEGRADED_WORTH = 0.2  # of naming a degraded probe, against a clean one
ROUNDS = 12


def risks_of(search):
    """Return each risk as probes x people, as the product computes it."""
    (probes, people), scorer = search.traits(), search.trials.scorer
    risks = gallery_risks(scorer.means.pick(search.columns), people, scorer.profile)
    shape = len(search.rows), len(search.columns)
    return {k: np.broadcast_to(v, shape) for k, v in (risks | pair_risks(probes, people)).items()}


def fit_discount(fusion, sets, folds):
    """Return the weight of each risk, fitted on the people of these `folds`.

    Only searches that the network names and the fusion does not depend on the discount. Each of
    these is a gain in an everyday gallery, or a stranger who costs their cell's price in another.
    """
    cell_numbers, strangers, named_by_fusion, examples = {}, Counter(), Counter(), []
    for search in random_searches(sets, folds, REPEATS, seed=3):
        threshold = fusion.threshold(0.01, len(search.columns))
        is_fused = fusion.fuse(search.component_scores()).max(axis=1) >= threshold
        nats, risks, is_stranger = search.network_scores(), risks_of(search), search.truth < 0
        cells = np.array([cell_numbers.setdefault(c, len(cell_numbers)) for c in search.cells])
        strangers.update(cells[is_stranger].tolist())
        named_by_fusion.update(cells[is_stranger & is_fused].tolist())

        best, excess = nats.argmax(axis=1), nats.max(axis=1) - threshold
        is_everyday = search.trials.name in EVERYDAY_SETS and search.kind not in CONDITIONS
        matters = best == search.truth if is_everyday else is_stranger
        rows = np.flatnonzero(matters & (excess >= 0) & ~is_fused)
        is_clean = search.trials.probes.condition[search.rows[rows]] == "clean"
        worth = is_everyday * np.where(is_clean, 1, DEGRADED_WORTH)
        features = np.column_stack([risk[rows, best[rows]] for risk in risks.values()])
        examples.append((features, excess[rows], worth, cells[rows]))

    features, excess, worth, cells = map(np.concatenate, zip(*examples, strict=True))
    totals, already = (
        np.array([counts[cell] for cell in cell_numbers.values()])
        for counts in (strangers, named_by_fusion)
    )
    weights, prices = np.eye(features.shape[1])[0], np.ones(len(totals))
    for _ in range(ROUNDS):
        costs = np.where(worth > 0, worth, prices[cells])
        problem = features, excess, np.where(worth > 0, 1, -1), costs
        weights = minimize(_loss, weights, problem, jac=True, method="L-BFGS-B").x
        passed = (worth == 0) & (excess >= np.maximum(features @ weights, 0))
        rates = (np.bincount(cells, passed, len(totals)) + already) / np.maximum(totals, 1)
        prices = np.clip(prices * ((rates + 0.003) / (AIM + 0.003)) ** 0.7, 0.15, 50)
    return dict(zip(risks, weights.round(2).tolist(), strict=True))


def _loss(weights, features, excess, signs, costs):
    """Return a smooth count of the wrong outcomes, weighted by their costs, and its gradient."""
    linear = features @ weights
    shortfall = signs * (np.logaddexp(0, 2 * linear) / 2 - excess)
    error = np.logaddexp(0, 2 * shortfall) / 2
    # The log lets hopeless searches fade, so that they do not bend the fit.
    value = costs @ np.log1p(error) + 0.005 * weights @ weights
    slopes = costs / (1 + error) * expit(2 * shortfall) * signs * expit(2 * linear)
    return value / 1000, (slopes @ features + 0.01 * weights) / 1000
