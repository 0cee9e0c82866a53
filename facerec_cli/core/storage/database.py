"""Use an SQLite file safely: detect damage by checksums, and name a remedy for each failure.

Nothing here opens the file but SQLite: closing any other handle to it would drop every lock that
this process holds on it. All SQL must work in SQLite 3.15.2, the oldest that Python accepts.
"""

import json
import math
import os
import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from ..arrays import Arrays
from ..errors import BusyError, FacerecError, NotFoundError
from ..files import file_id, open_databases

BUSY_SECONDS = 120

NO_LOCKS = (
    "its file system refuses SQLite's locks; keep it on a local disk, or mount a Windows share "
    "with the option nobrl"
)
# The remedy for an error, by the start of SQLite's name for it. The first that fits counts.
REMEDIES = {
    ("IOERR_LOCK", "IOERR_RDLOCK", "IOERR_UNLOCK", "IOERR_CHECKRESERVED", "PROTOCOL"): NO_LOCKS,
    ("FULL", "IOERR_WRITE"): "it is unchanged, so free some space and try again",
    ("IOERR",): "it is unchanged, so check its disk or share and try again",
    ("READONLY", "CANTOPEN", "PERM"): "check its permissions and those of its folder",
    ("BUSY", "LOCKED"): f"another command is using it, so try again later; or else {NO_LOCKS}",
}
# SQLite says one of these when the damage is in the name of a table or column, or in a text.
GARBLED = ("no such table", "no such column", "unsupported file format", "Could not decode")


class DamageError(Exception):
    """Stored bytes are not those that were written."""


def with_checksum(content: bytes, context: str) -> bytes:
    """Put a CRC-32 in front of some bytes.

    The checksum also covers `context`, which names the row that the bytes belong to, so that they
    cannot pass for those of another row.
    """
    return zlib.crc32(content, zlib.crc32(context.encode())).to_bytes(4, "little") + content


def checked(blob: object, context: str) -> memoryview:
    """Verify the checksum and return the bytes after it, or raise `DamageError`."""
    if not isinstance(blob, bytes) or len(blob) < 4:
        raise DamageError("a part is missing")
    content = memoryview(blob)[4:]
    if zlib.crc32(content, zlib.crc32(context.encode())) != int.from_bytes(blob[:4], "little"):
        raise DamageError("a checksum does not match")
    return content


def pack(arrays: Arrays, context: str) -> bytes:
    """Write named arrays as a checksum, a JSON header and then plain numbers."""
    plain = {name: a.astype(a.dtype.newbyteorder("<"), copy=False) for name, a in arrays.items()}
    header = json.dumps({name: [a.dtype.str, a.shape] for name, a in plain.items()}).encode()
    header += b" " * (-len(header) % 8)
    parts = [len(header).to_bytes(4, "little"), header]
    for array in plain.values():
        parts += [array.tobytes(), bytes(-array.nbytes % 8)]
    return with_checksum(b"".join(parts), context)


