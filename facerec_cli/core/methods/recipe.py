"""Build a method from features, an optional projection and a classifier."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array, Arrays, nest, part_of
from ..errors import FacerecError, UnfitError, counted
from ..parallel.threads import Workers
from ..scoring.margin import MarginCalibrator, Scorer, score_as_strangers, shipped_tail
from ..vision.alignment import Alignment
from ..vision.sample import FaceSample
from . import network
from .base import FittedMethod, Gallery, State
from .classifiers import MeanCosine
from .features import Embedding
from .stages import Classifier, Features, Projection, Stage

FEW_PEOPLE = 5  # a smaller gallery shows too little about strangers to name many faces
MOST_RANK = 16  # a person with more photos than this fits strangers no better
MOST_VALUES = 250_000_000  # in the samples of the whole gallery, which then take a gigabyte


def settings_of(stage: Stage) -> dict[str, object]:
    """Return the fields of a stage that a SPEC may set, with their values."""
    return {f.name: getattr(stage, f.name) for f in fields(stage) if f.metadata}


@dataclass(frozen=True)
class Recipe:
    """A `Method` that is made of stages. Records and tables show it under `name`."""

    name: str
    features: Features
    classifier: Classifier
    projection: Projection | None = None
    # The stages' names in a SPEC. `dataclasses.replace` resets this, so that an altered recipe
    # is never mistaken for one that a model stores.
    stage_names: str = field(default="", init=False)

    def __post_init__(self) -> None:
        if self.projection and self.classifier.regresses:
            object.__setattr__(self, "projection", self.projection.for_regression())

    @property
    def stages(self) -> list[Stage]:
        """List the stages in the order in which a face passes through them."""
        return [stage for stage in (self.features, self.projection, self.classifier) if stage]

    @property
    def uses_network(self) -> bool:
        """Say whether the features are embeddings. If so, the recipe cannot do without them."""
        return self.features.uses_network

    needs_network = uses_network

    @property
    def is_plain_cosine(self) -> bool:
        """Say whether this is plain `sface`, which the network's profile calibrates."""
        stages = [type(stage) for stage in self.stages]
        return stages == [Embedding, MeanCosine]

    is_incremental = is_plain_cosine  # any other recipe is calibrated on the whole gallery

    @property
    def scores_people_apart(self) -> bool:
        """Say whether leaving one person out leaves the other people's scores unchanged."""
        return not self.projection and self.classifier.fits_people_apart

    @property
    def spec(self) -> str:
        """Spell out every setting, so that the SPEC keeps its meaning if a default changes."""
        names = self.stage_names or "+".join(type(stage).__name__ for stage in self.stages)
        settings = {k: v for stage in self.stages for k, v in settings_of(stage).items()}
        return f"{names}:{','.join(f'{k}={v}' for k, v in settings.items())}".rstrip(":")

    def check(self, photos: Sequence[int]) -> None:
        """Refuse a gallery whose people have these numbers of photos, if a stage cannot take it."""
        for needs in (stage.needs for stage in self.stages):
            if len(photos) < needs.people:
                problem = f"needs at least {counted(needs.people, 'person', 'people')}; add more"
            elif max(photos) < needs.photos:
                problem = f"needs {needs.photos} photos of at least one person; add more"
            elif sum(photos) > needs.most_faces:
                problem = (
                    f"takes at most {needs.most_faces:,} photos, not {sum(photos):,}; use fewer"
                )
            else:
                continue
            raise UnfitError(f"the method {self.name} {problem}, or use the method auto")

    def fit(self, gallery: Gallery, workers: Workers, earlier: State | None = None) -> State:
        """Learn each stage in turn, then measure how the gallery's faces score as strangers."""
        self.check(gallery.photos)
        if self.is_plain_cosine:
            return network.fit(gallery, workers, earlier)
        learned = self.features.fit(gallery)
        example = self.features.extract(learned, gallery.faces_of(0)[:1], gallery.alignment)
        if example.size * sum(gallery.photos) > MOST_VALUES:
            raise UnfitError(f"{self.name} would need over 1 GB here; use a smaller size")
        describe = partial(self.features.gallery_samples, learned, gallery)
        by_person = list(workers.map(describe, range(len(gallery.people))))
        if self.projection and sum(map(len, by_person)) > 2 * self.projection.needs.most_faces:
            raise UnfitError(f"{self.name} has too many samples to project; use shift=0")
        state = self._fit_samples(by_person)
        self._check_scores(self._score_samples(state, example), len(gallery.people))

        def scorer_for(people: list[int]) -> Scorer:
            """Fit to some people. The features stay, as a few filters cannot favour one person."""
            if len(people) == len(by_person):
                return partial(self._score_samples, state)
            self.check([gallery.photos[person] for person in people])
            return partial(self._score_samples, self._fit_samples([by_person[p] for p in people]))

        must_refit = not self.scores_people_apart
        searches = score_as_strangers(by_person, gallery.photos, scorer_for, must_refit, workers)
        photos = np.minimum([len(samples) for samples in by_person], MOST_RANK)
        calibration = MarginCalibrator.fit(searches, photos)
        return State(state | nest(features=learned, calibration=calibration))

    def load(self, gallery: Gallery, state: State) -> FittedMethod[Any]:
        """Prepare the state that `fit` returned for scoring."""
        if self.is_plain_cosine:
            return network.load(gallery, state)
        measured, tail = part_of(state.arrays, "calibration"), shipped_tail()
        width = tail.width(gallery.alignment.crops, self.scores_people_apart, self.stages)
        compare = partial(self._compare, state.arrays, gallery.alignment)
        margin = MarginCalibrator(measured, width, tail.narrowing)
        caveat = self._caveat(gallery, margin)
        stages = [] if self.projection else [(self.features, self.classifier)]
        return FittedMethod(
            compare, margin.calibrate, margin.threshold, caveat=caveat, stages=stages
        )

    def _caveat(self, gallery: Gallery, margin: MarginCalibrator) -> str:
        """Explain why the recipe will name few people in this gallery, or return nothing."""
        if not margin.has_unit:
            return "needs three people to tell a stranger, so every answer is unknown"
        if len(gallery.people) < FEW_PEOPLE:
            return "can seldom tell a stranger from fewer than five people, so it names few"
        if not (gallery.alignment.crops or self.uses_network):
            return "is made for aligned crops, and names few people in photos"
        return ""

    def _fit_samples(self, by_person: list[Array]) -> Arrays:
        """Fit the projection and the classifier."""
        projected: Arrays = {}
        if self.projection:
            projected = self.projection.fit(by_person)
            by_person = [self.projection.apply(projected, samples) for samples in by_person]
        return nest(projection=projected, classifier=self.classifier.fit(by_person))

    def _score_samples(self, state: Arrays, x: Array) -> Array:
        """Project and classify samples, giving raw scores as samples x people."""
        if self.projection:
            x = self.projection.apply(part_of(state, "projection"), x)
        scores = self.classifier.score(part_of(state, "classifier"), x)
        return self.classifier.stabilise(scores.astype(float))

    def _check_scores(self, scores: Array, people: int) -> None:
        """Refuse scores that a user's own stages got wrong, before they are calibrated."""
        if scores.shape != (1, people):
            raise FacerecError(
                f"the method {self.name} gave scores of shape {scores.shape} for 1 probe and "
                f"{people} people; its classifier must return probes x people"
            )
        if not np.isfinite(scores).all():
            raise FacerecError(f"the method {self.name} gave a score that is NaN or infinite")

    def _compare(self, state: Arrays, alignment: Alignment, faces: Sequence[FaceSample]) -> Array:
        """Return raw scores as faces x people."""
        x = self.features.extract(part_of(state, "features"), faces, alignment)
        return self._score_samples(state, x)
