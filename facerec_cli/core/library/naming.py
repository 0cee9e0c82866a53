"""Give names to the groups of a collection, from the enrolled people and the user's labels.

A group is scored like a single probe, against the same threshold. A person takes the groups that
match them, the best first, but none that appears beside those already taken or differs from them as
another person would. The people's templates then grow by their groups, and the rest is scored
again. Nothing here is stored, so a new label or another rate takes effect at once.

A copy is a face that is nearly identical to another, as in a resized photo. A face's tie is its
score against the rest of its group. Both come from `clustering`.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..linalg import unit
from ..scoring.cosines import Centroids, Cosines, CosineScorer, deviations_of
from ..scoring.decision import CLOSE_NATS, CLOSE_SHARE, SECOND_MATCH, USUAL_FPIR
from ..vision.profile import Profile
from .clustering import (
    LINK,
    PENALTY_PER_PICTURE,
    GroupedFaces,
    agreement,
    are_distinct,
    impostor_levels,
    sharing_penalty,
    tie_scores,
)

NOBODY = -1
MOST_SCORES = 100_000  # groups times people in one step; a larger job is sifted by cosine first
SIEVE_SLACK = 1.0  # deviations below the threshold at which the sieve still passes a cosine
SMALL_GROUP = 32  # faces; the mean of a larger group judges its faces better than enrolled photos
SAMPLED_PHOTOS = 12  # of each person, among which the nearest is looked for
CHANCE_OF_NEAREST = 0.2  # deviations times log(photos): what the nearest gains by chance alone
LEAST_GAP = 2.5  # interquartile ranges between two people; the halves of a continuum leave one
LEAST_CREDIT, MOST_CREDIT = -0.7, 0.5  # nats, for a single face in the second round
ASSUMED_SINGLE = 10  # strangers, so that a handful of faces earns no credit
LABELS_TO_IGNORE = 3  # a group with so many ignored faces is ignored, as is one with half


class Obstacle(IntEnum):
    """Why a group did not get the name of the person whom it matches best."""

    NONE = 0  # it got the name, or does not reach the threshold
    TOO_CLOSE = 1  # it matches someone else nearly as well
    BESIDE = 2  # it appears in the same pictures as that person
    DISTINCT = 3  # it differs from that person's faces as another person would
    REJECTED = 4  # it is more like the faces that the user said are not that person
    REMOVED = 5  # it shows someone who was removed from the model
    IGNORED = 6  # it is one face that the user said to ignore, or a copy of that


class People(NamedTuple):
    """The enrolled people, each known by their position among the scorer's means."""

    scorer: CosineScorer
    threshold: float
    faces: Callable[[int], Array]  # a person's enrolled faces, as whitened unit vectors

    @classmethod
    def of(cls, faces: Sequence[Centroids], profile: Profile, fpir: float = USUAL_FPIR) -> People:
        """Enroll people who are in no model, given the faces of each."""
        means = Centroids.joined([each.mean() for each in faces])
        scorer = CosineScorer(profile, means, means.pick(slice(0)), np.zeros(0, int))
        return cls(scorer, scorer.threshold(fpir), lambda person: faces[person].vectors)


class FaceLabels(NamedTuple):
    """What was said about some of a collection's faces, which are given by their rows."""

    named: Mapping[int, int] = {}  # the person whom a face shows
    rejected: Mapping[int, Collection[int]] = {}  # the people whom it does not show
    ignored: Collection[int] = ()
    removed: Collection[int] = ()  # faces of people who were removed from the model


class Verdict(NamedTuple):
    """What the collection says about one face."""

    person: int  # or `NOBODY`
    candidate: int  # the person whom its group matches best, or `NOBODY` if none comes near
    score: float  # for the candidate, in nats
    obstacle: Obstacle
    group_size: int  # without copies


