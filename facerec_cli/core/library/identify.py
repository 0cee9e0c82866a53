"""Search photos as a collection, so that each face is named in the light of all the others."""

import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched, chain
from typing import Any

from ..arrays import Array
from ..errors import FacerecError, VideoError, counted
from ..inputs.sources import Path, Source
from ..methods.base import Method
from ..scoring.decision import (
    MATCH,
    MODEL,
    SECOND_MATCH,
    UNKNOWN,
    Candidate,
    Record,
    rounded,
    withdraw_repeated_names,
)
from ..search.identify import Probe, StreamingSearch
from ..search.searcher import Answer, Searcher
from ..storage.cache import CachedExtraction, CacheKeys
from ..vision.extractor import MOST_AT_ONCE, ExtractedPhoto, FaceExtractor, extract_photo
from ..vision.sample import DetectedFaces, FaceSample
lazy from .collection import Collection, IndexedCollection, check_size
lazy from .library import list_files, read_photos
lazy from .named_faces import NamedFaces, Namer
lazy from .naming import NOBODY, Obstacle, Verdict


class Search(StreamingSearch):
    """An open model, ready to answer. It follows changes that other commands make to the file.

    `identify` and `answers` answer each probe at once, helped by the groups that the `index` holds.
    `answers_together` reads all its probes first, and groups their faces too. With `alone`, every
    face is judged by itself. The other parameters are those of `StreamingSearch`.
    """

    def __init__(
        self, model: Path, method: str | Method = "auto", *, alone: bool = False, **options: Any
    ) -> None:
        super().__init__(model, method, **options)
        self._alone, self._lock = alone, threading.RLock()
        self._stored: tuple[object, Namer] | None = None  # the index's groups, with their version
        self._named: tuple[Namer, Searcher, NamedFaces | None] | None = None

    @property
    def names_jointly(self) -> bool:
        """Tell whether groups take part, as they do for the default method on photos."""
        searcher = self.searcher
        is_default = searcher.scorer is not None and not searcher.fitted.reads_pixels
        return is_default and not (self._alone or searcher.policy.closed_set)

    def answers_together(
        self,
        probes: Probe | Iterable[Probe],
        *,
        every: float | None = None,
        skip: Sequence[str] = (),
        frames: bool = False,
        exclude: Sequence[str] = (),
    ) -> Iterator[Answer]:
        """Yield what `answers` yields, once the faces of all the photos have been grouped."""
        extractor = self._model.current().extractor
        if not self.names_jointly:
            yield from self.answers(probes, every=every, skip=skip, frames=frames, exclude=exclude)
            return
        photos = self._extract_all(list_files(probes, skip, exclude), extractor)
        namer = None
        if any(page.faces for photo in photos for page in photo.pages):
            namer = self._namer_with(photos, extractor)
        decided = chain.from_iterable(
            self._decide(some, extractor) for some in batched(photos, MOST_AT_ONCE, strict=False)
        )
        for answer in super()._with_videos(decided, every, frames):
            yield self._revise(answer, namer)

    def name_indexed_faces(self) -> NamedFaces | None:
        """Bring the index's groups up to date, and name its faces."""
        return self._name(self._namer_with([], self.searcher.extractor))

    def _with_videos(
        self, answers: Iterable[Answer], every: float | None, frames: bool
    ) -> Iterator[Answer]:
        """Search the videos among the answers, and revise all by the groups in the index."""
        return map(self._revise, super()._with_videos(answers, every, frames))

    def _extract_all(self, sources: list[Source], extractor: FaceExtractor) -> list[ExtractedPhoto]:
        """Extract the faces of every photo. Videos keep their place, and are searched later."""
        photos, count = [], 0
        for photo in read_photos(sources, self.extraction, extractor, self.workers):
            check_size(count := count + sum(len(page.faces) for page in photo.pages), "faces")
            photos.append(_without_pixels(photo, extractor))
        in_order = iter(photos)
        return [
            ExtractedPhoto(source, [], VideoError()) if source.video else next(in_order)
            for source in sources
        ]

    def _namer_with(self, photos: list[ExtractedPhoto], extractor: FaceExtractor) -> Namer:
        """Return a namer for the faces of these photos, grouped with all those in the index.

        The groups that the index stores are brought up to date first.
        """
        if isinstance(self.extraction, CachedExtraction):
            indexed = IndexedCollection(self.extraction.store, extractor, self.workers)
            namer = Namer(indexed.update())
            self._stored = (CacheKeys.of(extractor), indexed.revision()), namer
        else:
            namer = Namer(Collection.empty(extractor))
        missing = {
            (face.origin.id, file_hash): (file_hash, face)
            for photo in photos
            for page in photo.pages
            if page.detections
            for file_hash in [page.detections.picture.file_hash]
            for face in page.faces
            if face.origin and namer.collection.row_of(face.origin.id) is None
        }
        if not missing:
            return namer
        return Namer(namer.collection.including(missing.values(), self.workers))

    def _stored_namer(self) -> Namer | None:
        """Return the namer of the groups that the index holds now, if it holds any."""
        if not isinstance(self.extraction, CachedExtraction):
            return None
        extractor = self.searcher.extractor
        indexed = IndexedCollection(self.extraction.store, extractor, self.workers)
        version = CacheKeys.of(extractor), indexed.revision()
        if not self._stored or self._stored[0] != version:
            self._stored = (version, Namer(indexed.read())) if version[1] else None
        return self._stored[1] if self._stored else None

    def _name(self, namer: Namer) -> NamedFaces | None:
        """Name a collection with the current model, reusing the last result if neither changed.

        Returns None if joint naming does not apply, or the model now extracts other faces.
        """

        def with_model(searcher: Searcher) -> NamedFaces | None:
            if not self._named or self._named[0] is not namer or self._named[1] is not searcher:
                fits = self.names_jointly and namer.collection.was_found_by(searcher.extractor)
                self._named = namer, searcher, namer.name(self.store, searcher) if fits else None
            return self._named[2]

        with self._lock:
            return self._model.run(with_model)

    def _revise(self, answer: Answer, namer: Namer | None = None) -> Answer:
        """Change an answer's records in place to what the groups say, and add the group notes.

        The groups are those of `namer`, or else the index's. A record that a label decided keeps
        its name, and a live stream's changes only if `overrules_stream` allows it.
        """
        if not (answer.faces and self.names_jointly):
            return answer
        with self._lock:
            namer = namer or self._stored_namer()
        if not (named := namer and self._name(namer)):
            return answer
        rows, notes = [named.row_of(face) for face in answer.faces], []
        for record, face, row in zip(answer.records, answer.faces, rows, strict=False):
            verdict = named.judge_newcomer(face) if row is None else named.naming.verdict(row)
            applies = record.source == MODEL and (
                not answer.source.is_live or overrules_stream(verdict, named.threshold)
            )
            notes.append(_apply_verdict(verdict, record, named.names) if applies else "")
        if None in rows:  # a newcomer's verdict does not know who else is in its picture
            withdraw_repeated_names(answer.records)
        return answer._replace(group_notes=notes)


