"""A photo library: the files that an index knows, their faces in groups, and a model's names."""

import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import batched, chain, islice
from typing import Self

from ..errors import FacerecError, NotFoundError, UnreadableError, VideoError
from ..inputs.folders import expand
from ..inputs.sources import Path, Source, as_iterable, recognised
from ..parallel.threads import Workers
from ..scoring.decision import USUAL_FPIR, Policy
from ..search.identify import Probe
from ..search.searcher import Searcher, load_searcher
from ..storage.cache import CachedExtraction, CacheKeys
from ..storage.database import is_blank
from ..storage.model import ModelStore
from ..vision import weights
from ..vision.embedder import sface
from ..vision.extractor import MOST_AT_ONCE, ExtractedPhoto, Extraction, FaceExtractor
from ..vision.sample import Detections, FaceSample
from .collection import MOST_FACES, Collection, IndexedCollection, check_size
from .named_faces import NamedFaces, Namer
lazy from ..search.track import FILE_INTERVAL


@dataclass
class Scan:
    """What became of each file, by its path as it was given."""

    photos: dict[str, bytes] = field(default_factory=dict)  # the hash of each that was read
    videos: dict[str, bytes] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)


def list_files(
    probes: Probe | Iterable[Probe], skip: Sequence[str] = (), exclude: Sequence[str] = ()
) -> list[Source]:
    """List the photos and videos under some paths, and refuse too many before reading any."""
    found = expand(as_iterable(probes), videos=True, skip=skip, exclude=exclude)
    sources = list(islice(found, MOST_FACES + 1))
    check_size(len(sources), "files")
    return list(map(recognised, sources))


def read_photos(
    sources: Sequence[Source], extraction: Extraction, extractor: FaceExtractor, workers: Workers
) -> Iterable[ExtractedPhoto]:
    """Extract the faces of the sources that are not known to be videos, in their order."""
    stills = [source for source in sources if not source.video]
    photos = chain.from_iterable(
        chain.from_iterable(extraction.photos(some, extractor, workers, False))
        for some in batched(stills, MOST_AT_ONCE, strict=False)
    )
    return workers.progress(photos, "Reading photos", len(stills))


def scan_files(
    sources: Sequence[Source],
    extraction: CachedExtraction,
    extractor: FaceExtractor,
    workers: Workers,
) -> Scan:
    """Read into the index those photos and videos whose faces it does not hold yet."""
    scan, hashes = Scan(), extraction.known_hashes(sources)
    indexed = extraction.store.scanned_files(*CacheKeys.of(extractor))
    if extractor.alignment.crops:  # a crop's embedding depends on the gallery, so check each
        indexed = set()
    scan.photos = {path: file_hash for path, file_hash in hashes.items() if file_hash in indexed}
    unread = [source for source in sources if source.path not in scan.photos]
    videos = [source for source in unread if source.video]
    for photo in read_photos(unread, extraction, extractor, workers):
        if isinstance(photo.error, VideoError):
            videos.append(replace(photo.source, video=True))
        elif photo.error:
            scan.errors[photo.source.path] = str(photo.error)
        elif detections := photo.pages[0].detections:
            scan.photos[photo.source.path] = detections.picture.file_hash
    if videos:
        _scan_videos(videos, extraction, replace(extractor, thorough=False), workers, scan)
    return scan


def _scan_videos(
    videos: list[Source],
    extraction: CachedExtraction,
    extractor: FaceExtractor,
    workers: Workers,
    scan: Scan,
) -> None:
    """Read into the index the videos that it does not hold, and add them all to `scan`."""
    indexed = extraction.store.scanned_files(*CacheKeys.of(extractor, every=FILE_INTERVAL))
    hashes = extraction.known_hashes(videos)
    unread = [video for video in videos if hashes.get(video.path) not in indexed]
    for video in workers.progress(unread, "Reading videos", len(unread)):
        try:
            if video.is_live:
                raise UnreadableError("a live stream cannot be indexed; save it as a file")
            for _ in extraction.video(video, extractor, FILE_INTERVAL, workers, False):
                pass
            files, _ = extraction.hash_files([video], workers)
            hashes |= {path: file.file_hash for path, file in files.items()}
        except UnreadableError as error:
            scan.errors[video.path] = str(error)
    scan.videos = hashes


