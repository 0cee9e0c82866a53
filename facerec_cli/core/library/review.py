"""Put names to a library: what the review page shows, and the decisions that it stores.

Every decision is written to the model before its call returns. A face is given by its id in the
index.
"""

import os
import sqlite3
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Self, cast

import numpy as np

from ..arrays import Size
from ..errors import BusyError, FacerecError, NotFoundError, UnreadableError, counted, not_enrolled
from ..files import signature
from ..gallery import people
from ..gallery.labelling import CLEAR, Decision, write_labels
from ..gallery.ranking import LabelLookup
from ..inputs import sources
from ..inputs.decoders import open_pages
from ..inputs.images import Box, Picture, overlap
from ..inputs.labels import clean_name, enrolled_spelling
from ..inputs.sources import Source
from ..inputs.timeline import Frame
from ..parallel.threads import Workers
from ..storage.database import is_blank, uri
from ..storage.faces import FaceTables, Thumbnail
from ..storage.labels import IGNORE, IS, IS_NOT
from ..storage.model import ModelStore
from ..vision.origins import SAME_FACE, PictureId
from ..vision.sample import Detections, Extracted
from .collection import short_hashes
from .library import Library, list_files
from .review_screens import Screens
lazy from ..inputs.video import sampled_frames
lazy from ..inputs.xmp.embedded import date_taken
lazy from ..search.track import FILE_INTERVAL

MOST_FACES_AT_ONCE = 2000  # in one decision
LONGEST_NAME = 200  # characters
LARGE_LIBRARY = 10_000  # faces; naming more of them would delay the next screen
SMALLEST_MARK = 4  # pixels
LONGEST_SIDE = 2000  # pixels, of a photo that is shown
BUSY_SECONDS = 3.0  # how long a decision waits for another command to finish writing


class StaleError(FacerecError):
    """A decision was made on a screen that no longer shows the model as it is."""


class Step(NamedTuple):
    """How far the scan has come."""

    title: str
    done: int = 0
    total: int | None = None


class FaceInPhoto(NamedTuple):
    """One face of a photo, with its name."""

    id: int | None  # None if it was marked or tagged, and the detector has not found it
    box: Box
    state: str  # "confirmed", "guessed", "ignored" or "unnamed"
    person: str | None
    is_labelled: bool


class Photo(NamedTuple):
    """The picture around a face."""

    path: str
    size: Size  # upright, as the boxes are
    taken: datetime | None
    time: float | None  # of a frame in a video, in seconds
    faces: list[FaceInPhoto]  # from left to right


class Answer(NamedTuple):
    """Some faces show a person, who may be new, and some others do not."""

    person: str
    faces: Sequence[int]
    others: Sequence[int] = ()


type _Verdict = tuple[int, str, str | None]  # the face, what is said of it, and about whom


class _Undo(NamedTuple):
    """A decision in words, and the function that takes it back."""

    description: str
    run: Callable[[], object]


class _StoppedError(Exception):
    """The review was closed during its scan."""


