"""Decide who each appearance in a video is: in a file at its end, in a stream as soon as is safe.

Every decision on a stranger is a chance of a false name. A file takes one decision for each
appearance. A stream takes several, which divide the allowed rate of false names between them.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import count

import numpy as np

from ..errors import UnreadableError
from ..inputs.sources import Source
from ..scoring.decision import Record
from ..vision.extractor import FaceExtractor
from ..vision.sample import Extracted, FaceSample
from .searcher import Answer, FollowedModel, Searcher
from .track import LONGEST_ABSENCE, UNCLEAR, Appearance, Tracker, find_appearances

STRANGER_SECONDS = 3.0  # in clear view without a name, after which a visitor is `unknown`
VERDICT_SHARE = 0.5  # of the rate of false names, for the one decision that may say `unknown`
EARLY_ATTEMPTS = 4  # this many attempts to name a visitor get half of what all attempts get


def answer_video(
    source: Source,
    frames: Iterable[Extracted],
    extractor: FaceExtractor,
    model: FollowedModel,
    snapshots: bool,
) -> Iterator[Answer]:
    """Yield an answer for each appearance, and one more if the video breaks off or shows nobody.

    A live stream may answer an appearance twice, as `unknown` and later by name, and it leaves out
    a person who has just been reported. `extractor` is the one that extracted the frames. With
    `snapshots`, answers have a picture.
    """
    size, error, answered = None, None, False

    def noting_size() -> Iterator[Extracted]:
        nonlocal size
        for frame in frames:
            size = frame.size
            yield frame

    if source.is_live:
        tracker = Tracker(extractor, snapshots, live=True)
        answers = _Stream(source, model).answers(noting_size(), tracker)
    else:
        appearances = find_appearances(noting_size(), extractor, snapshots)
        answers = (model.run(partial(_decide, source, each, 1)) for each in appearances)
    try:
        for answer in answers:
            answered = True
            yield answer
    except UnreadableError as failure:
        error = failure
    if error or not answered:
        record = model.current().failure(source.path, error, None if error else size)
        yield Answer(source, [record], [])


def _decide(source: Source, appearance: Appearance, share: float, searcher: Searcher) -> Answer:
    """Decide on the mean scores of the clearest faces, at this `share` of the false-name rate."""
    faces = list(map(searcher.extractor.embed, appearance.faces))  # anew only for a new network
    weights = [sighting.clarity for sighting in appearance.sightings]
    scores = np.average(searcher.fitted.score(faces), axis=0, weights=weights)
    # A label on any of its sightings holds for the appearance, not only one on the clearest.
    labelled = [origin for origin in appearance.origins if origin.picture in searcher.labels]
    ruling = searcher.labels.of_faces([*faces, *(replace(faces[0], origin=o) for o in labelled)])
    record = searcher.record(source.path, faces[0], scores, share, ruling)
    record.time, record.end = appearance.start, appearance.end
    record.face, record.faces = appearance.number, appearance.total
    record.size = appearance.clearest.size[::-1]
    return Answer(source, [record], faces[:1], None if source.is_live else appearance.snapshot())


def attempt_share(earlier_attempts: int) -> float:
    """Return the share of the false-name rate for the next attempt to name a visitor.

    However many attempts follow, their shares and `VERDICT_SHARE` add up to less than 1.
    """
    k = EARLY_ATTEMPTS + earlier_attempts
    return (1 - VERDICT_SHARE) * EARLY_ATTEMPTS / (k * (k + 1))


@dataclass
class _Visit:
    """What has been decided and reported about one appearance in a stream."""

    seen_at: datetime = field(default_factory=lambda: datetime.now().astimezone())
    attempts: int = 0
    evidence: tuple[int, list[FaceSample]] | None = None  # the model and faces last decided on
    had_verdict: bool = False
    person: str | None = None


class _Stream:
    """Reports a name once it is sure, and `unknown` once a visitor has left or been seen well."""

    def __init__(self, source: Source, model: FollowedModel) -> None:
        self._source, self._model, self._numbers = source, model, count(1)
        self._visits: dict[Appearance, _Visit] = {}
        self._last_seen: dict[str, float] = {}  # for each name that has been reported

    def answers(self, frames: Iterable[Extracted], tracker: Tracker) -> Iterator[Answer]:
        """Follow the frames to their end, and yield each answer as soon as it is due."""
        try:
            for frame in frames:
                ended = tracker.update(frame)
                yield from self._report(ended, tracker.in_view)
        except UnreadableError:
            yield from self._report(tracker.finish(), [])
            raise
        yield from self._report(tracker.finish(), [])

    def _report(self, ended: list[Appearance], in_view: list[Appearance]) -> Iterator[Answer]:
        """Take the decisions that are due, yield the new answers, and forget other appearances."""
        generation = self._model.generation()
        self._visits = {each: self._visits.get(each) or _Visit() for each in ended + in_view}
        for appearance, visit in self._visits.items():
            if not visit.person and (share := self._spend_share(appearance, visit, generation)):
                yield from self._try_to_name(appearance, visit, share)
            if visit.person:
                earlier = self._last_seen.get(visit.person, 0.0)
                self._last_seen[visit.person] = max(earlier, appearance.end)

    def _spend_share(self, appearance: Appearance, visit: _Visit, generation: int) -> float:
        """Return the false-name rate's share for a decision now, or 0, and record it in `visit`.

        The one decision that may say `unknown` is due once the visitor has left or been seen well.
        Any other attempt is due when the clearest faces or the model have changed. That happens
        ever more rarely while somebody stands still, so their threshold rises slowly.
        """
        if appearance.is_speck and not appearance.has_ended:
            return 0
        evidence = generation, appearance.faces
        is_new, visit.evidence = evidence != visit.evidence, evidence
        # A closed set names every face, so an early attempt would name it from its worst view.
        closed_set = self._model.searcher.policy.closed_set
        is_seen_well = appearance.clear_seconds >= (0.5 if closed_set else STRANGER_SECONDS)
        if not visit.had_verdict and (appearance.has_ended or is_seen_well):
            visit.had_verdict = True
            return VERDICT_SHARE
        if closed_set or not is_new:
            return 0
        visit.attempts += 1
        return attempt_share(visit.attempts - 1)

    def _try_to_name(self, appearance: Appearance, visit: _Visit, share: float) -> Iterator[Answer]:
        """Decide on an appearance, record any name in `visit`, and yield the answer if it is new.

        A name is new unless that person was just seen. `unknown` is yielded at most once, and only
        after the visitor has left or been seen well.
        """
        answer = self._model.run(partial(_decide, self._source, appearance, share))
        (record,) = answer.records
        if record.person:
            # One visit may be tracked as two, through a reflection or a sudden movement.
            is_news = not self._was_just_seen(record.person, appearance)
            visit.person = record.person
        else:
            is_news = visit.had_verdict and not appearance.number
            is_news &= not self._is_glimpse_of_named_person(appearance, record)
        if is_news:
            record.face = appearance.number = appearance.number or next(self._numbers)
            record.seen_at = visit.seen_at.isoformat(timespec="milliseconds")
            yield answer._replace(frame=appearance.snapshot())

    def _was_just_seen(self, person: str, appearance: Appearance) -> bool:
        """Tell whether this person was named in view during the appearance, or just before it."""
        return appearance.start - self._last_seen.get(person, -math.inf) <= LONGEST_ABSENCE

    def _is_glimpse_of_named_person(self, appearance: Appearance, record: Record) -> bool:
        """Tell whether an unclear face is probably somebody who has just been named.

        Passing for that one person takes a lower score than being picked out of the gallery.
        """
        person, score = record.candidates[0]
        return (
            appearance.clearest.clarity < UNCLEAR
            and self._was_just_seen(person, appearance)
            and score >= -math.log(self._model.searcher.policy.fpir)
        )
