"""Score every face of a set against many templates, with each of `auto`'s components.

A template is one person, enrolled from a few of their faces. Once the tables of scores exist, a
random gallery is only a choice of columns, so thousands of galleries can be searched quickly.
"""

import pickle
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facerec_cli.core.methods import components, network
from facerec_cli.core.methods.base import Gallery
from facerec_cli.core.parallel.threads import Workers, batched
from facerec_cli.core.scoring.cosines import Cosines, CosineScorer
from facerec_cli.core.scoring.fusion import (
    NETWORK,
    ComponentScores,
    conditions,
    unclear,
    uniformity,
)
from facerec_cli.core.vision.embedder import sface
from facerec_cli.core.vision.sample import embeddings_of

from . import corpus
from .corpus import CONDITIONS, EVERYDAY_SETS, fold_of
from .make_suites import yale_subset

# The numbers of photos in each person's templates. "well lit" means Yale B's first subset.
CLEAN_TEMPLATES = {
    "orl": {"clean": (1, 1, 3, 3, 5, 7, 9)},
    "yaleb": {"clean": (1, 3, 7, 30), "well lit": (1, 3, 7)},
    "lfw": {"clean": (1, 3)},
    **{name: {"clean": (1, 3, 5)} for name in EVERYDAY_SETS},
}
# In how many conditions each person also gets a template of degraded faces.
DEGRADED_TEMPLATES = {"orl": 7, "yaleb": 7, "lfw": 2, "lfw-crops": 2, "rmfd-crops": 7}
GALLERY_SIZES = (1, 1, 2, 2, 3, 4, 5, 7, 10, 10, 16, 20, 20, 28, 28)
CLEAN_GALLERIES = {"orl": 12, "lfw": 3}  # of each size; other sets get 6
PROBE_CONDITIONS = ("clean", *CONDITIONS)


@dataclass
class Trials:
    """The scores of one set, as tables of probes x templates."""

    name: str
    probes: np.recarray  # person, fold, condition, confidence
    templates: np.recarray  # person, fold, condition, photos
    enrolled: np.ndarray  # whether the probe, or its clean original, is in the template
    scores: dict[str, np.ndarray]  # by component
    probe_traits: dict[str, np.ndarray]
    template_traits: dict[str, np.ndarray]
    scorer: CosineScorer | None = None  # with `cosines`, only if there is a network
    cosines: Cosines | None = None


class Search(NamedTuple):
    """Some probes of a set, searched for in one random gallery."""

    trials: Trials
    kind: str  # the condition of the gallery's faces
    rows: np.ndarray  # the probes
    columns: np.ndarray  # the templates that make up the gallery
    truth: np.ndarray  # for each probe, its person's index in the gallery; -1 for a stranger

    @property
    def cells(self):
        """Return each probe's cell: the circumstances in which the stranger rate must hold."""
        size = len(self.columns)
        probe_conditions = self.trials.probes.condition[self.rows].tolist()
        return [(self.trials.name, self.kind, size > 2, size > 7, c) for c in probe_conditions]

    def traits(self):
        """Return the traits of the probes, and those of the enrolled people."""
        return (
            {name: trait[self.rows] for name, trait in self.trials.probe_traits.items()},
            {name: trait[self.columns] for name, trait in self.trials.template_traits.items()},
        )

    def component_scores(self):
        """Return the input of the fusion."""
        (probes, people), pairs = self.traits(), np.ix_(self.rows, self.columns)
        scores = {name: table[pairs] for name, table in self.trials.scores.items()}
        found = conditions(probes, people, len(self.columns))
        return ComponentScores(scores, found, people["photos"])

    def network_scores(self):
        """Return probes x people in nats, as the method `sface` scores them."""
        profile, means, extras, owners = self.trials.scorer
        kept, own = np.nonzero(owners[:, None] == self.columns)
        scorer = CosineScorer(profile, means.pick(self.columns), extras.pick(kept), own)
        probes, to_means, to_extras = self.trials.cosines
        tables = to_means[np.ix_(self.rows, self.columns)], to_extras[np.ix_(self.rows, kept)]
        return scorer.calibrate(Cosines(probes.pick(self.rows), *tables))


def load(name, cache):
    """Return a set's trials, and keep them in `cache`. LFW's photos get no network."""
    file = cache / f"{name}-trials.pickle"
    if not file.exists():
        file.write_bytes(pickle.dumps(_score(corpus.load(name, cache, weights=name != "lfw"))))
    return pickle.loads(file.read_bytes())


