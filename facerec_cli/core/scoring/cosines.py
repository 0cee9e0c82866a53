"""Calibrate a network's cosines: say how rarely an impostor would reach each of them.

A probe is summarised as one centroid, and a person as one or a few. Impostors' cosines between
centroids follow a normal curve of fixed width. A score, in nats, is the rarity of a cosine under
that curve. All the work is in finding the curve's centre:

1. The profile's impostor model gives a centre for each pair, from the quality of its two faces.
2. A search pools these over the gallery, and raises them for a probe that resembles everyone.
3. A floor holds the centre up for clear faces, because relatives are not random impostors.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..linalg import unit
from ..vision.profile import Profile
from .decision import USUAL_FMR, USUAL_FPIR

MAX_EXTRA = 8  # centroids that one person may have besides their mean
UNCLEAR_SPAN = 0.2  # an embedding this much shorter than usual counts as wholly unclear
COHORT_PRIOR = 10  # how many enrolled people the profile's usual cosine is worth
# How far the centre rises for two faces of a population that the profile has not seen. A slope of 1
# would give the mean of such impostors, but their tail is wider too.
POPULATION_SLOPE = 1.5
# The sharpness of the soft maximum that pools the centres, in nats for each deviation. The tail
# itself has 3.5, but one face's traits are noisy.
POOLING = 2.0
HOUSEHOLD = 10  # people; in a larger gallery the floor is lower
HOUSEHOLD_EASING = 0.7  # the floor falls by this many deviations times log(people / HOUSEHOLD)


def nats_of(z: Array) -> Array:
    """Return minus the log of the share of a normal curve that lies above `z` deviations."""
    # The grid is evenly spaced, so indexing it is faster than the search that `np.interp` makes.
    grid, nats = _tabulate_normal_tail()
    steps = np.clip((z - grid[0]) * ((len(grid) - 1) / (grid[-1] - grid[0])), 0, len(grid) - 1)
    below = np.fmin(steps, len(grid) - 2).astype(np.intp)
    return nats.take(below) + (steps - below) * np.diff(nats).take(below)


def deviations_of(nats: Array) -> Array:
    """Convert nats back to standard deviations of a normal curve."""
    return np.interp(nats, *_tabulate_normal_tail()[::-1])


@cache
def _tabulate_normal_tail() -> tuple[Array, Array]:
    """Return a grid of deviations and their nats. SciPy has this function, but is slow to load."""
    z = np.linspace(-7, 37, 881)
    return z, -np.log([math.erfc(value / math.sqrt(2)) / 2 for value in z])


class Centroids(NamedTuple):
    """Whitened unit vectors, with the two traits that predict how high impostors score on them."""

    vectors: Array  # centroids x width
    lengths: Array  # the mean length of each centroid's embeddings, which measures their quality
    typicality: Array  # the share of those embeddings that whitening removed, as many faces have it

    @classmethod
    def of_faces(cls, embeddings: Array, profile: Profile) -> Centroids:
        """Make one centroid for each row of faces x width `embeddings`."""
        whitened = profile.whitened(embeddings)
        kept = np.linalg.norm(whitened, axis=1)
        return cls(unit(whitened), np.linalg.norm(embeddings.astype(float), axis=1), 1 - kept)

    @classmethod
    def joined(cls, parts: Sequence[Centroids]) -> Centroids:
        """Concatenate several sets of centroids."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def pick(self, which: Array | slice) -> Centroids:
        """Select some of the centroids by indices, a mask or a slice."""
        return Centroids(*(array[which] for array in self))

    def mean(self) -> Centroids:
        """Merge these centroids into one, in which clear faces weigh more."""
        vector = unit(self.lengths**2 @ self.vectors)[None]
        return Centroids(vector, *(x.mean(keepdims=True) for x in (self.lengths, self.typicality)))

    def unclear(self, profile: Profile) -> Array:
        """Rate each centroid by its length, from 0 for a good face to 1 for a poor one."""
        return np.clip((1 - self.lengths / profile.usual_length) / UNCLEAR_SPAN, 0, 1)


