"""The default method. On photos it is the network alone; on crops three regressions join it.

The fusion of those four components is fitted on studio crops, where the regressions confirm a true
match. On crops of everyday photos they cannot, as pose and light differ too much. So a person's
score is the higher of the fused score and the network's own. The network's is discounted where it
names strangers too often.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, Arrays, Size, nest, part_of
from ..parallel.threads import Workers
from ..scoring.cosines import HOUSEHOLD
from ..vision.alignment import Alignment
from ..vision.profile import Profile
from ..vision.sample import CERTAIN, FaceSample, embeddings_of
from . import network
from .base import ComponentContribution, FittedMethod, Gallery, State

# A search of photos needs none of these, and starts sooner without them.
lazy from ..scoring import fusion
lazy from ..scoring.fusion import ComponentScores
lazy from . import components
lazy from .components import Stacked

MAX_FITTED_FACES = 128  # of one person; more would only cost memory
MOST_SCORED_IN_FULL = 1_000  # up to this many people, the regressions score them all
SHORTLIST = 24  # in a larger gallery, they score this many of the closest people
BACKGROUND = 64  # and this many others, who stand for the rest of the gallery
CACHED_RESOLUTIONS = 6
# Nats added to the threshold on photos, where any face stands out among those of another source.
PHOTO_MARGIN = 4.0


@dataclass(frozen=True)
class Auto:
    """The default `Method`. Its arrays hold centroids and traits, and its templates subspaces."""

    name = spec = "auto"
    uses_network, needs_network, is_incremental = True, False, True

    def check(self, photos: Sequence[int]) -> None:
        """Accept any gallery."""

    def fit(self, gallery: Gallery, workers: Workers, earlier: State | None = None) -> State:
        """Fit the people who have changed since the `earlier` state, and keep the others."""
        old, everyone = earlier or State(), range(len(gallery.people))
        arrays = network.fit(gallery, workers, old).arrays if gallery.profile else {}
        changed = [person for person in everyone if person not in old.unchanged]
        if not _uses_regressions(gallery):
            for person in changed:
                old.templates[person] = {}  # the gallery may have been one of crops
            return State(arrays)
        old_traits = part_of(old.arrays, "people")
        traits = {
            person: {name: values[row] for name, values in old_traits.items()}
            for person, row in old.unchanged.items()
        }
        fits = workers.map(lambda person: _fit_person(gallery, person), changed)
        fits_shown = workers.progress(fits, "Fitting subspaces", len(changed))
        for person, fit in zip(changed, fits_shown, strict=True):
            traits[person], old.templates[person] = fit
        people = {name: np.array([traits[p][name] for p in everyone]) for name in traits.get(0, ())}
        return State(arrays | nest(people=people), old.templates)

    def load(self, gallery: Gallery, state: State) -> FittedMethod[Any]:
        """Make the method ready to score faces, from the state that `fit` returned."""
        if not _uses_regressions(gallery):
            return network.load(gallery, state)
        fused = Fused(gallery, state)
        caveat = gallery.profile.shortfall if gallery.profile else ""
        return FittedMethod(
            fused.compare,
            fused.calibrate,
            fused.threshold,
            fused.components,
            caveat=caveat,
            stages=list(components.COMPONENTS.values()),
        )


def unit_vector(face: FaceSample, alignment: Alignment, profile: Profile | None) -> Array:
    """Describe a face for comparison with another: by the network, or else by its gradients."""
    if profile:
        return profile.vectors(embeddings_of([face]))[0]
    return components.mean_gradients(components.portraits([face], alignment))


def _uses_regressions(gallery: Gallery) -> bool:
    """Tell whether the regressions run. On ordinary photos they add nothing to a network."""
    return gallery.alignment.crops or not gallery.profile


def _fit_person(gallery: Gallery, person: int) -> tuple[Arrays, Arrays]:
    """Return a person's traits, which stay in memory, and their template, which may not."""
    faces = network.counted_faces(gallery.faces_of(person), gallery.profile)
    sample = faces[:: math.ceil(len(faces) / MAX_FITTED_FACES)]
    portraits = components.portraits(sample, gallery.alignment)
    traits = {
        **components.image_traits(portraits),
        "photos": np.array(min(len(faces), components.RANK)),
    }
    if gallery.profile:
        traits["uniformity"] = fusion.uniformity(embeddings_of(sample), gallery.profile)
    else:
        traits["gradients"] = components.mean_gradients(portraits)
    return traits, components.fit_person(portraits)


class Comparison(NamedTuple):
    """One face's raw scores."""

    scores: ComponentScores  # for the people in `shortlist`
    shortlist: Array  # their indices in the gallery
    rough: Array  # a cheap score for everyone, by which the shortlist was chosen
    floor: Array | float  # for the shortlist: the network's own nats, after the discount
    ceiling: Array | float  # for everyone: the network's own nats, if the probe may be a relative