def unpack(blob: object, context: str) -> Arrays:
    """Read the arrays that `pack` wrote, without copying them."""
    content = checked(blob, context)
    offset = 4 + int.from_bytes(content[:4], "little")
    arrays = {}
    try:
        for name, (kind, shape) in json.loads(bytes(content[4:offset])).items():
            if np.dtype(kind).kind not in "biuf":
                raise ValueError(kind)
            arrays[name] = np.frombuffer(content, kind, math.prod(shape), offset).reshape(shape)
            offset += -(-arrays[name].nbytes // 8) * 8
    except ValueError, TypeError, AttributeError:
        raise DamageError("an array cannot be read") from None
    return arrays


class Schema(NamedTuple):
    """One kind of file: its tables, its migrations, and the words for it in messages."""

    noun: str  # "model" or "index", which is also the parameter that names such a file
    application_id: bytes  # four bytes
    format: int
    tables: Sequence[str]  # one statement each
    migrations: Mapping[int, Callable[[Database], None]]  # from each earlier format to the next
    if_missing: str  # the remedy to offer
    if_damaged: str


class ChangedError(FacerecError):
    """Another process changed the file since this one last looked."""


class Database:
    """One connection, which any thread may use.

    With `create`, a file that is absent or empty gets the tables, also if several commands try at
    once. Messages call the file `shown_as`, or else by its path.
    """

    def __init__(
        self, path: str, schema: Schema, shown_as: str | None = None, create: bool = False
    ) -> None:
        self.path, self.name, self.schema = os.path.abspath(path), shown_as or path, schema
        self._lock = threading.RLock()  # held for one statement, or for one `reading`
        self._write_lock, self._is_writing = threading.RLock(), False
        check_path(path, schema)
        with self.errors():
            if create:
                with suppress(FileExistsError):
                    os.close(os.open(os.path.realpath(path), os.O_CREAT | os.O_EXCL, 0o600))
            elif not os.path.exists(path):
                raise NotFoundError(f"{self.name}: no such {schema.noun}; {schema.if_missing}")
            if not (create and is_blank(path)):
                self._check_header()
            self._file = os.stat(path)
            # Never mode=ro: a reader may have to roll back what a killed writer left.
            self._db = self._connect("mode=rw")
        open_databases[self] = file_id(path)
        try:
            self._prepare(create)
        except BaseException:
            self.close()
            raise

    def _connect(self, query: str) -> sqlite3.Connection:
        address = f"{uri(Path(self.path))}?{query}"
        return sqlite3.connect(
            address, timeout=0.1, uri=True, isolation_level=None, check_same_thread=False
        )

    def _check_header(self) -> None:
        """Raise if the file is of another kind, or has a format that this release cannot read.

        The file is opened as immutable, so SQLite cannot write to it.
        """
        application = found = 0
        try:
            if os.path.isfile(self.path):
                with closing(self._connect("mode=ro&immutable=1")) as peek:
                    peek.execute("PRAGMA writable_schema = ON")  # it may be growing just now
                    ((application,),) = peek.execute("PRAGMA application_id")
                    ((found,),) = peek.execute("PRAGMA user_version")
        except sqlite3.DatabaseError as error:
            if _error_name(error) != "NOTADB":
                raise
        noun = self.schema.noun
        if application != int.from_bytes(self.schema.application_id, "big"):
            raise FacerecError(
                f"{self.name} is not a facerec {noun}; name another file with `{noun}`"
            )
        if found != self.schema.format and found not in self.schema.migrations:
            raise FacerecError(
                f"{self.name} has format {found}, from a newer release than this, which reads "
                f"format {self.schema.format}; upgrade facerec"
            )

    def _prepare(self, create: bool) -> None:
        """Set the connection's options, create a new file's tables, and refuse a truncated file."""
        self.run("PRAGMA foreign_keys = ON")
        self.run("PRAGMA secure_delete = ON")
        if create and not self.format:
            with self._transaction():
                if not self.format:
                    with suppress(PermissionError):  # some shares have no modes
                        os.chmod(self.path, 0o600)  # it may have been there, empty and public
                    application = int.from_bytes(self.schema.application_id, "big")
                    self.run(f"PRAGMA application_id = {application}")
                    self.run(f"PRAGMA user_version = {self.schema.format}")
                    for table in self.schema.tables:
                        self.run(table)
        self.catch_up()
        with self.reading():
            ((pages,),), ((size,),) = self.run("PRAGMA page_count"), self.run("PRAGMA page_size")
            if os.path.getsize(self.path) < pages * size and not self.replaced:
                raise DamageError("it is cut off")

    def _execute(self, sql: str, values: Sequence[object]) -> sqlite3.Cursor:
        """Run one statement, waiting up to `BUSY_SECONDS` while another program holds the lock."""
        # We wait in many short steps, because Ctrl-C cannot interrupt SQLite's own wait.
        for _ in range(10 * BUSY_SECONDS):
            try:
                return self._db.execute(sql, values)
            except sqlite3.OperationalError as error:
                if _error_name(error) != "BUSY":
                    raise
        return self._db.execute(sql, values)

    def run(self, sql: str, *values: object) -> Sequence[Any]:
        """Run one statement, and return all its rows."""
        with self._lock, self.errors():
            return self._execute(sql, values).fetchall()

    def insert(self, sql: str, *values: object) -> int:
        """Run a statement that adds a row, and return the id of that row."""
        with self._lock, self.errors():
            return self._execute(sql, values).lastrowid or 0

    def _data_version(self) -> int:
        return self.run("PRAGMA data_version")[0][0]

    @property
    def changed(self) -> bool:
        """Tell whether another connection has written since `catch_up`."""
        return self._data_version() != self.version

    @property
    def replaced(self) -> bool:
        """Tell whether the path now leads to another file than the open one, or to none."""
        try:
            return not os.path.samestat(os.stat(self.path), self._file)
        except OSError:
            return True

    def refuse_if_changed(self) -> None:
        """Raise `ChangedError` if the file was written by another connection, or replaced."""
        if self.changed or self.replaced:
            raise ChangedError(f"{self.name} changed while it was being read; try again")

    @property
    def format(self) -> int:
        return self.run("PRAGMA user_version")[0][0]

    def catch_up(self) -> None:
        """Note the present state of the file, so that `changed` reports only later writes."""
        self.version = self._data_version()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Read one consistent state of the file. This holds writers off, so keep it short."""
        with self._lock, self.errors():
            if self._db.in_transaction:
                yield
                return
            self.run("BEGIN")
            try:
                self.run("SELECT count(*) FROM sqlite_master")
                yield
            finally:
                self._db.rollback()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Write in one transaction, which first migrates the file. Any exception undoes it."""
        with self._transaction():
            for earlier in range(self.format, self.schema.format):
                self.schema.migrations[earlier](self)
                self.run(f"PRAGMA user_version = {earlier + 1}")
            yield

    def migrate_a_copy(self) -> None:
        """Switch to a migrated temporary copy if the format is old. The file is not written."""
        if self.format != self.schema.format:
            self.continue_on_a_copy()
            with self.writing():
                pass

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """Hold the write lock, and commit at the end. Threads take turns, and calls may nest."""
        with self._write_lock:
            if self._is_writing:
                yield
                return
            self.run("BEGIN IMMEDIATE")
            self._is_writing = True
            try:
                with self.errors():
                    yield
                self.run("COMMIT")
            finally:
                with self._lock, self.errors():
                    self._is_writing = False
                    self._db.rollback()

    def continue_on_a_copy(self) -> None:
        """Work on a temporary copy from now on. It has no name, so a kill leaves nothing behind."""
        copy = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        with self.reading():
            self.refuse_if_changed()
            self._db.backup(copy)
        copy.execute("PRAGMA foreign_keys = ON")
        self._db.close()
        self._db = copy
        self.catch_up()

    def close(self) -> None:
        with self._lock:
            self._db.close()
        open_databases.pop(self, None)

    def damaged(self, cause: object) -> FacerecError:
        """Make the error that says that this file is damaged."""
        return FacerecError(f"{self.name} is damaged ({cause}); {self.schema.if_damaged}")

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turn a failure of SQLite, the disk or a checksum into an error that names a remedy."""
        try:
            yield
        except (DamageError, UnicodeDecodeError) as error:
            raise self.damaged(error) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise FacerecError(f"{self.name}: {(error.strerror or str(error)).lower()}") from None
        except sqlite3.Error as error:
            kind = _error_name(error)
            if kind.startswith(("CORRUPT", "NOTADB")) or str(error).startswith(GARBLED):
                raise self.damaged(error) from None
            if kind == "READONLY_DBMOVED":
                raise ChangedError(f"{self.name} was moved or replaced; try again") from None
            remedies = (remedy for kinds, remedy in REMEDIES.items() if kind.startswith(kinds))
            remedy = next(remedies, f"that is what SQLite {sqlite3.sqlite_version} says")
            failure = BusyError if kind.startswith(("BUSY", "LOCKED")) else FacerecError
            raise failure(f"{self.name}: {error}; {remedy}") from None


def check_path(path: str, schema: Schema) -> None:
    """Raise if the path is empty, contains a null character, or names a folder."""
    if not path or "\0" in path:
        raise FacerecError(f"the {schema.noun} has no file name; give one with `{schema.noun}`")
    if os.path.basename(path) in ("", ".", "..") or os.path.isdir(path):
        raise FacerecError(f"{path} names a folder; name a file with `{schema.noun}`")


def is_blank(path: str) -> bool:
    """Tell whether a file is absent, or is empty as `mktemp` leaves it."""
    return not os.path.exists(path) or (os.path.isfile(path) and os.path.getsize(path) == 0)


def uri(path: PurePath) -> str:
    """Write an absolute path as a URI for SQLite, which wants a share's host inside the path."""
    address = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file:///{address.removeprefix('/')}"


def placeholders(values: Sequence[object]) -> str:
    """Write one SQL placeholder for each value."""
    return ",".join("?" * len(values))


def _error_name(error: sqlite3.Error) -> str:
    return getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
