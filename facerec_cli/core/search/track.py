"""Follow faces through a video, and join them into appearances: one for each person's stay.

Tracking uses motion and the similarity of faces, but never the gallery. Every command therefore
finds the same appearances in a clip and gives them the same numbers, whoever is enrolled.
"""

import heapq
import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Size
from ..errors import UnreadableError
from ..inputs.images import Box, Picture, rgb
from ..linalg import unit
from ..methods.auto import unit_vector
from ..vision.extractor import FaceExtractor
from ..vision.origins import Origin
from ..vision.sample import Extracted, FaceSample
lazy from ..opencv import cv2

FILE_INTERVAL = 0.5  # default seconds between the sampled frames of a file
STREAM_INTERVAL = 0.25  # and of a live stream, where a visitor is waiting for the answer
LONGEST_ABSENCE = 3.0  # seconds that a face may be hidden before its appearance ends
KEPT_FACES = 5  # an appearance is judged on this many of its clearest faces
CLEAR_WIDTH = 56  # pixels; a narrower face is less clear, in proportion to its area
UNCLEAR = 0.4  # a clarity below this, as of a face that is far away, blurred or half hidden
# An unclear face that shows for less than this many seconds is a speck, and no visitor. A stream
# asks for longer, because there a reflection or a glimpse would raise an alarm.
FILE_SPECK, STREAM_SPECK = 0.4, 0.9
MOST_HELD = 100  # finished appearances that are held back, to be sorted and counted

# A face continues an appearance if their cosine reaches the profile's `same_person`, adjusted thus:
MOTION_DISCOUNT = 0.4  # it takes this share less for a face exactly where the motion predicts it
CLARITY_PREMIUM = 0.5  # and this share more once somebody is seen clearly, to keep lookalikes out
GRADIENT_COSINE = 0.6  # the cosine that it takes if there is no network
POSITION_ERROR = 0.5  # of a prediction, in face widths
SPEED_ERROR = 1.5  # in face widths a second
MEMORY = 0.8  # the weight that earlier faces keep in the running mean vector, at each new face


class Sighting(NamedTuple):
    """One face in one frame."""

    time: float
    face: FaceSample
    size: Size  # of the frame
    clarity: float  # from 0 to about 1


class Appearance:
    """One person's stay in view.

    Attributes:
        number: Its number in the video, from 1, in the order in which appearances start.
        total: The number of appearances in the video, if that is known yet.
        start, end: The times of the first and the last sighting, in seconds.
        sightings: The clearest sightings, at most `KEPT_FACES`, the clearest first.
        boxes: The time and box of every sighting. A live stream keeps only the latest ones.
        origins: The same sightings, in the form by which their labels are found.
        clear_seconds: The time in view, in which an unclear face counts for less.
    """

    def __init__(self, start: float, live: bool) -> None:
        self.number = 0
        self.total: int | None = None
        self.start = self.end = start
        self.sightings: list[Sighting] = []
        self.boxes: deque[tuple[float, Box]] = deque(maxlen=2 if live else None)
        self.origins: deque[Origin] = deque(maxlen=self.boxes.maxlen)
        self.clear_seconds = 0.0
        self.has_ended = False
        self._speck_seconds = STREAM_SPECK if live else FILE_SPECK
        self._vector_sum: Array = np.zeros(1)
        self._picture: Picture | None = None
        self._jpeg: bytes | None = None

    @property
    def clearest(self) -> Sighting:
        """Return the sighting that stands for the appearance in records and pictures."""
        return self.sightings[0]

    @property
    def faces(self) -> list[FaceSample]:
        """Return the clearest faces, the clearest first."""
        return [sighting.face for sighting in self.sightings]

    @property
    def is_speck(self) -> bool:
        """Tell whether it has been seen only unclearly, and only for a moment."""
        return self.clearest.clarity < UNCLEAR and self.end - self.start < self._speck_seconds

    @property
    def vector(self) -> Array:
        """Return the unit mean vector of the faces, in which recent and clear ones weigh most."""
        return unit(self._vector_sum)

    def snapshot(self) -> bytes | None:
        """Return the frame of the clearest sighting as a JPEG, or None if frames are not kept."""
        if self._picture:
            self._jpeg = cv2.imencode(".jpg", rgb(self._picture.view(1))[..., ::-1])[1].tobytes()
            self._picture = None
        return self._jpeg

    def add(self, sighting: Sighting, vector: Array, step: float, picture: Picture | None) -> None:
        """Add a sighting from a frame that came `step` seconds after the previous frame."""
        self.clear_seconds += sighting.clarity * min(step, sighting.time - self.start)
        self.end = sighting.time
        self.boxes.append((sighting.time, sighting.face.box))
        if sighting.face.origin:
            self.origins.append(sighting.face.origin)
        self._vector_sum = MEMORY * self._vector_sum + sighting.clarity * vector
        # Faces are chosen by clarity and never by score: picking peaks would name strangers.
        ranked = sorted([*self.sightings, sighting], key=lambda each: -each.clarity)
        self.sightings = ranked[:KEPT_FACES]
        if self.clearest is sighting:
            self._picture = picture

    def nearness(self, time: float, boxes: Array) -> Array:
        """Rate faces x 4 `boxes` from 0 to 1 by how well they continue the motion so far."""
        last = np.array(self.boxes[-1][1], float)
        elapsed, expected = time - self.end, last
        if len(self.boxes) > 1 and (interval := self.end - self.boxes[-2][0]) > 0:
            expected = last + (last - self.boxes[-2][1]) * min(elapsed / interval, 2)
        distances = np.linalg.norm(boxes - expected, axis=1) / max(*last[2:], 1)
        spread = math.hypot(POSITION_ERROR, SPEED_ERROR * elapsed)
        # The longer a face was hidden, the less its position says about who it is.
        trust = max(0.0, 1 - elapsed / LONGEST_ABSENCE)
        return trust * np.exp(-0.5 * (distances / spread) ** 2)


