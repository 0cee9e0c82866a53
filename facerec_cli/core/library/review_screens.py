"""Choose what a review shows, and in which order: unnamed groups, questions and people.

A face is given by its id in the index.
"""

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .named_faces import NamedFaces
from .naming import NOBODY, Obstacle

SAMPLE_SIZE = 12  # the most faces that are shown of a group
SAMPLED_FROM = 2000  # the most faces of a group that are compared to choose its sample
FACES_ON_SCREEN, QUESTIONS_ON_SCREEN = 24, 6
EXAMPLES = 3  # known faces beside a question
# Distances from the model's threshold, in nats. Each 2.3 lets ten times as many strangers through.
SUGGEST_BELOW, ASK_BELOW, ASK_ABOVE = 2.3, 4.6, 2.3


class Progress(NamedTuple):
    """How many faces are in each state, and how much there is to do."""

    named: int
    unnamed: int
    ignored: int
    groups: int  # the unnamed groups
    questions: int


class FaceGroup(NamedTuple):
    """Faces with no name that seem to show one person."""

    size: int
    faces: list[int]  # a varied sample, the most typical first
    suggestion: str | None


class Question(NamedTuple):
    """Some faces that may show one person."""

    person: str
    faces: list[int]  # the likeliest first
    followers: list[int]  # for each face, how many others of its group would follow the answer
    examples: list[int]  # faces that are known to show the person

    @property
    def settles(self) -> int:
        """Count the faces that an answer decides."""
        return len(self.faces) + sum(self.followers)


class Person(NamedTuple):
    """Someone in the model, and how many faces in the photos have their name."""

    name: str
    confirmed: int
    guessed: int
    cover: int | None  # a typical face


