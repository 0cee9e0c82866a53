"""Follow faces through a video, so that one appearance is one search and one record."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import UnreadableError
from ..inputs.images import Picture, Source
from ..inputs.video import Sample, samples
from ..linalg import unit
from ..methods.auto.method import mean_embedding
from ..parallel.threads import Workers
from ..vision.sample import SURE, FaceSample
from .searcher import Answer, Searcher

LONGEST_GAP = 1.5  # seconds that a face may go unseen, or one sample if that is longer
SAME_GRADIENTS = 0.6  # without a network: the least cosine of one person in nearby frames


class Observation(NamedTuple):
    """One face in one frame."""

    time: float
    face: FaceSample
    embedding: Array
    scores: Array
    name: str | None  # on this frame's evidence alone

    @property
    def weight(self) -> float:
        """By the quality of the view, never by its score: picking peaks would name strangers."""
        return 1.0 if self.face.confidence >= SURE else 0.25


class Track:
    """The observations of one appearance so far."""

    def __init__(self, first: Observation) -> None:
        self.start, self.last, self.clearest = first.time, first, first
        self.embedding, self.name = first.embedding, first.name
        self.total, self.weight = first.weight * first.scores, first.weight

    def add(self, observation: Observation) -> None:
        self.last, self.name = observation, self.name or observation.name
        self.embedding = unit(self.embedding + 0.5 * observation.weight * observation.embedding)
        self.total += observation.weight * observation.scores
        self.weight += observation.weight
        self.clearest = max(self.clearest, observation, key=lambda seen: seen.face.confidence)

    def affinity(self, observation: Observation, same_track: float) -> float:
        """Positive if this may be the same person. Place only settles between lookalikes."""
        if self.name and observation.name and self.name != observation.name:
            return 0.0
        likeness = float(self.embedding @ observation.embedding)
        if likeness < same_track and not (self.name and self.name == observation.name):
            return 0.0
        moved = np.abs(np.subtract(self.last.face.box, observation.face.box)).max()
        return 1 + likeness + 0.2 / (1 + moved / max(*observation.face.box[2:], 1))


def appearances(
    source: Source, searcher: Searcher, every: float, workers: Workers
) -> Iterator[Answer]:
    """In the order in which they begin."""
    extractor = searcher.extractor
    same_track = extractor.profile.same_track if extractor.profile else SAME_GRADIENTS

    def observe(sample: Sample) -> tuple[float, list[Observation]]:
        faces = extractor.extract(Picture(sample.pixels))
        return sample.time, [
            Observation(
                sample.time,
                face,
                mean_embedding([face], extractor.alignment, extractor.profile)[0],
                scores,
                None if searcher.policy.closed_set else searcher.record("", face, scores).person,
            )
            for face, scores in zip(
                faces, searcher.fitted.score(faces) if faces else (), strict=True
            )
        ]

    def answer(track: Track) -> Answer:
        face = track.clearest.face
        record = searcher.record(source.path, face, track.total / track.weight)
        record.time, record.end = track.start, track.last.time
        return Answer(source, [record], [face], track.clearest.time)

    # Every appearance not yet reported, by its start: a track, or its answer once it has ended.
    waiting: list[Track | Answer] = []
    failure, seen, gap = None, False, max(LONGEST_GAP, 1.5 * every) + 1e-3
    try:
        for time, found in workers.map(observe, samples(source.path, every)):
            recent = [t for t in waiting if isinstance(t, Track) and time - t.last.time <= gap]
            going_on, new = _follow(recent, found, same_track)
            waiting = [
                answer(t) if isinstance(t, Track) and t not in going_on else t for t in waiting
            ]
            waiting, seen = waiting + new, seen or bool(found)
            while waiting and isinstance(first := waiting[0], Answer):
                waiting.pop(0)
                yield first
    except UnreadableError as error:
        failure = error
    yield from (answer(each) if isinstance(each, Track) else each for each in waiting)
    if failure or not seen:
        yield Answer(source, [searcher.failure(source.path, failure)], [])


def _follow(
    tracks: list[Track], found: list[Observation], same_track: float
) -> tuple[list[Track], list[Track]]:
    """Give each observation a track. Returns the tracks that go on, and the new ones."""
    pairs = [
        (affinity, t, g)
        for t, track in enumerate(tracks)
        for g, observation in enumerate(found)
        if (affinity := track.affinity(observation, same_track)) > 0
    ]
    idle, newcomers = dict(enumerate(tracks)), dict(enumerate(found))
    for _, t, g in sorted(pairs, reverse=True):
        if t in idle and g in newcomers:
            idle.pop(t).add(newcomers.pop(g))
    replaced = [t for t in idle.values() if any(_same_place(t.last.face, g.face) for g in found)]
    return [t for t in tracks if t not in replaced], [Track(g) for g in newcomers.values()]


def _same_place(a: FaceSample, b: FaceSample) -> bool:
    return bool(np.abs(np.subtract(a.box, b.box)).max() < 0.5 * max(a.box[2:]))
