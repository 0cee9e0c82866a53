"""Search for the gallery's own faces as strangers: each with its person not enrolled."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..arrays import Array
from ..errors import UnfitError
from ..parallel.threads import Workers, batched
from ..scoring.margin import FEWEST_PEOPLE

MOST_SEARCHES = 128
MOST_SEARCHED_PEOPLE = 64
MOST_LEFT_OUT_SINGLY = 10  # a larger gallery is refitted without a fifth of its people at a time
FOLDS = 5
BATCH = 32

Scorer = Callable[[Array], Array]  # from samples to samples x people


def without_own_score(
    albums: Sequence[Array], photos: Sequence[int], score: Scorer, workers: Workers
) -> Array:
    """Searches x people, with NaN for the face's own person. For people who are fitted apart.

    An album's first samples are its `photos`; any others are copies, moved or mirrored.
    """
    picks = _picks(albums, photos)

    def search(batch: list[tuple[int, int]]) -> Array:
        scores = score(np.array([albums[person][n] for person, n in batch])).astype(float)
        scores[range(len(batch)), [person for person, _ in batch]] = np.nan
        return scores

    return np.concatenate([np.zeros((0, len(albums))), *workers.map(search, batched(picks, BATCH))])


def by_refitting(
    albums: Sequence[Array], photos: Sequence[int], refit: Callable[[list[int]], Scorer]
) -> Array:
    """As `without_own_score`, for a stage that learns from everyone and so flatters their faces.

    `refit` learns from the people at the given places only. One fit is in memory at a time.
    """
    picks, people = _picks(albums, photos), len(albums)
    searches = [np.zeros((0, people))]
    at_once = 1 if people <= MOST_LEFT_OUT_SINGLY else people // FOLDS
    for absent in batched(dict.fromkeys(person for person, _ in picks), at_once):
        enrolled = [person for person in range(people) if person not in absent]
        try:
            score = refit(enrolled)
        except UnfitError:  # it cannot be learned without these people
            continue
        for batch in batched((albums[p][n] for p, n in picks if p in absent), BATCH):
            searches.append(np.full((len(batch), people), np.nan))
            searches[-1][:, enrolled] = score(np.array(batch))
    return np.concatenate(searches)


def _picks(albums: Sequence[Array], photos: Sequence[int]) -> list[tuple[int, int]]:
    """Person and photo, in an order that owes nothing to names.

    Each person is searched for equally often. Otherwise someone with many photos, whom strangers
    resemble most, would be absent from most of the searches.
    """
    if len(albums) < FEWEST_PEOPLE:
        return []
    order = sorted(range(len(albums)), key=lambda person: albums[person][0].flat[::2].sum())
    order = order[:: math.ceil(len(order) / MOST_SEARCHED_PEOPLE)]
    counts = {person: min(photos[person], len(albums[person])) for person in order}
    turns = range(min(MOST_SEARCHES // len(order), max(counts.values())))
    return [(person, turn % counts[person]) for turn in turns for person in order]
