"""The faces of the public sets, clean and degraded, as the product extracts them."""

import pickle
import sys
import zlib
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facerec_cli.core.evaluation.degradations import Degradation
from facerec_cli.core.inputs.images import Picture
from facerec_cli.core.parallel.threads import Workers
from facerec_cli.core.storage.serialisation import as_stored
from facerec_cli.core.vision.alignment import Alignment, CropGeometry
from facerec_cli.core.vision.embedder import sface
from facerec_cli.core.vision.extractor import FaceExtractor
from facerec_cli.core.vision.sample import FaceSample

from .timing import SHARED

PHOTO_SETS, CROP_SETS = ("lfw", "cfp", "fgnet", "rmfd"), ("orl", "yaleb")
FOLDS = 4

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
DEGRADED_PER_PERSON = {"orl": 5, "yaleb": 7, "lfw": 1}  # of those who have four photos


class Face(NamedTuple):
    person: str
    path: Path  # within the data folder
    condition: str
    sample: FaceSample


class FaceSet(NamedTuple):
    name: str
    alignment: Alignment
    faces: list[Face]


def fold_of(person: str) -> int:
    return (zlib.crc32(person.encode()) >> 4) % FOLDS


def load(name: str, cache: Path, weights: bool = True) -> FaceSet:
    """Extracting takes minutes, so the result is kept in a scratch folder."""
    file = cache / f"{name}{'' if weights else '-plain'}.pickle"
    if not file.exists():
        cache.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pickle.dumps(_extract(name, weights)))
    return pickle.loads(file.read_bytes())


def _extract(name: str, weights: bool) -> FaceSet:
    data, rng = SHARED / "data", np.random.default_rng(0)
    albums = [sorted(person.iterdir()) for person in sorted((data / name).iterdir())]
    if not weights:
        albums = [album for album in albums if len(album) >= 4][:120]
    extractor = replace(FaceExtractor.named("auto", sface() if weights else None), main_only=True)
    found = (extractor.detect(Picture(p.read_bytes())) for album in albums[:40] for p in album[:3])
    geometries = [CropGeometry.of(f.whole or f.cuts[0]) for f in found if f.whole or f.cuts]
    extractor = replace(extractor, alignment=Alignment.of(geometries))

    def extract(job):
        path, damages = job
        picture = Picture(path.read_bytes())
        by_condition = {"clean": extractor.extract(picture)}
        for condition, damage in damages.items() if by_condition["clean"] else ():
            box = by_condition["clean"][0].box
            if damage.kind == "blur":
                damage = Degradation("blur", damage.amount * box[3] / 100)
            by_condition[condition] = extractor.extract(damage.apply(picture, box, seed=0))
        person, path = f"{name}-{path.parent.name}", path.relative_to(data)
        return [Face(person, path, c, as_stored(f[0])) for c, f in by_condition.items() if f]

    jobs = {path: {} for album in albums for path in album}
    for album in (album for album in albums if len(album) >= 4):
        for condition, amounts in CONDITIONS.items():
            choices = Degradation.parse(amounts)
            for number in rng.permutation(len(album))[: DEGRADED_PER_PERSON.get(name, 0)]:
                jobs[album[number]][condition] = choices[rng.integers(len(choices))]
    faces = [face for each in Workers().map(extract, jobs.items()) for face in each]
    print(f"{name}: {len(faces):,} faces", file=sys.stderr)
    return FaceSet(name, extractor.alignment, faces)
