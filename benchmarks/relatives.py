"""Simulate families and lookalikes, and measure how often one who is not enrolled gets a name.

    python -m benchmarks.relatives

No public set of families may be passed on. So unrelated people's whitened embeddings are moved
towards a shared direction, and each photo keeps its own deviation from its person's mean.
Each figure is a percentage: named rightly / named wrongly / absent relatives named.
"""

import os
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from facerec_cli import core
from facerec_cli.core.library.clustering import GroupedFaces, group_faces
from facerec_cli.core.library.naming import NOBODY, FaceLabels, Naming, People
from facerec_cli.core.linalg import unit
from facerec_cli.core.scoring.cosines import Centroids, Cosines
from facerec_cli.core.vision.embedder import sface

from .grouping import DATA, cell
from .make_library import CELL_SIDE, PEOPLE_IN_A_PICTURE, read_truth, write_library
from .timing import ENVIRONMENT, header, row

PROFILE = sface().profile
FIRST_SEED = 5000
FAMILY_COSINE, LOOKALIKE_COSINE = 0.36, 0.42  # the mean between two people's mean faces


def faces_by_person(library):
    """Return everyone's faces in a library of `make_library`, which has a model and an index."""
    truth, embeddings = read_truth(library), defaultdict(list)
    with core.Search(library / "model", index=library / "index", alone=True) as search:
        for answer in search.answers(library / "photos"):
            for face in answer.faces:
                number, offset = divmod(face.box[0] + face.box[2] / 2, CELL_SIDE)
                person = truth.get((Path(answer.source.path).name, int(number)))
                if person and abs(offset - CELL_SIDE / 2) < CELL_SIDE / 8:
                    embeddings[person].append(face.embedding)
    return [Centroids.of_faces(np.array(each), PROFILE) for each in embeddings.values()]


def make_alike(rng, everyone, count, least_faces, cosine):
    """Choose `count` people, shuffle the faces of each, and move them towards one direction."""
    eligible = [faces for faces in everyone if len(faces.lengths) >= least_faces]
    common, people = unit(rng.standard_normal(len(PROFILE.average))), []
    for faces in (eligible[n] for n in rng.permutation(len(eligible))[:count]):
        mean, share = faces.vectors.mean(axis=0), cosine * rng.uniform(0.6, 1.4)
        direction = unit(np.sqrt(1 - share) * unit(mean) + np.sqrt(share) * common)
        vectors = unit(faces.vectors - mean + direction * np.linalg.norm(mean))
        people.append(faces._replace(vectors=vectors).pick(rng.permutation(len(vectors))))
    return people


def search(rng, people, enrolled, photos, in_a_picture):
    """Enroll the first people, and return for each other face its person and its two names."""
    gallery = People.of([faces.pick(slice(photos)) for faces in people[:enrolled]], PROFILE)
    unused = [list(range(photos * (n < enrolled), len(p.lengths))) for n, p in enumerate(people)]
    shown, pictures, faces = [], [], []
    while available := [person for person, rows in enumerate(unused) if rows]:
        picture = len(shown)
        for person in rng.permutation(available)[: rng.choice(in_a_picture)]:
            faces.append(people[person].pick([unused[person].pop()]))
            shown.append(person if person < enrolled else NOBODY)
            pictures.append(picture)
    faces, pictures = Centroids.joined(faces), np.array(pictures)
    cosines = faces.vectors @ gallery.scorer.means.vectors.T
    scores = gallery.scorer.calibrate(Cosines(faces, cosines, cosines[:, :0]))
    alone = np.where(scores.max(axis=1) >= gallery.threshold, scores.argmax(axis=1), NOBODY)
    grouped = GroupedFaces(faces, pictures, group_faces(faces, pictures, PROFILE, core.Workers(1)))
    return np.array([shown, alone, Naming(grouped, gallery, FaceLabels()).people])


def family(rng, everyone):
    """Search five relatives with 5 to 12 photos each, of whom four are enrolled from three."""
    people = make_alike(rng, everyone, 5, 8, FAMILY_COSINE)
    people = [faces.pick(slice(rng.integers(5, 13))) for faces in people]
    return search(rng, people, 4, 3, PEOPLE_IN_A_PICTURE)


def lookalikes(rng, everyone):
    """Search twelve people who never share a picture, of whom six are enrolled from one photo."""
    return search(rng, make_alike(rng, everyone, 12, 25, LOOKALIKE_COSINE), 6, 1, [1])


def measure(libraries):
    """Print the figures, given a library for each data set."""
    header("simulation", "people", "runs", "each face by itself", "together")
    faces = {name: faces_by_person(library) for name, library in libraries.items()}
    cases = (family, "albums", 500), (family, "fgnet", 500), (lookalikes, "albums", 30)
    for simulate, name, runs in cases:
        generators = map(np.random.default_rng, range(FIRST_SEED, FIRST_SEED + runs))
        truth, *answers = np.hstack([simulate(rng, faces[name]) for rng in generators])
        known, cells = truth != NOBODY, []
        for names in answers:
            is_right, is_named = names == truth, names != NOBODY
            shares = is_right[known], (is_named & ~is_right)[known], is_named[~known]
            cells.append(cell(100 * each.mean() for each in shares))
        row(simulate.__name__, name, runs, *cells)


if __name__ == "__main__":
    os.environ["FACEREC_WEIGHTS"] = ENVIRONMENT["FACEREC_WEIGHTS"]
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: Path(scratch, name) for name in ("albums", "fgnet")}
        for name, folder in folders.items():
            write_library(folder, DATA / name)
            core.enroll(folder / "gallery", folder / "model")
        measure(folders)
