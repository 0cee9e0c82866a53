"""The interface of a method: `fit` learns a state from a gallery, and `load` makes it usable."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from ..arrays import Array, Arrays
from ..parallel.threads import Workers
from ..vision.alignment import Alignment
from ..vision.profile import Profile
from ..vision.sample import FaceSample

# Raise this whenever a method learns something else. States of other versions are fitted again.
STATE_VERSION = 3


class Gallery(NamedTuple):
    """The enrolled people. A person's index in `people` is their column in every score matrix."""

    people: list[str]
    photos: list[int]  # the number of photos of each person
    faces_of: Callable[[int], list[FaceSample]]  # returns the faces of the person at an index
    alignment: Alignment
    profile: Profile | None = None  # of the network that embedded the faces, if there is one

    def album(self, person: int) -> list[FaceSample]:
        """Call `faces_of`. Features that users wrote for version 0.2.0 know it by this name."""
        return self.faces_of(person)


class Templates(Protocol):
    """Each person's own arrays, by index. They may be kept on disk, or in a plain dictionary."""

    def __getitem__(self, index: int, /) -> Arrays: ...

    def __setitem__(self, index: int, arrays: Arrays, /) -> None: ...


@dataclass
class State:
    """What a method learned, as plain arrays that the model stores without knowing the method."""

    arrays: Arrays = field(default_factory=dict)
    templates: Templates = field(default_factory=dict[int, Arrays])
    # Set on an earlier state: maps each unchanged person's index to their old row in `arrays`.
    unchanged: dict[int, int] = field(default_factory=dict)


class ComponentContribution(NamedTuple):
    """One component's contribution to the fused score of a face."""

    component: str
    best_person: str  # according to this component alone
    nats: float  # what it adds to the score of the fusion's best person
    remark: str = ""


def no_components(raw: object, people: list[str]) -> list[ComponentContribution]:
    """List no components, for a method that is not a fusion."""
    return []


@dataclass(frozen=True)
class FittedMethod[Raw]:
    """A method that is ready to score faces against one gallery."""

    compare: Callable[[Sequence[FaceSample]], Raw]  # turns faces into raw scores
    calibrate: Callable[[Raw], Array]  # turns raw scores into nats, as faces x people
    threshold: Callable[[float], float]  # for an FPIR; infinite if strangers cannot be told apart
    components: Callable[[Raw, list[str]], list[ComponentContribution]] = (
        no_components  # of one face
    )
    reads_pixels: bool = True  # an index keeps the faces' pixels only for a method that reads them
    caveat: str = ""  # why few people will be named, as a sentence without the method's name
    stages: Sequence[tuple[Any, Any]] = ()  # pairs of features and classifier, to explain a match

    def score(self, faces: Sequence[FaceSample]) -> Array:
        """Return faces x people scores, in nats: an impostor exceeds s about once in eˢ times."""
        return self.calibrate(self.compare(faces))


class Method(Protocol):
    """A way to compare faces. It holds its settings, and never what it has learned."""

    @property
    def name(self) -> str:
        """Return the name as the user wrote it."""

    @property
    def spec(self) -> str:
        """Return the SPEC with every setting spelled out. A model stores the state under it."""

    @property
    def uses_network(self) -> bool:
        """Say whether the method uses embeddings when they are available."""

    @property
    def needs_network(self) -> bool:
        """Say whether the method cannot work without embeddings."""

    @property
    def is_incremental(self) -> bool:
        """Say whether `fit` can reuse part of an earlier state."""

    def check(self, photos: Sequence[int]) -> None:
        """Raise `UnfitError` if people with these numbers of photos do not suit the method."""

    def fit(self, gallery: Gallery, workers: Workers, earlier: State | None = None) -> State:
        """Learn from the gallery. If there is an `earlier` state, write into its templates."""

    def load(self, gallery: Gallery, state: State) -> FittedMethod[Any]:
        """Prepare a fitted state for scoring, without reading the gallery's faces."""