def random_searches(sets, folds, repeats, seed):
    """Yield searches of random galleries of every size and kind, among the people of `folds`."""
    rng = np.random.default_rng(seed)
    for data in sets:
        probes, templates = data.probes, data.templates
        usable = np.isin(probes.fold, folds)
        pools = {c: np.flatnonzero(usable & (probes.condition == c)) for c in PROBE_CONDITIONS}
        clean = [*CLEAN_TEMPLATES[data.name]]
        kinds = clean * (CLEAN_GALLERIES.get(data.name, 6) // len(clean)) + list(CONDITIONS) * 2
        for size, kind in [(n, kind) for n in GALLERY_SIZES for kind in kinds] * repeats:
            allowed = np.isin(templates.fold, folds) & (templates.condition == kind)
            if kind not in CONDITIONS and rng.random() < 0.75:
                allowed &= templates.photos == rng.choice(templates.photos[allowed])
            candidates = rng.permutation(np.flatnonzero(allowed))
            one_each = candidates[np.unique(templates.person[candidates], return_index=True)[1]]
            if len(one_each) < size:
                continue
            columns = rng.permutation(one_each)[:size]
            index_of, rows = np.full(probes.person.max() + 1, -1), []
            index_of[templates.person[columns]] = np.arange(size)
            for condition in [kind] if kind in CONDITIONS else PROBE_CONDITIONS:
                pool = pools[condition]
                known = index_of[probes.person[pool]] >= 0
                seen = data.enrolled[np.ix_(pool, columns)].any(axis=1)
                count = 30 if condition == "clean" or kind in CONDITIONS else 10
                # People do search for the very photos that they enrolled.
                for part, share in ((~known, 1), (known & ~seen, 0.6), (seen, 0.06)):
                    rows += rng.permutation(pool[part])[: round(share * count)].tolist()
            if rows:
                yield Search(data, kind, np.array(rows), columns, index_of[probes.person[rows]])


def _draw_templates(data, rng):
    """Yield the condition and the faces of each template."""
    faces_by_person = defaultdict(list)
    for face in data.faces:
        faces_by_person[face.person].append(face)
    for faces in faces_by_person.values():
        wanted = [(kind, n) for kind, counts in CLEAN_TEMPLATES[data.name].items() for n in counts]
        degraded = rng.permutation(list(CONDITIONS))[: DEGRADED_TEMPLATES.get(data.name, 0)]
        for kind, count in wanted + [(kind, rng.choice([1, 3])) for kind in degraded.tolist()]:
            pool = [face for face in faces if face.condition == kind]
            if kind == "well lit":
                pool = [f for f in faces if f.condition == "clean" and yale_subset(f.path) == 1]
            if pool:
                yield kind, [pool[n] for n in rng.permutation(len(pool))[:count]]


def _by_name(rows):
    return {name: np.array([row[name] for row in rows], float) for name in rows[0]}


def _score(data):
    """Build the `Trials` of a `corpus.FaceSet`."""
    alignment, probes, workers = data.alignment, data.faces, Workers()
    kinds, templates = zip(*_draw_templates(data, np.random.default_rng(1)), strict=True)
    samples = [[face.sample for face in faces] for faces in templates]
    portraits = components.portraits([probe.sample for probe in probes], alignment)
    template_portraits = [components.portraits(faces, alignment) for faces in samples]
    fitted = list(workers.map(components.fit_person, template_portraits))

    rows_by_size = defaultdict(list)
    for row, probe in enumerate(probes):
        rows_by_size[components.coarse_size(probe.sample, alignment)].append(row)
    scores = {name: np.zeros((len(probes), len(templates))) for name in components.COMPONENTS}
    for size, rows in rows_by_size.items():
        stacked = components.stack([components.coarsened(p, size) if size else p for p in fitted])
        for batch in batched(rows, 16):
            for name, values in components.score(stacked, portraits[batch]).items():
                scores[name][batch] = values

    heights = [alignment.resolution(probe.sample) for probe in probes]
    probe_traits = _by_name(list(map(components.probe_traits, portraits, heights, strict=True)))
    traits = _by_name([components.image_traits(each) for each in template_portraits])
    traits["photos"] = np.minimum([len(faces) for faces in templates], components.RANK)
    scorer = cosines = None
    if probes[0].sample.embedding is not None:
        profile, photos = sface().profile, list(map(len, templates))
        gallery = Gallery(list(kinds), photos, samples.__getitem__, alignment, profile)
        scorer = network.scorer(profile, network.fit(gallery, workers).arrays)
        cosines = scorer.compare(embeddings_of([probe.sample for probe in probes]))
        scores[NETWORK] = scorer.pairwise_deviations(cosines)
        probe_traits["unclear"] = unclear(cosines.probes, profile)
        traits["unclear"] = unclear(scorer.means, profile)
        traits["uniformity"] = np.array([uniformity(embeddings_of(s), profile) for s in samples])

    number = {person: n for n, person in enumerate(dict.fromkeys(p.person for p in probes))}
    paths = np.array([str(probe.path) for probe in probes])
    probe_rows = [
        (number[probe.person], fold_of(probe.person), probe.condition, probe.sample.confidence)
        for probe in probes
    ]
    template_rows = [
        (number[faces[0].person], fold_of(faces[0].person), kind, len(faces))
        for kind, faces in zip(kinds, templates, strict=True)
    ]
    return Trials(
        data.name,
        np.rec.fromrecords(probe_rows, names="person,fold,condition,confidence"),
        np.rec.fromrecords(template_rows, names="person,fold,condition,photos"),
        np.array([np.isin(paths, [str(face.path) for face in faces]) for faces in templates]).T,
        scores,
        probe_traits,
        traits,
        scorer,
        cosines,
    )
