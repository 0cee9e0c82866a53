"""The share of hard-to-find faces that are named.

    python -m benchmarks.scenes SUITES...

Each SUITES comes from make_suites.py, with a seed of its own.
"""

import json
import sys
import tempfile
from pathlib import Path

from .timing import FACEREC, header, output, row

KINDS = ("tilted", "turned", "lying", "small", "dark")


def named(folder, model):
    """Percent of the images in which the enrolled person is named, and the wrong names given."""
    lines = output(FACEREC, "identify", folder, "-m", model, "--format=jsonl").splitlines()
    records = [json.loads(line) for line in lines]
    right = [r["image"] for r in records if r["person"] == Path(r["image"]).parent.name]
    wrong = sum(r["person"] is not None for r in records) - len(right)
    return 100 * len(set(right)) / len({r["image"] for r in records}), wrong


def main(*suites):
    header("suites", *KINDS, "wrong names")
    for scenes in (Path(folder, "scenes") for folder in suites):
        with tempfile.TemporaryDirectory() as scratch:
            output(FACEREC, "enroll", scenes / "gallery", "-m", model := Path(scratch, "model"))
            shares, wrong = zip(*(named(scenes / kind, model) for kind in KINDS), strict=True)
        row(scenes.parent.name, *(f"{share:g}" for share in shares), sum(wrong))


if __name__ == "__main__":
    main(*sys.argv[1:])
