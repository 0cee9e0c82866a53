"""Run methods over splits, and count the answers of `enroll` and `identify --faces main`."""

import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import counted
from ..gallery.networks import open_network
from ..gallery.photos import PhotoReader
from ..inputs.arguments import Path, Paths, as_iterable
from ..inputs.images import Source
from ..methods.base import Method
from ..methods.lookup import DEFAULT, MethodChoice
from ..parallel.threads import Workers, batched
from ..scoring.decision import USUAL_FPIR, Policy
from ..search.identify import BATCH
from ..search.searcher import Searcher
from ..vision import weights
from ..vision.extractor import FaceExtractor
from .degradations import Degradation
from .fitting import enroll_in_memory
from .probing import ProbeImage, Prober, ProbeResult
from .protocols import A_VIDEO, PROTOCOLS, LeftOut, Protocol, Split, choose_splits, strangers_in
from .results import Outcome, Result


class Scores(NamedTuple):
    """One probe's score for every enrolled person."""

    result: Result
    outcome: Outcome
    people: list[str]
    scores: Array


@dataclass
class Evaluation:
    """The results of an experiment, with what a report needs to present them."""

    results: list[Result]
    splits: list[Split]
    fpir: float
    seed: int
    searcher: Searcher | None = None  # of the last split; a report finds the faces to show with it
    notes: list[str] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)  # why each unreadable image failed
    closed: bool = False  # only rank-1 matters, as in a protocol that has no strangers
    protocol: Protocol | None = None  # if the splits follow a built-in one

    @property
    def people(self) -> int:
        """Count the people in the largest gallery of any split."""
        return max(len({photo.person for photo in split.gallery}) for split in self.splits)


def evaluate(
    gallery: Path,
    probes: Paths = (),
    methods: str | Sequence[str | Method] = (DEFAULT,),
    *,
    strangers: Path | None = None,
    protocol: Path | None = None,
    train: int | None = None,
    repeats: int | None = None,
    seed: int = 0,
    degrade: str | Sequence[str] = (),
    fpir: float = USUAL_FPIR,
    closed_set: bool = False,
    network: Path | None = None,
    network_input: str | None = None,
    detector: str = "auto",
    workers: Workers | None = None,
    on_scores: Callable[[Scores], None] | None = None,
) -> Evaluation:
    """Measure each method on each set of probes, under each degradation.

    `gallery` and each of `probes` is a folder with a subfolder for each person. `methods` are SPECs
    or recipes. `on_scores` is called with every probe's scores. The other parameters follow the
    options of `facerec evaluate`.
    """
    policy, choice = Policy(fpir, closed_set), MethodChoice.of(methods)
    conditions = list(
        dict.fromkeys(chain.from_iterable(map(Degradation.parse, as_iterable(degrade))))
    )
    folders, left_out = [os.fspath(each) for each in as_iterable(probes)], LeftOut()
    protocol = os.fspath(protocol) if protocol else None
    plan = choose_splits(os.fspath(gallery), folders, protocol, train, repeats, seed, left_out)
    shared_strangers = strangers_in(os.fspath(strangers), left_out) if strangers else []
    for split in plan:
        split.strangers += shared_strangers

    evaluation = Evaluation([], plan, fpir, seed)
    if protocol and not train:
        evaluation.protocol = PROTOCOLS.get(protocol)
    if network is not None:
        weights.require("a network given as `network`")
    if why := weights.why_missing():
        evaluation.notes.append(f"working without the network weights: {why}")
    galleries = [list(Counter(photo.person for photo in split.gallery).values()) for split in plan]
    chosen, unusable = choice.usable(galleries, why)
    evaluation.notes += unusable
    extractor = FaceExtractor.named(detector, None if why else open_network(network, network_input))
    run = _Run(
        evaluation,
        chosen,
        conditions or [None],
        policy,
        extractor,
        workers or Workers(),
        on_scores,
    )
    for split in plan:
        run.split(split)
    strangers_met = any(result.strangers for result in run.results)
    evaluation.closed = not strangers_met and bool(protocol or train or closed_set)
    run.finish(left_out)
    return evaluation


