"""Search a model file."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from typing import Any, Self

from ..errors import FacerecError, not_enrolled
from ..inputs.folders import expand, is_video
from ..inputs.images import Source
from ..inputs.labels import clean_name
from ..inputs.paths import Path, several
from ..methods.base import Method, State
from ..methods.lookup import one_method
from ..parallel.threads import Workers, batched
from ..scoring.calibration import USUAL_FPIR
from ..scoring.decision import Policy, Record
from ..storage.database import ChangedError
from ..storage.model import ModelStore, StoredTemplates, provenance
from ..vision import weights
from ..vision.embedder import sface
from ..vision.extractor import FaceExtractor
from ..vision.sample import FaceSample
from .enroll.refit import stored_gallery
from .searcher import Answer, Searcher

Probe = Path | Source
BATCH = 24  # probes in one matrix product, where no network takes far longer anyway


class Search:
    """An open model, ready to answer. It follows changes that other commands make to the file.

    `method` is a SPEC or a `Recipe`, and `notify` gets remarks for the user. The other parameters
    follow the options of `facerec identify`. Use it in a `with` statement, or `close` it.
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
        notify: Callable[[str], None] = lambda message: None,
    ) -> None:
        self._policy = Policy(fpir, closed_set, top)
        self._method = one_method(method)
        self._detector, self._main_only = detector, main_only
        self.workers, self._notify = workers or Workers(), notify
        self.store = ModelStore(os.fspath(model))
        self._reloading = threading.Lock()
        self.searcher = self._load()
        if self.searcher.threshold == float("inf") and not closed_set:
            notify(
                f"{self.searcher.method} needs three people to tell a stranger, so every answer is "
                "unknown; use the method auto, or --closed-set"
            )

    def _load(self) -> Searcher:
        store, method = self.store, self._method
        with store.reading():
            store.catch_up()
            settings, enrolled_with = store.settings(), store.embedder()
            embedder = (enrolled_with or sface()) if method.needs_network else enrolled_with
            if embedder and method.uses_network:
                weights.require(f"the method {method.name}" if method.needs_network else store.name)
                embedder.warm_up()
            roster = store.roster()
            if not roster.ids:
                raise FacerecError(f"{store.name} holds nobody; add people with `facerec enroll`")
            state = None
            if settings.fitted_with == provenance(enrolled_with) and method.spec in store.specs():
                templates = StoredTemplates(store, method.spec, roster)
                state = State(store.method(method.spec, roster), templates)
        if enrolled_with and self._detector == "auto":
            weights.require(store.name)
        extractor = replace(
            FaceExtractor.named(self._detector, enrolled_with),
            embedder=embedder if method.uses_network else None,
            alignment=settings.alignment,
            main_only=self._main_only,
        )
        gallery = stored_gallery(store, roster, extractor)
        if state is None:
            self._notify(
                f"{method.name} is not stored in {store.name} as this release needs it, so it is "
                f"fitted in memory; `facerec enroll --method {method.name}` keeps it"
            )
            state = method.fit(gallery, self.workers)
        return Searcher(
            method.name, roster.names, extractor, method.load(gallery, state), self._policy
        )

    def __call__(self, sources: Sequence[Source]) -> list[Answer]:
        while True:
            with self._reloading:
                if self.store.changed:
                    self.searcher = self._load()
            try:
                return self.searcher.answer(sources)
            except ChangedError:
                continue

    def __reduce__(self) -> tuple[Any, ...]:
        """Another machine gets the searcher as it is now, with no file behind it."""
        return getattr, (self.searcher, "answer")

    def answers(
        self,
        probes: Path | Iterable[Probe],
        *,
        every: float = 0.5,
        live: bool = False,
        skip: Sequence[str] = (),
    ) -> Iterator[Answer]:
        """In the order of the probes. `live`: answer each before asking for the next."""
        if live:
            for probe in several(probes):
                yield from self.answers([probe], every=every, skip=skip)
            return
        size = 1 if self.searcher.extractor.embedder else BATCH
        found = expand(several(probes), videos=True, skip=skip)
        for videos, sources in groupby(found, lambda source: is_video(source.path)):
            if videos:
                from .track import appearances

                searcher = replace(
                    self.searcher, extractor=replace(self.searcher.extractor, may_be_turned=False)
                )
                for source in sources:
                    yield from appearances(source, searcher, every, self.workers)
            else:
                batches = batched(map(self.workers.sendable, sources), size)
                yield from chain.from_iterable(self.workers.spread(self, batches))

    def enrolled(self, name: str) -> str:
        """The name as the model spells it. A typing error must not pass for an absent person."""
        if (name := clean_name(name)) not in self.searcher.people:
            raise not_enrolled(name, self.searcher.people, self.store.name)
        return name

    def album(self, person: str) -> dict[str, FaceSample]:
        """A person's stored faces, by the paths of their photos."""
        stored = self.store.faces(self.store.find(person) or 0)
        return {entry.path: face for entry, face in stored}

    def close(self) -> None:
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def identify(
    probes: Path | Iterable[Probe],
    model: Path,
    method: str | Method = "auto",
    **options: Any,
) -> Iterator[Record]:
    """One record for each face in `probes`: images, videos and folders.

    The options are those of `Search`.
    """
    with Search(model, method, **options) as search:
        for answer in search.answers(probes):
            yield from answer.records