class Library:
    """An index with a model, which need not exist yet or hold anybody.

    Without an `index`, the faces are kept in a nameless temporary file. `scan` may run on one
    thread while another uses the rest. Use it in a `with` statement, or `close` it.
    """

    def __init__(
        self,
        model: Path | None,
        index: Path | None,
        *,
        fpir: float = USUAL_FPIR,
        main_only: bool = False,
        detector: str = "auto",
        workers: Workers | None = None,
        notify: Callable[[str], None] = lambda message: None,
    ) -> None:
        self._model, self._policy, self._notify = model, Policy(fpir), notify
        self._detector, self._main_only = detector, main_only
        self.workers = workers or Workers()
        with ExitStack() as stack:
            store, self.searcher = self._open_model(stack)
            embedder = store and store.embedder()
        if self.searcher and embedder:
            self.extractor = self.searcher.extractor
        else:
            weights.require("grouping faces")
            extractor = FaceExtractor.named(detector, embedder or sface())
            self.extractor = replace(extractor, main_only=main_only)
        self._extraction = _open_index(index, notify)
        self.index = self._extraction.store
        self._indexed = IndexedCollection(self.index, self.extractor, self.workers)
        self._namer: Namer | None = None

    def _open_model(self, stack: ExitStack) -> tuple[ModelStore | None, Searcher | None]:
        """Open the model until `stack` closes. It may not exist, or have nobody to search."""
        if self._model is None or is_blank(os.fspath(self._model)):
            return None, None
        store = stack.enter_context(closing(ModelStore.for_reading(self._model)))
        stack.enter_context(store.reading())
        if not store.roster().ids:
            return store, None
        options = self._detector, self._main_only, self.workers, self._notify
        return store, load_searcher(store, self._policy, *options)

    def scan(self, sources: Sequence[Source]) -> Scan:
        """Read new files, as `list_files` gives them, into the index. `regroup` then adds them."""
        return scan_files(sources, self._extraction, self.extractor, self.workers)

    def regroup(self) -> Collection:
        """Bring the groups up to date with the index. Rows change, but `face_id` does not."""
        self._namer = Namer(self._indexed.update())
        return self._namer.collection

    def name_faces(self) -> NamedFaces:
        """Read the model as it is now, and name the faces that the last `regroup` found."""
        namer = self._namer or Namer(self.regroup())
        with ExitStack() as stack:
            store, self.searcher = self._open_model(stack)
            searcher = self.searcher
            if (
                searcher
                and searcher.scorer
                and not namer.collection.was_found_by(searcher.extractor)
            ):
                raise FacerecError(f"{self._model} now compares faces in another way; start again")
            return namer.name(store, searcher)

    def face(self, collection: Collection, row: int) -> tuple[Detections, FaceSample]:
        """Return the detections of a face's picture, and the face itself, from the index."""
        stored_id = int(collection.table.stored_ids[row])
        if detections := self.index.picture_of(stored_id, CacheKeys.of(self.extractor).network):
            return detections, next(f for f in detections.faces.all() if f.stored_id == stored_id)
        raise NotFoundError(f"that face is no longer in {self.index.name}; scan the photos again")

    def paths(self, collection: Collection, row: int) -> list[str]:
        """List the absolute paths at which the index has seen a face's file."""
        return self.index.paths_of(int(collection.table.stored_ids[row]))

    def close(self) -> None:
        self._extraction.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _open_index(index: Path | None, notify: Callable[[str], None]) -> CachedExtraction:
    """Open the index, or a temporary one if there is none."""
    if index is not None:
        return CachedExtraction(index, notify)
    with tempfile.TemporaryDirectory() as folder:
        extraction = CachedExtraction(os.path.join(folder, "temporary index"), notify)
        extraction.store.continue_on_a_copy()
        return extraction
