"""One method, fitted to one gallery: everything needed to answer for a picture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from ..arrays import Array, Size
from ..errors import UnreadableError, VideoError
from ..inputs.images import Picture, Source, pages
from ..methods.base import FittedMethod
from ..scoring.decision import ERROR, NO_FACE, UNKNOWN, Policy, Record, unname_doubles
from ..vision.extractor import FaceExtractor
from ..vision.sample import FaceSample
from .extraction import Extracted, Extraction


class Answer(NamedTuple):
    """The records of one page, or of one appearance in a video, and the face that each is about.

    An answer with no records says that its source, taken for a photo, is a video.
    """

    source: Source
    records: list[Record]
    faces: list[FaceSample]
    frame: bytes | None = None  # as a JPEG, where an appearance was clearest, if asked for

    def picture(self) -> Picture | None:
        """The very page or frame that the boxes are in; None if there is none to be had."""
        first = self.records[0]
        try:
            if self.source.video or first.error:
                return Picture(self.frame) if self.frame else None
            return Picture(pages(self.source.read())[(first.page or 1) - 1])
        except (UnreadableError, IndexError):  # the file has changed since
            return None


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

    def record(self, path: str, face: FaceSample, scores: Array, share: float = 1) -> Record:
        """The decision on one face, which may spend this `share` of the rate of false names."""
        blank = Record(path, UNKNOWN, box=face.box, method=self.method)
        if face.image_landmarks is not None:
            blank.landmarks = [(round(x, 1), round(y, 1)) for x, y in face.image_landmarks.tolist()]
        bar = self.threshold if share == 1 else self.fitted.threshold(share * self.policy.fpir)
        return self.policy.decide(blank, scores, self.people, bar)

    def failure(self, path: str, error: UnreadableError | None, size: Size | None = None) -> Record:
        """The record of an input that cannot be read or, with no `error`, that shows no face."""
        record = Record(path, ERROR if error else NO_FACE, method=self.method, faces=0)
        record.error, record.size = str(error) if error else None, size and size[::-1]
        return record

    def answer(
        self, sources: Sequence[Source], extraction: Extraction | None = None
    ) -> list[Answer]:
        """For some photos, whose faces are scored in one batch."""
        photos = [self._extract(source, extraction or Extraction()) for source in sources]
        everyone = [face for found, _ in photos for page in found for face in page.faces]
        scores = iter(self.fitted.score(everyone) if everyone else ())
        return [
            answer
            for source, (found, error) in zip(sources, photos, strict=True)
            for answer in self._answers(source, found, error, scores)
        ]

    def _extract(
        self, source: Source, extraction: Extraction
    ) -> tuple[list[Extracted], UnreadableError | None]:
        found: list[Extracted] = []
        try:
            found.extend(extraction.photo(source, self.extractor))
        except UnreadableError as error:
            return found, type(error)(str(error))  # a traceback would keep the pixels alive
        return found, None

    def _answers(
        self,
        source: Source,
        found: list[Extracted],
        error: UnreadableError | None,
        scores: Iterator[Array],
    ) -> Iterator[Answer]:
        if isinstance(error, VideoError):
            yield Answer(source, [], [])
            return
        total, numbers = sum(len(page.faces) for page in found), count(1)
        for number, page in enumerate(found, 1):
            records = [self.record(source.path, face, next(scores)) for face in page.faces]
            unname_doubles(records)
            for record in records:
                record.face, record.faces = next(numbers), None if error else total
                record.size = page.size[::-1]
                record.page = number if error or len(found) > 1 else None
            if records:
                yield Answer(source, records, page.faces)
        if error or not total:
            yield Answer(
                source, [self.failure(source.path, error, None if error else found[0].size)], []
            )
