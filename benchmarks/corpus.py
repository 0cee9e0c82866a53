"""Extract the faces of the public data sets, clean and degraded, as the product does."""

import pickle
import sys
import zlib
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facerec_cli.core.arrays import Size
from facerec_cli.core.evaluation.degradations import Degradation
from facerec_cli.core.inputs.images import Picture
from facerec_cli.core.parallel.threads import Workers
from facerec_cli.core.storage.faces import as_stored
from facerec_cli.core.vision.alignment import Alignment, CropGeometry
from facerec_cli.core.vision.embedder import sface
from facerec_cli.core.vision.extractor import FaceExtractor
from facerec_cli.core.vision.geometry import align
from facerec_cli.core.vision.sample import FaceSample

from .timing import SHARED

DATA = SHARED / "data"
PHOTO_SETS, STUDIO_SETS = ("lfw", "cfp", "fgnet", "rmfd"), ("orl", "yaleb")
FOLDS = 4
MAX_PEOPLE = 120  # taken from a set of photos for the regressions, which are slower


class CropFrame(NamedTuple):
    """The size of a crop, and where its eyes lie, in shares of that size."""

    size: Size
    eye_height: float
    eye_distance: float


# Everyday photos, cut as other tools cut them. Each set gets a frame of its own.
EVERYDAY_SETS = {
    "lfw-crops": CropFrame(Size(112, 96), 0.36, 0.44),
    "cfp-crops": CropFrame(Size(112, 112), 0.46, 0.32),
    "fgnet-crops": CropFrame(Size(128, 128), 0.35, 0.40),
    "rmfd-crops": CropFrame(Size(100, 100), 0.38, 0.38),
}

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
# How many photos of each person get each condition, if the person has at least four.
DEGRADED_PER_PERSON = {"orl": 5, "yaleb": 7, "lfw": 1, "lfw-crops": 1}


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
    """Assign a person to a fold by their name, so that every benchmark agrees."""
    return (zlib.crc32(person.encode()) >> 4) % FOLDS


def load(name: str, cache: Path, weights: bool = True) -> FaceSet:
    """Return the main face of each image of a set. Extracting is slow, so `cache` keeps them."""
    file = cache / f"{name}{'' if weights else '-plain'}.pickle"
    if not file.exists():
        cache.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pickle.dumps(_extract(name, cache, weights)))
    return pickle.loads(file.read_bytes())


def crop_by_eyes(path: Path, landmarks: np.ndarray, frame: CropFrame) -> np.ndarray:
    """Cut a face out of its photo, so that its eyes lie where the `frame` wants them."""
    size, height, distance = frame
    eyes = np.array([[0.5 - distance / 2, height], [0.5 + distance / 2, height]]) * size[::-1]
    return align(Picture(path.read_bytes()).view(1.0), landmarks[:2], eyes - 0.5, size)


def everyday_crops(name: str, cache: Path) -> dict[Path, np.ndarray]:
    """Return the crops of one of the `EVERYDAY_SETS`, by the path of each photo."""
    landmarks = {
        DATA / face.path: face.sample.image_landmarks
        for face in load(name.removesuffix("-crops"), cache).faces
        # A profile shows only one eye.
        if face.condition == "clean" and not face.path.name.startswith("profile")
    }
    return {
        path: crop_by_eyes(path, landmarks[path], EVERYDAY_SETS[name])
        for paths in _some_people(_by_person(landmarks))
        for path in paths
    }


def _by_person(paths):
    people = {}
    for path in sorted(paths):
        people.setdefault(path.parent, []).append(path)
    return list(people.values())


def _some_people(people):
    return [paths for paths in people if len(paths) >= 4][:MAX_PEOPLE]


def _extract(name: str, cache: Path, weights: bool) -> FaceSet:
    source, rng = name.removesuffix("-crops"), np.random.default_rng(0)
    crops = everyday_crops(name, cache) if name in EVERYDAY_SETS else {}
    people = _by_person(crops or (DATA / name).glob("*/*"))
    if not weights:
        people = _some_people(people)

    def read(path):
        return Picture(crops[path] if crops else path.read_bytes())

    extractor = replace(FaceExtractor.named("auto", sface() if weights else None), main_only=True)
    found = (extractor.detect(read(path)) for paths in people[:40] for path in paths[:3])
    geometries = [CropGeometry.of(f.whole or f.detected[0]) for f in found if f.whole or f.detected]
    extractor = replace(extractor, alignment=Alignment.of(geometries))

    def extract(job):
        path, degradations = job
        picture = read(path)
        by_condition = {"clean": extractor.extract(picture)}
        for condition, degradation in degradations.items() if by_condition["clean"] else ():
            box = by_condition["clean"][0].box
            if degradation.kind == "blur":
                degradation = Degradation("blur", degradation.amount * box[3] / 100)
            by_condition[condition] = extractor.extract(degradation.apply(picture, box, seed=0))
        if crops and path.name.startswith("masked"):  # RMFD's real masks
            by_condition = {"masked": by_condition["clean"]}
        person, path = f"{source}-{path.parent.name}", path.relative_to(DATA)
        return [Face(person, path, c, as_stored(f[0])) for c, f in by_condition.items() if f]

    jobs = {path: {} for paths in people for path in paths}
    for paths in (paths for paths in people if len(paths) >= 4):
        for condition, amounts in CONDITIONS.items():
            choices = Degradation.parse(amounts)
            for number in rng.permutation(len(paths))[: DEGRADED_PER_PERSON.get(name, 0)]:
                jobs[paths[number]][condition] = choices[rng.integers(len(choices))]
    faces = [face for each in Workers().map(extract, jobs.items()) for face in each]
    kind = "crops" if extractor.alignment.crops else "photos"
    print(f"{name}: {len(faces):,} faces, taken as {kind}", file=sys.stderr)
    return FaceSet(name, extractor.alignment, faces)
