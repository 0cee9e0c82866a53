"""Fit a network's profile to labelled embeddings.

A population is a set of people of one kind, such as toddlers, each with a faces x width array of
embeddings. Impostors are always drawn from the population of the person they are compared with.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..errors import counted
from ..linalg import unit
from ..vision.profile import ImpostorModel, Profile
from .cosines import Centroids, deviations_of, population_shift, trait_terms

type Population = Mapping[Hashable, Array]  # each person's embeddings

FEWEST_PEOPLE = 12  # with fewer, their pairs say too little about rare impostors
PEOPLE_FOR_TRAITS = 100  # with fewer, the effect of quality on scores is not fitted
PEOPLE_PER_DIMENSION = 0.5  # with fewer, the shrinkage would leave next to no whitening
MAX_PEOPLE, MAX_FACES = 2_000, 16  # used from one population, and from one person
FOLDS = 4
# How often the people are dealt into folds. Among several populations a small one weighs as much as
# any other but gives few pairs each time, so three deals would leave the slopes to chance.
SHUFFLES, SHUFFLES_OF_SEVERAL = 3, 12
# The normal curve is made to match the impostors' tail at this rarity, which is that of the
# threshold for 1% in a gallery of 20.
FITTED_NATS = 7.5
TRAIT_NATS = 5.5  # the traits' slopes are fitted at this rarity; further out, pairs are too few
# Deviations added to a profile from a user's data. A single population's tail is heavier than its
# pairs show, and there are no harder populations in the fit to make up for that.
USER_MARGIN = 0.4
SHRINKAGE = 1.5  # added to each variance, in mean variances, before whitening
WITHIN = 2.0  # the weight of the covariance within a person, added to the total covariance
BETWEEN = 2.5  # the weight of the covariance between the populations' means


def fit_profile(
    populations: Sequence[Population], fitted_on: str, mean_faces: Array | None = None
) -> Profile:
    """Fit the whitening and the impostor model, giving each population the same weight.

    The impostor model is cross-validated: it is fitted on people whom the whitening has not seen.
    A user's data may lack whole populations. For such data, pass the embeddings of the package's
    `mean_faces`, which stand in for those populations. The threshold then also gets a wider margin.
    """
    populations = [_subsample(population) for population in populations]
    people = list(dict.fromkeys(person for population in populations for person in population))
    profile = replace(_fit_whitening(populations), fitted_on=fitted_on)
    least_margin = 0.0
    if mean_faces is not None:
        profile = replace(profile, mean_faces=mean_faces.astype(float).round(5))
        least_margin = USER_MARGIN
    if len(people) < FEWEST_PEOPLE:
        return _without_threshold(profile, len(people))

    trials = _impostor_trials(populations, people, profile.mean_faces)
    cosines, terms, weights = map(np.concatenate, zip(*trials, strict=True))
    weights = weights / weights.sum()
    usual = float(weights @ cosines)
    deviation = math.sqrt(weights @ (cosines - usual) ** 2)
    slopes = np.zeros(terms.shape[1])
    if len(people) >= PEOPLE_FOR_TRAITS:
        slopes = _quantile_slopes(terms, cosines / deviation, weights) * deviation
    explained = terms @ slopes
    tail_offset = float(deviations_of(np.array(FITTED_NATS))) * deviation
    level = np.quantile(
        cosines - explained, 1 - math.exp(-FITTED_NATS), weights=weights, method="inverted_cdf"
    )
    # A few pairs may miss the tail. So the curve lies no lower than the mean of all pairs puts it,
    # and two standard errors are added.
    margin = max(2 * tail_offset / math.sqrt(math.comb(len(people), 2)), least_margin * deviation)
    mean = float(max(level - tail_offset, usual - weights @ explained)) + margin
    model = ImpostorModel(*np.round([deviation, mean, *slopes], 5).tolist())
    return replace(profile, usual_cosine=round(usual, 5), impostors=model)


def profile_of_gallery(embeddings_by_person: Iterable[Array], mean_faces: Array) -> Profile:
    """Fit a profile to the enrolled people alone, for a network that has no other."""
    return fit_profile([dict(enumerate(embeddings_by_person))], "the gallery", mean_faces)


def _subsample(population: Population) -> Population:
    """Limit the people and their faces. The choice ignores names, so renaming changes nothing."""
    people = sorted(population, key=lambda person: population[person][0].tobytes())[:MAX_PEOPLE]
    return {p: population[p][:: math.ceil(len(population[p]) / MAX_FACES)] for p in people}


def _fit_whitening(populations: Sequence[Population]) -> Profile:
    """Return a profile that has its mean and whitening, and a placeholder for the impostors."""
    people = [(faces, 1 / len(each)) for each in populations for faces in each.values()]
    embeddings = np.concatenate([faces for faces, _ in people]).astype(float)
    weights = np.concatenate([np.full(len(faces), share / len(faces)) for faces, share in people])
    weights /= weights.sum()
    x = unit(embeddings)
    average = weights @ x
    usual_length = float(np.quantile(np.linalg.norm(embeddings, axis=1), 0.6))
    centring = Profile(average.round(5), np.zeros(0), usual_length, 0, 0, ImpostorModel(0.1, 0), "")
    if len(people) < PEOPLE_PER_DIMENSION * len(average):
        return centring
    own = np.split(x, np.cumsum([len(faces) for faces, _ in people])[:-1])
    from_own_mean = np.concatenate([faces - faces.mean(axis=0) for faces in own])
    total, within = ((d.T * weights) @ d for d in (x - average, from_own_mean))
    covariance = total / (total.trace() + 1e-12) + WITHIN * within / (within.trace() + 1e-12)
    ends = np.cumsum([sum(map(len, each.values())) for each in populations])[:-1]
    by_population = zip(np.split(weights, ends), np.split(x - average, ends), strict=True)
    shifts = np.array([shares @ offsets / shares.sum() for shares, offsets in by_population])
    covariance += BETWEEN * shifts.T @ shifts / len(shifts)
    variances, axes = np.linalg.eigh(covariance * len(average) / (1 + WITHIN))
    # With few people the variances are mostly chance, and whitening by them would do harm.
    shrinkage = SHRINKAGE * max(1.0, 2 * len(average) / len(people)) ** 2
    whitening = axes / np.sqrt(1 + np.maximum(variances, 0) / shrinkage) @ axes.T
    return replace(centring, whitening=whitening.round(5))


def _without_threshold(profile: Profile, people: int) -> Profile:
    """Return a profile that ranks people by the plain cosine, and says why it names nobody."""
    width = len(profile.average)
    why = (
        f"has only {counted(people, 'person', 'people')} to learn this network's scores from, and "
        f"needs {FEWEST_PEOPLE}, so every answer is unknown; use a profile from `facerec calibrate`"
    )
    return replace(profile, average=np.zeros(width), whitening=np.zeros(0), shortfall=why)


def _impostor_trials(
    populations: Sequence[Population], people: list[Hashable], mean_faces: Array
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield cosines between people left out of the whitening, with trait terms and weights."""
    rng = np.random.default_rng(0)
    for _ in range(SHUFFLES if len(populations) == 1 else SHUFFLES_OF_SEVERAL):
        fold_of = dict(zip(people, rng.permutation(len(people)) % FOLDS, strict=True))
        for fold in range(FOLDS):
            seen = [{p: a for p, a in each.items() if fold_of[p] != fold} for each in populations]
            profile = replace(
                _fit_whitening([each for each in seen if each]), mean_faces=mean_faces
            )
            for population in populations:
                unseen = [faces for person, faces in population.items() if fold_of[person] == fold]
                if len(unseen) > 1:
                    sample = [unseen[n] for n in rng.permutation(len(unseen))[:100]]
                    yield _trials_among(sample, profile, rng)


