"""One method, fitted to one gallery: everything needed to answer for a picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..arrays import Array
from ..errors import UnreadableError
from ..inputs.images import Picture, Source
from ..methods.base import FittedMethod
from ..scoring.decision import ERROR, NO_FACE, UNKNOWN, Policy, Record, unname_doubles
from ..vision.extractor import FaceExtractor
from ..vision.sample import FaceSample


class Answer(NamedTuple):
    """The records of one input, and the face that each is about, if any."""

    source: Source
    records: list[Record]
    faces: list[FaceSample]
    moment: float | None = None  # in a video, when that face was seen


@dataclass
class Searcher:
    """The steps of a search: extract the faces, score them, decide."""

    method: str  # its name
    people: list[str]
    extractor: FaceExtractor
    fitted: FittedMethod[Any]
    policy: Policy

    def __post_init__(self) -> None:
        self.threshold = self.fitted.threshold(self.policy.fpir)

    def record(self, path: str, face: FaceSample, scores: Array) -> Record:
        blank = Record(path, UNKNOWN, box=face.box, method=self.method)
        return self.policy.decide(blank, scores, self.people, self.threshold)

    def failure(self, path: str, error: UnreadableError | None) -> Record:
        status = ERROR if error else NO_FACE
        return Record(path, status, method=self.method, error=str(error) if error else None)

    def answer(self, sources: Sequence[Source]) -> list[Answer]:
        answers = []
        for source in sources:
            try:
                faces = self.extractor.extract(Picture(source.read()))
                records = [] if faces else [self.failure(source.path, None)]
            except UnreadableError as error:
                faces, records = [], [self.failure(source.path, error)]
            answers.append(Answer(source, records, faces))
        everyone = [face for answer in answers for face in answer.faces]
        scores = iter(self.fitted.score(everyone) if everyone else ())
        for source, records, faces, _ in answers:
            records += [self.record(source.path, face, next(scores)) for face in faces]
            unname_doubles(records)
        return answers
