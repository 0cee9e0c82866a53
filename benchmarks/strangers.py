"""How many strangers `auto`'s fusion names in random galleries of people whom it has not seen.

    python -m benchmarks.strangers SCRATCH

The fusion is fitted on one half of the people and measured on the other, both ways round. A cell is
one set, kind and size of gallery, and condition of the probes.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from .corpus import CONDITIONS
from .fit_fusion import fit_fusion, random_searches, sets_for
from .timing import header, row

RATES = (0.1, 0.01, 0.001)
HALVES = ((0, 1), (2, 3))
GALLERIES = 8


def cells_of(sets, network):
    """By cell, the percent of strangers named at each rate."""
    named = defaultdict(list)
    for seen, unseen in (HALVES, HALVES[::-1]):
        fusion = fit_fusion(sets, network, seen)
        for data, rows, columns, truth, cells in random_searches(sets, unseen, GALLERIES, seed=2):
            best = fusion.fuse(data.raw(rows, columns)).max(axis=1)
            passed = best[:, None] >= [fusion.threshold(rate, len(columns)) for rate in RATES]
            for probe in np.flatnonzero(truth < 0):
                named[cells[probe]].append(passed[probe])
    return {cell: 100 * np.mean(x, axis=0) for cell, x in named.items() if len(x) >= 500}


def main(scratch):
    header("weights", "gallery", *(f"mean / worst cell at {rate}" for rate in RATES))
    for network in (True, False):
        cells = cells_of(sets_for(network, scratch), network)
        for degraded in (False, True):
            rates = np.array(
                [r for cell, r in cells.items() if (cell[1] in CONDITIONS) == degraded]
            )
            figures = (f"{x.mean():.2f} / {x.max():.1f}" for x in rates.T)
            row("yes" if network else "no", "degraded" if degraded else "clean", *figures)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
