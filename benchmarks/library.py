"""The index and the sidecars, on a library of LFW's photos and on one of 100,000.

python -m benchmarks.library SUITES
"""

import hashlib
import os
import shutil
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path

from facerec_cli.core.storage.index import IndexedFile, IndexStore, Scan, signature_of

from .timing import facerec, header, row


def again(probes, model, index):
    without = facerec("identify", probes, "-m", model)
    first = facerec("identify", probes, "-m", model, "--index", index)
    cost = facerec("identify", probes, "-m", model, "--index", index, times=11)
    row("`lfw/probes` without an index", f"{without.seconds:.2f} s", f"{without.megabytes} MB")
    row("making the index", f"{first.seconds:.2f} s", f"{first.megabytes} MB")
    ratio = f"{without.seconds / cost.seconds:.0f}× faster"
    row("again with the index", f"{cost.seconds:.2f} s, {ratio}", f"{cost.megabytes} MB")


def large_library(folder, small_index, index, count=100_000):
    """Stand-ins for photos, which a search never opens. Each is given a real photo's faces."""
    with closing(sqlite3.connect(small_index)) as database:
        scans = database.execute("SELECT maker, faces FROM scans").fetchall()
    entries = []
    for number, (maker, faces) in enumerate(islice(cycle(scans), count)):
        photo = folder / f"{2000 + number // 4000}" / f"event {number // 200}" / f"IMG_{number}.jpg"
        photo.parent.mkdir(parents=True, exist_ok=True)
        photo.write_bytes(content := str(number).encode())
        path, sha256 = os.fsencode(photo), hashlib.sha256(content).digest()
        entries.append(
            (IndexedFile(path, signature_of(path, photo.stat()), sha256), maker, Scan(faces))
        )
    with closing(IndexStore(index)) as store:
        store.save(entries)


def find_at_scale(probes, model, small_index, scratch):
    folder, index = scratch / "large", scratch / "large.index"
    large_library(folder, small_index, index)
    name = max(probes.iterdir(), key=lambda person: len(list(person.iterdir()))).name
    cost = facerec("find", name, "--in", folder, "-m", model, "--index", index, times=3)
    size = f"index {index.stat().st_size >> 20} MB"
    row(
        f"`find` in 100,000 indexed photos ({size})",
        f"{cost.seconds:.1f} s",
        f"{cost.megabytes} MB",
    )


def sidecars(probes, model, index, scratch, copies=4):
    for copy in range(copies):
        shutil.copytree(probes, scratch / "tagged" / str(copy))
    time.sleep(2)  # until the index trusts their times
    command = ("identify", scratch / "tagged", "-m", model, "--index", index)
    facerec(*command)
    count = len(list((scratch / "tagged").rglob("*.jpg")))
    for work in ("new sidecars", "unchanged sidecars"):
        cost = facerec(*command, "--xmp")
        row(
            f"`--xmp` on {count:,} indexed photos, {work}",
            f"{cost.seconds:.1f} s",
            f"{cost.megabytes} MB",
        )


def main(suites):
    with tempfile.TemporaryDirectory() as folder:
        scratch, probes = Path(folder), suites / "lfw/probes"
        model, index = scratch / "model", scratch / "index"
        facerec("enroll", suites / "lfw/gallery", "-m", model)
        header("work", "time", "memory")
        again(probes, model, index)
        find_at_scale(probes, model, index, scratch)
        sidecars(probes, model, index, scratch)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
