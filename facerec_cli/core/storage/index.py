"""The index file: the faces found in each photo and video, by the hash of its content."""

import os
import threading
import time
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .database import Database, Schema

KEPT_SCANS = 3  # of one file, by different networks or options; the oldest goes first
CACHE_KILOBYTES = 32_000  # hashes come in no order, so their whole tree has to stay in memory

TABLES = """
CREATE TABLE files (path BLOB PRIMARY KEY, signature TEXT, sha256 BLOB NOT NULL) WITHOUT ROWID;
CREATE INDEX files_by_signature ON files (signature);
CREATE INDEX files_by_content ON files (sha256);
CREATE TABLE scans (
    id INTEGER PRIMARY KEY,
    sha256 BLOB NOT NULL,
    maker BLOB NOT NULL,
    checksum INTEGER NOT NULL,
    faces BLOB NOT NULL,
    pixels BLOB,
    UNIQUE (sha256, maker)
)
"""

INDEX = Schema(
    noun="index",
    option="--index",
    application_id=b"fidx",
    format=1,
    tables=TABLES.split(";"),
    migrations={},
    if_missing="`facerec identify --index` makes one",
    if_damaged="delete it, and it will be made again",
)


class IndexedFile(NamedTuple):
    """A file as it was when its content was hashed."""

    path: bytes  # absolute
    signature: str | None  # None if it cannot be trusted to change with the content
    sha256: bytes


class Scan(NamedTuple):
    """What one maker, which is a network with a detector and options, found in one content."""

    faces: bytes  # as `scans.decode` reads them
    pixels: bytes | None = None  # of each face, if a method has needed them


def signature_of(path: bytes, status: os.stat_result) -> str:
    """It changes with the file, even if an editor keeps its date, but not if its folder moves."""
    name = zlib.crc32(path[path.rfind(os.sep.encode()) :])  # some file systems have no inodes
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {name}"


def is_settled(status: os.stat_result) -> bool:
    """A file that is written twice within one tick of its file system's clock keeps its times."""
    tick = 0.02 if status.st_mtime_ns % 10**9 else 2
    return abs(time.time() - status.st_ctime) > tick


class IndexStore(Database):
    """Lookups take at most 900 keys at once, which is a limit of older SQLites."""

    def __init__(self, path: str | os.PathLike[str], create: bool = True) -> None:
        super().__init__(os.fspath(path), INDEX, create=create)
        self._writing = threading.Lock()
        self.run(f"PRAGMA cache_size = -{CACHE_KILOBYTES}")

    def at_paths(
        self, paths: Sequence[bytes], maker: bytes, pixels: bool
    ) -> dict[tuple[bytes, str], Scan]:
        """The scans of these files, by path and signature. Their `pixels` are read if asked for."""
        rows = self.run(
            f"SELECT path, signature, {_columns(pixels)} FROM files JOIN scans USING (sha256) "
            f"WHERE path IN ({_marks(paths)}) AND maker = ?",
            *paths,
            maker,
        )
        return {row[:2]: scan for row in rows if (scan := _checked(maker, *row[2:]))}

    def of_content(self, sha256: bytes, maker: bytes, pixels: bool) -> Scan | None:
        sql = f"SELECT {_columns(pixels)} FROM scans WHERE sha256 = ? AND maker = ?"
        return next((_checked(maker, *row) for row in self.run(sql, sha256, maker)), None)

    def hashes(self, signatures: Sequence[str]) -> dict[str, bytes]:
        """By signature, wherever each file was then."""
        sql = f"SELECT signature, sha256 FROM files WHERE signature IN ({_marks(signatures)})"
        return dict(self.run(sql, *signatures))

    def save(self, entries: Iterable[tuple[IndexedFile, bytes, Scan | None]]) -> None:
        """In one transaction: files, each with a maker and its scan unless that is stored."""
        with self._writing, self.writing():
            replaced: list[tuple[bytes]] = []
            for file, maker, scan in entries:
                replaced += self.run("SELECT sha256 FROM files WHERE path = ?", file.path)
                self.run("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", *file)
                if scan:
                    self._save_scan(file.sha256, maker, scan)
            self._drop_unused(sha256 for (sha256,) in replaced)

    def _save_scan(self, sha256: bytes, maker: bytes, scan: Scan) -> None:
        values = sha256, maker, _checksum(sha256, maker, scan.faces), *scan
        self.run("INSERT OR REPLACE INTO scans VALUES (NULL, ?, ?, ?, ?, ?)", *values)
        stored = self.run("SELECT id FROM scans WHERE sha256 = ? ORDER BY id", sha256)
        for (old,) in stored[:-KEPT_SCANS]:
            self.run("DELETE FROM scans WHERE id = ?", old)

    def forget(self, paths: Iterable[bytes]) -> None:
        """No byte of their faces stays, unless a copy of the file is still indexed."""
        with self._writing, self.writing():
            for path in paths:
                held = self.run("SELECT sha256 FROM files WHERE path = ?", path)
                self.run("DELETE FROM files WHERE path = ?", path)
                self._drop_unused(sha256 for (sha256,) in held)

    def _drop_unused(self, hashes: Iterable[bytes]) -> None:
        for sha256 in hashes:
            if not self.run("SELECT 1 FROM files WHERE sha256 = ? LIMIT 1", sha256):
                self.run("DELETE FROM scans WHERE sha256 = ?", sha256)

    def paths(self) -> list[bytes]:
        return [path for (path,) in self.run("SELECT path FROM files")]


def _marks(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))


def _columns(pixels: bool) -> str:
    return f"sha256, checksum, faces, {'pixels' if pixels else 'NULL'}"


def _checksum(sha256: bytes, maker: bytes, faces: bytes) -> int:
    return zlib.crc32(faces, zlib.crc32(sha256 + maker))


def _checked(
    maker: bytes, sha256: bytes, checksum: int, faces: bytes, pixels: bytes | None
) -> Scan | None:
    """A damaged scan is as good as none: its file is read again."""
    intact = type(sha256) is type(faces) is bytes and checksum == _checksum(sha256, maker, faces)
    return Scan(faces, pixels) if intact else None
