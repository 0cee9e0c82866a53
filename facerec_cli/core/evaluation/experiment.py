"""Run methods over splits, and count the answers of `enroll` and `identify --faces main`."""

import hashlib
import math
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, cycle, product
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import UnreadableError, counted
from ..gallery.networks import open_network
from ..gallery.photos import PhotoReader
from ..inputs.images import Picture
from ..inputs.sources import Path, Paths, Source, as_iterable
from ..methods.base import Method
from ..methods.lookup import DEFAULT, MethodChoice
from ..parallel.threads import Workers, batched
from ..scoring.decision import USUAL_FPIR, Policy, Record
from ..search.identify import BATCH
from ..search.searcher import Searcher
from ..vision import weights
from ..vision.extractor import FaceExtractor
from ..vision.sample import DetectedFaces, FaceSample
from ..vision.views import view_key
from .degradations import Degradation
from .fitting import enroll_in_memory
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
        return max(len(split.people) for split in self.splits)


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
    sweeps = map(Degradation.parse, as_iterable(degrade))
    conditions = list(dict.fromkeys(chain.from_iterable(sweeps)))
    folders, left_out = [os.fspath(each) for each in as_iterable(probes)], LeftOut()
    protocol = os.fspath(protocol) if protocol else None
    splits = choose_splits(os.fspath(gallery), folders, protocol, train, repeats, seed, left_out)
    shared_strangers = strangers_in(os.fspath(strangers), left_out) if strangers else []
    for split in splits:
        split.strangers += shared_strangers

    evaluation = Evaluation([], splits, fpir, seed)
    if protocol and not train:
        evaluation.protocol = PROTOCOLS.get(protocol)
    if network is not None:
        weights.require("a network given as `network`")
    if why := weights.why_missing():
        evaluation.notes.append(f"working without the network weights: {why}")
    galleries = [list(Counter(p.person for p in split.gallery).values()) for split in splits]
    usable, notes = choice.usable(galleries, why)
    evaluation.notes += notes
    extractor = FaceExtractor.named(detector, None if why else open_network(network, network_input))
    run = _Run(evaluation, usable, conditions or [None], policy, extractor, workers or Workers())
    for scores in chain.from_iterable(map(run.search, splits)):
        if on_scores:
            on_scores(scores)
    has_strangers = any(result.strangers for result in evaluation.results)
    evaluation.closed = not has_strangers and bool(protocol or train or closed_set)
    run.add_notes(left_out)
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

    def __post_init__(self) -> None:
        splits = self.evaluation.splits
        self._reader = PhotoReader(self.extractor, self.workers)
        # Probes are kept in memory only if a later split will search for some of them again.
        searches = Counter(chain.from_iterable(map(_sets_by_path, splits)))
        self._remembered = dict[str, list[Probe]]() if searches.total() > len(searches) else None
        self._skipped: dict[str, str] = {}  # why each of these gallery photos gave no face
        self._caveats: dict[str, None] = {}
        self._leaked: set[str] = set()  # the probes that are also in their gallery
        sets = dict.fromkeys(name for split in splits for name in split.probes)
        self._results = {
            (m, name, c): Result(method.name, method.spec, name, condition)
            for m, method in enumerate(self.methods)
            for name in sets
            for c, condition in enumerate(self.conditions)
        }
        self.evaluation.results = list(self._results.values())

    def search(self, split: Split) -> Iterator[Scores]:
        """Search for a split's probes with every method, record the outcomes, and yield scores."""
        searchers = self._fit_methods(split)
        self.evaluation.searcher, people = searchers[0], searchers[0].people
        index_of = {person: number for number, person in enumerate(people)}
        gallery_hashes = {self._reader.file_hash(photo.path) for photo in split.gallery} - {None}

        sets = _sets_by_path(split)
        prober = _Prober(searchers, self.conditions, self.evaluation.seed, self._remembered)
        batches = batched((self.workers.sendable(Source(path)) for path in sets), BATCH // 2)
        searched = chain.from_iterable(self.workers.spread(prober, batches))
        title = "Searching" + (f", split {split.name}" if len(self.evaluation.splits) > 1 else "")
        shown = self.workers.progress(searched, title, len(sets))
        for path, (file_hash, searches) in zip(sets, shown, strict=True):
            if file_hash in gallery_hashes:
                self._leaked.add(path)
            indices = product(range(len(self.conditions)), range(len(searchers)))
            for (c, m), search in zip(indices, searches, strict=True):
                if search.record.error:
                    self.evaluation.errors[path] = search.record.error
                for name, truth in sets[path]:
                    result = self._results[m, name, c]
                    outcome = search.outcome(split, truth, index_of, searchers[m].threshold)
                    result.outcomes.append(outcome)
                    if search.scores is not None:
                        yield Scores(result, outcome, people, search.scores)

    def _fit_methods(self, split: Split) -> list[Searcher]:
        """Enroll a split's gallery, and return a searcher for each method."""
        embed = any(method.uses_network for method in self.methods)
        gallery = enroll_in_memory(split.gallery, self._reader, self.workers, self._skipped, embed)
        extractor = replace(self._reader.extractor, alignment=gallery.alignment, main_only=True)
        searchers = []
        for method in self.workers.progress(self.methods, "Fitting methods", len(self.methods)):
            fitted = method.load(gallery, method.fit(gallery, self.workers))
            if fitted.caveat:
                self._caveats[f"{method.name} {fitted.caveat}"] = None
            own = extractor if method.uses_network else replace(extractor, embedder=None)
            searchers.append(Searcher(method.name, gallery.people, own, fitted, self.policy))
        return searchers

    def add_notes(self, left_out: LeftOut) -> None:
        """Tell the evaluation what was left out, and what makes its results suspect."""
        evaluation = self.evaluation
        evaluation.errors |= self._reader.errors
        videos = {p for files in left_out.values() for p, why in files.items() if why == A_VIDEO}
        loose = set(chain.from_iterable(left_out.values())) - videos
        for result in evaluation.results:
            result.unlabelled = len(loose.intersection(left_out.get(result.probes, ())))
        absent = set[str]()
        for split in evaluation.splits:
            absent |= {photo.person for photo in chain(*split.probes.values())} - split.people
        skipped = {f"{path} ({why})" for path, why in self._skipped.items()}
        for items, one, many, what in (
            (absent, "person", "people", "not enrolled, so counted as strangers"),
            (self._leaked, "probe", "probes", "also in the gallery, which flatters every method"),
            (loose, "loose image", "", "left out, as no folder or file name says who it is"),
            (videos, "video", "", "left out, as only photos are evaluated"),
            (skipped, "gallery photo", "", "skipped"),
        ):
            if items:
                listed = ", ".join(sorted(items)[:3]) + (", ..." if len(items) > 3 else "")
                evaluation.notes.append(f"{counted(len(items), one, many)} {what}: {listed}")
        if not (self.policy.closed_set or evaluation.closed):
            evaluation.notes += self._caveats


def _sets_by_path(split: Split) -> dict[str, list[tuple[str, str | None]]]:
    """Map each probe to the sets in which it counts, each with its person. A stranger has None."""
    people, sets = split.people, defaultdict(list)
    for name, photos in split.probes.items():
        for person, path in photos:
            sets[path].append((name, person if person in people else None))
        for _, path in split.strangers:
            sets[path].append((name, None))
    return sets


@dataclass
class Probe:
    """One image under one condition. All methods and splits share its detection and embedding."""

    picture: Picture | None  # dropped after detection, unless another method may take it whole
    file_hash: bytes
    reading_seconds: float

    def __post_init__(self) -> None:
        self._detected: tuple[DetectedFaces, float] | None = None
        self._embedded: dict[tuple[bool, bytes], tuple[FaceSample, float]] = {}

    def main_face(self, extractor: FaceExtractor) -> tuple[FaceSample | None, float]:
        """Return the main face, and the seconds that this extractor would spend on it alone."""
        if picture := self.picture:
            # For a declared crop, `detect` already does nothing but take the whole picture.
            is_crop = extractor.alignment.plainly_a_crop(picture.size)
            may_skip = is_crop and not extractor.declared_crops
            if may_skip and extractor.skips_detection(picture.size):
                return next(iter(extractor.extract(picture)), None), self.reading_seconds
            self._detected = self._detected or _timed(extractor.detect, picture)
            self.picture = picture if may_skip else None
        assert self._detected
        face = next(iter(extractor.choose(self._detected[0])), None)
        seconds = self.reading_seconds + self._detected[1]
        if not (face and extractor.embedder):
            return face, seconds
        # A later split may find a better convention for a user's network.
        key = face.whole, extractor.embedder.tag + view_key(face, extractor.alignment)
        if key not in self._embedded:
            self._embedded[key] = _timed(extractor.embed, face)
        return self._embedded[key][0], seconds + self._embedded[key][1]


@dataclass
class _Search:
    """One method's search for one probe. Until its face is scored, the record says `no_face`."""

    record: Record
    face: FaceSample | None = None
    seconds: float = 0.0
    scores: Array | None = None

    def outcome(
        self, split: Split, truth: str | None, index_of: dict[str, int], threshold: float
    ) -> Outcome:
        """Compare the answer with the truth. `index_of` gives each person's index in the scores."""
        record, scores = self.record, self.scores
        best, score, rank = None, -math.inf, math.inf
        if scores is not None:
            best, score = record.candidates[0]
            if truth in index_of:
                own = index_of[truth]  # a tie goes to the earlier name, as in a record's candidates
                rank = 1 + int(np.sum(scores > scores[own]) + np.sum(scores[:own] == scores[own]))
        answer = record.status, record.person, best, score
        return Outcome(split.name, record.image, truth, *answer, threshold, rank, self.seconds)


@dataclass
class _Prober:
    """Searches for a batch of images under every condition and with every method, on any worker."""

    searchers: list[Searcher]
    conditions: Sequence[Degradation | None]
    seed: int
    remembered: dict[str, list[Probe]] | None  # by path and condition, if later splits ask again

    def __call__(self, sources: Sequence[Source]) -> list[tuple[bytes | None, list[_Search]]]:
        """Return each image's SHA-256 and its searches, ordered by condition and then by method."""
        images = [self._extract(source) for source in sources]
        batches = zip(*(searches for _, searches in images), strict=True)
        for searcher, batch in zip(cycle(self.searchers), batches, strict=False):
            if found := [(search, search.face) for search in batch if search.face]:
                scores, seconds = _timed(searcher.fitted.score, [face for _, face in found])
                for (search, face), row in zip(found, scores, strict=True):
                    search.record = searcher.record(search.record.image, face, row)
                    search.face, search.scores = None, row  # a cluster need not send the face back
                    search.seconds += seconds / len(found)
        return images

    def _extract(self, source: Source) -> tuple[bytes | None, list[_Search]]:
        """Return an image's SHA-256, and a search with its face for each condition and method."""
        try:
            probes = self._read(source)
            return probes[0].file_hash, [
                _Search(searcher.failure(source.path, None), *probe.main_face(searcher.extractor))
                for probe, searcher in product(probes, self.searchers)
            ]
        except UnreadableError as error:
            failures = [_Search(each.failure(source.path, error)) for each in self.searchers]
            return None, failures * len(self.conditions)

    def _read(self, source: Source) -> list[Probe]:
        """Decode an image and apply each condition to it, unless the result is remembered."""
        remembered = {} if self.remembered is None else self.remembered
        if source.path not in remembered:
            start, content = time.thread_time(), source.read()
            picture = Picture(content)
            seconds, file_hash = time.thread_time() - start, hashlib.sha256(content).digest()
            pictures = degrade(picture, self.conditions, self.searchers[0], self.seed)
            remembered[source.path] = [Probe(each, file_hash, seconds) for each in pictures]
        return remembered[source.path]


def degrade(
    picture: Picture, conditions: Sequence[Degradation | None], searcher: Searcher, seed: int
) -> list[Picture]:
    """Apply each condition to the picture's main face, which for a crop is the whole image."""
    faces = searcher.extractor.choose(searcher.extractor.detect(picture)) if any(conditions) else []
    box = faces[0].box if faces else None
    return [each.apply(picture, box, seed) if each else picture for each in conditions]


def _timed[T, R](step: Callable[[T], R], argument: T) -> tuple[R, float]:
    """Run one step, and return its result with the processor time that it took."""
    start = time.thread_time()
    return step(argument), time.thread_time() - start
