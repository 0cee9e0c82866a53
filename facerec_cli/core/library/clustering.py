"""Sort the faces of a collection into groups that each show one person, without using any name.

This is agglomerative clustering. Two groups have sums S and T, of m and n whitened unit vectors.
Their similarity is S·T / √(m‖S‖ · n‖T‖), which lies between average linkage and the cosine of their
means. The most similar pair is merged for as long as one reaches the bar, with two exceptions that
keep siblings apart: `sharing_penalty` and `are_distinct`. docs/collections.md gives the reasons.

A copy is a face that is nearly identical to an earlier one (`COPY_COSINE`), as in a resized photo.
The earlier face is its original, and only originals count towards a group's size and sum.

Cosines are given in standard deviations of the network's impostor scores (`Profile.cosine_at`).
"""

import heapq
import math
from collections.abc import Iterable, Iterator
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..parallel.threads import Workers
from ..scoring.cosines import Centroids, deviations_of, impostor_means, nats_of
from ..vision.profile import Profile

LINK = 3.7  # deviations: the least similarity at which two groups merge
CHANCE_NATS = 3.0  # about one face in e³ is joined by a stranger through chance alone
IMPOSTOR_SHARE = 0.25  # how much of the excess likeness of young or poor faces is subtracted
FEATURELESS = 0.65  # of the usual length; shorter embeddings resemble each other, as blurs do
USUAL_TIGHTNESS = 4.9  # deviations: the mean cosine between two photos of one person
GREATEST_TIGHTNESS = 6.4  # deviations: a tighter group is one occasion, not one person
LEAST_AGREEMENT = 0.85  # between two large groups of one person, as a share of their tightness
PENALTY_PER_PICTURE, GREATEST_PENALTY = 0.12, 0.32  # cosines
COPY_COSINE = 0.9  # two photos of one person hardly ever reach this, and a resized copy does

BLOCK = 8192  # faces that are clustered at once
LARGEST_REGROUPED = 2000  # faces; a larger group is never taken apart again
NEIGHBOURS = 16  # that are tried for each group in one round
ROWS_AT_ONCE = 128  # in one matrix product
NEW = -1  # the group of a face that has none yet


class Groups(NamedTuple):
    """For each face: its group, its original, and how well it fits. Faces are given by row."""

    leaders: Array  # the first face of its group, or `NEW`
    originals: Array  # the face of which it is a copy, or else itself
    ties: Array  # its score in nats against the rest of its group; infinite if there is no rest

    @classmethod
    def empty(cls, count: int) -> Groups:
        """Describe `count` faces that have not been grouped."""
        return cls(np.full(count, NEW), np.arange(count), np.full(count, np.inf, np.float32))

    def rearranged(self, new_rows: Array, count: int) -> Groups:
        """Return the groups with each face moved to its new row among `count` faces.

        A face whose new row is -1 is dropped, and its copies become ungrouped.
        """
        moved = Groups.empty(count)
        kept = np.flatnonzero((new_rows >= 0) & (new_rows[self.originals] >= 0))
        rows = new_rows[kept]
        moved.originals[rows], moved.ties[rows] = new_rows[self.originals[kept]], self.ties[kept]
        first = np.full(len(new_rows), count)
        np.minimum.at(first, self.leaders[kept], moved.originals[rows])
        moved.leaders[rows] = first[self.leaders[kept]]
        return moved


