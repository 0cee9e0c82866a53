"""Every method: the papers' tables, robustness, strangers and the cost of enrolling.

python -m benchmarks.methods SUITES [papers] [strangers] [cost]
"""

import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from facerec_cli.core.methods.table import METHODS

from .timing import FACEREC, SHARED, facerec, header, output, row

DRAWS = 6
XIE = ["learned+lrc", "learned:rounds=0", "learned:l1=5,l2=4", "learned:codebook=150"]
XIE += [
    "learned+ldrc:dims=400,keep=1",
    "pca+lrc:size=30x30",
    "lda+lrc:size=30x30",
    "lbp+pca+lrc:size=30x30",
]


def evaluate(*arguments, methods=("all",)):
    """Records by method."""
    flags = [f"--method={method}" for method in methods]
    records = defaultdict(list)
    for line in output(FACEREC, "evaluate", *arguments, *flags, "--format=jsonl").splitlines():
        record = json.loads(line)
        records[record["method"]].append(record)
    return records


def rank1(*runs):
    header(
        "method",
        *(Path(record["probes"]).name for run in runs for record in next(iter(run.values()))),
    )
    for method in runs[0]:
        row(
            f"`{method}`",
            *(f"{100 * r['rank1'] / r['total']:.1f}" for run in runs for r in run[method]),
        )


def papers(suites):
    yale, classic = SHARED / "data/yaleb", METHODS[2:]
    rank1(evaluate(yale, "--protocol=yale-b-10", methods=classic))
    rank1(evaluate(yale, "--protocol=yale-b", methods=XIE))
    covered = [suites / "yaleb" / name for name in ("gallery", "block40", "scarf", "sunglasses")]
    orl = evaluate(SHARED / "data/orl", "--protocol=orl", methods=classic)
    rank1(orl, evaluate(*covered, methods=classic))
    rank1(evaluate(suites / "lfw/gallery", suites / "lfw/probes", methods=["lrc", "glrc"]))


def open_set(name, rng):
    """Rows of a protocol that draws galleries as make_suites.py does for its open suites."""
    sys.path.insert(0, str(SHARED))
    import make_suites

    for split in range(DRAWS):
        enrolled, others = make_suites.split_people(
            SHARED / "data" / name, 10 if name == "orl" else 20, rng
        )
        if name == "orl":
            gallery, probes = (
                make_suites.orl_photos(enrolled, numbers) for numbers in (range(1, 4), range(4, 11))
            )
            strangers = make_suites.orl_photos(others, range(1, 11))
        else:
            gallery, probes = (
                make_suites.yale_photos(enrolled, 1),
                make_suites.yale_photos(enrolled, 3, 4, 5)[::5],
            )
            strangers = make_suites.yale_photos(others, 3, 4, 5)[::2]
        for role, photos in {"gallery": gallery, "probes": probes, "strangers": strangers}.items():
            yield from (f"{photo},{photo.parent.name},{role},{split}" for photo in photos)


def strangers(_):
    runs = []
    for name in ("orl", "yaleb"):
        with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
            print(
                "path,person,set,split",
                *open_set(name, np.random.default_rng(3)),
                sep="\n",
                file=file,
                flush=True,
            )
            runs.append(evaluate(SHARED, "--protocol", file.name))
    header(
        "method",
        "ORL: strangers named",
        "named rightly",
        "Yale B: strangers named",
        "named rightly",
    )
    for method in runs[0]:
        records = (run[method][0] for run in runs)
        shares = [
            x
            for r in records
            for x in (r["strangers_named"] / r["strangers"], r["named_right"] / r["total"])
        ]
        row(f"`{method}`", *(f"{100 * share:.1f}" for share in shares))


def cost(suites):
    print(
        "yale-b, all:",
        facerec("evaluate", SHARED / "data/yaleb", "--protocol=yale-b", "--method=all"),
    )
    with tempfile.TemporaryDirectory() as folder:
        enroll = ("enroll", suites / "lfw/gallery", "-m", Path(folder, "model"))
        print("lfw/gallery, auto:", facerec(*enroll))
        header("method", "added to enrolling lfw/gallery", "peak")
        for method in METHODS[1:]:
            seconds, megabytes = facerec(*enroll, "--method", method)
            row(f"`{method}`", f"{seconds:.1f} s", f"{megabytes} MB")


if __name__ == "__main__":
    for part in sys.argv[2:] or ["papers", "strangers", "cost"]:
        {"papers": papers, "strangers": strangers, "cost": cost}[part](Path(sys.argv[1]))