class Tracker:
    """Joins the faces of successive frames into appearances.

    `extractor` is the one that extracted the frames. With `snapshots`, each appearance keeps its
    clearest frame. With `live`, memory stays flat however long somebody stays in view.
    """

    def __init__(
        self, extractor: FaceExtractor, snapshots: bool = False, live: bool = False
    ) -> None:
        self._extractor, self._snapshots, self._live = extractor, snapshots, live
        self._time, self._step = -math.inf, math.inf  # of the last frame, and since the one before
        self._shortest_step = math.inf
        self.in_view: list[Appearance] = []  # or hidden for a moment; in the order of their start

    def update(self, frame: Extracted) -> list[Appearance]:
        """Add the faces of the next frame, and return the appearances that have now ended."""
        time = frame.time or 0.0
        self._time, self._step = time, time - self._time
        self._shortest_step = min(self._shortest_step, self._step)
        extractor, picture = self._extractor, frame.picture if self._snapshots else None
        vectors = [unit_vector(f, extractor.alignment, extractor.profile) for f in frame.faces]
        owners = self._assign(frame.faces, vectors)
        for index, face in enumerate(frame.faces):
            sighting = Sighting(time, face, frame.size, self._clarity(face, frame.size))
            if not (owner := owners.get(index)):
                self.in_view.append(owner := Appearance(time, self._live))
            owner.add(sighting, vectors[index], self._step, picture)
        # Whoever is missing from this frame counts as absent until halfway to the next one.
        return self._end(min(time, time + self._step / 2 - LONGEST_ABSENCE + 1e-3))

    def finish(self) -> list[Appearance]:
        """End the video, and return the appearances that were still going on."""
        return self._end(math.inf)

    def _end(self, last_seen_before: float) -> list[Appearance]:
        """End and return the appearances that were last seen before this time.

        Brief, unclear ones (`is_speck`) are dropped, unless the video is under a second long or its
        samples are more than a second apart.
        """
        ended = [each for each in self.in_view if each.end < last_seen_before]
        self.in_view = [each for each in self.in_view if each.end >= last_seen_before]
        for appearance in ended:
            appearance.has_ended = True
        # In a very short video, or between sparse samples, a real visitor may be seen only once.
        # A stream's samples also thin out when the search lags, but a speck must raise no alarm.
        drops_specks = (self._shortest_step if self._live else self._step) <= 1 <= self._time
        return [each for each in ended if not (drops_specks and each.is_speck)]

    def _assign(self, faces: list[FaceSample], vectors: list[Array]) -> dict[int, Appearance]:
        """Return the appearance that each face continues, by the face's index. Best pairs first."""
        if not (faces and self.in_view):
            return {}
        cosines = np.array([each.vector for each in self.in_view]) @ np.array(vectors).T
        boxes = np.array([face.box for face in faces], float)
        nearness = np.array([each.nearness(self._time, boxes) for each in self.in_view])
        if profile := self._extractor.profile:
            clarity = np.array([[min(each.clearest.clarity, 1)] for each in self.in_view])
            factors = (1 - MOTION_DISCOUNT * nearness) * (1 + CLARITY_PREMIUM * clarity)
            allowed = cosines >= profile.same_person * factors
        else:
            allowed = cosines >= GRADIENT_COSINE
        preference = cosines + MOTION_DISCOUNT * nearness
        owners: dict[int, Appearance] = {}
        free = dict(enumerate(self.in_view))
        for row, column in sorted(np.argwhere(allowed).tolist(), key=lambda at: -preference[*at]):
            if row in free and column not in owners:
                owners[column] = free.pop(row)
        return owners

    def _clarity(self, face: FaceSample, frame: Size) -> float:
        """Rate a face by its size, and by its embedding's length or its detector's confidence."""
        area = min(1.0, min(face.box[2:]) / min(CLEAR_WIDTH, min(frame) / 2)) ** 2
        if (profile := self._extractor.profile) and face.embedding is not None:
            quality = float(np.linalg.norm(face.embedding)) / profile.usual_length
        else:
            quality = face.confidence or 1.0  # a crop is used without a detector's confidence
        return max(area * quality**2, 1e-3)