class GroupedFaces:
    """The faces of a collection in numbered groups, with the size and the sum of each group.

    `groups` gives the group of each face. Sizes and sums leave out copies.
    """

    def __init__(self, faces: Centroids, pictures: Array, groups: Groups) -> None:
        self.faces, self.originals, self.ties = faces, groups.originals, groups.ties
        self.pictures = np.unique(pictures, return_inverse=True)[1]
        leaders, self.groups = np.unique(groups.leaders, return_inverse=True)
        self.is_original = self.originals == np.arange(len(pictures))
        # A picture that is in two files has each of its faces twice.
        pairs = self.pictures * len(pictures) + self.originals
        self._is_first_in_picture = np.zeros(len(pictures), bool)
        self._is_first_in_picture[np.unique(pairs, return_index=True)[1]] = True
        counted = np.where(self.is_original, self.groups, -1)
        self.sizes = np.bincount(self.groups[self.is_original], minlength=len(leaders))
        self.sums = Centroids(*(sums_by_group(each, counted, len(leaders)) for each in faces))

    @cached_property
    def _rows_by_group(self) -> tuple[Array, Array]:
        """Return all rows in the order of their groups, and where each group starts among them."""
        rows = np.argsort(self.groups, kind="stable")
        return rows, np.searchsorted(self.groups[rows], np.arange(len(self.sizes) + 1))

    def members(self, group: int) -> Array:
        """Return the rows of a group's faces, copies included."""
        rows, starts = self._rows_by_group
        return rows[starts[group] : starts[group + 1]]

    def originals_of(self, *groups: int) -> Array:
        """Return the rows of these groups' faces, without copies."""
        rows = np.concatenate([self.members(group) for group in groups])
        return rows[self.is_original[rows]]

    def pictures_of(self, group: int) -> list[int]:
        """List the pictures that a group is in, once for each of its faces there."""
        rows = self.members(group)
        return self.pictures[rows[self._is_first_in_picture[rows]]].tolist()

    def means(self, groups: Array) -> Centroids:
        """Return the mean face of each of these groups. Its vector is shorter than a unit."""
        sums, sizes = self.sums.pick(groups), self.sizes[groups].astype(np.float32)
        return Centroids(sums.vectors / sizes[:, None], *(each / sizes for each in sums[1:]))

    def regrouped(self, rows: Array, new_groups: Array) -> GroupedFaces:
        """Return a new object in which these faces and their copies are in `new_groups`.

        `new_groups` counts from 0, and is placed after the present groups. Those keep their
        numbers, and may become empty.
        """
        if not len(rows):
            return self
        moved, leaving = copy(self), self.faces.pick(rows)
        vars(moved).pop("_rows_by_group", None)
        added = (sums_by_group(each, new_groups, new_groups.max() + 1) for each in leaving)
        moved.sums = Centroids.joined([self.sums, Centroids(*added)])
        left, departures = np.unique(self.groups[rows], return_inverse=True)
        for sums, values in zip(moved.sums, leaving, strict=True):
            sums[left] -= sums_by_group(values, departures, len(left))
        moved.sizes = np.r_[self.sizes, np.bincount(new_groups)]
        moved.sizes[left] -= np.bincount(departures)
        groups = self.groups.copy()
        groups[rows] = len(self.sizes) + new_groups
        moved.groups = groups[self.originals]
        moved.ties = np.where(moved.sizes[moved.groups] > 1, self.ties, np.inf)
        return moved


def sharing_penalty(shared_pictures: int, smaller_size: float) -> float:
    """Return how much to subtract from the similarity of two groups that share pictures.

    Both limits are there for collages, which show one person several times in a picture.
    """
    return min(GREATEST_PENALTY, shared_pictures * min(PENALTY_PER_PICTURE, 1 / smaller_size))


def agreement(ours: Array, m: int, theirs: Array, n: int, profile: Profile) -> float:
    """Return the mean cosine between two groups as a share of the mean cosine within them."""
    within = _tightness(ours, m, profile) * _tightness(theirs, n, profile)
    return float(ours.dot(theirs)) / (m * n * math.sqrt(within))


def _tightness(total: Array, size: int, profile: Profile) -> float:
    """Estimate the mean cosine within a group. The usual value has the weight of two faces."""
    usual = profile.cosine_at(USUAL_TIGHTNESS)
    if size < 2:
        return usual
    estimate = ((float(total.dot(total)) - size) / (size - 1) + 2 * usual) / (size + 2)
    return min(max(estimate, profile.impostors.deviation), profile.cosine_at(GREATEST_TIGHTNESS))


def are_distinct(agreement: float, m: int, n: int) -> bool:
    """Tell whether two groups are so much tighter within than between that they show two people.

    The `agreement` of lookalikes is about 0.6. Small groups need less than large ones, as they may
    show only one occasion. A few faces say more against a large group than against a few others.
    """
    size = min(math.sqrt(m * n), 2 * min(m, n) - 1)
    return agreement < LEAST_AGREEMENT * (size - 1) / (size + 1)


