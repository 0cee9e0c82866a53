"""Search for probes with several methods at once, reading each image once."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..arrays import Array
from ..errors import UnreadableError
from ..inputs.images import Picture, Source
from ..scoring.decision import Record
from ..tasks.searcher import Searcher
from ..vision.embedder import embed
from ..vision.extractor import DetectedFaces, as_crop
from ..vision.sample import FaceSample
from .degradations import Degradation


class DetectedProbe:
    """A probe under one condition. Holds its pixels only until the faces have been found."""

    def __init__(self, picture: Picture, searchers: Sequence[Searcher], reusable: bool) -> None:
        start = time.thread_time()
        self.size = picture.size
        hasty = [searcher.skips_detection(picture.size) for searcher in searchers]
        # Another split may have another frame, which this crop is not the size of.
        self._picture = picture if all(hasty) and reusable else None
        self._crop = DetectedFaces(as_crop(picture), []) if any(hasty) else None
        self._found = None if all(hasty) else searchers[0].extractor.find(picture)
        self.seconds = time.thread_time() - start

    def face(self, searcher: Searcher) -> FaceSample | None:
        if self._crop and searcher.skips_detection(self.size):
            return next(iter(searcher.alignment.faces(self._crop)), None)
        if self._found is None and self._picture:
            self._found = searcher.extractor.find(self._picture)
        return next(iter(searcher.alignment.faces(self._found)), None) if self._found else None


class ProbeImage(NamedTuple):
    sha256: bytes
    conditions: list[DetectedProbe]  # by condition
    seconds: float


class ProbeResult(NamedTuple):
    record: Record
    scores: Array | None
    seconds: float


class Probed(NamedTuple):
    sha256: bytes
    results: list[list[ProbeResult]]  # by condition, then by method


@dataclass
class Prober:
    searchers: list[Searcher]
    conditions: Sequence[Degradation | None]
    seed: int
    remembered: dict[str, ProbeImage] | None  # by path, where later splits will ask again

    def __call__(self, sources: Sequence[Source]) -> list[Probed]:
        readings = [self._read(source) for source in sources]
        table = [
            [self._search(searcher, sources, readings, condition) for searcher in self.searchers]
            for condition in range(len(self.conditions))
        ]
        return [
            Probed(
                reading.sha256 if isinstance(reading, ProbeImage) else b"",
                [[results[n] for results in by_method] for by_method in table],
            )
            for n, reading in enumerate(readings)
        ]

    def _read(self, source: Source) -> ProbeImage | UnreadableError:
        if self.remembered and source.path in self.remembered:
            return self.remembered[source.path]
        try:
            start, content = time.thread_time(), source.read()
            picture = Picture(content)
            seconds = time.thread_time() - start
            pictures = degraded(picture, self.conditions, self.searchers[0], self.seed)
            conditions = [
                DetectedProbe(each, self.searchers, self.remembered is not None)
                for each in pictures
            ]
        except UnreadableError as error:
            return error
        reading = ProbeImage(hashlib.sha256(content).digest(), conditions, seconds)
        if self.remembered is not None:
            self.remembered[source.path] = reading
        return reading

    def _search(
        self,
        searcher: Searcher,
        sources: Sequence[Source],
        readings: list[ProbeImage | UnreadableError],
        condition: int,
    ) -> list[ProbeResult]:
        conditions = [
            r.conditions[condition] if isinstance(r, ProbeImage) else None for r in readings
        ]
        faces = [probe.face(searcher) if probe else None for probe in conditions]
        present = [face for face in faces if face]
        for face in present if searcher.uses_network else ():
            embed(face, searcher.alignment)
        start = time.thread_time()
        scores = iter(searcher.matcher.score(present) if present else ())
        scoring = (time.thread_time() - start) / len(sources)

        results = []
        for source, reading, found in zip(sources, readings, faces, strict=True):
            if isinstance(reading, UnreadableError):
                results.append(ProbeResult(searcher.failure(source.path, reading), None, 0.0))
                continue
            # What this method would have spent alone.
            seconds, probe = reading.seconds + scoring, reading.conditions[condition]
            seconds += 0 if searcher.skips_detection(probe.size) else probe.seconds
            if found is None:
                results.append(ProbeResult(searcher.failure(source.path, None), None, seconds))
            else:
                row: Array = next(scores)
                seconds += found.network_seconds * searcher.uses_network
                results.append(ProbeResult(searcher.record(source.path, found, row), row, seconds))
        return results


def degraded(
    picture: Picture, conditions: Sequence[Degradation | None], searcher: Searcher, seed: int
) -> list[Picture]:
    """The damage goes on the main face: for a crop, that is the whole image."""
    faces = searcher.alignment.faces(searcher.extractor.find(picture)) if any(conditions) else []
    box = faces[0].box if faces else None
    return [each.apply(picture, box, seed) if each else picture for each in conditions]
