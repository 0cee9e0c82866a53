"""Describe one network's embeddings: how to whiten them, and how different people score.

A network's plain cosine means different things in different populations: children resemble each
other in it. So embeddings are whitened, which damps the directions that many faces share, and all
cosines here are between whitened unit vectors. `scoring/profiling.py` fits a profile.
"""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..linalg import unit

SHIPPED = Path(__file__).with_name("profiles")
ARRAYS = ("average", "whitening", "mean_faces")


def whiten(embeddings: Array, average: Array, whitening: Array) -> Array:
    """Scale embeddings to unit length, centre them, and apply the whitening if there is one."""
    centred = unit(embeddings.astype(float)) - average
    return centred @ whitening if whitening.size else centred


class ImpostorModel(NamedTuple):
    """The normal curve that fits the upper tail of the cosines between different people.

    Its mean is `mean`, plus each further field times that trait of the two faces.
    """

    deviation: float
    mean: float
    typical: float = 0.0  # for each face: how much of it is common to many faces
    unclear: float = 0.0  # for each face: how short its embedding is, from 0 to 1
    both_unclear: float = 0.0  # their product: faces with the same flaw look alike


@dataclass(frozen=True, eq=False)
class Profile:
    """What is known about one network's embeddings."""

    average: Array  # width: the mean unit embedding
    whitening: Array  # width x width; empty if it was fitted on too few people for that
    usual_length: float  # the length of a good face's embedding
    doubtful_length: float  # a shorter embedding gets a second view; 0 if length does not tell
    usual_cosine: float  # the mean cosine between two different people
    impostors: ImpostorModel
    fitted_on: str  # a description of the data, for `facerec info`
    shortfall: str = ""  # why it cannot tell a stranger, if it was fitted on too little
    # Faces x width: the embeddings of the mean faces of populations that the fit may not have seen.
    mean_faces: Array = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def shipped(cls, name: str) -> Profile:
        """Load the profile that comes with the package for the network of this name."""
        return cls.from_dict(json.loads((SHIPPED / f"{name}.json").read_bytes()))

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Profile:
        """Build a profile from what `to_dict` returned."""
        typed: dict[str, Any] = {k: np.array(fields[k], float) for k in ARRAYS if k in fields}
        typed["impostors"] = ImpostorModel(**fields["impostors"])
        return cls(**fields | typed)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as plain values that can be written as JSON."""
        arrays = {name: getattr(self, name).tolist() for name in ARRAYS}
        return asdict(self) | arrays | {"impostors": self.impostors._asdict()}

    @cached_property
    def digest(self) -> str:
        """Hash every number, so that a model can tell when it was fitted with another profile."""
        numbers = [self.usual_length, self.doubtful_length, self.usual_cosine, *self.impostors]
        content = np.concatenate([numbers, *(getattr(self, name).ravel() for name in ARRAYS)])
        return hashlib.sha256(content.astype("<f8").tobytes()).hexdigest()

    def cosine_at(self, deviations: float) -> float:
        """Return the mean impostor cosine plus this many impostor standard deviations."""
        return self.usual_cosine + deviations * self.impostors.deviation

    @property
    def clear_length(self) -> float:
        """Return the least embedding norm of a good-quality face: 85% of the usual norm.

        A face with a shorter embedding scores low even against its own person.
        """
        return 0.85 * self.usual_length

    # The cut-offs below are cosines. They are set in deviations, so that they suit any network.

    @property
    def unrelated(self) -> float:
        """Return the cosine below which a person's only two photos probably show two people."""
        return self.cosine_at(1.2)

    @property
    def different_people(self) -> float:
        """Return the cosine below which a photo probably does not show its labelled person.

        A photo nearly always reaches this with the mean of its person's other photos.
        """
        return self.cosine_at(2.2)

    @property
    def same_person(self) -> float:
        """Return the cosine from which two photos probably show one person.

        Photos of two different people seldom reach it.
        """
        return self.cosine_at(3.5)

    @property
    def household_floor(self) -> float:
        """Return the least cosine for a match in a small gallery, whose people may be related.

        A good-quality face seldom reaches it with an enrolled relative.
        """
        return self.cosine_at(3.8)

    @property
    def looks_like(self) -> float:
        """Return the cosine at which a photo plainly shows a person, whatever its label says."""
        return self.cosine_at(4.3)

    @property
    def one_person(self) -> float:
        """Return the cosine at which two mean embeddings are one person's, and not lookalikes'."""
        return self.cosine_at(6.2)

    def whitened(self, embeddings: Array) -> Array:
        """Whiten faces x width `embeddings`. A face that is like many others comes out short."""
        return whiten(embeddings, self.average, self.whitening)

    def vectors(self, embeddings: Array) -> Array:
        """Return whitened unit vectors, whose dot products are the cosines that scores use."""
        return unit(self.whitened(embeddings))

    def outliers(self, embeddings: Array) -> Array:
        """Mark which of one person's faces x width `embeddings` show someone other than the rest.

        A photo from another age or angle is also unlike most of the rest. It is not an outlier if
        similar photos link it to them, or if there are so many like it that they must be intended.
        """
        vectors = self.vectors(embeddings)
        count = len(vectors)
        if count < 3:
            return np.zeros(count, bool)
        others = vectors.sum(axis=0) - vectors
        # The mean cosine among the other faces. Only faces that agree can outvote one.
        agreement = (np.vecdot(others, others) - (count - 1)) / ((count - 1) * (count - 2))
        # Of three photos, the two that agree may just be of one age, so the third must be far off.
        limit = self.different_people if count > 3 else self.unrelated
        unlike = (np.vecdot(vectors, unit(others)) < limit) & (agreement > self.household_floor)
        majority, outliers = unit(vectors[~unlike].sum(axis=0)), unlike.copy()
        for face in np.flatnonzero(unlike):
            similar = vectors @ vectors[face] >= self.same_person
            resembles_majority = unit(similar @ vectors) @ majority >= self.different_people
            linked = resembles_majority or (similar & ~unlike).any()
            outliers[face] = not linked and similar.sum() < max(3, count / 10)
        return outliers