def impostor_levels(faces: Centroids, profile: Profile) -> Array:
    """Return for each face the typical cosine with a stranger of the same age and quality."""
    levels = np.empty(len(faces.lengths), np.float32)
    for start in range(0, len(levels), ROWS_AT_ONCE):
        some = faces.pick(rows := slice(start, start + ROWS_AT_ONCE))
        levels[rows] = impostor_means(some, some, profile).diagonal()
    return levels


def tie_scores(cosines: Array, levels: Array, profile: Profile) -> Array:
    """Convert the cosines between faces and their groups to nats, given the impostors' levels."""
    return nats_of((cosines - levels) / profile.impostors.deviation)


def sums_by_group(values: Array, groups: Array, count: int) -> Array:
    """Add up the rows of `values` for each of `count` groups. Rows of group -1 are left out."""
    sums = np.zeros((count, *values.shape[1:]), np.float32)
    order = np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]
    sizes = np.bincount(groups[order], minlength=count)
    starts = np.cumsum(sizes) - sizes
    # Groups of one size are summed together, which is far quicker than `np.add.at`.
    for size in np.unique(sizes[sizes > 0]).tolist():
        same = np.flatnonzero(sizes == size)
        sums[same] = values[order[starts[same, None] + np.arange(size)]].sum(axis=1)
    return sums


def group_faces(
    faces: Centroids,
    pictures: Array,
    profile: Profile,
    workers: Workers,
    earlier: Groups | None = None,
) -> Groups:
    """Group the faces, given an integer for the picture that each is in.

    The caller sorts the faces by picture, in an order that does not depend on how it found them.
    Above `BLOCK` faces, the `earlier` groups are kept and only those that change are revised.
    """
    count = len(pictures)
    if earlier is None or count <= BLOCK:
        earlier = Groups.empty(count)
    levels = impostor_levels(faces, profile)
    pictures = _split_collages(faces.vectors, pictures, profile)
    clustering = _Clustering(faces, pictures, levels, earlier, profile, workers)
    new = np.flatnonzero(earlier.leaders == NEW)
    blocks = [new[start : start + BLOCK] for start in range(0, len(new), BLOCK)]
    for block in workers.progress(blocks, "Grouping faces", len(blocks)):
        clustering.add(block)
    if count > BLOCK:
        # A group that grew a few faces at a time may hold two people, or copies of one photo.
        blocks = list(_in_blocks(clustering.faces_of_groups_with(new)))
        for block in workers.progress(blocks, "Checking groups", len(blocks)):
            clustering.add(block)
    return clustering.result()


def _split_collages(vectors: Array, pictures: Array, profile: Profile) -> Array:
    """Number the pictures, but give each face of a collage a picture of its own.

    Two faces that look alike may be siblings. Three in one picture are nearly always one person.
    """
    _, starts, numbers, counts = np.unique(pictures, True, True, True)
    for start, count in zip(starts[counts > 2].tolist(), counts[counts > 2].tolist(), strict=True):
        faces = vectors[start : start + count]
        alike = faces @ faces.T >= profile.cosine_at(USUAL_TIGHTNESS)
        rows = start + np.flatnonzero(alike[alike.sum(axis=1) > 2].any(axis=0))
        numbers[rows] = -1 - rows
    return numbers


def _in_blocks(groups: Iterable[Array]) -> Iterator[Array]:
    """Pack the groups of 2 to `LARGEST_REGROUPED` faces into sorted blocks of at most `BLOCK`."""
    block: list[int] = []
    for faces in groups:
        if 1 < len(faces) <= LARGEST_REGROUPED:
            if len(block) + len(faces) > BLOCK:
                yield np.sort(block)
                block = []
            block += faces.tolist()
    if block:
        yield np.sort(block)