@dataclass
class _Run:
    """An evaluation in progress, which collects outcomes one split at a time."""

    evaluation: Evaluation
    methods: list[Method]
    conditions: Sequence[Degradation | None]
    policy: Policy
    extractor: FaceExtractor
    workers: Workers
    on_scores: Callable[[Scores], None] | None

    def __post_init__(self) -> None:
        self._reader = PhotoReader(self.extractor, self.workers)
        self._skipped: dict[str, str] = {}
        # Probes are kept in memory only if a later split will search for some of them again.
        searches = Counter(
            path
            for split in self.evaluation.splits
            for path in {photo.path for photo in chain(split.strangers, *split.probes.values())}
        )
        self._remembered: dict[str, ProbeImage] | None = (
            {} if max(searches.values(), default=0) > 1 else None
        )
        self._caveats: dict[str, None] = {}
        self._absent: set[str] = set()
        self._leaked: set[str] = set()
        sets = dict.fromkeys(name for split in self.evaluation.splits for name in split.probes)
        self._results = {
            (m, name, c): Result(method.name, method.spec, name, condition)
            for m, method in enumerate(self.methods)
            for name in sets
            for c, condition in enumerate(self.conditions)
        }

    @property
    def results(self) -> list[Result]:
        return list(self._results.values())

    def split(self, split: Split) -> None:
        """Enroll a split's gallery, fit every method to it, and search for its probes."""
        embed = any(method.uses_network for method in self.methods)
        gallery = enroll_in_memory(split.gallery, self._reader, self.workers, self._skipped, embed)
        searchers = []
        for method in self.workers.progress(self.methods, "Fitting methods", len(self.methods)):
            embedder = self._reader.extractor.embedder if method.uses_network else None
            extractor = replace(
                self.extractor, embedder=embedder, alignment=gallery.alignment, main_only=True
            )
            fitted = method.load(gallery, method.fit(gallery, self.workers))
            if fitted.caveat:
                self._caveats[f"{method.name} {fitted.caveat}"] = None
            searchers.append(Searcher(method.name, gallery.people, extractor, fitted, self.policy))
        self.evaluation.searcher = searchers[0]
        enrolled = {self._reader.file_hash(photo.path) for photo in split.gallery}
        index_of = {person: number for number, person in enumerate(gallery.people)}

        roles = self._probe_roles(split)
        prober = Prober(searchers, self.conditions, self.evaluation.seed, self._remembered)
        batches = batched((self.workers.sendable(Source(path)) for path in roles), BATCH // 2)
        probed = chain.from_iterable(self.workers.spread(prober, batches))
        title = "Searching" + (f", split {split.name}" if len(self.evaluation.splits) > 1 else "")
        for path, probe in zip(
            roles, self.workers.progress(probed, title, len(roles)), strict=True
        ):
            if probe.sha256 in enrolled:
                self._leaked.add(path)
            for c, by_method in enumerate(probe.results):
                for m, found in enumerate(by_method):
                    if found.record.error:
                        self.evaluation.errors[path] = found.record.error
                    for name, truth in roles[path]:
                        result = self._results[m, name, c]
                        outcome = _outcome(split, truth, index_of, found, searchers[m].threshold)
                        result.outcomes.append(outcome)
                        if self.on_scores and found.scores is not None:
                            self.on_scores(Scores(result, outcome, gallery.people, found.scores))

    def _probe_roles(self, split: Split) -> dict[str, list[tuple[str, str | None]]]:
        """Map each image to the sets in which it counts, each with its person.

        The person is None for a stranger.
        """
        people = {photo.person for photo in split.gallery}
        roles: dict[str, list[tuple[str, str | None]]] = {}
        for name, photos in split.probes.items():
            self._absent |= {photo.person for photo in photos} - people
            for person, path in photos:
                roles.setdefault(path, []).append((name, person if person in people else None))
            for _, path in split.strangers:
                roles.setdefault(path, []).append((name, None))
        return roles

    def finish(self, left_out: LeftOut) -> None:
        """Store the results in the evaluation, with notes on what was left out or is suspect."""
        evaluation = self.evaluation
        evaluation.results = self.results
        evaluation.errors |= self._reader.errors
        videos = {p for files in left_out.values() for p, why in files.items() if why == A_VIDEO}
        loose = set(chain.from_iterable(left_out.values())) - videos
        for result in evaluation.results:
            result.unlabelled = len(loose.intersection(left_out.get(result.probes, ())))
        skipped = {f"{path} ({why})" for path, why in self._skipped.items()}
        for items, one, many, what in (
            (self._absent, "person", "people", "not enrolled, so counted as strangers"),
            (self._leaked, "probe", "probes", "also in the gallery, which flatters every method"),
            (
                loose,
                "loose image",
                "",
                "left out, as no folder or file name says who it is",
            ),
            (videos, "video", "", "left out, as only photos are evaluated"),
            (skipped, "gallery photo", "", "skipped"),
        ):
            if items:
                listed = ", ".join(sorted(items)[:3]) + (", ..." if len(items) > 3 else "")
                evaluation.notes.append(f"{counted(len(items), one, many)} {what}: {listed}")
        if not (self.policy.closed_set or evaluation.closed):
            evaluation.notes += self._caveats


def _outcome(
    split: Split, truth: str | None, index_of: dict[str, int], found: ProbeResult, threshold: float
) -> Outcome:
    """Compare a search's result with the truth."""
    record, scores, seconds = found
    best, score, rank = None, -math.inf, math.inf
    if scores is not None:
        best, score = record.candidates[0]
        if truth in index_of:
            own = index_of[truth]  # a tie goes to the earlier name, as in a record's candidates
            rank = 1 + int(np.sum(scores > scores[own]) + np.sum(scores[:own] == scores[own]))
    return Outcome(
        split.name,
        record.image,
        truth,
        record.status,
        record.person,
        best,
        score,
        threshold,
        rank,
        seconds,
    )
