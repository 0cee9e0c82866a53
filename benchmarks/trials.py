"""Each expert's score for every probe and many albums: a gallery is then a choice of columns."""

import pickle
import sys
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from facerec_cli.core.methods.auto.nuisance import mean_embedding_of

from facerec_cli.core.methods.auto import components
from facerec_cli.core.methods.features.embedding import outliers
from facerec_cli.core.methods.features.pixels import grey_views
from facerec_cli.core.parallel.threads import Workers, batched
from facerec_cli.core.scoring.fusion import NETWORK, ComponentScores
from facerec_cli.core.vision.embedder import embed

from . import corpus
from .corpus import CONDITIONS, half_of
from .timing import SHARED

# Photos in each person's albums. "well lit" albums come from Yale B's first subset.
ALBUMS = {
    "orl": {"clean": (1, 1, 1, 3, 3, 3, 5, 7)},
    "yaleb": {"clean": (1, 1, 1, 3, 3, 3, 7, 30), "well lit": (1, 3, 7)},
    "lfw": {"clean": (1, 3)},
}
DEGRADED_ALBUMS = {"orl": 7, "yaleb": 7, "lfw": 2}
PROBE_CONDITIONS = ("clean", *CONDITIONS)


@dataclass
class Trials:
    name: str
    probes: np.recarray  # person, half, condition, photo, resolution, tiny
    albums: np.recarray  # person, half, condition, photos
    enrolled: np.ndarray  # probes x albums: the probe, or its clean original, is in the album
    scores: dict[str, np.ndarray]
    probe_embeddings: list[np.ndarray]
    album_embeddings: list[np.ndarray]
    probe_quality: np.ndarray
    album_quality: np.ndarray

    def add_network(self):
        (probes, self.probe_quality), (albums, self.album_quality) = (
            map(np.array, zip(*map(mean_embedding_of, side), strict=True))
            for side in (self.probe_embeddings, self.album_embeddings)
        )
        self.scores[NETWORK] = probes @ albums.T

    def evidence(self, rows, columns):
        return ComponentScores(
            {component: scores[np.ix_(rows, columns)] for component, scores in self.scores.items()},
            self.probes.resolution[rows],
            np.minimum(self.albums.photos[columns], components.RANK),
            self.probe_quality[rows],
            self.album_quality[columns],
        )

    def gallery(self, allowed, people, rng):
        """Columns for so many different people, or None if there are too few."""
        columns = rng.permutation(np.flatnonzero(allowed))
        firsts = columns[np.unique(self.albums.person[columns], return_index=True)[1]]
        return rng.permutation(firsts)[:people] if len(firsts) >= people else None


def load(name, with_network, cache):
    file = cache / f"{name}-{with_network or name != 'lfw'}-trials.pickle"
    if not file.exists():
        faces = corpus.load(name, with_network, cache)
        file.write_bytes(pickle.dumps(_score(name, faces, with_network or name != "lfw")))
    trials = pickle.loads(file.read_bytes())
    if with_network:
        trials.add_network()
    return trials


def _well_lit(person):
    sys.path.insert(0, str(SHARED))
    from make_suites import yale_subset

    photos = sorted((SHARED / "data" / "yaleb" / person).iterdir())
    return [number for number, photo in enumerate(photos) if yale_subset(photo) == 1]


def _albums(name, faces, rng):
    for person in faces.people(photos=4):
        wanted = [(kind, count) for kind, counts in ALBUMS[name].items() for count in counts]
        degraded = rng.permutation(list(CONDITIONS))[: DEGRADED_ALBUMS[name]].tolist()
        for kind, count in wanted + [(kind, rng.choice([1, 3])) for kind in degraded]:
            photos = faces.faces.get(kind, faces.faces["clean"]).get(person, {})
            numbers = _well_lit(person) if kind == "well lit" else list(photos)
            if numbers := [n for n in rng.permutation(numbers)[:count].tolist() if n in photos]:
                yield person, kind, numbers, [photos[number] for number in numbers]


def _score(name, faces, with_network):
    alignment, workers = faces.alignment, Workers()
    number_of = {person: number for number, person in enumerate(faces.people())}
    albums = list(_albums(name, faces, np.random.default_rng(1)))
    probes = [
        (person, condition, photo, face)
        for condition, people in faces.faces.items()
        for person, photos in people.items()
        if person in number_of
        for photo, face in photos.items()
    ]
    fitted = [
        components.fit_person(grey_views(a[3], alignment, components.PORTRAIT)) for a in albums
    ]
    sizes = [components.coarse_size(probe[3], alignment) for probe in probes]
    rows_by_size = defaultdict(list)
    for row, size in enumerate(sizes):
        rows_by_size[size].append(row)

    scores = {
        name: np.zeros((len(probes), len(albums)), np.float32) for name in components.COMPONENTS
    }
    for size, rows in rows_by_size.items():
        panel = components.stack_templates(
            [components.coarsened(p, size) if size else p for p in fitted]
        )

        def score_components(batch, panel=panel):
            portraits = grey_views(
                [probes[row][3] for row in batch], alignment, components.PORTRAIT
            )
            for component, values in components.score_components(panel, portraits).items():
                scores[component][batch] = values

        list(workers.map(score_components, batched(rows, 16)))

    probe_table = np.rec.fromrecords(
        [
            (
                number_of[person],
                half_of(person),
                condition,
                photo,
                alignment.resolution(face),
                bool(size),
            )
            for (person, condition, photo, face), size in zip(probes, sizes, strict=True)
        ],
        names="person,half,condition,photo,resolution,tiny",
    )
    album_table = np.rec.fromrecords(
        [(number_of[person], half_of(person), kind, len(used)) for person, kind, used, _ in albums],
        names="person,half,condition,photos",
    )
    enrolled = [
        (probe_table.person == number_of[person]) & np.isin(probe_table.photo, used)
        for person, _, used, _ in albums
    ]

    def embeddings(groups):
        stacks = [
            np.array([embed(f, alignment) for f in group]) for group in groups if with_network
        ]
        return [x[~outliers(x)] for x in stacks]

    def qualities(groups):
        portraits = (grey_views(group, alignment, components.PORTRAIT) for group in groups)
        return np.array([components.mean_embedding_of(each)[1] for each in portraits])

    sides = [[probe[3]] for probe in probes], [album[3] for album in albums]
    return Trials(
        name,
        probe_table,
        album_table,
        np.array(enrolled).T,
        scores,
        *map(embeddings, sides),
        *map(qualities, sides),
    )