class _Clustering:
    """The groups while they are being merged. Each is stored at the row of one of its faces.

    That face is its leader. Copies take no part: they follow their originals.
    """

    def __init__(
        self,
        faces: Centroids,
        pictures: Array,
        levels: Array,
        earlier: Groups,
        profile: Profile,
        workers: Workers,
    ) -> None:
        vectors, count = faces.vectors, len(pictures)
        self._vectors, self._pictures, self._levels = vectors, pictures, levels
        self._profile, self._workers = profile, workers
        self._originals = earlier.originals.copy()
        self._leaders = np.where(self._originals == np.arange(count), earlier.leaders, NEW)
        self._members: dict[int, list[int]] = {}
        for face, leader in enumerate(self._leaders.tolist()):
            if leader != NEW:
                self._members.setdefault(leader, []).append(face)
        self._sums = sums_by_group(vectors, self._leaders, count)
        # Young and poor faces resemble each other, whoever they show. So each face has a handicap,
        # and the mean handicap of each of two groups is subtracted from their similarity.
        excess = IMPOSTOR_SHARE * np.maximum(levels - profile.usual_cosine, 0)
        blur = np.maximum(1 - faces.lengths / (FEATURELESS * profile.usual_length), 0)
        self._face_handicaps = (excess + blur) / 2
        self._handicaps = sums_by_group(self._face_handicaps, self._leaders, count)
        self._picture_sets: dict[int, set[int]] = {}
        # Among n faces, a group of m has n / m rivals that a stranger could resemble by chance.
        chance = deviations_of(np.log(max(count, 1) / np.arange(1, count + 1)) + CHANCE_NATS)
        deviations = np.r_[np.inf, np.maximum(chance, LINK)]
        self._bar_by_size = profile.usual_cosine + deviations * profile.impostors.deviation

    def add(self, faces: Array) -> None:
        """Dissolve these faces' groups, find the copies among them, and cluster the rest afresh."""
        for leader in np.unique(self._leaders[faces]).tolist():
            self._members.pop(leader, None)
            self._picture_sets.pop(leader, None)
        self._originals[faces] = faces[_find_originals(self._vectors[faces])]
        self._leaders[faces] = NEW
        faces = faces[self._originals[faces] == faces]
        self._leaders[faces], self._sums[faces] = faces, self._vectors[faces]
        self._handicaps[faces] = self._face_handicaps[faces]
        self._members |= {face: [face] for face in faces.tolist()}
        while len(faces):
            faces = self._merge(self._promising_pairs(faces))

    def faces_of_groups_with(self, faces: Array) -> list[Array]:
        """List all the faces, copies too, of each group that holds one of these."""
        leaders = self._leaders[self._originals]
        rows = np.flatnonzero(np.isin(leaders, leaders[faces]))
        rows = rows[np.argsort(leaders[rows], kind="stable")]
        return np.split(rows, np.flatnonzero(np.diff(leaders[rows])) + 1)

    def _promising_pairs(self, changed: Array) -> list[tuple[float, int, int]]:
        """Find up to `NEIGHBOURS` partners for each changed group, as (-margin, one, other)."""
        leaders = np.array(sorted(self._members))
        sizes = np.array([len(self._members[leader]) for leader in leaders.tolist()])
        sums, bars = self._sums[leaders], self._bar_by_size[sizes]
        handicaps = self._handicaps[leaders] / sizes
        # A last coordinate subtracts each partner's handicap and bar within the matrix product.
        partners = np.zeros((-(-len(sums) // NEIGHBOURS) * NEIGHBOURS, sums.shape[1] + 1), "f4")
        scales = np.sqrt(sizes * np.sqrt(np.vecdot(sums, sums))).astype(np.float32)
        np.divide(sums, np.maximum(scales, 1e-6)[:, None], out=partners[: len(sums), :-1])
        partners[:, -1] = np.r_[-handicaps - bars, np.full(len(partners) - len(sums), -9)]

        def pairs_of(rows: Array) -> Iterable[tuple[float, int, int]]:
            columns, margins = _best_in_stripes(partners, rows)
            found = columns < len(leaders)
            ours, theirs = rows[np.nonzero(found)[0]], columns[found]
            margins = margins[found] - handicaps[ours] + np.maximum(bars[theirs] - bars[ours], 0)
            pairs = (-margins, leaders[ours], leaders[theirs])
            return zip(*(each[margins >= 0].tolist() for each in pairs), strict=True)

        rows = np.searchsorted(leaders, changed)
        parts = np.split(rows, range(ROWS_AT_ONCE, len(rows), ROWS_AT_ONCE))
        found = self._workers.map(pairs_of, parts) if len(parts) > 1 else [pairs_of(rows)]
        return [pair for pairs in found for pair in pairs]

    def _merge(self, pairs: list[tuple[float, int, int]]) -> Array:
        """Merge pairs, the best first, judging each again as its groups are by then.

        Return the leaders of the groups that grew.
        """
        heapq.heapify(pairs)
        leader_of, grown = self._leaders.item, set[int]()
        while pairs:
            expected, first, second = heapq.heappop(pairs)
            one, other = leader_of(first), leader_of(second)
            if one == other or (margin := self._margin(one, other)) < 0:
                continue
            if margin < -expected - 1e-4:
                heapq.heappush(pairs, (-margin, one, other))
                continue
            if len(self._members[one]) < len(self._members[other]):
                one, other = other, one
            self._pictures_of(one).update(self._pictures_of(other))
            del self._picture_sets[other]
            self._leaders[self._members[other]] = one
            self._members[one] += self._members.pop(other)
            self._sums[one] += self._sums[other]
            self._handicaps[one] += self._handicaps[other]
            grown.add(one)
            grown.discard(other)
        return np.array(sorted(grown), int)

    def _margin(self, one: int, other: int) -> float:
        """Measure by how much two groups pass the bar for a merge. It is negative if they fail."""
        ours, theirs, profile = self._sums[one], self._sums[other], self._profile
        m, n = len(self._members[one]), len(self._members[other])
        lengths = math.sqrt(float(ours.dot(ours)) * float(theirs.dot(theirs)))
        margin = float(ours.dot(theirs)) / math.sqrt(m * n * lengths + 1e-9)
        margin -= self._handicaps.item(one) / m + self._handicaps.item(other) / n
        margin -= self._bar_by_size.item(max(m, n))
        if margin < 0:
            return margin
        if are_distinct(agreement(ours, m, theirs, n, profile), m, n):
            return -1
        shared = len(self._pictures_of(one) & self._pictures_of(other))
        return margin - sharing_penalty(shared, min(m, n))

    def _pictures_of(self, leader: int) -> set[int]:
        """Return the pictures that a group is in."""
        if leader not in self._picture_sets:
            self._picture_sets[leader] = set(map(self._pictures.item, self._members[leader]))
        return self._picture_sets[leader]

    def result(self) -> Groups:
        """Return the groups, with each face's score against the rest of its group."""
        count, originals = len(self._leaders), self._originals
        leaders = self._leaders[originals]
        sizes = np.bincount(self._leaders[self._leaders != NEW], minlength=count)[leaders]
        group_levels = sums_by_group(self._levels, self._leaders, count)[leaders] / sizes
        cosines = np.empty(count, np.float32)
        for start in range(0, count, BLOCK):
            vectors = self._vectors[originals[rows := slice(start, start + BLOCK)]]
            rest = self._sums[leaders[rows]] - vectors
            cosines[rows] = np.vecdot(vectors, rest) / np.sqrt(np.vecdot(rest, rest) + 1e-9)
        ties = tie_scores(cosines, (self._levels[originals] + group_levels) / 2, self._profile)
        ties = np.where(sizes > 1, ties, np.inf).astype(np.float32)
        return Groups(leaders, originals, ties).rearranged(np.arange(count), count)


def _best_in_stripes(partners: Array, rows: Array) -> tuple[Array, Array]:
    """Divide the partners into `NEIGHBOURS` stripes, and find the best of each for each row.

    That always includes the very best, and is many times quicker than a partial sort.
    """
    ours = partners[rows]
    ours[:, -1] = 1
    margins = ours @ partners.T
    margins[np.arange(len(rows)), rows] = -np.inf
    stripes = margins.reshape(len(rows), NEIGHBOURS, -1)
    columns = stripes.argmax(axis=2) + stripes.shape[2] * np.arange(NEIGHBOURS)
    return columns, np.take_along_axis(margins, columns, axis=1)


def _find_originals(vectors: Array) -> Array:
    """Return for each face the first one of which it is a copy, which may be itself."""
    originals = np.arange(len(vectors))
    for start in range(0, len(vectors), ROWS_AT_ONCE):
        end = start + ROWS_AT_ONCE
        alike = vectors[start:end] @ vectors[:end].T >= COPY_COSINE
        originals[start:end] = np.where(
            alike.any(axis=1), alike.argmax(axis=1), originals[start:end]
        )
    while not np.array_equal(originals[originals], originals):
        originals = originals[originals]
    return originals
