"""Time grouping and `find` on an indexed library of 100,000 photos.

    python -m benchmarks.library [PHOTOS]

The files are stand-ins that no command decodes, and their faces are synthetic embeddings. Nearly
half of the faces show ten people, a quarter show 2,000 acquaintances, and the rest are passers-by.
"""

import hashlib
import os
import sys
import tempfile
import time
from contextlib import closing
from itertools import batched
from multiprocessing import Process
from pathlib import Path

import numpy as np

from facerec_cli.core.arrays import Size
from facerec_cli.core.gallery.labelling import Decision, extractor_for, write_labels
from facerec_cli.core.linalg import unit
from facerec_cli.core.storage.cache import CacheKeys
from facerec_cli.core.storage.faces import Thumbnail
from facerec_cli.core.storage.index import IndexedFile, IndexStore, signature_of
from facerec_cli.core.storage.labels import IS
from facerec_cli.core.vision.geometry import TEMPLATE
from facerec_cli.core.vision.origins import PictureId
from facerec_cli.core.vision.sample import DetectedFaces, Detections, FaceSample

from .timing import ENVIRONMENT, facerec, header, row

FAMILY, ACQUAINTANCES, ENROLLED = 10, 2000, 30
FACES_IN_A_PHOTO = (0, 1, 1, 2, 3, 5)
THUMBNAIL = Thumbnail.encode(np.arange(192, dtype=np.uint8).reshape(8, 8, 3), ".png")


def add_photos(scratch, numbers, labels=1):
    """Write and index stand-ins for photos, and label a few faces of each enrolled person."""
    extractor = extractor_for(scratch / "no model")
    profile, rng = extractor.profile, np.random.default_rng(numbers.start + 1)
    people = unit(np.random.default_rng(0).standard_normal((ACQUAINTANCES, 128)))
    unwhitening, decisions = np.linalg.inv(profile.whitening), [[] for _ in range(ENROLLED)]

    def face(position, person):
        identity = people[person] if person >= 0 else unit(rng.standard_normal(128))
        vector = unit(0.77 * identity + 0.63 * unit(rng.standard_normal(128)))
        embedding = profile.usual_length * unit(unit(vector @ unwhitening) + profile.average)
        box, points = (200 * position, 0, 112, 112), TEMPLATE * 8 / 112
        return FaceSample(
            THUMBNAIL, Size(8, 8), points, box, 0.9, embedding=embedding, image_landmarks=points
        )

    def photo(number):
        path = scratch / f"photos/{2000 + number // 4000}/event {number // 200}/IMG_{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content := str(number).encode())
        file_hash, count = hashlib.sha256(content).digest(), rng.choice(FACES_IN_A_PHOTO)
        kind, family = rng.random(count), rng.permutation(FAMILY)[:count]
        others = np.where(kind < 0.7, rng.integers(FAMILY, ACQUAINTANCES, count), -1)
        shown = np.where(kind < 0.45, family, others).tolist()
        faces = DetectedFaces(None, [face(*each) for each in enumerate(shown)])
        picture = PictureId(file_hash, file_hash[16:], Size(750, 1000))
        detections = Detections(picture, faces).with_origins()
        for person, sample in zip(shown, detections.faces.detected, strict=True):
            if 0 <= person < ENROLLED and len(decisions[person]) < labels:
                decisions[person].append(Decision(str(path), detections, sample, IS, f"p{person}"))
        signature = signature_of(os.fsencode(path), path.stat())
        return IndexedFile(os.fsencode(path), signature, file_hash), [detections]

    with closing(IndexStore(scratch / "index")) as store:
        for some in batched(numbers, 10_000, strict=False):
            store.save(map(photo, some), (), *CacheKeys.of(extractor))
    if labels:
        write_labels(scratch / "model", [each for some in decisions for each in some])


def prepare(*arguments):
    """Add photos in another process, as a command's peak memory includes that of its parent."""
    worker = Process(target=add_photos, args=arguments)
    worker.start()
    worker.join()


def main(scratch, count):
    def measure(work, *command, times=1):
        cost = facerec(*command, "-m", scratch / "model", "--index", scratch / "index", times=times)
        row(work, f"{cost.seconds:.1f} s", f"{cost.megabytes} MB")

    find, start = ("find", "p0", "--in", scratch / "photos"), time.perf_counter()
    prepare(scratch, range(count), 5)
    print(f"{count:,} photos, indexed in {time.perf_counter() - start:.0f} s")
    header("work", "time", "memory")
    measure("`find`, which groups them for the first time", *find)
    measure("`find`, when nothing has changed", *find, times=3)
    prepare(scratch, range(count, count + 100), 0)
    measure("`find`, after 100 new photos", *find)
    photo = next(each for each in (scratch / "photos").rglob("*.jpg"))
    measure("`identify` of one known photo", "identify", photo)
    prepare(scratch, range(count + 100, count + 101), 1)
    measure("`find`, after a new photo with labels", *find)
    measure("`identify` of them all", "identify", scratch / "photos", "--format=jsonl")


if __name__ == "__main__":
    os.environ["FACEREC_WEIGHTS"] = ENVIRONMENT["FACEREC_WEIGHTS"]
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 100_000)