def overrules_stream(verdict: Verdict, threshold: float) -> bool:
    """Tell whether one frame's verdict is plain enough to overrule a stream's many frames.

    A stream's own decisions use up the rate of false names, so this must add next to nothing.
    """
    if verdict.person != NOBODY:
        return verdict.score >= threshold + SECOND_MATCH
    return verdict.group_size > 1 and verdict.obstacle > Obstacle.TOO_CLOSE


def _apply_verdict(verdict: Verdict, record: Record, names: list[str]) -> str:
    """Change `record` in place to give or withhold a name, as the verdict says.

    Returns a note on how the face's group supports its name, or "" if there is nothing to say.
    """
    others = counted(verdict.group_size - 1, "other face")
    if verdict.person != NOBODY:
        name, is_grouped = names[verdict.person], verdict.group_size > 1
        if record.person == name:
            return f"its group of {verdict.group_size:,} faces is {name} too" if is_grouped else ""
        own_score, count = record.score, len(record.candidates)
        if math.isfinite(verdict.score):
            record.score = rounded(verdict.score)
        rivals = [each for each in record.candidates if each.person != name]
        record.candidates = [Candidate(name, record.score or 0), *rivals][:count]
        record.status, record.person, record.reason = MATCH, name, None
        how = (
            f"belongs with {others} in a group that is"
            if is_grouped
            else "with the other photos it matches"
        )
        return f"{how} {name}; by itself its best score is {own_score:.2f}"
    if (record.score or 0) < (record.threshold or 0):
        return ""
    is_known_tie = verdict.obstacle == Obstacle.TOO_CLOSE and record.person is None
    if verdict.group_size == 1 and (is_known_tie or not verdict.obstacle):
        return ""
    has_obstacle = verdict.obstacle and verdict.candidate != NOBODY
    name = names[verdict.candidate] if has_obstacle else record.candidates[0].person
    if verdict.obstacle == Obstacle.IGNORED:
        record.reason = "a copy of a face that you said to ignore"
    elif verdict.group_size > 1:
        record.reason = {
            Obstacle.NONE: f"belongs with {others}, and together they do not match {name}",
            Obstacle.TOO_CLOSE: f"belongs with {others}, too close to call between {name} and "
            "someone else",
            Obstacle.BESIDE: f"belongs with {others} in a group that appears beside {name}",
            Obstacle.DISTINCT: f"belongs with {others} of someone who only resembles {name}",
            Obstacle.REJECTED: f"belongs with {others} like one that you said is not {name}",
            Obstacle.REMOVED: f"belongs with {others} of someone who was removed",
        }[verdict.obstacle]
    else:
        record.reason = {
            Obstacle.TOO_CLOSE: f"too close to call between {name} and someone else",
            Obstacle.BESIDE: f"another face in this image is {name}",
            Obstacle.REJECTED: f"more like a face that you said is not {name}",
            Obstacle.REMOVED: "more like someone who was removed",
        }[verdict.obstacle]
    record.status, record.person = UNKNOWN, None
    return ""