def _trials_among(
    embeddings_by_person: list[Array], profile: Profile, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Compare each face with every other person, enrolled from one face and from three."""
    faces = [Centroids.of_faces(rng.permutation(own)[:5], profile) for own in embeddings_by_person]
    probes = Centroids.joined(faces)
    owners = np.repeat(range(len(faces)), [len(own.lengths) for own in faces])
    people = Centroids.joined([own.pick(slice(n)).mean() for n in (1, 3) for own in faces])
    others = owners[:, None] != np.tile(range(len(faces)), 2)
    excess = probes.vectors @ people.vectors.T - population_shift(probes, people, profile)
    cosines = excess[others]
    terms = [term[others] for term in trait_terms(probes, people, profile)]
    return cosines, np.column_stack(terms), np.full(len(cosines), 1 / len(cosines))


def _quantile_slopes(terms: Array, y: Array, weights: Array) -> Array:
    """Regress an upper quantile of `y`, whose deviation is 1, on `terms` by gradient descent."""
    x = np.column_stack([np.ones(len(y)), terms - weights @ terms])
    coefficients = np.zeros(x.shape[1])
    coefficients[0] = weights @ y + deviations_of(np.array(TRAIT_NATS))
    step = np.linalg.inv((x.T * weights) @ x + 1e-4 * np.eye(len(coefficients)))
    mean_x = weights @ x
    near = y > coefficients[0] - 1.5  # the other pairs never rise above the fitted quantile
    x, y, weights = x[near], y[near], weights[near] * math.exp(TRAIT_NATS)
    for _ in range(100):
        above = weights * (y > x @ coefficients)
        coefficients += 0.08 * step @ (above @ x - mean_x) / max(1.0, above.sum())
    return coefficients[1:]
