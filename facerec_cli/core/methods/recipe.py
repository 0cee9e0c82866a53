"""A method as features, an optional projection and a classifier."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import partial

import numpy as np

from ..arrays import Array, Arrays, nest, part_of
from ..errors import UnfitError, counted
from ..parallel.threads import Workers, batched
from ..scoring.calibration import CohortCalibrator
from ..scoring.normalisation import FEWEST_TO_COMPARE, ImpostorPrior
from ..vision.alignment import Alignment
from ..vision.sample import FaceSample
from .base import FittedMethod, Gallery, State
from .classifiers.centre import MeanCosine
from .stages import Classifier, Features, Projection, Stage

CALIBRATION_FACES = 128
MOST_VALUES = 250_000_000  # features of the whole gallery: a gigabyte


def settings_of(stage: Stage) -> dict[str, object]:
    return {f.name: getattr(stage, f.name) for f in fields(stage) if f.metadata}


@dataclass(frozen=True)
class Recipe:
    """A `Method` made of stages. `name` is what records call it."""

    name: str
    features: Features
    classifier: Classifier
    projection: Projection | None = None
    # As a SPEC spells them. `replace` forgets it, so a changed recipe never has a stored SPEC.
    stage_names: str = field(default="", init=False)
    fits_people_apart = False

    def __post_init__(self) -> None:
        if self.projection and self.classifier.regresses:
            object.__setattr__(self, "projection", self.projection.for_regression())

    @property
    def stages(self) -> list[Stage]:
        return [stage for stage in (self.features, self.projection, self.classifier) if stage]

    @property
    def uses_network(self) -> bool:
        return self.features.uses_network

    needs_network = uses_network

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

    def fit(self, gallery: Gallery, workers: Workers, earlier: State | None = None) -> State:
        self.check(gallery.photos)
        learned = self.features.fit(gallery)

        def describe(person: int) -> Array:
            album = self.features.album(learned, gallery, person)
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
        scores, own = self._score_as_strangers(fitted, albums, workers)
        photos = np.minimum([len(album) for album in albums], 16)
        calibration = CohortCalibrator.fit(scores, own, photos, self._prior(gallery))
        return State(
            nest(features=learned, projection=projected, classifier=fitted, calibration=calibration)
        )

    def load(self, gallery: Gallery, state: State) -> FittedMethod[Array]:
        margin = sum(stage.threshold_margin for stage in self.stages)
        calibrator = CohortCalibrator(
            part_of(state.arrays, "calibration"), self._prior(gallery), margin
        )
        compare = partial(self._compare, state.arrays, gallery.alignment)
        return FittedMethod(compare, calibrator.calibrate, calibrator.threshold)

    def _compare(self, state: Arrays, alignment: Alignment, faces: Sequence[FaceSample]) -> Array:
        x = self.features.extract(part_of(state, "features"), faces, alignment)
        if self.projection:
            x = self.projection.apply(part_of(state, "projection"), x)
        return self.classifier.score(part_of(state, "classifier"), x)

    def _prior(self, gallery: Gallery) -> ImpostorPrior | None:
        """What strangers score is known beforehand only for the network's own cosines."""
        plain = self.uses_network and not self.projection and type(self.classifier) is MeanCosine
        return ImpostorPrior(*gallery.profile.impostor_prior) if plain and gallery.profile else None

    def _score_as_strangers(
        self, fitted: Arrays, albums: list[Array], workers: Workers
    ) -> tuple[Array, Array]:
        """Some gallery faces' scores with their own person left out, and who that is."""
        if len(albums) < FEWEST_TO_COMPARE:
            return np.zeros((0, len(albums))), np.zeros(0, int)
        # One photo of each person in turn, in an order that owes nothing to their names.
        order = sorted(range(len(albums)), key=lambda p: np.round(albums[p][0].sum(), 2))
        order = order[:: math.ceil(len(order) / CALIBRATION_FACES)]
        turns = range(CALIBRATION_FACES // len(order))
        picks = [(p, turn) for turn in turns for p in order if turn < len(albums[p])]

        def search(batch: list[tuple[int, int]]) -> Array:
            x = np.array([albums[person][turn] for person, turn in batch])
            return self.classifier.score_as_strangers(fitted, x, np.array(batch)[:, 0])

        return np.concatenate(list(workers.map(search, batched(picks, 32)))), np.array(picks)[:, 0]