def _without_pixels(photo: ExtractedPhoto, extractor: FaceExtractor) -> ExtractedPhoto:
    """Return the photo without its faces' pixels, which are read again if they are asked for."""

    def without_pixels(face: FaceSample) -> FaceSample:
        if face.stored_id:  # its pixels are in the index
            return face
        return replace(face, read_pixels=partial(_read_again, photo.source, extractor, face.origin))

    pages = [
        page._replace(
            faces=list(map(without_pixels, page.faces)),
            detections=page.detections and page.detections._replace(faces=DetectedFaces(None, [])),
        )
        for page in photo.pages
    ]
    return photo._replace(pages=pages)


def _read_again(source: Source, extractor: FaceExtractor, origin: object) -> Array:
    """Decode a photo again, and return the pixels of the face that has this origin."""
    for page in extract_photo(source, replace(extractor, embedder=None)).pages:
        for face in page.faces:
            if face.origin == origin:
                return face.pixels
    raise FacerecError(f"{source.path} changed while it was being searched; try again")


def identify(
    probes: Probe | Iterable[Probe],
    model: Path,
    method: str | Method = "auto",
    *,
    exclude: Sequence[str] = (),
    **options: Any,
) -> Iterator[Record]:
    """Yield a record for each face in `probes`, which are images, videos and folders.

    The faces are named together, so the first record comes when all the photos have been read.
    With `alone=True` each comes at once. What matches a glob in `exclude` is left out of folders.
    The other options are those of `Search`.
    """
    with Search(model, method, **options) as search:
        for answer in search.answers_together(probes, exclude=exclude):
            yield from answer.records
