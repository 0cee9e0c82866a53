"""A network's profile: every constant on the scale of its embeddings."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..linalg import unit


@dataclass(frozen=True, eq=False)
class Profile:
    """What is known about one network's embeddings. All but the lengths are cosines."""

    digest: str  # of all the rest
    nuisance: Array  # directions x width: the ways in which bad images look alike, to be damped
    impostor_prior: list[float]
    doubtful_length: float  # a shorter embedding is worth another view
    clear_length: float  # shorter embeddings look alike whoever they show
    same_person: float  # two photos of different people seldom reach it
    different_people: float  # a photo seldom fails to reach it with its person's others
    looks_like: float  # between a misfiled photo and the person whom it shows
    one_person: float  # between the mean embeddings of one person under two names
    unrelated: float  # between someone's only two photos, if one is misfiled
    same_group: float  # between two groups' faces on average, for them to be one person
    same_track: float  # between one person's embeddings in nearby frames of a video

    @classmethod
    def shipped(cls, name: str) -> "Profile":
        content = Path(__file__).with_name("profiles").joinpath(f"{name}.json").read_bytes()
        constants = json.loads(content)
        constants["nuisance"] = np.array(constants["nuisance"], np.float32)
        return cls(hashlib.sha256(content).hexdigest(), **constants)

    def mean_embedding(self, embeddings: Array) -> tuple[Array, Array]:
        """One unit vector for faces x width `embeddings` of one person, and their quality.

        That is their length, and the share of it that damping takes.
        """
        kept = embeddings - embeddings @ self.nuisance.T @ self.nuisance
        mean, length = kept.mean(axis=0), np.linalg.norm(kept, axis=1).mean()
        lost = 1 - np.linalg.norm(mean) / np.linalg.norm(embeddings.mean(axis=0))
        return mean / np.linalg.norm(mean), np.array([length, lost], np.float32)

    def vectors(self, embeddings: Array) -> Array:
        """Faces x width: unit vectors, whose dot products are the cosines meant above."""
        return unit(embeddings)

    def outliers(self, embeddings: Array) -> Array:
        """Which of one person's faces x width `embeddings` look like someone else than the rest."""
        x = self.vectors(embeddings)
        if len(x) < 3:
            return np.zeros(len(x), bool)
        rest = x.sum(axis=0) - x
        agreement = (np.vecdot(rest, rest) - (len(x) - 1)) / ((len(x) - 1) * (len(x) - 2))
        return (np.vecdot(x, unit(rest)) < self.different_people) & (agreement > self.same_person)
