"""Measure naming with and without `--alone`, and how pure the groups are.

    python -m benchmarks.grouping [libraries] [protocols] [groups]

Each figure is a percentage: named rightly / named wrongly / strangers named.
"""

import csv
import os
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import closing
from math import comb
from pathlib import Path

import numpy as np

from facerec_cli import core
from facerec_cli.core.storage.cache import CachedExtraction
from facerec_cli.core.vision.extractor import Extraction

from .make_library import score_answers, write_library
from .make_protocols import write_protocols
from .timing import ENVIRONMENT, SHARED, header, row

DATA = SHARED / "data"
# The people, how many are enrolled, from how many photos each, and the number of seeds.
LIBRARIES = (("fgnet", 20, 3, 4), ("rmfd", 50, 3, 4), ("fgnet", 20, 1, 1), ("albums", 17, 3, 1))
MOST_SPLITS = 10  # of each protocol


def cell(percentages):
    return " / ".join(f"{each:.1f}" for each in percentages)


def libraries(scratch):
    header("people", "enrolled", "photos each", "seed", "`--alone`", "together")
    for people, enrolled, photos, seeds in LIBRARIES:
        scores = []
        for seed in range(seeds):
            out = scratch / f"{people}-{photos}-{seed}"
            write_library(out, DATA / people, enrolled, photos, seed)
            core.enroll(out / "gallery", out / "model")
            runs = (
                core.identify(out / "photos", out / "model", index=out / "index", alone=alone)
                for alone in (True, False)
            )
            scores.append([score_answers(out, map(core.Record.to_dict, run)) for run in runs])
            row(people, enrolled, photos, seed, *map(cell, scores[-1]))
        if seeds > 1:
            row(people, enrolled, photos, "mean", *map(cell, np.mean(scores, axis=0)))


class FacesOnly(Extraction):
    """Takes faces from an index, so that the other splits' faces in it join no collection."""

    def __init__(self, cache):
        self.photos = cache.photos


def search_split(rows, folder, index):
    """Enroll one split, and count the outcomes of its probes: by themselves, and as one batch."""
    truth, enrolled = {}, set()
    for each in rows:
        if each["set"] == "gallery":
            link = folder / "gallery" / each["person"] / Path(each["path"]).name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(DATA / each["path"])
            enrolled.add(each["person"])
        else:
            truth[str(DATA / each["path"])] = each["person"]
    core.enroll(folder / "gallery", folder / "model", index=index)
    alone = core.identify(truth, folder / "model", main_only=True, index=index, alone=True)
    with (
        core.Search(folder / "model", main_only=True) as search,
        closing(CachedExtraction(index, print)) as cache,
    ):
        search.extraction = FacesOnly(cache)
        together = [answer.records[0] for answer in search.answers_together(truth)]
    for records in (alone, together):
        outcomes = Counter()
        for record in records:
            if (person := truth[record.image]) in enrolled:
                is_wrong = record.person not in (None, person)
                outcomes.update(known=1, right=int(record.person == person), wrong=int(is_wrong))
            else:
                outcomes.update(strangers=1, named=int(record.person is not None))
        yield outcomes


def protocols(scratch):
    """Search each split as one batch. ORL is left out: it is crops, which are judged alone."""
    write_protocols(scratch / "protocols")
    header("protocol", "strangers", "`--alone`", "together")
    for file in sorted((scratch / "protocols").glob("[!o]*.csv")):
        splits, totals = defaultdict(list), (Counter(), Counter())
        for each in csv.DictReader(file.read_text().splitlines()):
            splits[each["split"]].append(each)
        for number, rows in list(splits.items())[:MOST_SPLITS]:
            outcomes = search_split(rows, scratch / file.stem / number, scratch / "index")
            for total, each in zip(totals, outcomes, strict=True):
                total.update(each)
        shares = (
            (n["right"] / n["known"], n["wrong"] / n["known"], n["named"] / n["strangers"])
            for n in totals
        )
        row(file.stem, totals[0]["strangers"], *(cell(100 * np.array(each)) for each in shares))


def count_pairs(labels):
    return sum(comb(count, 2) for count in Counter(labels).values())


def groups(scratch):
    """Print the pairwise precision and recall of `group` on LFW's main faces."""
    core.group(DATA / "lfw", scratch / "groups", main_only=True, min_faces=1)
    crops = (scratch / "groups").glob("*/*")
    faces = [(crop.parent.name, crop.stem.partition("-")[2][:-5]) for crop in crops]
    in_groups, of_people = map(count_pairs, zip(*faces, strict=True))
    right = 100 * count_pairs(faces)
    print(
        f"\n{len(faces)} faces: precision {right / in_groups:.2f}, recall {right / of_people:.2f}"
    )


if __name__ == "__main__":
    os.environ["FACEREC_WEIGHTS"] = ENVIRONMENT["FACEREC_WEIGHTS"]
    parts = {part.__name__: part for part in (libraries, protocols, groups)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
