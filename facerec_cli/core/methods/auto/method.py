"""The default method: score with the network and the regressions, then fuse their scores."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Array, Arrays, Size, nest, part_of
from ...parallel.threads import Workers
from ...scoring.fusion import NETWORK, ComponentScores, FusedScores, fusion_name, fusions
from ...vision.alignment import Alignment
from ...vision.profile import Profile
from ...vision.sample import FaceSample, embeddings_of
from .. import network
from ..base import ComponentView, FittedMethod, Gallery, State, Templates
from ..features.pixels import grey_views
from . import components
from .components import PORTRAIT, RANK, Stacked

MOST_SCORED_IN_FULL = 1_000  # up to this many people, the regressions score them all
MOST_FITTED = 256  # faces of one person; more would only cost memory
SHORTLIST = 24
BACKGROUND = 64  # people who stand for the rest of a larger gallery
KEPT_RESOLUTIONS = 6


def mean_embedding(
    faces: Sequence[FaceSample], alignment: Alignment, profile: Profile | None
) -> tuple[Array, Array]:
    """One unit vector for some faces of one person, and its quality, with or without a network."""
    if profile:
        mean, length = profile.mean_embedding(embeddings_of(faces))
        return mean, np.append(length, 0.1)
    return components.mean_gradients(grey_views(faces, alignment, PORTRAIT))


def _regresses(gallery: Gallery) -> bool:
    """On ordinary photos, the regressions have nothing to add to the network."""
    return gallery.alignment.crops or not gallery.profile


@dataclass(frozen=True)
class Auto:
    """A `Method`. Its arrays hold everyone's mean embedding, and its templates subspaces."""

    name = spec = "auto"
    uses_network, needs_network, fits_people_apart = True, False, True

    def check(self, photos: Sequence[int]) -> None:
        """Any gallery will do."""

    def fit(self, gallery: Gallery, workers: Workers, earlier: State | None = None) -> State:
        old, places = earlier or State(), range(len(gallery.people))
        arrays = network.fit(gallery, workers, old).arrays if gallery.profile else {}
        if not _regresses(gallery):
            for place in places:
                if place not in old.unchanged:
                    old.templates[place] = {}
            return State(arrays)
        before = part_of(old.arrays, "people")
        rows = {p: {k: a[row] for k, a in before.items()} for p, row in old.unchanged.items()}
        changed = [place for place in places if place not in rows]
        fits = workers.map(lambda place: _fit_person(gallery, place), changed)
        shown = workers.progress(fits, "Fitting people", len(changed))
        for place, fit in zip(changed, shown, strict=True):
            rows[place], old.templates[place] = fit
        names = rows[0] if rows else ()
        return State(
            arrays | nest(people={k: np.array([rows[p][k] for p in places]) for k in names}),
            old.templates,
        )

    def load(self, gallery: Gallery, state: State) -> FittedMethod[Any]:
        if not _regresses(gallery):
            return network.load(gallery, state)
        regresses = _regresses(gallery)
        matcher = Matcher(
            gallery.alignment,
            gallery.profile,
            part_of(state.arrays, "people"),
            state.templates,
            regresses,
        )
        calibrator = Calibrator(bool(gallery.profile), regresses, len(gallery.people))
        return FittedMethod(
            matcher.compare,
            calibrator.calibrate,
            calibrator.threshold,
            calibrator.components,
            regresses,
        )


def _fit_person(gallery: Gallery, place: int) -> tuple[Arrays, Arrays]:
    album = network.counted_faces(gallery.album(place), gallery.profile)
    album = sorted(album[:: math.ceil(len(album) / MOST_FITTED)], key=lambda face: not face.forced)
    mean, quality = mean_embedding(album, gallery.alignment, gallery.profile)
    row = {"mean": mean, "quality": quality, "photos": np.array(min(len(album), RANK))}
    if not _regresses(gallery):
        return row, {}
    return row, components.fit_person(grey_views(album, gallery.alignment, PORTRAIT))


class Comparison(NamedTuple):
    """One face's raw scores."""

    scores: ComponentScores  # for the people in `shortlist`
    shortlist: Array
    cosines: Array  # to everyone's mean embedding
    tiny: bool


@dataclass
class Matcher:
    alignment: Alignment
    profile: Profile | None
    people: Arrays
    templates: Templates
    regresses: bool
    _stacked: dict[Size | None, Stacked] = field(default_factory=dict)

    def compare(self, faces: Sequence[FaceSample]) -> list[Comparison]:
        return [self._compare(face) for face in faces]

    def _compare(self, face: FaceSample) -> Comparison:
        embedding, quality = mean_embedding([face], self.alignment, self.profile)
        cosines, size = (
            self.people["mean"] @ embedding,
            components.coarse_size(face, self.alignment),
        )
        shortlist, scores, cohort = np.arange(len(cosines)), Arrays(), None
        if self.regresses:
            portrait = grey_views([face], self.alignment, PORTRAIT)
            scores = components.score(self._cohort(size), portrait)
            if len(cosines) > MOST_SCORED_IN_FULL:
                shortlist, cohort = np.argpartition(-cosines, SHORTLIST)[:SHORTLIST], scores
                scores = components.score(self._stack(shortlist.tolist(), size), portrait)
        if self.profile:
            scores[NETWORK] = cosines[None, shortlist]
            cohort = cohort and {**cohort, NETWORK: cosines[None]}
        resolution = np.array([self.alignment.resolution(face)])
        photos, theirs = self.people["photos"][shortlist], self.people["quality"][shortlist]
        raw = ComponentScores(scores, resolution, photos, quality[None], theirs, cohort)
        return Comparison(raw, shortlist, cosines, size is not None)

    def _cohort(self, size: Size | None) -> Stacked:
        if (stacked := self._stacked.get(size)) is None:
            count = len(self.people["photos"])
            step = 1 if count <= MOST_SCORED_IN_FULL else count // BACKGROUND
            stacked = self._stack(range(0, count, step), size)
            recent = list(self._stacked.items())[1 - KEPT_RESOLUTIONS :]
            self._stacked = {**dict(recent), size: stacked}
        return stacked

    def _stack(self, places: Iterable[int], size: Size | None) -> Stacked:
        fitted = (self.templates[place] for place in places)
        return components.stack([components.coarsened(p, size) if size else p for p in fitted])


class Calibrator(NamedTuple):
    network: bool
    regressions: bool
    people: int

    def fuse(self, face: Comparison) -> FusedScores:
        return fusions()[fusion_name(self.network, self.regressions, face.tiny)].weigh(face.scores)

    def calibrate(self, faces: list[Comparison]) -> Array:
        rows = []
        for face in faces:
            fused = self.fuse(face).scores[0]
            rows.append(fused.min() + face.cosines - face.cosines[face.shortlist].min())
            rows[-1][face.shortlist] = fused
        return np.array(rows)

    def components(self, faces: list[Comparison], people: list[str]) -> list[ComponentView]:
        _, names, (best,), (z_scores,), (weights,) = self.fuse(faces[0])
        rows = zip(names, faces[0].shortlist[best], z_scores, weights / weights.sum(), strict=True)
        return [ComponentView(name, people[p], float(z), float(w)) for name, p, z, w in rows]

    def threshold(self, fpir: float) -> float:
        names = (fusion_name(self.network, self.regressions, tiny) for tiny in (False, True))
        return max(fusions()[name].tail.threshold(fpir, self.people) for name in names)