def person_centroids(faces: Centroids, forced: Array, profile: Profile) -> Centroids:
    """Return a person's mean, then an extra centroid for each age or pose that it matches badly.

    An extra centroid takes two similar faces, so that a single misfiled photo gets none. A face
    that the mask `forced` marks gets one even alone, because the user insists on it.
    """
    centroids, vectors = [faces.mean()], faces.vectors
    best_cosine = vectors @ centroids[0].vectors[0]  # of each face, with any centroid so far
    for face in np.lexsort((best_cosine, ~forced))[: 8 * MAX_EXTRA]:  # forced, then worst, first
        if best_cosine[face] >= (1 - 1e-3 if forced[face] else profile.one_person):
            continue
        limit = profile.one_person if forced[face] else profile.same_person
        similar = vectors @ vectors[face] >= limit
        if (similar.sum() > 1 or forced[face]) and len(centroids) <= MAX_EXTRA:
            centroids.append(faces.pick(similar).mean())
            best_cosine = np.maximum(best_cosine, vectors @ centroids[-1].vectors[0])
            best_cosine[similar] = 1
    return Centroids.joined(centroids)


def trait_terms(probes: Centroids, people: Centroids, profile: Profile) -> list[Array]:
    """Return a probes x people array for each trait of an `ImpostorModel`, in its order."""
    probe, person = probes.unclear(profile)[:, None], people.unclear(profile)
    return [probes.typicality[:, None] + people.typicality, probe + person, probe * person]


def population_shift(probes: Centroids, people: Centroids, profile: Profile) -> Array:
    """Estimate how much each cosine owes to both faces resembling one of the profile's mean faces.

    A network that has seen few children takes them for each other, and a profile that was fitted
    on adults cannot show that. The shipped profile has seen children, and has no mean faces.
    """
    if profile.shortfall or not profile.mean_faces.size:
        return np.zeros((1, 1))
    means = profile.vectors(profile.mean_faces)
    probe, person = ((each.vectors @ means.T).max(axis=1, initial=0) for each in (probes, people))
    return POPULATION_SLOPE * probe[:, None] * person


def impostor_means(probes: Centroids, people: Centroids, profile: Profile) -> Array:
    """Return the centre of the impostors' curve for each pair, as probes x people."""
    _, mean, *slopes = profile.impostors
    terms = trait_terms(probes, people, profile)
    traits = (slope * term for slope, term in zip(slopes, terms, strict=True))
    return mean + sum(traits, population_shift(probes, people, profile))


def pair_scores(first: Array, second: Array, profile: Profile) -> Array:
    """Score each of the `first` embeddings against each of the `second`, in nats.

    A false match rate f takes a threshold of -log f. At the usual rate, two good faces must reach
    the profile's `same_person`: sharp portraits from one camera resemble each other more than the
    impostor model expects, and a pair has no gallery that could reveal this.
    """
    a, b = (Centroids.of_faces(embeddings, profile) for embeddings in (first, second))
    floors = profile.same_person * _joint_quality(a, b, profile.usual_length)
    centres = np.maximum(impostor_means(a, b, profile), floors - _excess_at(USUAL_FMR, profile))
    return nats_of((a.vectors @ b.vectors.T - centres) / profile.impostors.deviation)


def _joint_quality(probes: Centroids, people: Centroids, full_length: float) -> Array:
    """Return a factor for each pair, which falls below 1 as either embedding gets shorter."""
    probe, person = (np.minimum(each.lengths / full_length, 1) for each in (probes, people))
    return probe[:, None] * person


def _excess_at(rate: float, profile: Profile) -> float:
    """Return how far above the curve's centre a cosine lies that this share of impostors reach."""
    return float(profile.impostors.deviation * deviations_of(np.array(-math.log(rate))))


class Cosines(NamedTuple):
    """The raw scores of some probes against a gallery."""

    probes: Centroids
    means: Array  # probes x people
    extras: Array  # probes x extra centroids


