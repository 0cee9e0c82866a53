"""How many strangers `auto` names, averaged over random galleries.

    python -m benchmarks.strangers SCRATCH_FOLDER

Galleries and strangers come from the held-out half of the people, except at sizes that need more.
"""

import sys
from pathlib import Path

import numpy as np

from facerec_cli.core.parallel.threads import Workers
from facerec_cli.core.scoring.fusion import fusion_name, fusions

from . import trials
from .corpus import SETS
from .timing import header, row

SIZES = (1, 2, 5, 20, 296)
RATES = (0.001, 0.01, 0.1)
DEGRADED = ("blurred", "tiny", "dark", "masked")
GALLERIES = 300
STRANGERS = 40


def named(data, rows, columns, with_network):
    """At each rate. Counts all that pass the threshold, though some would be too close to call."""
    total = np.zeros(len(RATES))
    regressions = not with_network or data.name != "lfw"  # as for crops and for photos
    pair = [fusions()[fusion_name(with_network, regressions, tiny)] for tiny in (False, True)]
    bars = [max(fusion.tail.threshold(fpir, len(columns)) for fusion in pair) for fpir in RATES]
    for tiny, fusion in enumerate(pair):
        if len(part := rows[data.probes.tiny[rows] == tiny]):
            best = fusion.weigh(data.evidence(part, columns)).scores.max(axis=1)
            total += (best[:, None] >= bars).sum(axis=0)
    return total


def cell(data, with_network, people, photos, condition):
    """Percent at each rate; None if the set is too small. No `photos`: a gallery degraded too."""
    rng = np.random.default_rng(2)
    albums, probes = data.albums, data.probes
    allowed = albums.condition == condition
    if photos:
        allowed = (albums.condition == "clean") & (albums.photos == photos)
    pool = probes.condition == condition
    if people < 20:
        allowed, pool = allowed & (albums.half == "held out"), pool & (probes.half == "held out")
    pool, count, total = np.flatnonzero(pool), 0, 0
    for _ in range(GALLERIES if people < 296 else GALLERIES // 6):
        if (columns := data.gallery(allowed, people, rng)) is None:
            return None
        strangers = pool[~np.isin(probes.person[pool], albums.person[columns])]
        rows = rng.permutation(strangers)[: STRANGERS if people < 296 else 10 * STRANGERS]
        count, total = count + named(data, rows, columns, with_network), total + len(rows)
    return 100 * count / total


def measure(scratch, with_network):
    """For each set and kind of search, the cells of each gallery size."""
    kinds = {
        "clean": [(photos, "clean") for photos in (1, 3)],
        "degraded": [(photos, condition) for photos in (1, 3) for condition in DEGRADED],
        "degraded, as is the gallery": [(None, condition) for condition in DEGRADED],
    }
    table = {}
    for name in SETS:
        data = trials.load(name, with_network, scratch)
        for kind, runs in kinds.items():
            by_size = ([cell(data, with_network, n, *run) for run in runs] for n in SIZES)
            table[name, kind] = [[c for c in cells if c is not None] for cells in by_size]
    return table


def main(scratch):
    tables = list(Workers().map(lambda net: measure(scratch, net), (True, False)))
    print("The worst cell, in percent named at 1%: with weights / without")
    header("set", "strangers", *SIZES)
    for key in tables[0]:
        by_size = zip(*(table[key] for table in tables), strict=True)
        row(*key, *(" / ".join(f"{np.max(c, 0)[1]:.1f}" for c in pair if c) for pair in by_size))
    header(
        "`--fpir`", "weights", "mean of all cells", "worst cell, with a clean gallery", "worst cell"
    )
    for number, fpir in enumerate(RATES):
        for weights, table in zip(("yes", "no"), tables, strict=True):
            cells = [
                (c[number], "gallery" in key[1]) for key in table for s in table[key] for c in s
            ]
            every, clean = [x for x, _ in cells], [x for x, degraded in cells if not degraded]
            row(fpir, weights, *(f"{x:.2f}" for x in (np.mean(every), max(clean), max(every))))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
