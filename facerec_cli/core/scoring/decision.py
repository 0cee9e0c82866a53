"""Turn a face's scores into a record: a name, or `unknown`.

Every calibrated score is in nats: a given stranger scores above s nats against a given person about
once in eˢ times. A search of N people at a false-positive identification rate (FPIR) f therefore
needs a threshold near log(N / f).
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import FacerecError
from ..inputs.images import Box

USUAL_FPIR = 0.01  # the share of searches for strangers that may return a name
USUAL_FMR = 0.001  # the false match rate: the share of pairs of different people that are accepted
MATCH, UNKNOWN, NO_FACE, ERROR = "match", "unknown", "no_face", "error"
MODEL = "model"  # the source of a decision that the model made, and not a label
# If two people pass the threshold, a lead below the larger of these is too close to call.
CLOSE_SHARE, CLOSE_NATS = 0.35, 3.0  # a share of the best score, and nats
SECOND_MATCH = 5.0  # nats above the threshold, to name someone twice in one image


class Candidate(NamedTuple):
    """An enrolled person, and a face's score for them."""

    person: str
    score: float


@dataclass
class Record:
    """The answer for one face, or for an input with none. docs/output.md gives the fields."""

    image: str
    status: str
    person: str | None = None
    score: float | None = None
    threshold: float | None = None
    box: Box | None = None
    candidates: list[Candidate] = field(default_factory=list)
    method: str = ""
    error: str | None = None
    time: float | None = None  # with `end`, in seconds: only for a video
    end: float | None = None
    face: int | None = None  # its number in the input, from 1
    faces: int | None = None  # how many the input has, once that is known
    size: tuple[int, int] | None = None  # width and height, upright
    landmarks: list[tuple[float, float]] | None = None
    page: int | None = None  # only for a file of several
    seen_at: str | None = None  # only for a stream: the time of day of `time`, in ISO 8601
    snapshot: str | None = None  # only for a stream: the path of its annotated frame, if written
    source: str | None = None  # who decided: "user", "tag" or "model"
    reason: str | None = None  # why the face is `unknown` although its score reaches the threshold

    def to_dict(self) -> dict[str, object]:
        """Return plain values for JSON, without the fields that only other kinds of input have."""
        row = {**vars(self), "candidates": [each._asdict() for each in self.candidates]}
        if self.time is None:
            del row["time"], row["end"]
        if self.page is None:
            del row["page"]
        if self.seen_at is None:
            del row["seen_at"], row["snapshot"]
        return row


@dataclass(frozen=True)
class Policy:
    """How scores become names: the rate of false names, and how many candidates to list."""

    fpir: float = USUAL_FPIR
    closed_set: bool = False
    top: int = 1

    def __post_init__(self) -> None:
        if not 0 < self.fpir < 1:
            raise FacerecError(f"the `fpir` is between 0 and 1, such as 0.01, not {self.fpir}")

    def decide(self, record: Record, scores: Array, people: list[str], threshold: float) -> Record:
        """Fill in a record for one face."""
        return self.judge(record, self.shortlists(scores[None], people)[0], rounded(threshold))

    def shortlists(self, scores: Array, people: list[str]) -> list[list[Candidate]]:
        """List the best people in order, and at least two, for each row of faces x people."""
        left, rows = np.maximum(scores, -1e300, dtype=float), np.arange(len(scores))
        ranks = []
        for _ in range(min(max(self.top, 2), len(people))):
            best = left.argmax(axis=1)
            values = scores[rows, best].astype(float).round(2) + 0.0
            names = map(people.__getitem__, best.tolist())
            ranks.append(map(Candidate, names, values.tolist(), strict=True))
            left[rows, best] = -np.inf
        return list(map(list, zip(*ranks, strict=True)))

    def judge(self, record: Record, candidates: list[Candidate], bar: float) -> Record:
        """Fill in a record from its face's shortlist. `bar` is the `rounded` threshold."""
        first = candidates[0].score
        second = candidates[1].score if len(candidates) > 1 else -math.inf
        too_close = second >= bar and first - second < max(CLOSE_NATS, CLOSE_SHARE * first)

        record.score, record.source = first, MODEL
        record.threshold = None if self.closed_set or math.isinf(bar) else bar
        record.candidates = (
            candidates if too_close and not self.closed_set else candidates[: self.top]
        )
        if self.closed_set or (first >= bar and not too_close):
            record.status, record.person = MATCH, candidates[0].person
        elif too_close:
            record.reason = f"too close to call between {candidates[0][0]} and {candidates[1][0]}"
        return record


def rounded(score: float) -> float:
    """Round a score as it is printed, so that a reader who compares scores agrees with us."""
    return round(float(score), 2) + 0.0


def withdraw_repeated_names(records: list[Record]) -> None:
    """Leave a name on only the best face of an image, unless the evidence for another is strong.

    Nobody is in one image twice, short of a mirror or a poster. A label always stands.
    """
    named: set[str] = set()
    for record in sorted(records, key=lambda each: (each.source == MODEL, -(each.score or 0))):
        is_repeat = record.person in named and record.source == MODEL
        score, threshold = record.score or 0, record.threshold
        if is_repeat and threshold is not None and score < threshold + SECOND_MATCH:
            record.reason = f"another face in this image is {record.person}"
            record.status, record.person = UNKNOWN, None
        elif record.person:
            named.add(record.person)
