"""What it costs to keep a large gallery: adding one photo, and migrating from format 1.

    python -m benchmarks.upkeep SCRATCH_FOLDER

The large album is of one person's photos, each saved many times at other tilts. The large model
is a small one of format 1, padded with copies of one face. Both show time and memory only.
"""

import hashlib
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

from facerec_cli.core.storage.database import pack, unpack

from .timing import SHARED, facerec, header, row

FORMAT_1 = Path(__file__).parent.parent / "tests/formats/1-photos-weights.facerec"


def add_one_photo(scratch, data, photos=2400):
    """The cost of one more photo, for a person of this data set who has so many."""
    people = sorted((SHARED / "data" / data).iterdir())
    originals = sorted(max(people, key=lambda person: len(list(person.iterdir()))).iterdir())
    folder, model = scratch / data / "person", scratch / f"{data}.facerec"
    folder.mkdir(parents=True)

    def save(number):
        image = Image.open(originals[number % len(originals)])
        tilted = image.rotate(4 * number / photos - 2, Image.Resampling.BILINEAR)
        tilted.save(folder / f"{number}.jpg", quality=95)

    for number in range(photos):
        save(number)
    first = facerec("enroll", folder.parent, "-m", model)
    save(photos)
    return first, facerec("enroll", folder.parent, "-m", model)


def padded_format_1(model, people):
    shutil.copy(FORMAT_1, model)
    with closing(sqlite3.connect(model)) as database, database:
        run = database.execute
        face = unpack(run("SELECT arrays FROM faces WHERE photo = 1").fetchone()[0], "face 1")
        rng, ((real,),) = np.random.default_rng(0), run("SELECT count(*) FROM people")
        for n in range(100, 100 + people - real):
            run("INSERT INTO people VALUES (?, ?, 1)", (n, b"~%d" % n))
            photo = (n, b"/%d.jpg" % n, n, rng.bytes(32))
            run("INSERT INTO photos VALUES (?, ?, ?, '', ?, 'sole', NULL, x'')", photo)
            face["embedding"] = rng.standard_normal(128, np.float32)
            run("INSERT INTO faces VALUES (?, ?)", (n, pack(face, f"face {n}")))
        run("DELETE FROM methods WHERE spec != 'auto'")
        roster = sorted(run("SELECT name, id, photos FROM people"))
        digest = hashlib.sha256(b"".join(b"%d %d %s\0" % (i, n, name) for name, i, n in roster))
        settings = unpack(run("SELECT arrays FROM settings").fetchone()[0], "settings")
        settings["roster"] = np.frombuffer(digest.digest(), np.uint8)
        run("UPDATE settings SET arrays = ?", (pack(settings, "settings"),))


def migrate(scratch, people=100_000):
    padded_format_1(model := scratch / "format-1.facerec", people)
    return facerec("rename", "Ada", "Ada King", "-m", model)


if __name__ == "__main__":
    scratch = Path(sys.argv[1])
    header("work", "time", "peak")

    def show(work, cost):
        row(work, f"{cost.seconds:.1f} s", f"{cost.megabytes} MB")

    for data, kind in [("lfw", "photos"), ("yaleb", "crops")]:
        first, one_more = add_one_photo(scratch, data)
        show(f"Enrolling 2,400 {kind} of one person", first)
        show("Adding one more", one_more)
    show("Migrating 100,000 people from format 1", migrate(scratch))
