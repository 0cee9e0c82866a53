"""Verification on pairs, a second network before and after `calibrate`, and the two runtimes.

python -m benchmarks.networks SUITES [pairs] [own] [runtimes]
"""

import csv
import json
import random
import sys
import tempfile
from itertools import combinations
from pathlib import Path

from .timing import FACEREC, SHARED, facerec, header, output, row

MOBILEFACENET = SHARED / "weights/mobilefacenet.onnx"
MATED_PAIRS = 3000


def record(*arguments, **environment):
    return json.loads(output(FACEREC, *arguments, "--format=jsonl", **environment))


def albums(name, ages=None):
    """FG-NET's 001A05.JPG shows person 1 at five."""
    people = sorted((SHARED / "data" / name).iterdir())
    found = (
        [p for p in sorted(a.iterdir()) if not ages or int(p.name[4:6]) in ages] for a in people
    )
    return list(filter(None, found))


def write_pairs(file, people, impostors):
    """Up to 3,000 mated pairs, and up to `impostors` others, none of them twice."""
    rng, photos = random.Random(0), [photo for album in people for photo in album]
    mated = [pair for album in people for pair in combinations(album, 2)]
    mated = rng.sample(mated, min(len(mated), MATED_PAIRS))
    drawn = dict.fromkeys(tuple(sorted(rng.sample(photos, 2))) for _ in range(5 * impostors))
    others = [(a, b) for a, b in drawn if a.parent != b.parent][:impostors]
    with open(file, "w", newline="") as out:
        rows = [(a, b, int(a.parent == b.parent)) for a, b in mated + others]
        csv.writer(out).writerows([("a", "b", "same"), *rows])
    return file


def pairs(suites, scratch):
    header("pairs", "same, accepted", "different, accepted", "right at 0.001", "accuracy")
    for title, people, impostors in (
        ("LFW", albums("lfw"), MATED_PAIRS),
        ("LFW, many impostors", albums("lfw"), 100_000),
        ("FG-NET, ages 0 to 4", albums("fgnet", range(5)), 100_000),
        ("FG-NET, ages 5 to 12", albums("fgnet", range(5, 13)), 100_000),
    ):
        file = write_pairs(scratch / "pairs.csv", people, impostors)
        r = record("evaluate", SHARED / "data", "--pairs", file)
        right = r["same_accepted"] + r["different_pairs"] - r["different_accepted"]
        counts = (f"{r[f'{k}_accepted']:,} of {r[f'{k}_pairs']:,}" for k in ("same", "different"))
        row(title, *counts, f"{right / r['total']:.2%}", f"{r['accuracy']:.2%}")


def own(suites, scratch):
    """Half of LFW's people calibrate. The other half are the gallery, probes and strangers."""
    lfw, half = suites / "lfw", scratch / "half"
    for place, person in enumerate(sorted((SHARED / "data/lfw").iterdir())):
        sources = {"calibration": person} if place % 2 else {}
        sources = sources or {s: lfw / s / person.name for s in ("gallery", "probes", "strangers")}
        for name, source in sources.items():
            if source.exists():
                (half / name).mkdir(parents=True, exist_ok=True)
                (half / name / person.name).symlink_to(source.resolve())
    profile = scratch / "profile.json"
    cost = facerec("calibrate", half / "calibration", "--network", MOBILEFACENET, "-o", profile)
    header("network", "people", "result")
    for title, network, suite in (
        ("as it is", MOBILEFACENET, lfw),
        ("as it is", MOBILEFACENET, half),
        ("calibrated", profile, half),
    ):
        folders = (suite / "gallery", suite / "probes", "--strangers", suite / "strangers")
        row(title, suite.name, record("evaluate", *folders, "--network", network))
    print(f"\n`calibrate` took {cost.seconds:.1f} s and {cost.megabytes} MB.")


def runtimes(suites, scratch):
    header("runtime", "result")
    lfw = suites / "lfw"
    folders = (lfw / "gallery", lfw / "probes", "--strangers", lfw / "strangers")
    for runtime in ("opencv", "openvino"):
        row(runtime, record("evaluate", *folders, FACEREC_RUNTIME=runtime))


if __name__ == "__main__":
    for part in (pairs, own, runtimes):
        if part.__name__ in (sys.argv[2:] or [part.__name__]):
            with tempfile.TemporaryDirectory() as folder:
                part(Path(sys.argv[1]), Path(folder))
