"""Measure `auto` on random galleries of aligned crops, among people whom its fit has not seen.

    python -m benchmarks.strangers SCRATCH [--keep-terms]

The fusion is fitted on one half of the people and measured on the other, both ways round. With
--keep-terms only the network's discount is fitted so, which takes a minute instead of many. A cell
is one set, one kind and size of gallery, and one condition of the probes.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from facerec_cli.core.scoring.cosines import HOUSEHOLD
from facerec_cli.core.scoring.decision import Policy, Record
from facerec_cli.core.scoring.fusion import shipped_fusion
from facerec_cli.core.vision.sample import CERTAIN

from . import trials
from .corpus import CONDITIONS, EVERYDAY_SETS
from .fit_discount import fit_discount, risks_of
from .fit_fusion import fit_fusion, sets_for
from .timing import header, row

RATES = (0.1, 0.01, 0.001)
HALVES = ((0, 1), (2, 3))
REPEATS = 8
MIN_STRANGERS = 500  # in a cell, for its rate to mean something


def score_as_auto(fusion, search):
    """Return probes x people as `Fused` scores them, then as it does without the network's own."""
    fused = fusion.fuse(search.component_scores())
    if not fusion.discount:
        return fused, fused
    data, rows, nats = search.trials, search.rows, search.network_scores()
    may_be_relative = (
        (data.cosines.probes.lengths[rows] >= data.scorer.profile.clear_length)
        & (data.probes.confidence[rows] >= CERTAIN)
        & (data.probe_traits["tiny"][rows] == 0)
        & (len(search.columns) <= HOUSEHOLD)
    )
    fused = np.where(may_be_relative[:, None], np.minimum(fused, nats), fused)
    return np.maximum(fused, nats - fusion.network_discount(risks_of(search))), fused


def held_out_searches(network, scratch, keep_terms):
    """Yield each search with a fusion that was fitted on the other half of the people."""
    sets = sets_for(network, scratch)
    everyday = [trials.load(name, scratch) for name in EVERYDAY_SETS if network]
    for seen, unseen in (HALVES, HALVES[::-1]):
        fusion = shipped_fusion(network) if keep_terms else fit_fusion(sets, seen)
        if network:
            fusion = fusion._replace(discount=fit_discount(fusion, sets + everyday, seen))
        for search in trials.random_searches(sets + everyday, unseen, REPEATS, seed=2):
            yield fusion, search


def name_clean_probes(search, scores, threshold):
    """Yield (is a stranger, is named, is named rightly) for each clean probe not in the gallery."""
    data, people = search.trials, list(range(len(search.columns)))
    is_new = ~data.enrolled[np.ix_(search.rows, search.columns)].any(axis=1)
    for probe in np.flatnonzero(is_new & (data.probes.condition[search.rows] == "clean")):
        person = Policy().decide(Record("", ""), scores[probe], people, threshold).person
        yield search.truth[probe] < 0, person is not None, person == search.truth[probe]


def main(scratch, keep_terms):
    outcomes = defaultdict(lambda: defaultdict(list))  # by everyday set, then by method
    header("weights", "gallery", *(f"mean / worst cell at {rate}" for rate in RATES))
    for network in (True,) if keep_terms else (True, False):
        passes = defaultdict(list)
        for fusion, search in held_out_searches(network, scratch, keep_terms):
            scores, fused = score_as_auto(fusion, search)
            thresholds = [fusion.threshold(rate, len(search.columns)) for rate in RATES]
            if search.trials.name not in EVERYDAY_SETS:
                cells, passed = search.cells, scores.max(axis=1, keepdims=True) >= thresholds
                for probe in np.flatnonzero(search.truth < 0):
                    passes[cells[probe]].append(passed[probe])
            elif search.kind == "clean":
                methods = {"auto": scores, "sface": search.network_scores(), "fusion alone": fused}
                for method, table in methods.items():
                    found = name_clean_probes(search, table, thresholds[1])
                    outcomes[search.trials.name][method] += found
        cells = {c: 100 * np.mean(x, axis=0) for c, x in passes.items() if len(x) >= MIN_STRANGERS}
        for degraded in (False, True):
            rates = np.array([r for c, r in cells.items() if (c[1] in CONDITIONS) == degraded])
            figures = (f"{x.mean():.2f} / {x.max():.1f}" for x in rates.T)
            row("yes" if network else "no", "degraded" if degraded else "clean", *figures)

    header("named rightly / strangers named", *methods)
    for name, by_method in outcomes.items():
        tables = (np.array(each).T for each in by_method.values())
        shares = ((right[~absent].mean(), named[absent].mean()) for absent, named, right in tables)
        row(name, *(f"{100 * right:.1f} / {100 * wrong:.2f}" for right, wrong in shares))


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--keep-terms" in sys.argv[2:])
