"""How many strangers `auto` names, averaged over random galleries.

    python -m benchmarks.strangers SCRATCH_FOLDER [FPIR]

Galleries and strangers come from the held-out half of the people, except at sizes that need more.
"""

import sys
from pathlib import Path

import numpy as np

from facerec_cli.core.fusion.jury import juries, jury_name
from facerec_cli.core.workers import Workers

from . import trials
from .corpus import SETS

SIZES = (1, 2, 5, 20, 296)
CONDITIONS = ("clean", "blurred", "tiny", "dark", "masked")
GALLERIES = 300
STRANGERS = 40


def named(data, rows, columns, with_network, fpir):
    """Counts all that pass the threshold, though some would be too close to call."""
    total = 0
    for tiny in (False, True):
        if len(part := rows[data.probes.tiny[rows] == tiny]):
            regressions = not with_network or data.name != "lfw"  # as for crops and for photos
            jury = juries()[jury_name(with_network, regressions, tiny)]
            best = jury.weigh(data.evidence(part, columns)).scores.max(axis=1)
            total += np.sum(best >= jury.tail.threshold(fpir, len(columns)))
    return total


def rate(data, with_network, people, photos, condition, both, fpir):
    """Percent, or None where the set is too small. `both`: the gallery is degraded too."""
    rng = np.random.default_rng(2)
    albums, probes = data.albums, data.probes
    allowed = albums.condition == (condition if both else "clean")
    allowed &= both or albums.photos == photos
    pool = probes.condition == condition
    if people < 20:
        allowed, pool = allowed & (albums.half == "held out"), pool & (probes.half == "held out")
    pool, count, total = np.flatnonzero(pool), 0, 0
    for _ in range(GALLERIES if people < 296 else GALLERIES // 6):
        if (columns := data.gallery(allowed, people, rng)) is None:
            return None
        strangers = pool[~np.isin(probes.person[pool], albums.person[columns])]
        rows = rng.permutation(strangers)[: STRANGERS if people < 296 else 10 * STRANGERS]
        count, total = count + named(data, rows, columns, with_network, fpir), total + len(rows)
    return 100 * count / total


def table(scratch, with_network, fpir):
    lines = [
        f"| set | strangers | {' | '.join(map(str, SIZES))} |",
        "|---" * (len(SIZES) + 2) + "|",
    ]
    for name in SETS:
        data = trials.load(name, with_network, scratch)
        for condition in CONDITIONS:
            cells = []
            for people in SIZES:
                runs = [(1, False), (3, False), (None, True)][: 2 if condition == "clean" else 3]
                rates = [rate(data, with_network, people, n, condition, b, fpir) for n, b in runs]
                cells.append(" / ".join(f"{r:.2f}" for r in rates if r is not None))
            lines.append(f"| {name} | {condition} | {' | '.join(cells)} |")
    return "\n".join([f"\n{'With' if with_network else 'Without'} weights, at {fpir}:\n", *lines])


if __name__ == "__main__":
    scratch, fpir = Path(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 0.01
    print("Percent named, by people enrolled: 1 photo each / 3 each / a gallery degraded alike")
    print(*Workers().map(lambda net: table(scratch, net, fpir), (True, False)), sep="\n")
