"""The protocols of real faces, with every pair scored by a profile that has seen neither person.

    python -m benchmarks.held_out SCRATCH PROTOCOL.csv...

People fall into four folds. A profile is fitted without each pair of folds, so on half or three
quarters of the people. The main face of each photo is used, and the product's scoring and decision.
"""

import csv
import sys
from collections import defaultdict
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np

from facerec_cli.core.methods import network
from facerec_cli.core.methods.base import Gallery
from facerec_cli.core.parallel.threads import Workers
from facerec_cli.core.scoring.decision import Policy, Record
from facerec_cli.core.vision.alignment import Alignment

from .corpus import FOLDS, fold_of
from .populations import photo_faces, sface_profile
from .timing import header, row

RATES = (0.1, 0.01, 0.001)


def held_out_profiles(faces):
    pairs = combinations_with_replacement(range(FOLDS), 2)
    return {
        pair: sface_profile([f for f in faces if fold_of(f.person) not in pair]) for pair in pairs
    }


def splits_of(file, faces):
    """Each split's albums by person, and its probes' people and samples, None for no face."""
    samples = {str(face.path): face.sample for face in faces if face.condition == "clean"}
    splits = defaultdict(lambda: (defaultdict(list), []))
    for line in csv.DictReader(file.read_text().splitlines()):
        (albums, probes), sample = splits[line["split"]], samples.get(line["path"])
        if line["set"] != "gallery":
            probes.append((line["person"], sample))
        elif sample:
            albums[line["person"]].append(sample)
    return list(splits.values())


def cross_scores(albums, probes, profiles):
    """Probes x people, and the threshold as a function of the FPIR."""
    people, kept = list(albums), list(albums.values())
    ours, theirs = (
        np.array([fold_of(p) for p in side]) for side in ([p for p, _ in probes], people)
    )
    scores = np.zeros((len(probes), len(people)))
    for (i, j), profile in profiles.items():
        wanted = np.outer(ours == i, theirs == j) | np.outer(ours == j, theirs == i)
        if len(rows := np.flatnonzero(wanted.any(axis=1))):
            gallery = Gallery(people, list(map(len, kept)), kept.__getitem__, Alignment(), profile)
            fitted = network.load(gallery, network.fit(gallery, Workers(1)))
            scores[wanted] = fitted.score([probes[row][1] for row in rows])[wanted[rows]]
    return scores, fitted.threshold


def measure(splits, profiles):
    """Percent: rank-1; named rightly and strangers named at each rate; named at a true 1%."""
    known, outcomes = 0, []
    for albums, probes in splits:
        known += sum(person in albums for person, _ in probes)
        probes, people = [probe for probe in probes if probe[1]], list(albums)
        scores, threshold = cross_scores(albums, probes, profiles)
        for (person, _), each in zip(probes, scores, strict=True):
            named = [
                Policy(r).decide(Record("", ""), each, people, threshold(r)).person for r in RATES
            ]
            right = people[each.argmax()] == person
            outcomes.append((person in albums, right, each.max(), *(n is not None for n in named)))
    enrolled, right, best, *named = map(np.array, zip(*outcomes, strict=True))
    shares = [right.sum() / known]
    for each in named:
        shares += [(each & right).sum() / known, each[~enrolled].mean()]
    shares.append((right & (best > np.quantile(best[~enrolled], 0.99))).sum() / known)
    return 100 * np.array(shares)


def main(scratch, files):
    faces = photo_faces(scratch)
    profiles = held_out_profiles(faces)
    header(
        "protocol", "rank-1", *(f"named / strangers at {r}" for r in RATES), "named at a true 1%"
    )
    for name in dict.fromkeys(file.stem for file in files):
        splits = [s for file in files if file.stem == name for s in splits_of(file, faces)]
        first, *pairs, last = measure(splits, profiles)
        cells = (f"{pairs[n]:.1f} / {pairs[n + 1]:.2f}" for n in range(0, len(pairs), 2))
        row(name, f"{first:.1f}", *cells, f"{last:.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(file) for file in sys.argv[2:] if "orl" not in Path(file).stem])