class Review:
    """The faces in some photos, and a model that need not exist yet.

    Call `scan` first; `step` and `newest_faces` may be read from other threads meanwhile. Threads
    that share a review use it inside `viewing` or `deciding`. Close it, or use it in `with`.
    """

    def __init__(
        self,
        photos: sources.Paths,
        model: sources.Path,
        *,
        index: sources.Path | None = None,
        exclude: Sequence[str] = (),
        jobs: int | None = None,
        notify: Callable[[str], None] = lambda message: None,
    ) -> None:
        given = [os.fspath(path) for path in sources.as_iterable(photos)]
        for path in given:
            if not os.path.exists(path):
                raise NotFoundError(f"{path}: no such file or folder; check it, or mount its disk")
        self._sources = list_files(given, exclude=exclude)
        if not self._sources:
            raise NotFoundError(
                f"no photos were found in {', '.join(given)}; name a folder of them, or mount "
                "its disk"
            )
        self.model, self._notify = os.fspath(model), notify
        self.index = f"{self.model}.index" if index is None else os.fspath(index)
        self.step = Step("Looking for new photos")
        self.errors: dict[str, str] = {}  # why each unreadable file is left out
        self.file_count = 0  # how many photos and videos were read
        self.revision = 0  # grows with every change to the model, and is 0 until the scan ends
        self._lock, self._is_closed = threading.RLock(), False
        self._undos: list[_Undo] = []
        self._rows: dict[int, int] = {}  # each face's row in the collection, by its id
        self._model_signature = ""  # empty while there is no model
        self._next_screens: Future[Screens] | None = None
        self._workers, self._opened = Workers(jobs, self._report_progress), ExitStack()
        self._library = self._open_library()
        self._background = ThreadPoolExecutor(1)
        self._last_old_face = self._library.index.run("SELECT max(id) FROM faces")[0][0] or 0

    def _open_library(self) -> Library:
        """Open the index with the model as it is now, until the review is closed."""
        library = Library(self.model, self.index, workers=self._workers, notify=self._notify)
        return self._opened.enter_context(library)

    def scan(self) -> None:
        """Read the new photos, then group and name all the faces. `close` cuts it short."""
        with self._lock, suppress(_StoppedError):
            if not self._is_closed:
                self._scan()

    def _scan(self) -> None:
        """Bring the index up to date, choose the faces to review, and name them."""
        scan = self._library.scan(self._sources)
        self.step = Step("Grouping faces")
        self._collection = collection = self._library.regroup()
        hashes = scan.photos | scan.videos
        self.errors, self.file_count = scan.errors, len(hashes.keys() - scan.errors.keys())
        files = short_hashes(hashes.values())
        self._paths = dict(zip(files.tolist()[::-1], reversed(hashes), strict=True))
        rows = np.flatnonzero(np.isin(collection.table.files, files))
        stored_ids = collection.table.stored_ids[rows]
        self._rows = dict(zip(stored_ids.tolist(), rows.tolist(), strict=True))
        # Files with the same pixels share their labels, so only one of them is shown.
        rows = rows[np.unique(collection.table.ids[rows].view("<u8")[:, 0], return_index=True)[1]]
        # The faces that are most closely tied to their groups come first.
        ties = np.nan_to_num(collection.groups.ties[rows], posinf=0)  # A lone face has no tie.
        self._reviewed = rows[np.argsort(-ties, kind="stable")]
        self._read_model()

    def _report_progress[T](
        self, results: Iterable[T], title: str, total: int | None
    ) -> Iterator[T]:
        """Pass on the results of a long step, keeping `step` current, until the review closes."""
        for done, result in enumerate(results, 1):
            if self._is_closed:
                raise _StoppedError
            self.step = Step(title, done, total)
            yield result

    def newest_faces(self, count: int) -> list[int]:
        """List the faces that the scan has stored last."""
        sql = "SELECT id FROM faces WHERE id > ? AND number >= 0 ORDER BY id DESC LIMIT ?"
        return [face for (face,) in self._library.index.run(sql, self._last_old_face, count)]

    def _read_model(self) -> None:
        """Name the faces and make the screens again from the model, and increase `revision`."""
        self.catch_up()
        state = signature(self.model)  # It comes first, so that a write meanwhile is noticed.
        self._name_faces()
        self._model_signature = state
        self.revision += 1

    def _name_faces(self) -> None:
        """Make the screens, and scan again if the model now needs other embeddings."""
        try:
            self.screens = self._make_screens()
        except FacerecError:
            searcher = self._library.searcher
            if not searcher or self._collection.was_found_by(searcher.extractor):
                raise
            # This happens when the labels show the library to consist of aligned crops.
            self._library = self._open_library()
            self._scan()

    def _make_screens(self) -> Screens:
        """Name every face with the model as it is now."""
        named = self._library.name_faces()
        return Screens(named, self._reviewed, list(self._read_labels().names.values()))

    def _read_labels(self) -> LabelLookup:
        """Return the model's labels. A model with no face to compare has no searcher to ask."""
        if searcher := self._library.searcher:
            return searcher.labels
        if is_blank(self.model):
            return LabelLookup()
        with closing(ModelStore.for_reading(self.model)) as store:
            return LabelLookup(store)

    def catch_up(self) -> None:
        """Wait for any naming in the background, and replace `screens` with its result."""
        future, self._next_screens = self._next_screens, None
        if future and future.exception():
            self._name_faces()  # On this thread, the fault is either mended or reported.
        elif future:
            self.screens = future.result()

    def _follow_model(self) -> None:
        """Reload the model and clear the undo history, if another program has finished writing it.

        Raises `NotFoundError` if the model has disappeared.
        """
        state = signature(self.model)
        if self._model_signature and not state:
            raise NotFoundError(f"{self.model} is missing; put it back, or mount its disk")
        if state != self._model_signature and not _is_locked(self.model, 0):
            self._undos.clear()
            self._read_model()

    @contextmanager
    def viewing(self, wait: bool = True) -> Iterator[Screens]:
        """Lock the review, and yield its screens for the model as it is now.

        In a large library, the faces are named anew only after a decision has returned. Without
        `wait`, the screens may be the earlier ones, less the groups that were just answered.
        """
        if not self.revision:
            raise BusyError("the photos are still being read; try again when that is done")
        with self._lock:
            if wait or (self._next_screens and self._next_screens.done()):
                self.catch_up()
            self._follow_model()
            yield self.screens

    @contextmanager
    def deciding(self, revision: int) -> Iterator[None]:
        """Lock the review for a decision.

        Raises `StaleError` if the model has changed since `revision`, and `BusyError` if another
        command is writing it.
        """
        with self.viewing():
            if _is_locked(self.model, BUSY_SECONDS):
                raise BusyError(
                    f"{self.model} is in use by another command, so nothing was saved; try again "
                    "when that has finished"
                )
            self._follow_model()
            if revision != self.revision:
                raise StaleError(
                    "names were changed in another tab or by a command, so nothing was saved; "
                    "check the screen, which is now up to date, and try again"
                )
            yield

    def _row(self, face: int) -> int:
        """Return a face's row in the collection. The id may come unchecked from a request."""
        if type(face) is not int:
            raise FacerecError("a face is given by its id, which is a whole number")
        if face not in self._rows:
            raise NotFoundError(f"there is no face {face} in these photos")
        return self._rows[face]

    def path_of(self, face: int) -> str:
        """Return the path of the photo or video that a face is in."""
        return os.path.abspath(self._paths[self._collection.table.files.item(self._row(face))])

    def thumbnail(self, face: int) -> bytes:
        """Return a face as a JPEG or PNG. It comes from the index, so needs no photo."""
        if self.revision or not self._last_old_face < face <= max(self.newest_faces(1), default=0):
            self._row(face)  # Only during the scan is a face shown that has no row.
        return FaceTables(self._library.index).thumbnail(face)

    def picture(self, face: int) -> bytes:
        """Return the picture around a face as an upright JPEG, if its file still holds it."""
        path, indexed = self.path_of(face), self._detections(face).picture
        if not os.path.isfile(path):
            has_folder = os.path.isdir(os.path.dirname(path))
            cause = (
                ": it was moved or deleted" if has_folder else " with its folder; mount its disk"
            )
            raise NotFoundError(f"{path} is missing{cause}. Its faces can still be named.")
        try:
            found = _read_picture(path, indexed)
            if not found or (found.pixel_hash, found.size) != (indexed.pixel_hash, indexed.size):
                raise UnreadableError("it has changed since it was read; start the review again")
            pixels = found.view(min(1.0, LONGEST_SIDE / max(found.size)))
        except UnreadableError as error:
            raise UnreadableError(f"{path}: {error}") from None
        return Thumbnail.encode(pixels, ".jpg").content

    def _detections(self, face: int) -> Detections:
        """Read from the index all the faces of the picture that this face is in."""
        return self._library.face(self._collection, self._row(face))[0]

    def photo(self, face: int) -> Photo:
        """Describe the picture around a face, and everyone in it."""
        path, detections = self.path_of(face), self._detections(face)
        picture, faces = detections.picture, []
        detected = [each for each in detections.faces.all() if each.stored_id in self._rows]
        for each in detected:
            row = self._rows[each.stored_id or 0]
            state, person = self.screens.state_of(row)
            is_labelled = row in self.screens.named.rulings
            faces.append(FaceInPhoto(each.stored_id, each.box, state, person, is_labelled))
        page = Extracted(picture.size, detected, detections=detections)
        for origin, ruling in self._read_labels().of_page(page)[1]:
            faces.append(FaceInPhoto(None, origin.box, "confirmed", ruling.person, True))
        faces.sort(key=lambda each: each.box)
        return Photo(path, picture.size, date_taken(path), picture.time, faces)

    def known_spelling(self, name: str) -> str | None:
        """Return the enrolled name that matches apart from case, accents and spacing, or None."""
        spelling = enrolled_spelling(clean_name(name), self.screens.names)
        return spelling if spelling in self.screens.names else None

    def name(self, *answers: Answer) -> str:
        """Store answers about one person or several, as one decision.

        Like every decision, it returns a sentence that says what was done.
        """
        verdicts: list[_Verdict] = []
        for person, faces, others in answers:
            person = self.known_spelling(person) or _checked_name(person)
            verdicts += [(face, IS, person) for face in faces]
            verdicts += [(face, IS_NOT, person) for face in others]
        named = sum(verdict == IS for _, verdict, _ in verdicts)
        rejected = len(verdicts) - named
        whom = person if len(answers) == 1 else counted(len(answers), "person", "people")
        if not named:
            return self._label(verdicts, f"Rejected {counted(rejected, 'face')} for {whom}")
        rest = f", and rejected {rejected:,}" if rejected else ""
        return self._label(verdicts, f"Named {counted(named, 'face')} as {whom}{rest}")

    def ignore(self, faces: Sequence[int]) -> str:
        """Label these faces as ignored, so that they never get a name."""
        description = f"Ignored {counted(len(faces), 'face')}"
        return self._label([(face, IGNORE, None) for face in faces], description)

    def clear(self, faces: Sequence[int]) -> str:
        """Delete the user's own labels on these faces."""
        description = f"Cleared your labels on {counted(len(faces), 'face')}"
        return self._label([(face, CLEAR, None) for face in faces], description)

    def mark(self, face: int, box: Box, person: str | None) -> str:
        """Name someone whom the detector missed, in the picture that `face` is in.

        With no `person`, the mark in this box is taken back.
        """
        detections, (x, y, width, height) = self._detections(face), box
        size = detections.picture.size
        is_inside = (
            0 <= x <= x + width <= size.width + 1 and 0 <= y <= y + height <= size.height + 1
        )
        if not is_inside or min(width, height) < SMALLEST_MARK:
            raise FacerecError("the box is too small or outside the photo; draw it around the face")
        decision = Decision(self.path_of(face), detections, box, CLEAR)
        if person is not None:
            person = self.known_spelling(person) or _checked_name(person)
            found = (
                each for each in detections.faces.detected if overlap(each.box, box) >= SAME_FACE
            )
            decision = decision._replace(face=next(found, box), verdict=IS, person=person)
        description = f"Marked {person}" if person else "Removed a mark"
        self._write([decision], description)
        self._read_model()
        return description

    def _label(self, verdicts: list[_Verdict], description: str) -> str:
        """Store labels as one decision, update the screens, and return `description`.

        In a large library the faces are named again in the background, unless labels were cleared.
        """
        if not 0 < len(verdicts) <= MOST_FACES_AT_ONCE:
            raise FacerecError(f"a decision takes from 1 to {MOST_FACES_AT_ONCE:,} faces")
        self.catch_up()
        decisions = []
        for face, verdict, person in verdicts:
            detections, sample = self._library.face(self._collection, self._row(face))
            decisions.append(Decision(self.path_of(face), detections, sample, verdict, person))
        self._write(decisions, description)
        if len(self._collection) < LARGE_LIBRARY or verdicts[0][1] == CLEAR:
            self._read_model()
        else:
            rows = [self._row(face) for face, _, _ in verdicts]
            self.screens.set_aside(rows, [person for _, _, person in verdicts if person])
            self._model_signature = signature(self.model)
            self.revision += 1
            self._next_screens = self._background.submit(self._make_screens)
        return description

    def _write(self, decisions: list[Decision], description: str) -> None:
        """Write labels to the model, and remember how to undo them."""
        written = write_labels(self.model, decisions)
        self._undos.append(_Undo(description, lambda: write_labels(self.model, written.undo)))
        for note in written.notes:
            self._notify(note)

    def rename(self, person: str, to: str, merge: bool = False) -> str:
        """Give a person a new name, or with `merge` join them to the person who has it."""
        if person not in self.screens.names:
            raise not_enrolled(person, self.screens.names, self.model)
        to = _checked_name(to)
        if merge and to != person and to in self.screens.names:
            undo = _Undo(f"Merged {person} with {to}", people.merge_people(self.model, person, to))
        else:
            people.rename(self.model, person, to)
            undo = _Undo(f"Renamed {person} to {to}", lambda: people.rename(self.model, to, person))
        self._undos.append(undo)
        self._read_model()
        return undo.description

    def remove(self, person: str) -> str:
        """Erase a person from the model. Neither this nor anything before it can be undone."""
        for note in people.remove(self.model, person):
            self._notify(note)
        self._undos.clear()
        self._read_model()
        return f"Removed {person}"

    @property
    def last_decision(self) -> str | None:
        """Return the description of the decision that `undo` would take back, or None."""
        return self._undos[-1].description if self._undos else None

    def undo(self) -> str:
        """Take back the last decision that still stands."""
        if not self._undos:
            raise FacerecError("there is nothing to undo")
        self._undos[-1].run()
        undone = self._undos.pop()
        self._read_model()
        return f"Undone: {undone.description}"

    def close(self) -> None:
        """Stop a scan, which keeps what it has read, and release the index."""
        self._is_closed = True
        if self._lock.acquire(timeout=BUSY_SECONDS):  # a long video is not waited for
            self._background.shutdown()
            self._opened.close()
            self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _checked_name(name: str) -> str:
    """Return a name as the model stores it, or refuse one that is empty or too long."""
    if len(name) > LONGEST_NAME:
        raise FacerecError(f"a name can have at most {LONGEST_NAME} characters")
    return clean_name(name)


def _is_locked(model: str, seconds: float) -> bool:
    """Tell whether another connection still holds a model's write lock after `seconds`."""
    address = f"{uri(Path(model).absolute())}?mode=rw"
    try:
        with closing(sqlite3.connect(address, timeout=seconds, uri=True)) as database:
            database.execute("BEGIN IMMEDIATE")
    except sqlite3.Error as error:  # any other fault is reported when the model is opened
        return error.sqlite_errorname == "SQLITE_BUSY"
    return False


def _read_picture(path: str, indexed: PictureId) -> Picture | None:
    """Decode one page of an image, or sample a video as the scan did up to the frame wanted."""
    if indexed.time is None:
        found = open_pages(Source(path).read())
        return Picture(found[indexed.page - 1]) if indexed.page <= len(found) else None
    frames = cast(Generator[Frame], sampled_frames(Source(path, video=True), FILE_INTERVAL))
    with closing(frames):
        return next((each.picture() for each in frames if each.time >= indexed.time), None)