class Naming:
    """The name of every face in a collection.

    Its groups are those of `grouped`, except that a face leaves its group and is judged by itself
    if it is tied too loosely to the group, or if the labels say that it does not belong.

    Attributes:
        groups, people, scores: For each face, its group, its person or `NOBODY`, and its score.
        sizes: For each group, the number of its faces without copies. It may be 0.
        group_people, candidates, group_scores, obstacles: For each group, as in a `Verdict`. The
            score of a group with a labelled face is infinite.
        is_ignored: For each group, whether it has no name and the user wants none for it.
    """

    def __init__(self, grouped: GroupedFaces, people: People | None, labels: FaceLabels) -> None:
        self._grouped, self._people = grouped, people
        self._vectors = grouped.faces.vectors
        self._named = {int(grouped.originals[row]): who for row, who in labels.named.items()}
        self._rejected = defaultdict[int, list[int]](list)  # faces, by person
        for row, rejected in labels.rejected.items():
            for person in rejected:
                self._rejected[person].append(int(grouped.originals[row]))
        self._removed = grouped.originals[list(labels.removed)].tolist()
        self._taken = defaultdict[int, list[int]](list)  # groups, by person
        self._appearances = defaultdict[int, Counter[int]](Counter)  # by person, then by picture
        self._grown_photos: dict[int, Array] = {}  # for each person whose template has grown

        if people:
            self._scorer, self._threshold = people.scorer, people.threshold
            self._profile, self._faces_of = people.scorer.profile, cache(people.faces)
            self._release_loose_faces()
            self._split_disputed_groups()
        self.groups, self.sizes = self._grouped.groups, self._grouped.sizes
        self.group_people = np.full(len(self.sizes), NOBODY)
        self.candidates = np.full(len(self.sizes), NOBODY)
        self.group_scores = np.zeros(len(self.sizes))
        self.obstacles = np.zeros(len(self.sizes), np.int8)
        self._ignored = np.isin(grouped.originals, grouped.originals[list(labels.ignored)])
        self._follow_labels()
        if people:
            self._name_matching_groups()
            self._grow_templates()
            self._name_matching_groups(self._credit_for_single_faces())

        self.people = self.group_people[self.groups]
        self.scores = np.minimum(self.group_scores[self.groups], self._grouped.ties)
        self.people[self._ignored] = NOBODY
        self.people[list(labels.named)] = list(labels.named.values())
        removed = self.groups[self._removed]
        self.obstacles[removed[self.group_people[removed] == NOBODY]] = Obstacle.REMOVED
        ignored = np.bincount(self.groups[list(labels.ignored)], minlength=len(self.sizes))
        self.is_ignored = (self.group_people == NOBODY) & (
            (ignored >= np.minimum(self.sizes / 2, LABELS_TO_IGNORE))
            | (self.obstacles == Obstacle.REMOVED)
        )

    def members(self, group: int) -> Array:
        """Return the rows of a group's faces, copies included."""
        return self._grouped.members(group)

    def verdict(self, row: int) -> Verdict:
        """Return the person, best candidate, score and obstacle for one face of the collection."""
        verdict = self._group_verdict(self.groups[row], self._grouped.ties[row])
        obstacle = Obstacle.IGNORED if self._ignored[row] else verdict.obstacle
        return verdict._replace(person=int(self.people[row]), obstacle=obstacle)

    def judge_newcomer(self, face: Centroids) -> Verdict:
        """Return the verdict on a face that is not in the collection, without changing any group.

        It gets the verdict of the group that it would join, or else is scored by itself.
        """
        assert self._people
        vector, sums = face.vectors[0].astype(np.float32), self._grouped.sums.vectors
        lengths = np.sqrt(np.vecdot(sums, sums)) + 1e-9
        cosines, sizes = sums @ vector / lengths, np.maximum(self.sizes, 1)
        # A face that matches one stray face says little, so only real groups are considered.
        similarities = np.where(self.sizes > 1, cosines * np.sqrt(lengths / sizes), -1)
        if len(sums) and similarities.max() >= self._profile.cosine_at(LINK):
            group = int(similarities.argmax())
            pair = Centroids.joined([face, self._grouped.means(np.array([group]))])
            level = impostor_levels(pair, self._profile).mean(keepdims=True)
            tie = tie_scores(cosines[group], level, self._profile).item()
            stays = (
                sizes[group] > SMALL_GROUP
                or cosines[group] >= self._cosines_with_people(vector).max()
            )
            if tie >= self._threshold and stays:
                return self._group_verdict(group, tie)
        # As in the collection, the enrolled faces judge first, and then the grown templates.
        for scorer, size, credit in (
            (self._people.scorer, None, 0),
            (self._scorer, np.ones(1), LEAST_CREDIT),
        ):
            (person,), (score,), (too_close,) = self._rank(self._score(face, scorer, size), credit)
            if score >= self._threshold and not too_close:
                obstacle = self._find_objection(face.vectors[0], int(person))
                return Verdict(NOBODY if obstacle else int(person), int(person), score, obstacle, 1)
        obstacle = Obstacle.TOO_CLOSE if too_close else Obstacle.NONE
        return Verdict(NOBODY, int(person), float(score), obstacle, 1)

    def _group_verdict(self, group: int, tie: float) -> Verdict:
        """Return the verdict on a face that has this `tie`, its score for the rest of its group."""
        return Verdict(
            int(self.group_people[group]),
            int(self.candidates[group]),
            float(min(self.group_scores[group], tie)),
            Obstacle(self.obstacles[group]),
            int(self.sizes[group]),
        )

    def _release_loose_faces(self) -> None:
        """Take faces out of their groups, to be judged by themselves.

        Those are the faces whose tie is below the threshold, and those labelled "is not". A face
        also leaves a small group if it is nearer to an enrolled person than to the rest of the
        group. Otherwise a few of Ben's faces in his brother's group would give it Ben's name.
        """
        grouped = self._grouped
        sizes = grouped.sizes[grouped.groups]
        is_loose = grouped.is_original & (grouped.ties < self._threshold)
        is_contested = grouped.is_original & ~is_loose & (sizes > 1) & (sizes <= SMALL_GROUP)
        is_contested[list(self._named)] = False
        for rows in self._batches_of_likely_rows(self._vectors, np.flatnonzero(is_contested)):
            faces = self._vectors[rows]
            to_group = np.vecdot(faces, unit(grouped.sums.vectors[grouped.groups[rows]] - faces))
            is_loose[rows] = self._cosines_with_people(faces).max(axis=1) > to_group
        is_loose[[row for rows in self._rejected.values() for row in rows]] = True
        self._grouped = grouped.regrouped(np.flatnonzero(is_loose), np.arange(is_loose.sum()))

    def _split_disputed_groups(self) -> None:
        """Split each group that is claimed for several people, by labels or by its scores.

        It stays with the strongest claimant. The faces that are nearer to a rival form a group
        that must earn its name by its scores, so that one wrong label cannot name many faces.
        """
        grouped, labels = self._grouped, defaultdict[int, Counter[int]](Counter)
        for row, person in self._named.items():
            labels[int(grouped.groups[row])][person] += 1
        groups, scores = self._likely_matches(np.flatnonzero(grouped.sizes > 1))
        best = scores.max(axis=1, keepdims=True)
        contends = (scores >= self._threshold) & (best - scores < _least_lead(best))
        claims = defaultdict[int, dict[int, float]](dict)
        for position, person in np.argwhere(contends).tolist():
            claims[int(groups[position])][person] = scores[position, person]

        leaving: list[Array] = []  # the rows of each new group
        for group in sorted({*labels, *claims}):
            votes, claim = labels[group], claims[group]
            ranking = sorted({*votes, *claim}, key=lambda p: (-claim.get(p, 0), -votes[p], p))
            if len(ranking) > 1 and len(rows := grouped.originals_of(group)) > 1:
                nearest = self._cosines_with_people(self._vectors[rows], ranking).argmax(axis=1)
                named = np.array([self._named.get(row, NOBODY) for row in rows.tolist()])
                leaving += [
                    rows[(nearest == n) & (named == NOBODY)] for n in range(1, len(ranking))
                ]
                leaving += list(rows[(named != NOBODY) & (named != ranking[0]), None])
        if leaving:
            new_groups = np.repeat(np.arange(len(leaving)), list(map(len, leaving)))
            self._grouped = grouped.regrouped(np.concatenate(leaving), new_groups)

    def _follow_labels(self) -> None:
        """Name the groups that hold a named face, and mark ignored single faces as `IGNORED`."""
        ignored = self.groups[self._ignored]
        self.obstacles[ignored[self.sizes[ignored] == 1]] = Obstacle.IGNORED
        labelled = {int(self.groups[row]): person for row, person in self._named.items()}
        for group, person in sorted(labelled.items()):
            self.candidates[group], self.group_scores[group] = person, np.inf
            self._assign_name(group, person)

    def _name_matching_groups(self, credit: float = 0) -> None:
        """Score the unnamed groups, and name those that match, the best first, or record why not.

        Groups with an obstacle other than `TOO_CLOSE` are not scored again. `credit` is added to
        the scores of groups of one face.
        """
        is_open = (self.group_people == NOBODY) & (self.obstacles <= Obstacle.TOO_CLOSE)
        groups, scores = self._likely_matches(np.flatnonzero(is_open & (self.sizes > 0)))
        for person, rows in self._rejected.items():
            scores[np.isin(groups, self.groups[rows]), person] = -np.inf
        best, best_scores, too_close = self._rank(scores, (self.sizes[groups] == 1) * credit)
        self.candidates[groups], self.group_scores[groups] = best, best_scores
        self.obstacles[groups] = np.where(too_close, Obstacle.TOO_CLOSE, Obstacle.NONE)
        matches = groups[(best_scores >= self._threshold) & ~too_close]
        order = np.argsort(-self.group_scores[matches], kind="stable")
        for group in matches[order].tolist():
            person = int(self.candidates[group])
            if obstacle := self._find_obstacle(group, person):
                self.obstacles[group] = obstacle
            else:
                self._assign_name(group, person)

    def _credit_for_single_faces(self) -> float:
        """Return the nats that a single face gains or loses when it is scored a second time.

        A second try gives a stranger a second chance, which costs something. But the rate of false
        names is over all strangers' faces, and those that are in groups get no such chance. The
        credit is at its greatest once half of the unnamed faces are in groups.
        """
        unnamed = self.sizes[self.group_people == NOBODY]
        in_groups = unnamed[unnamed > 1].sum() / (unnamed.sum() + ASSUMED_SINGLE)
        return float(np.interp(in_groups, [0, 0.5], [LEAST_CREDIT, MOST_CREDIT]))

    def _assign_name(self, group: int, person: int) -> None:
        """Give a group a person's name, and record that the person appears in its pictures."""
        self.group_people[group], self.obstacles[group] = person, Obstacle.NONE
        self._taken[person].append(group)
        self._appearances[person].update(self._grouped.pictures_of(group))

    def _grow_templates(self) -> None:
        """Add to each person's mean and photos the groups that they have taken."""
        means = Centroids(*(each.copy() for each in self._scorer.means))
        for person, groups in self._taken.items():
            enrolled, sums = self._faces_of(person), self._grouped.sums.pick(np.array(groups))
            # Unclear faces weigh less, or they would draw in other unclear faces.
            weights = np.minimum(sums.lengths / self.sizes[groups] / self._profile.clear_length, 1)
            means.vectors[person] = unit(enrolled.sum(axis=0) + weights**2 @ sums.vectors)
            count = len(enrolled) + self.sizes[groups].sum()
            for trait, added in zip(means[1:], sums[1:], strict=True):
                trait[person] = (len(enrolled) * trait[person] + added.sum()) / count
            taken = self._vectors[self._grouped.originals_of(*groups)]
            self._grown_photos[person] = _sample(np.r_[enrolled, taken])
        self._scorer = self._scorer._replace(means=means)

    def _find_obstacle(self, group: int, person: int) -> Obstacle:
        """Look for a reason not to give a group the name that it matches."""
        if obstacle := self._find_objection(self._grouped.sums.vectors[group], person):
            return obstacle
        if self._is_ruled_out_by_shared_pictures(group, person):
            return Obstacle.BESIDE
        if self.sizes[group] > 1 and self._is_distinct(group, person):
            return Obstacle.DISTINCT
        return Obstacle.NONE

    def _is_ruled_out_by_shared_pictures(self, group: int, person: int) -> bool:
        """Tell whether a group's score is too low for the pictures that it shares with a person.

        Each shared picture raises the score that is needed. If they weigh more than one picture in
        `sharing_penalty`, no score is enough. A picture counts only if the group and the person
        each have one face in it. With more, it is a collage of one person.
        """
        ours = Counter(self._grouped.pictures[self._grouped.originals_of(group)].tolist())
        theirs = self._appearances[person]
        if not (shared := sum(ours[picture] == theirs[picture] == 1 for picture in ours)):
            return False
        smaller_size = int(min(self.sizes[group], self.sizes[self._taken[person]].sum()))
        # A very good score outweighs as much as one picture, which may have a mirror in it.
        weight = sharing_penalty(shared, smaller_size) / PENALTY_PER_PICTURE
        return weight > 1 or self.group_scores[group] < self._threshold + weight * SECOND_MATCH

    def _is_distinct(self, group: int, person: int) -> bool:
        """Tell whether a group differs from all of a person's faces as another person would.

        Another age of the same person differs too. But then the faces of the group shade into
        theirs, or one of the enrolled faces is of that age.
        """
        grouped, enrolled, taken = (
            self._grouped,
            self._faces_of(person),
            self._taken.get(person, []),
        )
        sums = grouped.sums.vectors
        ours, size = sums[group], int(self.sizes[group])
        total = enrolled.sum(axis=0) + sums[taken].sum(axis=0)
        count = len(enrolled) + int(self.sizes[taken].sum())
        if not are_distinct(agreement(ours, size, total, count, self._profile), size, count):
            return False
        to_own = np.vecdot(enrolled, unit(total - enrolled))
        if taken := [each for each in taken if self.sizes[each] > 1]:
            best, nearest = max(
                (agreement(ours, size, sums[each], int(self.sizes[each]), self._profile), each)
                for each in taken
            )
            gap = _gap(*(self._vectors[grouped.originals_of(each)] for each in (group, nearest)))
            if gap < LEAST_GAP or not are_distinct(best, size, count):
                return False
            to_own = (enrolled @ unit(sums[taken]).T).max(axis=1)
        least = np.maximum(to_own + self._profile.impostors.deviation, self._profile.looks_like)
        return not np.any(enrolled @ unit(ours) >= least)

    def _find_objection(self, vector: Array, person: int) -> Obstacle:
        """Return an obstacle if a vector is clearly nearer an excluded face than to the person.

        `REJECTED` is for the faces labelled as not this person, and `REMOVED` for the faces of
        people who were removed. Otherwise the result is `NONE`.
        """
        rejected = self._rejected.get(person)
        for obstacle, rows in ((Obstacle.REJECTED, rejected), (Obstacle.REMOVED, self._removed)):
            if rows:
                direction = unit(vector)
                own = self._cosines_with_people(direction[None], [person]).item()
                lead = (self._vectors[rows] @ direction).max() - own
                if lead > self._profile.impostors.deviation:
                    return obstacle
        return Obstacle.NONE

    def _cosines_with_people(self, vectors: Array, people: list[int] | slice = np.s_[:]) -> Array:
        """Return faces x people: the cosine with the mean of each person's enrolled faces."""
        assert self._people
        return vectors @ self._people.scorer.means.vectors[people].T.astype(np.float32)

    def _batches_of_likely_rows(self, vectors: Array, rows: Array) -> Iterator[Array]:
        """Yield the rows in batches. With several batches, drop rows whose cosines are too low."""
        scorer, step = self._scorer, max(1, MOST_SCORES // len(self._scorer.means.lengths))
        means, extras = (each.vectors.astype("f4") for each in (scorer.means, scorer.extras))
        bar = self._profile.cosine_at(float(deviations_of(np.array(self._threshold))))
        slack = SIEVE_SLACK * self._profile.impostors.deviation
        for some in np.split(rows, range(step, len(rows), step)):
            if len(rows) > step:
                directions = unit(vectors[some]).T
                is_likely = (means @ directions >= bar - slack).any(axis=0)
                some = some[is_likely | (extras @ directions >= bar).any(axis=0)]
            yield some

    def _likely_matches(self, groups: Array) -> tuple[Array, Array]:
        """Return those of the groups that may match someone, and their scores for everyone."""
        grouped = self._grouped
        parts = list(self._batches_of_likely_rows(grouped.sums.vectors, groups))
        scores = [self._score(grouped.means(p), self._scorer, grouped.sizes[p]) for p in parts]
        return np.concatenate(parts), np.concatenate(scores)

    def _score(self, means: Centroids, scorer: CosineScorer, sizes: Array | None = None) -> Array:
        """Return groups x people in nats, from the mean cosine of each group's faces.

        A person's mean matches their earliest and latest photos badly. So, given the groups'
        `sizes`, the best cosine of each may rise halfway to that with the person's nearest photo.
        A single face gets that only from a grown template, and otherwise scores as it does alone.
        """
        directions, cosines = unit(means.vectors), means.vectors @ scorer.means.vectors.T
        if sizes is not None:
            best, deviation = cosines.argmax(axis=1), self._profile.impostors.deviation
            best[(sizes == 1) & ~np.isin(best, list(self._grown_photos))] = NOBODY
            for person in set(best.tolist()) - {NOBODY}:
                rows, photos = best == person, self._grown_photos.get(person)
                photos = _sample(self._faces_of(person)) if photos is None else photos
                chance = CHANCE_OF_NEAREST * math.log(len(photos)) * deviation
                nearest = (directions[rows] @ photos.T).max(axis=1) - chance
                cosines[rows, person] += np.maximum(nearest - cosines[rows, person], 0) / 2
        extras = means.vectors @ scorer.extras.vectors.T
        return scorer.calibrate(Cosines(means._replace(vectors=directions), cosines, extras))

    def _rank(self, scores: Array, credit: Array | float) -> tuple[Array, Array, Array]:
        """Return for each row the best person, their score, and whether another is too close.

        The best entry of each row of `scores` is overwritten with minus infinity. `credit` is added
        to the best score, but to the runner-up's only if positive, so it cannot settle a close
        call.
        """
        rows, best = np.arange(len(scores)), scores.argmax(axis=1)
        first = (scores[rows, best].astype(float) + credit).round(2)
        scores[rows, best] = -np.inf
        second = (scores.max(axis=1).astype(float) + np.maximum(credit, 0)).round(2)
        too_close = (second >= self._threshold) & (second > first - _least_lead(first))
        return np.where(np.isinf(first), NOBODY, best), first, too_close


def _sample(faces: Array) -> Array:
    """Pick at most `SAMPLED_PHOTOS` faces, evenly spaced."""
    return faces[np.linspace(0, len(faces) - 1, min(len(faces), SAMPLED_PHOTOS)).astype(int)]


def _least_lead(best_scores: Array) -> Array:
    """Return how far a runner-up must stay behind these scores, as for a single face."""
    return np.maximum(CLOSE_NATS, CLOSE_SHARE * best_scores)


def _gap(ours: Array, theirs: Array) -> float:
    """Measure the gap between two sets of faces along the line that joins their means.

    It runs between their facing quartiles, in units of their mean interquartile range.
    """
    direction = ours.mean(axis=0) - theirs.mean(axis=0)
    (low, high), (their_low, their_high) = (
        np.percentile(each @ direction, [25, 75]) for each in (ours, theirs)
    )
    return float((low - their_high) / ((high - low + their_high - their_low) / 2 + 1e-9))
