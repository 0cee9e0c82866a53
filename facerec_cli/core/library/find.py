"""Find the photos and videos that show some people."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from itertools import batched, groupby
from typing import Any, NamedTuple

import numpy as np

from ..errors import FacerecError, counted
from ..inputs.folders import expand
from ..inputs.sources import Path, Paths, Source, as_iterable
from ..parallel.threads import Workers
from ..search.searcher import Answer
from ..storage.cache import CachedExtraction, CacheKeys
from ..vision.extractor import MOST_AT_ONCE, Extraction
from .collection import short_hashes
from .identify import Search
from .library import list_files, scan_files
from .naming import MOST_SCORES
lazy from ..inputs.xmp.embedded import date_taken

ROUNDING = 0.01  # nats; a record compares its score and its threshold as they are printed


class Found(NamedTuple):
    """A file that shows the people asked for or, with an `error`, one that could not be read."""

    path: str
    error: str | None = None


class _Shown(NamedTuple):
    """Who is named in one file."""

    path: str
    people: Collection[str | None]
    error: str | None = None


def find(
    names: str | Iterable[str],
    photos: Paths,
    model: Path,
    *,
    any_of: bool = False,
    without: str | Iterable[str] = (),
    after: date | None = None,
    before: date | None = None,
    exclude: Sequence[str] = (),
    **options: Any,
) -> Iterator[Found]:
    """Yield the files in `photos` in which `identify` names all of `names` and none of `without`.

    With `any_of`, one of `names` is enough. A video counts as a whole. With `after` or `before`, a
    file must have been taken on or after the one day, and before the other. Raises `NotFoundError`
    for a name that is not enrolled. The other options are those of `Search`.
    """
    first, last = (day and date(day.year, day.month, day.day) for day in (after, before))
    if first and last and first >= last:
        raise FacerecError(f"no day is on or after {first} and before {last}; swap the two dates")
    with Search(model, **options) as search:
        wanted, unwanted = (
            set(map(search.enrolled, [given] if isinstance(given, str) else given))
            for given in (names, without)
        )
        if both := wanted & unwanted:
            raise FacerecError(f"'{min(both)}' is both asked for and left out; choose one")
        index = search.extraction if isinstance(search.extraction, CachedExtraction) else None
        if wanted and index and search.names_jointly:
            files = _look_up(list_files(photos, exclude=exclude), search, index, wanted | unwanted)
        else:
            sources = expand(as_iterable(photos), videos=True, exclude=exclude)
            if wanted and index:
                sources = _skip_ruled_out(sources, search, index, wanted)
            answers = search.answers_together(sources)
            files = _by_file(search.workers.progress(answers, "Searching", None))

        def matches() -> Iterator[Found]:
            given = set()  # folders may overlap
            for path, people, error in files:
                if error:
                    yield Found(path, error)
                shows = not wanted.isdisjoint(people) if any_of else wanted.issubset(people)
                # What could not be read may show someone unwanted.
                excluded = not unwanted.isdisjoint(people) or (error and unwanted)
                if shows and not excluded and path not in given:
                    given.add(path)
                    yield Found(path)

        if first or last:
            yield from _taken_between(list(matches()), first or date.min, last or date.max, search)
        else:
            yield from matches()


def _by_file(answers: Iterable[Answer]) -> Iterator[_Shown]:
    """Collect the names in each file's records."""
    for path, its_answers in groupby(answers, lambda answer: answer.source.path):
        records = [record for answer in its_answers for record in answer.records]
        yield _Shown(path, {record.person for record in records}, records[-1].error)


def _look_up(
    sources: list[Source], search: Search, extraction: CachedExtraction, people: set[str]
) -> Iterator[_Shown]:
    """Yield which of these people each file shows, from the index's named collection.

    New files are first read into the index. Indexed photos that show none of the people are left
    out. Files that the collection does not describe in full, such as videos, are searched in the
    slower way, as are all files if the index cannot be written.
    """
    extractor = search.searcher.extractor
    hashes = scan_files(sources, extraction, extractor, search.workers).photos
    shown = defaultdict[int, list[str]](list)
    if not (named := search.name_indexed_faces()) or not extraction.is_writable:
        yield from _by_file(search.answers_together(sources))
        return
    for position, name in enumerate(named.names):
        if name in people:
            for file in np.unique(named.collection.table.files[named.naming.people == position]):
                shown[int(file)].append(name)
    searched = extraction.store.files_with(named.undetected, CacheKeys.of(extractor).detector)
    short = dict(zip(hashes, short_hashes(hashes.values()).tolist(), strict=True))
    for source in sources:
        if source.path not in hashes or hashes[source.path] in searched:
            yield from _by_file(search.answers(source))
        elif short[source.path] in shown:
            yield _Shown(source.path, shown[short[source.path]])


def _skip_ruled_out(
    sources: Iterator[Source], search: Search, extraction: CachedExtraction, people: set[str]
) -> Iterator[Source]:
    """Leave out the indexed photos that have no label and no face that matches these people.

    This spares a search that judges each face by itself the records of most of a large library.
    """
    searcher, store = search.searcher, extraction.store
    scorer, keys = searcher.scorer, CacheKeys.of(searcher.extractor)
    if not scorer or searcher.fitted.reads_pixels or searcher.policy.closed_set:
        yield from sources
        return
    ruled_out = store.scanned_files(*keys)
    ruled_out -= store.files_with(set(searcher.labels.hashes()), keys.detector)
    columns = [position for position, name in enumerate(searcher.people) if name in people]
    step = max(1, MOST_SCORES // len(searcher.people))
    for ids, embeddings in store.embeddings(keys.network, len(scorer.profile.average)):
        parts = np.split(embeddings, range(step, len(ids), step))
        scores = np.concat([scorer.calibrate(scorer.compare(part))[:, columns] for part in parts])
        matches = ids[scores.max(axis=1, initial=0) >= searcher.threshold - ROUNDING]
        ruled_out -= store.files_of_faces(matches.tolist()).get(keys.detector, set())
    for some in batched(sources, MOST_AT_ONCE, strict=False):
        hashes = extraction.known_hashes(some)
        yield from (source for source in some if hashes.get(source.path) not in ruled_out)


def _taken_between(found: list[Found], first: date, last: date, search: Search) -> Iterator[Found]:
    """Keep the errors, and the files that were taken on or after `first` and before `last`.

    Files with no date are left out, and the user is told how many.
    """
    paths = [each.path for each in found if not each.error]
    taken = _dates_taken(paths, search.extraction, search.workers)
    if undated := sum(day is None for day in taken.values()):
        search.notify(f"left out for having no date in their metadata: {counted(undated, 'file')}")
    for each in found:
        if each.error or ((day := taken[each.path]) and first <= day < last):
            yield each


def _dates_taken(
    paths: list[str], extraction: Extraction, workers: Workers
) -> dict[str, date | None]:
    """Read the day on which each file was taken. An index remembers it."""
    cache = extraction if isinstance(extraction, CachedExtraction) else None
    hashes = cache.known_hashes(list(map(Source, paths))) if cache else {}
    stored = cache.store.dates() if cache else {}
    days = {path: stored[hashes[path]] for path in hashes if hashes[path] in stored}
    unread = [path for path in paths if path not in days]
    times = workers.progress(workers.map(date_taken, unread), "Reading dates", len(unread))
    days |= {path: time and time.date() for path, time in zip(unread, times, strict=True)}
    if cache and unread:
        with suppress(FacerecError):  # the index may be read-only, and no answer depends on it
            cache.store.put_dates({hashes[path]: days[path] for path in unread if path in hashes})
    return days