class Fused:
    """Compares faces with one gallery, and calibrates the scores."""

    def __init__(self, gallery: Gallery, state: State) -> None:
        self._alignment, self._count = gallery.alignment, len(gallery.people)
        self._traits, self._templates = part_of(state.arrays, "people"), state.templates
        self._gradients = self._traits.pop("gradients", None)
        self._fusion = fusion.shipped_fusion(bool(gallery.profile))
        self._scorer = network.scorer(gallery.profile, state.arrays) if gallery.profile else None
        if scorer := self._scorer:
            self._traits["unclear"] = fusion.unclear(scorer.means, scorer.profile)
            self._risks = fusion.gallery_risks(scorer.means, self._traits, scorer.profile)
        self._cohorts: dict[Size | None, Stacked] = {}

    def compare(self, faces: Sequence[FaceSample]) -> list[Comparison]:
        """Compute every component's raw scores for each face."""
        return [self._compare(face) for face in faces]

    def calibrate(self, faces: list[Comparison]) -> Array:
        """Fuse raw scores into faces x people, in nats."""
        rows = []
        for scores, shortlist, rough, floor, ceiling in faces:
            fused = np.maximum(self._fusion.fuse(scores)[0], floor)
            row = fused.min() + rough - rough[shortlist].min()  # the rest keep their order below
            row[shortlist] = fused
            rows.append(np.minimum(row, ceiling))
        return np.array(rows)

    def threshold(self, fpir: float) -> float:
        """Return the score that at most a share `fpir` of strangers reach."""
        if self._scorer and self._scorer.profile.shortfall:
            return math.inf
        margin = 0.0 if self._alignment.crops else PHOTO_MARGIN
        return self._fusion.threshold(fpir, self._count) + margin

    def components(self, faces: list[Comparison], people: list[str]) -> list[ComponentContribution]:
        """Say whom each component prefers for the first face, and what it adds to the score."""
        scores, shortlist, _, floor, _ = faces[0]
        best = self.calibrate(faces)[0, shortlist].argmax()
        parts = {name: float(part[0, best]) for name, part in self._fusion.parts(scores).items()}
        remarks = {}
        if (own := float(np.broadcast_to(floor, shortlist.shape)[best])) > sum(parts.values()):
            parts = dict.fromkeys(parts, 0.0) | {fusion.NETWORK: own}
            remarks[fusion.NETWORK] = "alone, as its own score is above the fused one"
        return [
            ComponentContribution(
                name, people[shortlist[scores.scores[name].argmax()]], nats, remarks.get(name, "")
            )
            for name, nats in parts.items()
            if name != fusion.BIAS
        ]

    def _compare(self, face: FaceSample) -> Comparison:
        """Score one face with every component, against a shortlist if the gallery is large."""
        portrait = components.portraits([face], self._alignment)
        size = components.coarse_size(face, self._alignment)
        traits = components.probe_traits(portrait[0], self._alignment.resolution(face))
        probe = {name: trait.reshape(1) for name, trait in traits.items()}
        if scorer := self._scorer:
            cosines = scorer.compare(embeddings_of([face]))
            rough = scorer.pairwise_deviations(cosines)[0]
            probe["unclear"] = fusion.unclear(cosines.probes, scorer.profile)
        else:
            rough = self._gradients @ components.mean_gradients(portrait)

        shortlist, cohort = np.arange(self._count), None
        scores = components.score(self._cohort(size), portrait)
        if self._count > MOST_SCORED_IN_FULL:
            shortlist = np.argpartition(-rough, SHORTLIST)[:SHORTLIST]
            cohort = {**scores, fusion.NETWORK: rough[None]}
            scores = components.score(self._stack(shortlist.tolist(), size), portrait)
        people = {name: trait[shortlist] for name, trait in self._traits.items()}

        floor: Array | float = -math.inf
        ceiling: Array | float = math.inf
        if scorer:
            scores[fusion.NETWORK], nats = rough[None, shortlist], scorer.calibrate(cosines)[0]
            discount = self._fusion.network_discount(self._risks | fusion.pair_risks(probe, people))
            floor = nats[shortlist] - discount[0]
            is_clear = cosines.probes.lengths[0] >= scorer.profile.clear_length
            if is_clear and face.confidence >= CERTAIN and not size and self._count <= HOUSEHOLD:
                ceiling = nats
        found = fusion.conditions(probe, people, self._count)
        raw = ComponentScores(scores, found, people["photos"], cohort)
        return Comparison(raw, shortlist, rough, floor, ceiling)

    def _cohort(self, size: Size | None) -> Stacked:
        """Return the templates of everyone, or of a large gallery's background, at a resolution."""
        if (stacked := self._cohorts.get(size)) is None:
            step = 1 if self._count <= MOST_SCORED_IN_FULL else self._count // BACKGROUND
            stacked = self._stack(range(0, self._count, step), size)
            recent = list(self._cohorts.items())[1 - CACHED_RESOLUTIONS :]
            self._cohorts = {**dict(recent), size: stacked}
        return stacked

    def _stack(self, people: Iterable[int], size: Size | None) -> Stacked:
        """Stack these people's templates, refitted at the low resolution `size` if there is one."""
        fitted = (self._templates[person] for person in people)
        return components.stack([components.coarsened(p, size) if size else p for p in fitted])
