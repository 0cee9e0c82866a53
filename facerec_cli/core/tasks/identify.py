"""Search a model file."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any

from ..arrays import Arrays
from ..errors import FacerecError, not_enrolled
from ..inputs.folders import expand, is_video
from ..inputs.images import Source
from ..inputs.labels import clean_name
from ..methods.auto.method import Auto, FittedAuto
from ..methods.stages import Matcher
from ..parallel.threads import Workers, batched
from ..scoring.calibration import USUAL_FPIR
from ..scoring.decision import Policy, Record
from ..storage import serialisation
from ..storage.database import ChangedError
from ..storage.model import ModelStore, Roster
from ..vision import embedder as network
from ..vision import weights
from ..vision.extractor import FaceExtractor
from ..vision.sample import FaceSample
from .searcher import Answer, Searcher

if TYPE_CHECKING:
    from ..methods.recipe import Recipe

Probe = str | os.PathLike[str] | Source
BATCH = 24  # probes in one matrix product, where no network takes far longer anyway


class Search:
    """An open model, ready to answer. It follows changes that other commands make to the file."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        method: "str | Recipe" = "auto",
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
        self._recipe = None if method == "auto" else _recipe(method)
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
        store, recipe = self.store, self._recipe
        with store.reading():
            store.catch_up()
            settings = store.settings()
            uses_network = recipe.uses_network if recipe else settings.network
            if uses_network:
                weights.require("the method sface" if recipe else store.name)
                network.networks.warm_up()
            roster = store.roster()
            if not roster.ids:
                raise FacerecError(f"{store.name} holds nobody; add people with `facerec enroll`")
            spec = recipe.spec if recipe else "auto"
            state = store.method(spec, roster) if not recipe or spec in store.specs() else None
        if settings.network and self._detector == "auto":
            weights.require(store.name)
        extractor = FaceExtractor.choose(self._detector, settings.network, self._main_only)

        matcher: Matcher
        if recipe:
            from ..methods.recipe import FittedRecipe
            from .enroll.refit import stored_gallery

            if state is None:
                self._notify(
                    f"{recipe.name} is not stored in {store.name}, so it is fitted in memory; "
                    f"`facerec enroll --method {recipe.name}` keeps it"
                )
                state = recipe.fit(stored_gallery(store, roster, settings.alignment), self.workers)
            matcher = FittedRecipe(recipe, settings.alignment, state)
        else:
            matcher = FittedAuto(
                Auto(uses_network), settings.alignment, state or {}, _Details(store, roster)
            )
        name = recipe.name if recipe else "auto"
        return Searcher(
            name, uses_network, roster.names, settings.alignment, matcher, extractor, self._policy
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
        probes: Iterable[Probe],
        *,
        every: float = 0.5,
        live: bool = False,
        skip: Sequence[str] = (),
    ) -> Iterator[Answer]:
        """In the order of the probes. `live`: answer each before asking for the next."""
        size = 1 if live or self.searcher.uses_network else BATCH
        found = expand(probes, videos=True, skip=skip)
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
        return {entry.path: serialisation.from_arrays(arrays) for entry, arrays in stored}

    def close(self) -> None:
        self.store.close()


class _Details:
    """Each person's regression arrays, read from the file when first needed."""

    def __init__(self, store: ModelStore, roster: Roster) -> None:
        self._store, self._ids, self._version = store, roster.ids, store.version

    def __call__(self, place: int) -> Arrays:
        with self._store.reading():
            if self._store.changed or self._store.version != self._version:
                raise ChangedError(f"{self._store.name} changed during the search; run it again")
            return self._store.template(self._ids[place])

    def __reduce__(self) -> tuple[Any, ...]:
        with self._store.reading():
            stored = self._store.has_templates()
            return getattr, (
                [self(place) for place in range(len(self._ids)) if stored],
                "__getitem__",
            )


def _recipe(method: "str | Recipe") -> "Recipe | None":
    from ..methods.table import parse_all  # the table is slow to import, and `auto` does without it

    recipes = parse_all([method])
    if len(recipes) > 1:
        raise FacerecError("identify takes one method; `facerec evaluate` compares several")
    return recipes[0]


def identify(
    probes: Iterable[Probe],
    model: str | os.PathLike[str],
    method: "str | Recipe" = "auto",
    **options: Any,
) -> Iterator[Record]:
    """One record for each face. The options are those of `Search`."""
    with closing(Search(model, method, **options)) as search:
        for answer in search.answers(probes):
            yield from answer.records
