"""Follow faces through a video, so that one appearance is one search and one record."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import UnreadableError
from ..faces.face import SURE, Face
from ..fusion.auto import Auto
from ..inputs.images import Picture, Source
from ..inputs.video import Sample, samples
from ..linalg import unit
from ..workers import Workers
from .searcher import Answer, Searcher

LONGEST_GAP = 1.5  # seconds that a face may go unseen, or one sample if that is longer
# The least cosine between one person's looks in nearby frames, with and without the network.
SAME_LOOK = {True: 0.38, False: 0.6}


class Glimpse(NamedTuple):
    time: float
    face: Face
    look: Array
    scores: Array
    name: str | None  # on this frame's evidence alone

    @property
    def weight(self) -> float:
        """By the quality of the view, never by its score: picking peaks would name strangers."""
        return 1.0 if self.face.confidence >= SURE else 0.25


@dataclass
class Track:
    start: float
    last: Glimpse
    clearest: Face
    look: Array
    name: str | None
    total: Array | float = 0.0
    weight: float = 0.0

    def add(self, glimpse: Glimpse) -> None:
        self.last, self.name = glimpse, self.name or glimpse.name
        self.look = unit(self.look + 0.5 * glimpse.weight * glimpse.look)
        self.total += glimpse.weight * glimpse.scores
        self.weight += glimpse.weight
        self.clearest = max(self.clearest, glimpse.face, key=lambda face: face.confidence)

    def affinity(self, glimpse: Glimpse, same_look: float) -> float:
        """Positive if this may be the same person. Place only settles between lookalikes."""
        if self.name and glimpse.name and self.name != glimpse.name:
            return 0.0
        likeness = float(self.look @ glimpse.look)
        if likeness < same_look and not (self.name and self.name == glimpse.name):
            return 0.0
        moved = np.abs(np.subtract(self.last.face.box, glimpse.face.box)).max()
        return 1 + likeness + 0.2 / (1 + moved / max(*glimpse.face.box[2:], 1))


def appearances(
    source: Source, searcher: Searcher, every: float, workers: Workers
) -> Iterator[Answer]:
    """In the order in which they begin."""
    describer = Auto(searcher.uses_network)

    def glimpses(sample: Sample) -> tuple[float, list[Glimpse]]:
        faces = searcher.faces(Picture(sample.pixels))
        return sample.time, [
            Glimpse(
                sample.time,
                face,
                describer.gist([face], searcher.frame)[0],
                scores,
                None if searcher.policy.closed_set else searcher.record("", face, scores).person,
            )
            for face, scores in zip(
                faces, searcher.matcher.score(faces) if faces else (), strict=True
            )
        ]

    def answer(track: Track) -> Answer:
        record = searcher.record(source.path, track.clearest, np.divide(track.total, track.weight))
        record.time, record.end = track.start, track.last.time
        return Answer(source, [record], [track.clearest])

    live: list[Track] = []
    ended: list[tuple[float, Answer]] = []
    failure, seen = None, False
    try:
        for time, found in workers.map(glimpses, samples(source.path, every)):
            over = [t for t in live if time - t.last.time > max(LONGEST_GAP, 1.5 * every) + 1e-3]
            over += _follow(live, over, found, SAME_LOOK[searcher.uses_network])
            live = [track for track in live if not any(track is other for other in over)]
            seen = seen or bool(found)
            ended = sorted(ended + [(t.start, answer(t)) for t in over], key=lambda pair: pair[0])
            while ended and all(ended[0][0] <= track.start for track in live):
                yield ended.pop(0)[1]
    except UnreadableError as error:
        failure = error
    for _, last in sorted(ended + [(t.start, answer(t)) for t in live], key=lambda pair: pair[0]):
        yield last
    if failure or not seen:
        yield Answer(source, [searcher.failure(source.path, failure)], [])


def _follow(
    live: list[Track], over: list[Track], found: list[Glimpse], same_look: float
) -> list[Track]:
    """Give each glimpse a track, adding to `live`. Returns those whose place another has taken."""
    tracks = [track for track in live if not any(track is other for other in over)]
    pairs = [
        (affinity, t, g)
        for t, track in enumerate(tracks)
        for g, glimpse in enumerate(found)
        if (affinity := track.affinity(glimpse, same_look)) > 0
    ]
    idle, newcomers = dict(enumerate(tracks)), dict(enumerate(found))
    for _, t, g in sorted(pairs, reverse=True):
        if t in idle and g in newcomers:
            idle.pop(t).add(newcomers.pop(g))
    for glimpse in newcomers.values():
        live.append(Track(glimpse.time, glimpse, glimpse.face, glimpse.look, glimpse.name))
        live[-1].add(glimpse)
    return [t for t in idle.values() if any(_same_place(t.last.face, g.face) for g in found)]


def _same_place(a: Face, b: Face) -> bool:
    return bool(np.abs(np.subtract(a.box, b.box)).max() < 0.5 * max(a.box[2:]))
