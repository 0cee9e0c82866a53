"""Every method: the papers' tables, robustness, strangers and the cost of enrolling.

python -m benchmarks.methods SUITES [papers] [strangers] [cost]
"""

import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from facerec_cli.core.methods.table import METHODS

from .timing import FACEREC, SHARED, facerec, header, output, row

CLASSIC = [name for name in METHODS if name != "sface"]
CHAPTER = ["pca", "lda", "lrc", "rlrc", "rr", "ipcrc", "ldrc", "urc"]
AS_PRINTED = [f"{name}:variant=paper" for name in ("rlrc", "ipcrc", "ldrc", "urc")]
XIE = ["learned+lrc", "learned:rounds=0", "learned:l1=5,l2=4", "learned:codebook=150"]
XIE += [
    "learned:variant=paper",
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
    yale = SHARED / "data/yaleb"
    rank1(evaluate(yale, "--protocol=yale-b-10", methods=CHAPTER + AS_PRINTED))
    rank1(evaluate(yale, "--protocol=yale-b", methods=XIE))
    covered = [suites / "yaleb" / name for name in ("gallery", "block40", "scarf", "sunglasses")]
    every = [*CLASSIC, "rlrc:variant=paper", "tlrc:variant=paper"]
    orl = evaluate(SHARED / "data/orl", "--protocol=orl", methods=every)
    rank1(orl, evaluate(*covered, methods=every))
    rank1(evaluate(suites / "lfw/gallery", suites / "lfw/probes", methods=["lrc", "glrc"]))


def strangers(suites):
    def shares(record):
        named, wrongly = record["named_right"], record["strangers_named"]
        return f"{100 * named / record['total']:.1f} / {100 * wrongly / record['strangers']:.1f}"

    with tempfile.TemporaryDirectory() as folder:
        output(sys.executable, SHARED / "make_protocols.py", folder)
        runs = [
            evaluate(SHARED / "data", "--protocol", Path(folder, name), methods=CLASSIC)
            for name in ("orl3.csv", "orl7.csv")
        ]
    gallery, probes, others = (
        suites / "yaleb-open" / n for n in ("gallery", "probes", "strangers")
    )
    runs.append(evaluate(gallery, probes, "--strangers", others, methods=CLASSIC))
    header("method", "ORL, 3 photos", "ORL, 7 photos", "Yale B")
    for method in CLASSIC:
        row(f"`{method}`", *(shares(run[method][0]) for run in runs))


def cost(suites):
    print(
        "yale-b, all:",
        facerec("evaluate", SHARED / "data/yaleb", "--protocol=yale-b", "--method=all"),
    )
    with tempfile.TemporaryDirectory() as folder:
        enroll = ("enroll", suites / "lfw/gallery", "-m", Path(folder, "model"))
        print("lfw/gallery, auto:", facerec(*enroll))
        header("method", "added to enrolling lfw/gallery", "peak")
        for method in METHODS:
            seconds, megabytes = facerec(*enroll, "--method", method)
            row(f"`{method}`", f"{seconds:.1f} s", f"{megabytes} MB")


if __name__ == "__main__":
    for part in sys.argv[2:] or ["papers", "strangers", "cost"]:
        {"papers": papers, "strangers": strangers, "cost": cost}[part](Path(sys.argv[1]))