class Screens:
    """The screens of a review, for one state of the model.

    `rows` are the faces of the collection that are in the photos under review, the most
    typical of their groups first. `everyone` also has the people with no face to compare.
    """

    def __init__(self, named: NamedFaces, rows: Array, everyone: list[str]) -> None:
        self.named, self._naming = named, named.naming
        self._ids = named.collection.table.stored_ids
        self._vectors = named.collection.faces.vectors
        self.names = [*named.names, *sorted(set(everyone) - set(named.names))]

        count, naming = len(self._ids), named.naming
        self._is_confirmed, self._is_ignored = np.zeros((2, count), bool)
        self._is_confirmed[[row for row, each in named.rulings.items() if each.person]] = True
        self._is_ignored[[row for row, each in named.rulings.items() if each.ignored]] = True
        # A small group was shown whole, so a face of it that was not ignored was left out.
        hidden = (self._sizes(rows) > SAMPLE_SIZE) | (naming.obstacles == Obstacle.REMOVED)
        self._is_ignored |= (naming.is_ignored & hidden)[naming.groups]

        has_name = naming.people[rows] != NOBODY
        self._with_name = rows[has_name]
        self._ignored = rows[~has_name & self._is_ignored[rows]]
        self._unnamed = rows[~has_name & ~self._is_ignored[rows]]

    @cached_property
    def progress(self) -> Progress:
        """Count what is done and what is left."""
        groups = int(np.count_nonzero(self._sizes(self._unnamed)))
        named, unnamed, ignored = map(len, (self._with_name, self._unnamed, self._ignored))
        return Progress(named, unnamed, ignored, groups, len(self.questions))

    def set_aside(self, rows: list[int], names: Collection[str]) -> None:
        """Stop offering the groups of faces that were just answered, until new screens are made.

        `names` are the people of those answers, who may be new. The counts stay as they are.
        """
        answered = self._naming.groups[rows]
        self._margins[answered] = -np.inf
        self._unnamed = self._unnamed[~np.isin(self._naming.groups[self._unnamed], answered)]
        self.names += sorted(set(names) - set(self.names))
        vars(self).pop("questions", None)

    def state_of(self, row: int) -> tuple[str, str | None]:
        """Tell whether a face is confirmed, guessed, ignored or unnamed, and give its name."""
        if (person := self._naming.people[row]) != NOBODY:
            return "confirmed" if self._is_confirmed[row] else "guessed", self.names[person]
        return "ignored" if self._is_ignored[row] else "unnamed", None

    def groups(self, limit: int, ignored: bool = False) -> tuple[list[FaceGroup], int]:
        """List the largest groups that are unnamed, or those ignored, and count all of them."""
        rows = self._ignored if ignored else self._unnamed
        sizes, groups_of_rows = self._sizes(rows), self._naming.groups[rows]
        groups = np.flatnonzero(sizes)
        # Copies and bursts make nobody frequent. Among equals, the clearer faces come first.
        sightings = np.minimum(sizes, self._naming.sizes)[groups]
        lengths = self.named.collection.faces.lengths[rows]
        clarity = np.bincount(groups_of_rows, lengths)[groups] / sizes[groups]
        found = []
        for group in groups[np.lexsort((-clarity, -sightings))[:limit]].tolist():
            sample = self._varied_sample(rows[groups_of_rows == group])
            is_likely = self._margins[group] >= -SUGGEST_BELOW
            suggestion = self.names[self._naming.candidates[group]] if is_likely else None
            found.append(FaceGroup(int(sizes[group]), self._ids[sample].tolist(), suggestion))
        return found, len(groups)

    @cached_property
    def questions(self) -> list[Question]:
        """List a question for each person with doubtful faces, those that decide the most first.

        A group near the threshold, named or not, is asked about through its most typical face.
        """
        naming, margins = self._naming, self._margins
        guessed = self._with_name[~self._is_confirmed[self._with_name]]
        doubtful = guessed[margins[naming.groups[guessed]] < ASK_ABOVE]
        rows = np.r_[self._unnamed, doubtful]
        rows = rows[margins[naming.groups[rows]] >= -ASK_BELOW]
        groups, first, sizes = np.unique(naming.groups[rows], return_index=True, return_counts=True)
        rows, people = rows[first], naming.candidates[groups]
        # A screen takes the groups that promise the most faces: size times a rough chance.
        promise = sizes / (1 + np.exp(-margins[groups] - SUGGEST_BELOW))
        order = np.lexsort((-promise, people))
        examples, questions = self._examples, []
        for theirs in np.split(order, np.flatnonzero(np.diff(people[order])) + 1):
            if len(asked := theirs[:FACES_ON_SCREEN]):
                asked = asked[np.argsort(-margins[groups[asked]], kind="stable")]
                person, faces = int(people[asked[0]]), self._ids[rows[asked]].tolist()
                followers = (sizes[asked] - 1).tolist()
                questions.append(Question(self.names[person], faces, followers, examples[person]))
        return sorted(questions, key=lambda question: -question.settles)

    def next_questions(self, skipped: Collection[str] = ()) -> list[Question]:
        """Take as many of the first questions as fit on a screen, but none about `skipped`."""
        questions = [each for each in self.questions if each.person not in skipped]
        totals = accumulate(len(each.faces) for each in questions[:QUESTIONS_ON_SCREEN])
        return questions[: sum(total <= FACES_ON_SCREEN for total in totals)]

    @cached_property
    def people(self) -> list[Person]:
        """List everyone, those with the most faces first."""
        rows, count = self._with_name, len(self.names)
        owners, is_confirmed = self._naming.people[rows], self._is_confirmed[rows]
        confirmed = np.bincount(owners[is_confirmed], minlength=count).tolist()
        guessed = np.bincount(owners[~is_confirmed], minlength=count).tolist()
        covers = dict(zip(owners[::-1].tolist(), self._ids[rows[::-1]].tolist(), strict=True))
        covers |= {person: faces[0] for person, faces in self._examples.items() if faces}
        people = [
            Person(name, confirmed[person], guessed[person], covers.get(person))
            for person, name in enumerate(self.names)
        ]
        return sorted(people, key=lambda each: (-each.confirmed - each.guessed, each.name))

    def faces_of(self, name: str) -> tuple[list[int], list[int]]:
        """List a person's guessed faces and their confirmed ones, the most doubtful first."""
        rows = self._with_name[self._naming.people[self._with_name] == self.names.index(name)]
        vectors, is_confirmed = self._vectors[rows], self._is_confirmed[rows]
        likeness = vectors @ vectors[is_confirmed].sum(axis=0)
        # A confirmed face has no score, so it is only as doubtful as it is unlike the rest.
        order = np.lexsort((likeness, np.where(is_confirmed, 0, self._naming.scores[rows])))
        ids, is_confirmed = self._ids[rows[order]], is_confirmed[order]
        return ids[~is_confirmed].tolist(), ids[is_confirmed].tolist()

    def _sizes(self, rows: Array) -> Array:
        """Count how many of these rows are in each group."""
        return np.bincount(self._naming.groups[rows], minlength=len(self._naming.sizes))

    @cached_property
    def _examples(self) -> dict[int, list[int]]:
        """Pick the most typical confirmed faces of each person."""
        rows = self._with_name[self._is_confirmed[self._with_name]]
        examples = defaultdict[int, list[int]](list)
        people, faces = self._naming.people[rows].tolist(), self._ids[rows].tolist()
        for person, face in zip(people, faces, strict=True):
            if len(examples[person]) < EXAMPLES:
                examples[person].append(face)
        return examples

    @cached_property
    def _margins(self) -> Array:
        """Measure how far each group's score is above the threshold, in nats.

        It is minus infinity if there is no candidate, or if the user has turned that one down. A
        rejected face leaves its group, so the rest would otherwise be offered one after another.
        """
        naming, rulings = self._naming, self.named.rulings
        is_open = (naming.candidates != NOBODY) & (naming.obstacles < Obstacle.REJECTED)
        margins = np.full(len(naming.sizes), -np.inf)
        if np.isfinite(self.named.threshold):
            margins[is_open] = naming.group_scores[is_open] - self.named.threshold

        clusters, count = self.named.collection.grouped.groups, len(self.names)
        positions = {name: position for position, name in enumerate(self.names)}
        rejected, confirmed = set[int](), set[int]()  # each is cluster * count + person
        for row, ruling in rulings.items():
            start = clusters.item(row) * count
            rejected.update(start + positions[name] for name in ruling.excluded)
            if ruling.person:
                confirmed.add(start + positions[ruling.person])
        rows = self._unnamed[margins[naming.groups[self._unnamed]] >= -ASK_BELOW]
        offers = clusters[rows] * count + naming.candidates[naming.groups[rows]]
        margins[naming.groups[rows[np.isin(offers, list(rejected - confirmed))]]] = -np.inf
        return margins

    def _varied_sample(self, rows: Array) -> Array:
        """Pick up to `SAMPLE_SIZE` rows: the first, then always the least like those taken."""
        rows = rows[:: -(-len(rows) // SAMPLED_FROM)]
        vectors, taken = self._vectors[rows], [0]
        nearest = np.full(len(rows), -np.inf)
        while len(taken) < min(SAMPLE_SIZE, len(rows)):
            nearest = np.maximum(nearest, vectors @ vectors[taken[-1]])
            nearest[taken] = np.inf
            taken.append(int(nearest.argmin()))
        return rows[np.sort(taken)]