def find_appearances(
    frames: Iterable[Extracted], extractor: FaceExtractor, snapshots: bool = False
) -> Iterator[Appearance]:
    """Join the frames of a video file into appearances, numbered as `identify` numbers them.

    `extractor` is the one that extracted the frames. If the video breaks off, the appearances so
    far come before the `UnreadableError`.

    They come in the order of their numbers, except for one that outlasts `MOST_HELD` later ones.
    The last `MOST_HELD` come when the video ends, and they have a `total` if it was whole.
    """
    held: list[tuple[int, Appearance]] = []
    total, error = 0, None
    try:
        for appearance in _numbered(frames, Tracker(extractor, snapshots)):
            appearance.snapshot()  # a JPEG takes a tenth of the frame's memory
            heapq.heappush(held, (appearance.number, appearance))
            total += 1
            if len(held) > MOST_HELD:
                yield heapq.heappop(held)[1]
    except UnreadableError as failure:
        error = failure
    for _, appearance in sorted(held):
        appearance.total = None if error else total
        yield appearance
    if error:
        raise error


def _numbered(frames: Iterable[Extracted], tracker: Tracker) -> Iterator[Appearance]:
    """Number the appearances by their start, and yield each once it has ended and has a number.

    An appearance waits for its number while an earlier one may yet be dropped as a speck.
    """
    numbers = count(1)
    unnumbered: dict[Appearance, None] = {}  # an ordered set, by start
    finished: set[Appearance] = set()

    def settle(ended: list[Appearance]) -> list[Appearance]:
        """Number the appearances that can be numbered, and return those that are ready to yield."""
        finished.update(ended)
        for appearance in list(unnumbered):
            if appearance.is_speck and not appearance.has_ended:
                break
            if appearance in finished or not appearance.is_speck:
                appearance.number = next(numbers)
            del unnumbered[appearance]
        ready = sorted((each for each in finished if each.number), key=lambda each: each.number)
        finished.difference_update(ready)
        return ready

    try:
        for frame in frames:
            ended = tracker.update(frame)
            unnumbered |= {each: None for each in tracker.in_view if not each.number}
            yield from settle(ended)
    except UnreadableError:
        yield from settle(tracker.finish())
        raise
    yield from settle(tracker.finish())