class CosineScorer(NamedTuple):
    """Scores probes against a gallery: everyone's mean, and the extra centroids that some have."""

    profile: Profile
    means: Centroids
    extras: Centroids
    owners: Array  # for each extra centroid, the index of its person

    def compare(self, embeddings: Array) -> Cosines:
        """Compute the cosines of faces x width `embeddings` with every centroid."""
        probes = Centroids.of_faces(embeddings, self.profile)
        return Cosines(probes, *(probes.vectors @ c.vectors.T for c in (self.means, self.extras)))

    def calibrate(self, raw: Cosines) -> Array:
        """Convert cosines to probes x people scores, in nats."""
        centroids = self._centroids()
        floors = self._household_floors(raw.probes, centroids) - self._usual_excess()
        return self._score_people(raw, np.maximum(self._stranger_centres(raw, centroids), floors))

    def pairwise_deviations(self, raw: Cosines) -> Array:
        """Return probes x people deviations above impostors, without the pooling and the floor."""
        centres = impostor_means(raw.probes, self._centroids(), self.profile)
        return deviations_of(self._score_people(raw, centres))

    def threshold(self, fpir: float) -> float:
        """Return the score that a share `fpir` of strangers reach against anyone in the gallery."""
        return math.inf if self.profile.shortfall else math.log(len(self.means.lengths) / fpir)

    def required_cosines(self, raw: Cosines, person: int) -> tuple[float, float]:
        """Return the cosines at which the first probe rules out strangers, and relatives, at 1%."""
        strangers = self._stranger_centres(raw, self._centroids())[0, person] + self._usual_excess()
        return float(strangers), float(self._household_floors(raw.probes, self.means)[0, person])

    def _centroids(self) -> Centroids:
        """Return everyone's mean, followed by the extra centroids."""
        return Centroids.joined([self.means, self.extras]) if len(self.owners) else self.means

    def _stranger_centres(self, raw: Cosines, centroids: Centroids) -> Array:
        """Return probes x centroids: the centre for a stranger who is searched in this gallery."""
        profile, people = self.profile, len(self.means.lengths)
        centres = impostor_means(raw.probes, centroids, profile)
        population = population_shift(raw.probes, centroids, profile)  # too rough to pool

        # A soft maximum over the gallery spends the allowed false names on the people whom a
        # stranger could be taken for. It also keeps a probe's scores in the order of its cosines.
        slope = POOLING / profile.impostors.deviation
        scaled = slope * (centres - population)
        highest = scaled.max(axis=1, keepdims=True)
        pooled = (highest + np.log(np.exp(scaled - highest).mean(axis=1, keepdims=True))) / slope

        # A probe that resembles all the other people belongs to a population that the profile has
        # not seen. This never lowers the centre: among adults, any child would stand out as a
        # match for the one enrolled child.
        excess = raw.means - np.maximum(centres[:, :people], profile.usual_cosine)
        others = excess.sum(axis=1, keepdims=True) - excess
        cohort = np.maximum(others / (people - 1 + COHORT_PRIOR), 0)
        return pooled + population + np.hstack([cohort, cohort[:, self.owners]])

    def _household_floors(self, probes: Centroids, centroids: Centroids) -> Array:
        """Return probes x centroids: the cosine below which a face may as well be a relative's."""
        easing = HOUSEHOLD_EASING * max(0.0, math.log(len(self.means.lengths) / HOUSEHOLD))
        floor = self.profile.household_floor - easing * self.profile.impostors.deviation
        return floor * _joint_quality(probes, centroids, self.profile.clear_length)

    def _usual_excess(self) -> float:
        """Return how far above the curve's centre the threshold for an FPIR of 1% lies."""
        return _excess_at(USUAL_FPIR / len(self.means.lengths), self.profile)

    def _score_people(self, raw: Cosines, centres: Array) -> Array:
        """Give each person the nats of their best centroid, from probes x centroids `centres`."""
        cosines = np.hstack([raw.means, raw.extras])
        nats = nats_of((cosines - centres) / self.profile.impostors.deviation)
        scores, extras = np.hsplit(nats, [len(self.means.lengths)])
        if len(self.owners):
            # Each extra centroid is another chance for an impostor, so its cosine must be rarer.
            extras -= np.log(2 * np.bincount(self.owners)[self.owners])
            extras[self._mislabelled_extras(raw)] = 0
            np.maximum.at(scores.T, self.owners, extras.T)
        return scores

    def _mislabelled_extras(self, raw: Cosines) -> Array:
        """Mark, as probes x extras, the extra centroids that show the probe's closest person.

        A face of Dad that is labelled Gran gives Gran a centroid that all Dad's photos match, and
        they would be too close to call. Such a centroid counts only for a probe that is clearly
        closer to it than to Dad's mean, in case the label was the user's correction.
        """
        closest = raw.means.argmax(axis=1)
        with_closest = self.means.vectors[closest] @ self.extras.vectors.T
        with_owner = np.vecdot(self.extras.vectors, self.means.vectors[self.owners])
        shows_closest = with_closest > np.maximum(with_owner, self.profile.looks_like)
        lead = raw.extras - raw.means.max(axis=1, keepdims=True)
        return (
            shows_closest
            & (lead < self.profile.impostors.deviation)
            & (closest[:, None] != self.owners)
        )
