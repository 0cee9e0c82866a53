"""Search a model file, and judge each face by itself as its probe arrives."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice
from typing import IO, Any, Self, TypeIs

import numpy as np

from ..errors import FacerecError, not_enrolled
from ..inputs.folders import expand
from ..inputs.labels import clean_name, enrolled_spelling
from ..inputs.sources import MAX_BYTES, ImageLike, Path, Source, as_iterable, as_source, recognised
from ..methods.base import Method
from ..methods.lookup import one_method
from ..parallel.threads import Workers, batched
from ..scoring.decision import USUAL_FPIR, Policy, Record
from ..storage.cache import extraction_through
from ..storage.model import ModelStore
from ..vision.extractor import MOST_AT_ONCE, ExtractedPhoto, Extraction, FaceExtractor
from ..vision.sample import FaceSample
from .searcher import Answer, FollowedModel, Searcher, load_searcher
lazy from .appearances import answer_video
lazy from .embed import identify_vector
lazy from .track import FILE_INTERVAL, STREAM_INTERVAL

type Probe = "ImageLike | Source"
BATCH = 24  # photos in one task, for a method that uses no network and so is quick for each
SHORT_JOB = 96  # photos; a network takes these one by one
LONG_JOB_BATCH = 8  # and any further ones in tasks of this size


class StreamingSearch:
    """An open model, ready to answer. It follows changes that other commands make to the file.

    `method` is a SPEC or a `Recipe`, and `notify` gets remarks for the user. The other parameters
    follow the options of `facerec identify`. Use it in a `with` statement, or `close` it.
    `library.identify.Search` adds what the other faces of a collection tell.
    """

    def __init__(
        self,
        model: Path,
        method: str | Method = "auto",
        *,
        main_only: bool = False,
        top: int = 1,
        fpir: float = USUAL_FPIR,
        closed_set: bool = False,
        detector: str = "auto",
        workers: Workers | None = None,
        index: Path | None = None,
        notify: Callable[[str], None] = lambda message: None,
    ) -> None:
        self.workers, self.notify, self._indexed = workers or Workers(), notify, index is not None
        load = partial(
            load_searcher,
            policy=Policy(fpir, closed_set, top),
            detector=detector,
            main_only=main_only,
            workers=self.workers,
            notify=notify,
            method=one_method(method),
            indexed=self._indexed,
        )
        self._model = FollowedModel(os.fspath(model), load)
        try:
            self.extraction = extraction_through(index, notify)
        except BaseException:
            self._model.close()
            raise
        if (caveat := self.searcher.fitted.caveat) and not closed_set:
            profile = self.searcher.extractor.profile
            if not (profile and caveat == profile.shortfall):  # which names its own remedy
                caveat += "; use the method auto, or --closed-set"
            notify(f"{self.searcher.method} {caveat}")

    @property
    def searcher(self) -> Searcher:
        """Return the searcher for the model as it was when it was last read."""
        return self._model.searcher

    @property
    def store(self) -> ModelStore:
        return self._model.store

    def __call__(self, sources: Sequence[Source]) -> list[Answer]:
        """Answer some photos. This is the task that a worker runs."""
        return self._model.run(lambda searcher: searcher.answer(sources))

    def __reduce__(self) -> tuple[Any, ...]:
        """Send another machine the searcher as it is now, with no file behind it."""
        return getattr, (self.searcher, "answer")

    def identify(self, image: Probe | IO[bytes]) -> list[Record]:
        """Return the records of one image, the main face first. Any thread may call this.

        `image` is a path, a file's bytes, an open binary file, a PIL image, or a uint8 array of
        height x width x 3 in RGB, or of height x width. One with no face, or that cannot be read,
        gives one record that says so. A video gives a record for each appearance. `image` may also
        be the vector of one face, from `embed`.
        """
        if isinstance(image, np.ndarray) and image.ndim == 1 and image.dtype.kind == "f":
            return [self._model.run(partial(identify_vector, image))]
        source = recognised(_read_open_file(image) if _is_open_file(image) else as_source(image))
        photo = self._photos(iter([source])) if self._indexed else self([source])
        answers = self._with_videos(photo, None, frames=False)
        return [record for answer in answers for record in answer.records]

    def answers(
        self,
        probes: Probe | Iterable[Probe],
        *,
        every: float | None = None,
        live: bool = False,
        skip: Sequence[str] = (),
        frames: bool = False,
        exclude: Sequence[str] = (),
    ) -> Iterator[Answer]:
        """Yield the answers for images, videos and folders, in their order.

        A video is sampled `every` so many seconds: by default 0.5 in a file, and 0.25 in a stream.
        With `frames`, its answers have a `picture`. With `live`, each probe is answered before the
        next is asked for. The folders in `skip` are not entered, and what matches a glob in
        `exclude` is left out of folders.
        """
        for group in ([probe] for probe in as_iterable(probes)) if live else [as_iterable(probes)]:
            found = map(recognised, expand(group, videos=True, skip=skip, exclude=exclude))
            for videos, sources in groupby(found, lambda source: source.video):
                answers = (_placeholder_answers if videos else self._photos)(sources)
                yield from self._with_videos(answers, every, frames)

    def _photos(self, sources: Iterator[Source]) -> Iterator[Answer]:
        """Answer photos in their order: through the index, or else spread over the workers."""
        size = 1 if self.searcher.extractor.embedder else BATCH
        if self._indexed:
            for some in batched(sources, MOST_AT_ONCE):
                yield from self._indexed_photos(some, size)
            return
        # Single photos keep the cores busy in a short job; a long one saves by scoring several.
        sendable = map(self.workers.sendable, sources)
        batches = chain(
            batched(islice(sendable, SHORT_JOB), size), batched(sendable, max(size, LONG_JOB_BATCH))
        )
        # A cluster is sent the model once for each call of `spread`, so a change needs a new call.
        for _, same_model in groupby(batches, lambda batch: self._model.generation()):
            yield from chain.from_iterable(self.workers.spread(self, same_model))

    def _indexed_photos(self, sources: list[Source], size: int) -> Iterator[Answer]:
        """Answer photos from their faces in the index, adding those that it lacks.

        A method that reads pixels is scored on the workers' threads, in batches of `size`.
        """
        searcher = self._model.current()
        extractor, pixels = searcher.extractor, searcher.fitted.reads_pixels
        answer = partial(self._decide, extractor=extractor)
        ready = self.extraction.photos(sources, extractor, self.workers, pixels)
        with closing(ready):  # which saves what has been read, whatever stops the search
            batches = batched(chain.from_iterable(ready), size)
            for answers in self.workers.map(answer, batches) if pixels else map(answer, ready):
                yield from answers

    def _decide(self, photos: Sequence[ExtractedPhoto], extractor: FaceExtractor) -> list[Answer]:
        """Score photos with the current model, extracting them again if its extractor changed."""

        def with_model(now: Searcher) -> list[Answer]:
            if now.extractor == extractor:
                return now.decide(photos)
            return [
                answer
                for photo in photos
                for answer in (now.decide([photo]) if photo.error else now.answer([photo.source]))
            ]

        return self._model.run(with_model)

    def _with_videos(
        self, answers: Iterable[Answer], every: float | None, frames: bool
    ) -> Iterator[Answer]:
        """Yield the answers, replacing each empty one with the results of searching its video."""
        for answer in answers:
            if answer.records:
                yield answer
                continue
            source = replace(answer.source, video=True)
            searcher = self._model.current()
            extractor = replace(searcher.extractor, thorough=False)
            extraction = Extraction() if frames or source.is_live else self.extraction
            pixels = searcher.fitted.reads_pixels
            interval = every or (STREAM_INTERVAL if source.is_live else FILE_INTERVAL)
            extracted = extraction.video(source, extractor, interval, self.workers, pixels)
            yield from answer_video(source, extracted, extractor, self._model, frames)

    def enrolled(self, name: str) -> str:
        """Return the enrolled name that matches `name`, apart from case, accents and spacing.

        Raises `NotFoundError` if there is none, so that a typo does not look like an absent person.
        """
        names = list(self.searcher.labels.names.values())
        if (name := enrolled_spelling(clean_name(name), names)) not in names:
            raise not_enrolled(name, names, self.store.name)
        return name

    def enrolled_faces(self, person: str) -> dict[str, FaceSample]:
        """Return a person's enrolled faces, by the paths of their photos."""
        return self._model.run(lambda searcher: self.store.faces_by_path(person))

    def close(self) -> None:
        self.extraction.close()
        self._model.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _is_open_file(given: object) -> TypeIs[IO[bytes]]:
    """Tell an open file from the other kinds of image."""
    return hasattr(given, "read") and not isinstance(given, Source)


def _read_open_file(file: IO[bytes]) -> Source:
    """Read an open file from its current position to its end, and leave it open."""
    name = name if isinstance(name := getattr(file, "name", None), str) else "<file>"
    content = bytearray()
    try:
        if not isinstance(file.read(0), bytes):
            raise FacerecError(f"{name} is open as text; open it with the mode 'rb'")
        while len(content) <= MAX_BYTES and (chunk := file.read(2**20)):
            content += chunk
    except (OSError, ValueError) as error:  # the latter if it is closed
        return Source(name, error=f"the open file cannot be read: {error}")
    if len(content) > MAX_BYTES:
        return Source(name, error="an open file is limited to 1 GiB; pass its path instead")
    return Source(name, bytes(content))


def _placeholder_answers(videos: Iterator[Source]) -> Iterator[Answer]:
    """Give each video an empty answer, which `_with_videos` replaces."""
    return (Answer(video, [], []) for video in videos)
