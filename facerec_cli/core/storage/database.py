"""Open the SQLite file safely, and turn its failures into errors that name a remedy."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import FacerecError
from .migrations import FORMAT, MIGRATIONS
from .packing import DamageError

APPLICATION_ID = int.from_bytes(b"face", "big")
BUSY_SECONDS = 120

SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
BEGIN;
CREATE TABLE settings (arrays BLOB NOT NULL);
CREATE TABLE people (id INTEGER PRIMARY KEY, name BLOB NOT NULL UNIQUE, photos INTEGER NOT NULL);
CREATE TABLE former_names (hash BLOB PRIMARY KEY, person INTEGER) WITHOUT ROWID;
CREATE TABLE photos (
    id INTEGER PRIMARY KEY,
    path BLOB NOT NULL UNIQUE,
    person INTEGER NOT NULL,
    signature TEXT NOT NULL,
    sha256 BLOB NOT NULL,
    standing TEXT NOT NULL,
    skipped TEXT,
    outline BLOB
);
CREATE INDEX photos_by_person ON photos (person);
CREATE TABLE faces (photo INTEGER PRIMARY KEY, arrays BLOB NOT NULL);
CREATE TABLE templates (
    person INTEGER, spec TEXT, arrays BLOB NOT NULL, PRIMARY KEY (person, spec)
);
CREATE TABLE methods (spec TEXT PRIMARY KEY, arrays BLOB NOT NULL);
COMMIT;
"""


class ChangedError(FacerecError):
    """Another process changed the model since this one last looked."""


class Database:
    """One connection, which any thread may use."""

    def __init__(self, path: str, shown_as: str | None = None, create: bool = False) -> None:
        self.name = shown_as or path
        self._lock = threading.RLock()
        with self._errors():
            if create:
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
            else:
                self._check_header(path)
            # Never mode=ro: a reader may have to roll back what a killed writer left.
            uri = Path(path).absolute().as_uri() + "?mode=rw"
            self._db = sqlite3.connect(
                uri, 0.1, uri=True, isolation_level=None, check_same_thread=False
            )
        self.run("PRAGMA secure_delete = ON")
        if create:
            with self._errors():
                self._db.executescript(SCHEMA)
        self.catch_up()
        with self.reading():
            ((pages,),), ((size,),) = self.run("PRAGMA page_count"), self.run("PRAGMA page_size")
            if os.path.getsize(path) < pages * size:
                raise DamageError("it is cut off")

    def _check_header(self, path: str) -> None:
        """Before SQLite sees the file, since it may write to a database that it opens."""
        if not os.path.exists(path):
            raise FacerecError(f"{self.name}: no such model; make one with `facerec enroll`")
        header = b""
        if os.path.isfile(path):
            with open(path, "rb") as file:
                header = file.read(100)
        if not header.startswith(b"SQLite format 3\0") or header[68:72] != b"face":
            raise FacerecError(f"{self.name} is not a facerec model; name another file with -m")
        if (found := int.from_bytes(header[60:64], "big")) not in (FORMAT, *MIGRATIONS):
            raise FacerecError(
                f"{self.name} has format {found}, from a newer release than this, which reads "
                f"format {FORMAT}; upgrade facerec"
            )

    def run(self, sql: str, *values: object) -> Sequence[Any]:
        with self._lock, self._errors():
            # Many short waits: SQLite's own wait cannot be interrupted by Ctrl-C.
            for _ in range(10 * BUSY_SECONDS):
                try:
                    return self._db.execute(sql, values).fetchall()
                except sqlite3.OperationalError as error:
                    if getattr(error, "sqlite_errorname", "") != "SQLITE_BUSY":
                        raise
            raise FacerecError(f"{self.name} is busy with another command; try again later")

    def _data_version(self) -> int:
        return self.run("PRAGMA data_version")[0][0]

    @property
    def changed(self) -> bool:
        return self._data_version() != self.version

    @property
    def format(self) -> int:
        return self.run("PRAGMA user_version")[0][0]

    def catch_up(self) -> None:
        self.version = self._data_version()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """One whole state of the model. Holds writers off, so keep it short."""
        with self._lock, self._errors():
            if self._db.in_transaction:
                yield
                return
            self.run("BEGIN")
            try:
                self.run("SELECT count(*) FROM settings")
                yield
            finally:
                self._db.rollback()

    @contextmanager
    def writing(self, keep: bool = True) -> Iterator[None]:
        """One transaction, which first migrates the model. Unless `keep`, it is rolled back."""
        self.run("BEGIN IMMEDIATE")
        try:
            for earlier in range(self.format, FORMAT):
                for sql in (*MIGRATIONS[earlier], f"PRAGMA user_version = {earlier + 1}"):
                    self.run(sql)
            with self._errors():
                yield
            if keep:
                self.run("COMMIT")
        finally:
            with self._lock, self._errors():
                self._db.rollback()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def damaged(self, cause: object) -> FacerecError:
        return FacerecError(f"{self.name} is damaged ({cause}); restore a copy, or enroll afresh")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (DamageError, UnicodeDecodeError) as error:
            raise self.damaged(error) from None
        except OSError as error:
            raise FacerecError(f"{self.name}: {(error.strerror or str(error)).lower()}") from None
        except sqlite3.Error as error:
            kind = getattr(error, "sqlite_errorname", "")
            if kind.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
                cause = f"{error}; the model is unchanged, so free some space and try again"
            elif kind.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
                cause = "it cannot be changed; check its permissions and those of its folder"
            else:
                raise self.damaged(error) from None
            raise FacerecError(f"{self.name}: {cause}") from None
