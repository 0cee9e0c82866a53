"""The faces of three public sets, clean and degraded, and random galleries drawn from them.

Each set's people are split into two halves by a hash of the name. Constants are fitted on the
first half alone.
"""

import pickle
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facerec_cli.core.evaluation.degradations import Degradation
from facerec_cli.core.inputs.images import Picture
from facerec_cli.core.parallel.threads import Workers
from facerec_cli.core.vision import embedder as network
from facerec_cli.core.vision.alignment import Alignment, CropGeometry
from facerec_cli.core.vision.extractor import FaceExtractor
from facerec_cli.core.vision.sample import FaceSample

from .timing import SHARED

SETS = ("orl", "yaleb", "lfw")
HALVES = ("fitted", "held out")

# Each image of a condition gets one of its amounts. Blur is in pixels for a face 100 high.
CONDITIONS = {
    "blurred": "blur:1.5,2.5,3.5",
    "tiny": "resolution:12x10,14x12,18x16,24x21",
    "dark": "dark:0.8,0.9,0.95",
    "masked": "scarf:0.3,0.4,0.5",
    "sunglasses": "sunglasses:0.2,0.3",
    "block": "block:0.2,0.3,0.4,0.6",
    "noise": "noise:0.1,0.3,0.6",
}
DEGRADED_PER_PERSON = {"orl": 10, "yaleb": 14, "lfw": 4}
LFW_DEGRADED_STRANGERS = 5  # one in this many of the people with few photos


def half_of(person: str) -> str:
    return HALVES[zlib.crc32(person.encode()) >> 4 & 1]


@dataclass
class FaceSet:
    alignment: Alignment
    faces: dict[str, dict[str, dict[int, FaceSample]]]  # by condition, person and photo number

    def people(self, half: str | None = None, photos: int = 1) -> list[str]:
        clean = self.faces["clean"]
        return [p for p in clean if len(clean[p]) >= photos and half in (None, half_of(p))]


def load(name: str, with_network: bool, cache: Path) -> FaceSet:
    """Reading takes minutes, so the result is kept in a scratch folder."""
    with_network |= name != "lfw"  # crops are the same faces whatever the detector
    file = cache / f"{name}-{'yunet' if with_network else 'haar'}.pickle"
    if not file.exists():
        cache.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pickle.dumps(_read(name, with_network)))
    return pickle.loads(file.read_bytes())


def _read(name: str, with_network: bool) -> FaceSet:
    extractor = FaceExtractor.choose("auto", with_network, main_only=True)
    workers, rng = Workers(), np.random.default_rng(0)
    albums = {p.name: sorted(p.iterdir()) for p in sorted((SHARED / "data" / name).iterdir())}
    photos = [(person, n) for person, album in albums.items() for n in range(len(album))]

    def picture(person, number):
        return Picture(albums[person][number].read_bytes())

    found = dict(
        zip(photos, workers.map(lambda p: extractor.find(picture(*p)), photos), strict=True)
    )
    alignment = Alignment.of(
        CropGeometry.of(f.whole or f.cuts[0]) for f in found.values() if f.whole or f.cuts
    )

    def read(job):
        condition, person, number, degradation = job
        faces = alignment.faces(found[person, number])
        if faces and degradation:
            if degradation.kind == "blur":
                degradation = Degradation("blur", degradation.amount * faces[0].box[3] / 100)
            damaged = degradation.apply(picture(person, number), faces[0].box, seed=0)
            faces = alignment.faces(extractor.find(damaged))
        if faces and with_network:
            network.embed(faces[0], alignment)
        return condition, person, number, faces

    jobs = [("clean", *photo, None) for photo in photos]
    for place, (person, album) in enumerate(albums.items()):
        if len(album) >= 4 or place % LFW_DEGRADED_STRANGERS == 0:
            count = DEGRADED_PER_PERSON[name] if len(album) >= 4 else 1
            for condition, amounts in CONDITIONS.items():
                choices = Degradation.parse(amounts)
                for number in rng.permutation(len(album))[:count].tolist():
                    jobs.append((condition, person, number, choices[rng.integers(len(choices))]))
    by_condition = {condition: defaultdict(dict) for condition in ("clean", *CONDITIONS)}
    for condition, person, number, faces in workers.map(read, jobs):
        if faces:
            by_condition[condition][person][number] = faces[0]
    return FaceSet(alignment, {condition: dict(faces) for condition, faces in by_condition.items()})
