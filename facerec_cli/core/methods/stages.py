"""The three kinds of stage that a recipe is made of: features, a projection and a classifier.

A stage is a frozen dataclass of settings. Its `fit` returns what it learned as named arrays, which
the model file stores without knowing the stage, and which come back as `state`. A sample is the
array that describes one face. `by_person` holds an array for each person, with their
samples along its first axis.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ..arrays import Array, Arrays, Size
from ..vision.alignment import Alignment
from ..vision.sample import FaceSample
from .base import Gallery


@dataclass(frozen=True)
class Needs:
    """The least and the most that a gallery must hold for a stage to work."""

    people: int = 1
    photos: int = 1  # at least one person must have this many
    most_faces: int = 30_000


def setting(default: Any, low: float, high: float) -> Any:
    """Declare a number or a size that a SPEC may set, between `low` and `high`."""
    return field(default=default, metadata={"range": (low, high)})


def choice(*choices: str) -> Any:
    """Declare a word that a SPEC may set. The first choice is the default."""
    return field(default=choices[0], metadata={"choices": choices})


def image_size(height: int, width: int) -> Any:
    """Declare the size to which faces are reduced, with this default."""
    return setting(Size(height, width), 6, 128)


@dataclass(frozen=True)
class Stage:
    """One step of a recipe."""

    needs: ClassVar[Needs] = Needs()


@dataclass(frozen=True)
class Features(Stage):
    """Turns faces into samples. Override `extract`, and `fit` if there is something to learn."""

    uses_network: ClassVar[bool] = False

    @property
    def is_image(self) -> bool:
        """Say whether a sample is height x width (x channels), as some classifiers need."""
        return False

    def fit(self, gallery: Gallery) -> Arrays:
        """Learn from the gallery. The result must not favour any one person."""
        return {}

    def extract(self, state: Arrays, faces: Sequence[FaceSample], alignment: Alignment) -> Array:
        """Return one float32 sample for each face."""
        raise NotImplementedError

    def gallery_samples(self, state: Arrays, gallery: Gallery, person: int) -> Array:
        """Return the samples that represent an enrolled person, with those of real photos first."""
        return self.extract(state, gallery.faces_of(person), gallery.alignment)

    album = gallery_samples  # its name in version 0.2.0

    def __init_subclass__(cls) -> None:
        """Let a subclass override `gallery_samples`, or call it, by either of its names."""
        if override := vars(cls).get("gallery_samples") or vars(cls).get("album"):
            cls.gallery_samples = cls.album = override  # type: ignore[method-assign]


@dataclass(frozen=True)
class Projection(Stage):
    """Maps samples into another space before they are classified."""

    needs: ClassVar[Needs] = Needs(most_faces=5_000)

    def fit(self, by_person: Sequence[Array]) -> Arrays:
        """Learn the map. It is learned again without some people, to calibrate the recipe."""
        raise NotImplementedError

    def apply(self, state: Arrays, x: Array) -> Array:
        """Project samples. By default the map is linear, and `fit` returns its rows as `axes`."""
        return x.reshape(len(x), -1) @ state["axes"].T

    def for_regression(self) -> Projection:
        """Return this map without centring, which would move people's subspaces off the origin."""
        return self


@dataclass(frozen=True)
class Classifier(Stage):
    """Gives a sample a score for each enrolled person."""

    needs_image: ClassVar[bool] = False  # samples must keep their height and width
    regresses: ClassVar[bool] = True  # a projection before it must not centre the samples
    fits_people_apart: ClassVar[bool] = False  # if so, leaving someone out needs no new fit
    people_axis: ClassVar[int] = 0  # the axis of its arrays that runs over people, if one does

    def fit(self, by_person: Sequence[Array]) -> Arrays:
        """Learn the people from their samples."""
        raise NotImplementedError

    def score(self, state: Arrays, x: Array) -> Array:
        """Return scores as probes x people. Higher is better."""
        raise NotImplementedError

    def stabilise(self, scores: Array) -> Array:
        """Rescale scores, keeping their order, so that strangers' vary equally at any level.

        The log of a distance is already on such a scale, so the default changes nothing.
        """
        return scores
