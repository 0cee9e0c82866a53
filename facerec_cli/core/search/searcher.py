"""The searcher, which turns extracted faces into records, and how it is loaded from a model file.

A searcher holds one state of the model. `FollowedModel` replaces it whenever another command
changes, replaces or deletes the file.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, islice
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, Size
from ..errors import FacerecError, UnreadableError, VideoError
from ..gallery.ranking import LabelLookup, Ruling
from ..inputs.decoders import open_pages
from ..inputs.images import Picture
from ..inputs.sources import Source
from ..methods import network
from ..methods.auto import Auto
from ..methods.base import FittedMethod, Method, State
from ..parallel.threads import Workers, batched
from ..scoring.cosines import CosineScorer
from ..scoring.decision import (
    ERROR,
    MATCH,
    NO_FACE,
    UNKNOWN,
    Policy,
    Record,
    rounded,
    withdraw_repeated_names,
)
from ..storage.model import ModelStore, StoredTemplates, provenance
from ..vision import weights
from ..vision.alignment import Alignment
from ..vision.embedder import sface
from ..vision.extractor import ExtractedPhoto, FaceExtractor, extract_photo
from ..vision.sample import Extracted, FaceSample

MOST_SCORES = 8_000  # faces times people in one step, so that its arrays stay in the cache
FEWEST_SCORED = 24  # faces in one step, however large the gallery


class Answer(NamedTuple):
    """The records of one page, or of one appearance in a video, and the face that each is about.

    An answer with no records says that its source, which was taken for a photo, is a video.
    """

    source: Source
    records: list[Record]
    faces: list[FaceSample]
    frame: bytes | None = None  # as a JPEG, where an appearance was clearest, if asked for
    group_notes: Sequence[str] = ()  # for each face, how its group bears on its name

    def picture(self) -> Picture | None:
        """Return the page or frame that the boxes are in, or None if it cannot be read."""
        first = self.records[0]
        try:
            if self.source.video or first.error:
                return Picture(self.frame) if self.frame else None
            return Picture(open_pages(self.source.read())[(first.page or 1) - 1])
        except UnreadableError, IndexError:  # the file has changed since
            return None


@dataclass
class Searcher:
    """The steps of a search, for one state of a model: extract the faces, score them, decide."""

    method: str  # the method's name, as records give it
    people: list[str]
    extractor: FaceExtractor
    fitted: FittedMethod[Any]
    policy: Policy
    labels: LabelLookup = field(default_factory=LabelLookup)
    scorer: CosineScorer | None = None  # the network's, if the method is `auto` and can use it

    def __post_init__(self) -> None:
        self.threshold = self.fitted.threshold(self.policy.fpir)

    def record(
        self,
        path: str,
        face: FaceSample,
        scores: Array,
        share: float = 1,
        ruling: Ruling | None = None,
    ) -> Record:
        """Decide on one face at this `share` of the false-name rate, and return its record."""
        bar = self.threshold if share == 1 else self.fitted.threshold(share * self.policy.fpir)
        (record,) = self._records([face], scores[None], bar, [ruling])
        record.image = path
        return record

    def _records(
        self,
        faces: Sequence[FaceSample],
        scores: Array,
        bar: float,
        rulings: Sequence[Ruling | None],
    ) -> Iterator[Record]:
        """Make a record for each row of faces x people `scores`. It has no path yet."""
        points = np.array(
            [f.image_landmarks for f in faces if f.image_landmarks is not None], float
        )
        pairs = map(tuple, points.round(1).reshape(-1, 2).tolist())
        bar, shortlists = rounded(bar), self.policy.shortlists(scores, self.people)
        for face, row, candidates, ruling in zip(faces, scores, shortlists, rulings, strict=True):
            blank = Record("", UNKNOWN, box=face.box, method=self.method)
            if face.image_landmarks is not None:
                blank.landmarks = list(islice(pairs, len(face.image_landmarks)))
            record = self.policy.judge(blank, candidates, bar)
            yield self._apply_labels(ruling, record, row, bar) if ruling else record

    def _apply_labels(self, ruling: Ruling, record: Record, scores: Array, bar: float) -> Record:
        """Make a record say what the face's labels say. Its candidates remain the model's."""
        blank = replace(record, status=UNKNOWN, person=None, source=ruling.source, reason=None)
        if ruling.person:
            score = dict(zip(self.people, scores, strict=True)).get(ruling.person)
            score = None if score is None else rounded(score)
            return replace(blank, status=MATCH, person=ruling.person, score=score)
        if ruling.ignored:
            return replace(blank, reason="you said to ignore this face")
        allowed = [n for n, name in enumerate(self.people) if name not in ruling.excluded]
        if allowed:
            names = [self.people[n] for n in allowed]
            without = self.policy.decide(replace(blank), scores[allowed], names, bar)
            if without.person or record.candidates[0].person not in ruling.excluded:
                return without
        return replace(blank, reason=f"you said that this is not {record.candidates[0].person}")

    def failure(self, path: str, error: UnreadableError | None, size: Size | None = None) -> Record:
        """Make the record of an input that cannot be read or, with no `error`, has no face."""
        record = Record(path, ERROR if error else NO_FACE, method=self.method, faces=0)
        record.error, record.size = str(error) if error else None, size and size[::-1]
        return record

    def answer(self, sources: Sequence[Source]) -> list[Answer]:
        """Extract the faces of some photos, and decide on them."""
        return self.decide([extract_photo(source, self.extractor) for source in sources])

    def decide(self, photos: Sequence[ExtractedPhoto]) -> list[Answer]:
        """Score the faces of some photos in batches, and return an answer for each page."""
        pages = [page for photo in photos for page in photo.pages]
        faces = [face for page in pages for face in page.faces]
        rulings = [ruling for page in pages for ruling in self.labels.of_page(page)[0]]
        size = max(FEWEST_SCORED, MOST_SCORES // len(self.people))
        records = chain.from_iterable(
            self._records(some, self.fitted.score(some), self.threshold, their_rulings)
            for some, their_rulings in zip(
                batched(faces, size), batched(rulings, size), strict=True
            )
        )
        return [answer for photo in photos for answer in self._answers(*photo, records)]

    def _undetected(self, page: Extracted) -> Iterator[Record]:
        """Yield a record for each named face that was not detected, or none with `main_only`."""
        for origin, ruling in () if self.extractor.main_only else self.labels.of_page(page)[1]:
            record = Record("", MATCH, ruling.person, box=origin.box, method=self.method)
            yield replace(record, source=ruling.source)

    def _answers(
        self,
        source: Source,
        found: list[Extracted],
        error: UnreadableError | None,
        decided: Iterator[Record],
    ) -> Iterator[Answer]:
        """Take one file's records from `decided`, number them, and yield an answer for each page.

        A name that is repeated within a page may be withdrawn. An error, or a file with no face,
        gets an answer that says so, and a video gets an empty one.
        """
        if isinstance(error, VideoError):
            yield Answer(source, [], [])
            return
        by_page = [[*islice(decided, len(page.faces)), *self._undetected(page)] for page in found]
        total, numbers = sum(map(len, by_page)), count(1)
        for number, (page, records) in enumerate(zip(found, by_page, strict=True), 1):
            withdraw_repeated_names(records)
            for record in records:
                record.face, record.faces = next(numbers), None if error else total
                record.image, record.size = source.path, page.size[::-1]
                record.page = number if error or len(found) > 1 else None
            if records:
                yield Answer(source, records, page.faces)
        if error or not total:
            yield Answer(
                source, [self.failure(source.path, error, None if error else found[0].size)], []
            )


def load_searcher(
    store: ModelStore,
    policy: Policy,
    detector: str,
    main_only: bool,
    workers: Workers,
    notify: Callable[[str], None],
    method: Method = Auto(),  # noqa: B008
    indexed: bool = True,
) -> Searcher:
    """Build a searcher from the model as it is now, and raise if the model holds nobody.

    A method that is not stored, or is out of date, is fitted in memory, and `notify` is told. With
    `indexed`, the network is loaded only when it is first needed.
    """
    with store.reading():
        store.catch_up()
        settings, enrolled_with = store.settings(), store.embedder()
        embedder = (enrolled_with or sface()) if method.needs_network else enrolled_with
        if embedder and method.uses_network:
            weights.require(f"the method {method.name}" if method.needs_network else store.name)
            if not indexed:
                embedder.warm_up()
        roster = store.roster()
        if not roster.ids:
            raise FacerecError(f"{store.name} holds nobody; add people with `facerec enroll`")
        state, alignment, labels = None, settings.alignment, LabelLookup(store)
        if settings.fitted_with != provenance(enrolled_with):
            # An earlier release may have chosen another alignment for these faces.
            alignment = Alignment.of(store.crop_geometries().values())
        elif method.spec in store.specs():
            templates = StoredTemplates(store, method.spec, roster)
            state = State(store.method(method.spec, roster), templates)
    if method.uses_network and not embedder and weights.are_on_disk():
        notify(f"{store.name} was made without the network weights; enroll again to use them")
    if enrolled_with and detector == "auto":
        weights.require(store.name)
    extractor = replace(
        FaceExtractor.named(detector, enrolled_with),
        embedder=embedder if method.uses_network else None,
        alignment=alignment,
        main_only=main_only,
    )
    gallery = store.gallery(roster, extractor)
    if state is None:
        notify(
            f"{method.name} is not stored in {store.name} as this release needs it, so it is "
            f"fitted in memory; `facerec enroll --method {method.name}` keeps it"
        )
        state = method.fit(gallery, workers)
    fitted = method.load(gallery, state)
    profile, scorer = extractor.profile, None
    if isinstance(method, Auto) and profile and not profile.shortfall:
        scorer = network.scorer(profile, state.arrays)
    return Searcher(method.name, roster.names, extractor, fitted, policy, labels, scorer)


class FollowedModel:
    """Holds the searcher that `load` makes of the model at `path`. Any thread may use it."""

    def __init__(self, path: str, load: Callable[[ModelStore], Searcher]) -> None:
        self._name, self._path, self._load = path, path, load
        self._lock, self._generation, self._closed = threading.Lock(), 0, False
        self._open()
        self._path = self.store.path  # absolute, as the calling program may change its folder

    def _open(self) -> None:
        """Open the model that is now at the path, and load its searcher."""
        stamp = self._stamp_now()  # first, so that a change during the load is seen later
        store = ModelStore.for_reading(self._path, self._name)
        try:
            self.searcher = self._load(store)
        except BaseException:
            store.close()
            raise
        self.store, self._stamp = store, stamp

    def _stamp_now(self) -> tuple[int, ...]:
        """Describe the file's identity and times, as SQLite cannot see `mv`, `cp` or `rm`."""
        try:
            found = os.stat(self._path)
        except OSError, ValueError:
            return ()
        return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns

    def current(self) -> Searcher:
        """Return the searcher, reloading it if the file has changed. Raise if that is unusable."""
        with self._lock:
            if self._closed:
                raise FacerecError(f"the search of {self._name} is closed")
            if self._stamp != self._stamp_now() or self.store.changed:
                earlier = self.store
                self._open()
                self._generation += 1
                earlier.close()
            return self.searcher

    def generation(self) -> int:
        """Reload the model if it has changed, and return how often it has been reloaded."""
        self.current()
        return self._generation

    def run[R](self, work: Callable[[Searcher], R]) -> R:
        """Do some work with the current searcher, and again if a change of model broke it off."""
        while True:
            searcher = self.current()
            try:
                return work(searcher)
            except FacerecError:
                if self.current() is searcher:
                    raise

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self.store.close()
