"""A method as features, an optional projection and a classifier; and that method once fitted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ..arrays import Array, Arrays, nest, part_of
from ..errors import UnfitError, counted
from ..parallel.threads import Workers, batched
from ..scoring import calibration
from ..scoring.calibration import GENERAL_THRESHOLDS, ImpostorPrior, ThresholdModel
from ..vision.alignment import Alignment
from ..vision.sample import FaceSample
from .stages import Classifier, Features, Gallery, Projection, Stage

CALIBRATION_FACES = 128
MOST_VALUES = 250_000_000  # features of the whole gallery: a gigabyte


def settings_of(stage: Stage) -> dict[str, object]:
    return {f.name: getattr(stage, f.name) for f in fields(stage) if f.metadata}


@dataclass(frozen=True)
class Recipe:
    name: str
    features: Features
    classifier: Classifier
    projection: Projection | None = None
    stage_names: str = ""  # as a SPEC spells them, where it can
    prior: ImpostorPrior | None = None

    def __post_init__(self) -> None:
        if self.projection and self.classifier.regresses:
            object.__setattr__(self, "projection", self.projection.for_regression())

    @property
    def stages(self) -> list[Stage]:
        return [stage for stage in (self.features, self.projection, self.classifier) if stage]

    @property
    def uses_network(self) -> bool:
        return self.features.uses_network

    @property
    def spec(self) -> str:
        """In full, with every setting, so that it means the same if a default changes."""
        names = self.stage_names or "+".join(type(stage).__name__ for stage in self.stages)
        settings = {k: v for stage in self.stages for k, v in settings_of(stage).items()}
        return f"{names}:{','.join(f'{k}={v}' for k, v in settings.items())}".rstrip(":")

    def check(self, photos: Sequence[int]) -> None:
        """Refuse a gallery with these numbers of photos, before any work."""
        for needs in (stage.needs for stage in self.stages):
            if len(photos) < needs.people:
                lack = f"needs at least {counted(needs.people, 'person', 'people')}; add more"
            elif max(photos) < needs.photos:
                lack = f"needs {needs.photos} photos of at least one person; add more"
            elif sum(photos) > needs.most_faces:
                lack = f"takes at most {needs.most_faces:,} photos, not {sum(photos):,}; use fewer"
            else:
                continue
            raise UnfitError(f"the method {self.name} {lack}, or use the method auto")

    def fit(self, gallery: Gallery, workers: Workers) -> Arrays:
        self.check(gallery.photos)
        learned = self.features.fit(gallery)

        def describe(person: int) -> Array:
            album = self.features.album(learned, gallery.album(person), gallery.alignment)
            if album[0].size * sum(gallery.photos) > MOST_VALUES:
                raise UnfitError(f"{self.name} would need over 1 GB here; use a smaller size")
            return album

        albums = list(workers.map(describe, range(len(gallery.people))))
        projected: Arrays = {}
        if self.projection:
            if sum(map(len, albums)) > 2 * self.projection.needs.most_faces:
                raise UnfitError(f"{self.name} has too many samples to project; use shift=0")
            projected = self.projection.fit(albums)
            albums = [self.projection.apply(projected, album) for album in albums]
        fitted = self.classifier.fit(albums)
        evidence = self._calibrate(fitted, albums, workers)
        return nest(features=learned, projection=projected, classifier=fitted, calibration=evidence)

    def _calibrate(self, fitted: Arrays, albums: list[Array], workers: Workers) -> Arrays:
        """Search for gallery faces with their own person left out."""
        evidence = {"advantage": np.zeros(len(albums)), "tail": np.array(GENERAL_THRESHOLDS)}
        if len(albums) < calibration.FEWEST_TO_COMPARE:
            return evidence
        # One photo of each person in turn, in an order that owes nothing to their names.
        order = sorted(range(len(albums)), key=lambda p: np.round(albums[p][0].sum(), 2))
        order = order[:: math.ceil(len(order) / CALIBRATION_FACES)]
        turns = range(CALIBRATION_FACES // len(order))
        picks = [(p, turn) for turn in turns for p in order if turn < len(albums[p])]

        def search(batch: list[tuple[int, int]]) -> Array:
            x = np.array([albums[person][turn] for person, turn in batch])
            return self.classifier.score_as_strangers(fitted, x, np.array(batch)[:, 0])

        scores = np.concatenate(list(workers.map(search, batched(picks, 32))))
        own = np.array(picks)[:, 0]
        photos = np.minimum([len(album) for album in albums], 16)
        evidence["advantage"] = calibration.sample_count_bias(scores, own, photos)
        strangers = calibration.without_own(scores - evidence["advantage"], own)
        if self.prior or strangers.shape[1] >= calibration.FEWEST_TO_COMPARE:
            tail = calibration.fit_thresholds(calibration.t_norm(strangers, self.prior))
            evidence["tail"] = np.array(tail)
        return evidence


@dataclass(frozen=True)
class FittedRecipe:
    recipe: Recipe
    alignment: Alignment
    state: Arrays

    def raw_scores(self, faces: Sequence[FaceSample]) -> Array:
        recipe = self.recipe
        x = recipe.features.extract(part_of(self.state, "features"), faces, self.alignment)
        if recipe.projection:
            x = recipe.projection.apply(part_of(self.state, "projection"), x)
        return recipe.classifier.score(part_of(self.state, "classifier"), x)

    def score(self, faces: Sequence[FaceSample]) -> Array:
        fair = self.raw_scores(faces) - self.state["calibration.advantage"]
        return calibration.t_norm(fair, self.recipe.prior)

    def threshold(self, fpir: float) -> float:
        people = len(self.state["calibration.advantage"])
        if self.recipe.prior is None and people < calibration.FEWEST_TO_COMPARE:
            return math.inf
        tails = GENERAL_THRESHOLDS, ThresholdModel(*self.state["calibration.tail"].tolist())
        threshold_margin = 1 + sum(stage.threshold_margin for stage in self.recipe.stages)
        return threshold_margin * max(tail.threshold(fpir, people) for tail in tails)
