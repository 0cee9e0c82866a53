"""The index file: the faces found in each photo and video, by the hash of the file's content."""

import os
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import closing, suppress
from datetime import date
from itertools import batched
from typing import Literal, NamedTuple

import numpy as np

from ..arrays import Array, Arrays
from ..errors import FacerecError
from ..inputs.sources import Path
from ..vision.origins import Origin
from ..vision.sample import Detections, FaceSample
from .database import DamageError, Database, Schema, checked, pack, placeholders, unpack
from .faces import FACE_TABLES, PICTURES_AT_ONCE, FaceTables

KEPT_DETECTORS = 3  # results for one file, with different detectors or options; the oldest goes
EMBEDDINGS_AT_ONCE = 2048
LARGEST_VALUE = 900_000_000  # bytes; SQLite stores at most a billion
CACHE_KILOBYTES = 32_000  # hashes come in no order, so their whole tree has to stay in memory

TABLES = [
    """CREATE TABLE files (
        path BLOB PRIMARY KEY, signature TEXT, file_hash BLOB NOT NULL
    ) WITHOUT ROWID""",
    "CREATE INDEX files_by_signature ON files (signature)",
    "CREATE INDEX files_by_content ON files (file_hash)",
    *FACE_TABLES,
    "CREATE TABLE dates (file_hash BLOB PRIMARY KEY, day INTEGER NOT NULL) WITHOUT ROWID",
    """CREATE TABLE groups (
        revision INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB NOT NULL UNIQUE, arrays BLOB NOT NULL
    )""",
    # A copy of the grouped faces' vectors in one piece, which is ten times quicker to read.
    """CREATE TABLE vectors (
        revision INTEGER PRIMARY KEY REFERENCES groups ON DELETE CASCADE, arrays BLOB NOT NULL
    )""",
]
FORGET_FILE_OF_FACE = """DELETE FROM pictures WHERE file_hash = (
    SELECT file_hash FROM faces JOIN pictures ON pictures.id = picture WHERE faces.id = ?
)"""


def _empty_format_1_index(index: Database) -> None:
    """Replace the tables of format 1 with empty ones, as its faces lack thumbnails and origins."""
    for statement in ["DROP TABLE scans", "DROP TABLE files", *TABLES]:
        index.run(statement)


INDEX = Schema(
    noun="index",
    application_id=b"fidx",
    format=2,
    tables=TABLES,
    migrations={1: _empty_format_1_index},
    if_missing="a search with `index` makes one",
    if_damaged="delete it, and it will be made again",
)


class IndexedFile(NamedTuple):
    """A file as it was when its content was hashed."""

    path: bytes  # absolute
    signature: str | None  # None if it cannot be trusted to change with the content
    file_hash: bytes


def signature_of(path: bytes, status: os.stat_result) -> str:
    """Return a text that changes when a file does, even if an editor restores its date.

    It stays the same when the file's folder is moved.
    """
    name = zlib.crc32(path[path.rfind(os.sep.encode()) :])  # some file systems have no inodes
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {name}"


def is_settled(status: os.stat_result) -> bool:
    """Tell whether a file is old enough that another write would change its times."""
    tick = 0.02 if status.st_mtime_ns % 10**9 else 2  # of its file system's clock, in seconds
    return abs(time.time() - max(status.st_mtime, status.st_ctime)) > tick


class IndexStore(Database):
    """An open index. A lookup takes at most 900 keys, which is a limit of older SQLites."""

    def __init__(self, path: Path, create: bool = True) -> None:
        super().__init__(os.fspath(path), INDEX, create=create)
        self.run(f"PRAGMA cache_size = -{CACHE_KILOBYTES}")
        if self.format != INDEX.format:
            with suppress(FacerecError), self.writing():  # this migrates it, unless it is read-only
                pass
            self.migrate_a_copy()

    def hashes_at(self, paths: Sequence[bytes]) -> dict[tuple[bytes, str], bytes]:
        """Look up the hashes of files, by their path and the signature that they had."""
        sql = f"SELECT path, signature, file_hash FROM files WHERE path IN ({placeholders(paths)})"
        return {(path, signature): found for path, signature, found in self.run(sql, *paths)}

    def hashes_by_signature(self, signatures: Sequence[str]) -> dict[str, bytes]:
        """Look up the hashes of files by their signatures alone, wherever the files were."""
        sql = "SELECT signature, file_hash FROM files WHERE signature IN ({})"
        return dict(self.run(sql.format(placeholders(signatures)), *signatures))

    def detections(
        self, file_hashes: Sequence[bytes], detector: bytes, network: bytes
    ) -> dict[bytes, list[Detections]]:
        """Read what a detector found in each page or frame of some files, by file hash.

        If any row is damaged, this detector's results for all of these files are deleted, unless
        the index cannot be written. Nothing is then returned, so the files are read again.
        """
        found = defaultdict[bytes, list[Detections]](list)
        with self.reading():
            rows = self.run(
                "SELECT id, file_hash, record FROM pictures "
                f"WHERE file_hash IN ({placeholders(file_hashes)}) AND detector = ? ORDER BY id",
                *file_hashes,
                detector,
            )
            with suppress(DamageError):
                for row, each in zip(rows, FaceTables(self, network).detections(rows), strict=True):
                    found[row[1]].append(each)
                return dict(found)
        with suppress(FacerecError), self.writing():
            for picture, _, _ in rows:
                self.run("DELETE FROM pictures WHERE id = ?", picture)
        return {}

    def save(
        self,
        files: Iterable[tuple[IndexedFile, Sequence[Detections]]],
        embedded: Iterable[FaceSample],
        detector: bytes,
        network: bytes,
    ) -> None:
        """Store files with their new detections, and new embeddings of faces that are stored.

        A file keeps the results of its last `KEPT_DETECTORS` detectors. If a path now has other
        content, the old content's faces are deleted, unless another path still has it.
        """
        tables = FaceTables(self, network)
        with self.writing():
            replaced: list[tuple[bytes]] = []
            for file, detections in files:
                replaced += self.run("SELECT file_hash FROM files WHERE path = ?", file.path)
                self.run("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", *file)
                if detections and self._make_room(file.file_hash, detector):
                    for each in detections:
                        tables.add_picture(each, file.file_hash, detector)
            for face in embedded:
                tables.set_embedding(face.stored_id or 0, face)
            self._drop_unused(replaced)

    def _make_room(self, file_hash: bytes, detector: bytes) -> bool:
        """Delete a file's oldest results so that this detector's fit, and return True.

        If the file already has this detector's results, delete nothing and return False.
        """
        sql = "SELECT detector FROM pictures WHERE file_hash = ? GROUP BY detector ORDER BY max(id)"
        stored = [key for (key,) in self.run(sql, file_hash)]
        if detector in stored:
            return False
        for old in stored[: 1 - KEPT_DETECTORS]:
            self.run("DELETE FROM pictures WHERE file_hash = ? AND detector = ?", file_hash, old)
        return True

    def forget(self, paths: Iterable[bytes]) -> None:
        """Erase files and their faces. The faces stay if a copy of the file is still indexed."""
        with self.writing():
            for path in paths:
                hashes = self.run("SELECT file_hash FROM files WHERE path = ?", path)
                self.run("DELETE FROM files WHERE path = ?", path)
                self._drop_unused(hashes)

    def _drop_unused(self, file_hashes: Iterable[tuple[bytes]]) -> None:
        """Delete the faces and the date of each of these hashes that no indexed file has any more.

        Any such deletion also clears the table `vectors`, which may repeat those faces' vectors.
        """
        for (file_hash,) in file_hashes:
            if not self.run("SELECT 1 FROM files WHERE file_hash = ? LIMIT 1", file_hash):
                self.run("DELETE FROM pictures WHERE file_hash = ?", file_hash)
                self.run("DELETE FROM dates WHERE file_hash = ?", file_hash)
                self.run("DELETE FROM vectors")

    def scanned_files(self, detector: bytes, network: bytes) -> set[bytes]:
        """Return the hashes of the files whose faces are stored for this detector and network."""
        sql = """SELECT file_hash FROM pictures WHERE detector = ? AND id NOT IN (
            SELECT picture FROM faces WHERE number = 0
            AND NOT EXISTS (SELECT 1 FROM embeddings WHERE face = faces.id AND network = ?)
        )"""
        return {file_hash for (file_hash,) in self.run(sql, detector, network)}

    def files_with(self, hashes: Set[bytes], detector: bytes) -> set[bytes]:
        """Return the hashes of the files whose file hash or pixel hash is among `hashes`.

        Only the files that `detector` has scanned are considered.
        """
        if not hashes:
            return set()
        rows = self.run("SELECT file_hash, record FROM pictures WHERE detector = ?", detector)
        return {row[0] for row in rows if not hashes.isdisjoint(Origin.hashes_in(row[1][4:]))}

    def embeddings(self, network: bytes, width: int) -> Iterator[tuple[Array, Array]]:
        """Yield the ids and the embeddings of all faces that a network has embedded, in batches.

        A damaged embedding is left out, and all results for its file are deleted if the index can
        be written, so that the file is read again.
        """
        sql = "SELECT face, vector FROM embeddings WHERE face > ? AND network = ? ORDER BY face"
        last = 0
        while rows := self.run(f"{sql} LIMIT {EMBEDDINGS_AT_ONCE}", last, network):
            ids, vectors, last = [], [], rows[-1][0]
            for face, vector in rows:
                try:
                    vectors.append(checked(vector, f"embedding {face}"))
                    ids.append(face)
                except DamageError:
                    with suppress(FacerecError), self.writing():
                        self.run(FORGET_FILE_OF_FACE, face)  # so that it is read again
            yield np.array(ids, int), np.frombuffer(b"".join(vectors), "<f4").reshape(-1, width)

    def has_embedded(self, faces: Array, network: bytes) -> bool:
        """Tell quickly whether the faces that a network has embedded are these and no others."""
        sql = "SELECT count(*), total(face) FROM embeddings WHERE network = ?"
        return self.run(sql, network)[0] == (len(faces), faces.sum())  # ids are never used again

    def count_faces(self, detector: bytes) -> int:
        """Count the faces that a detector has found."""
        sql = "SELECT count(*) FROM faces JOIN pictures ON pictures.id = picture"
        return self.run(f"{sql} WHERE detector = ? AND number >= 0", detector)[0][0]

    def files_of_faces(self, faces: Iterable[int]) -> dict[bytes, set[bytes]]:
        """Return the hashes of the files that these faces are in, by their detector."""
        found = defaultdict[bytes, set[bytes]](set)
        sql = "SELECT detector, file_hash FROM faces JOIN pictures ON pictures.id = picture"
        for some in batched(faces, PICTURES_AT_ONCE, strict=False):
            where = f"WHERE faces.id IN ({placeholders(some)})"
            for detector, file_hash in self.run(f"{sql} {where}", *some):
                found[detector].add(file_hash)
        return dict(found)

    def picture_of(self, face: int, network: bytes) -> Detections | None:
        """Read the picture that a face is in, with all its faces."""
        sql = "SELECT pictures.id, file_hash, pictures.record FROM pictures JOIN faces"
        with self.reading():
            rows = self.run(f"{sql} ON pictures.id = picture WHERE faces.id = ?", face)
            return next(iter(FaceTables(self, network).detections(rows)), None)

    def paths_of(self, face: int) -> list[str]:
        """List the paths of the file that a face is in."""
        sql = "SELECT path FROM faces JOIN pictures ON pictures.id = picture JOIN files"
        rows = self.run(f"{sql} USING (file_hash) WHERE faces.id = ? ORDER BY path", face)
        return [os.fsdecode(path) for (path,) in rows]

    def groups_revision(self, key: bytes) -> int:
        """Return a number that changes whenever `put_groups` is called for this key, or 0."""
        return self.run("SELECT coalesce(max(revision), 0) FROM groups WHERE key = ?", key)[0][0]

    def groups(self, key: bytes, table: Literal["groups", "vectors"] = "groups") -> Arrays:
        """Read the groups of one extractor's faces, or their vectors, if they are intact."""
        revision = "SELECT revision FROM groups WHERE key = ?"
        for (arrays,) in self.run(f"SELECT arrays FROM {table} WHERE revision = ({revision})", key):
            with suppress(DamageError):
                return unpack(arrays, key.hex())
        return {}

    def put_groups(self, key: bytes, groups: Arrays, vectors: Arrays, network: bytes) -> None:
        """Store the groups under `key`, and delete all but the newest `KEPT_DETECTORS` groupings.

        The vectors are left out if they are too large, or if the index has gained or lost an
        embedded face since the groups were made.
        """
        with self.writing():
            sql = "INSERT OR REPLACE INTO groups VALUES (NULL, ?, ?)"
            revision = self.insert(sql, key, pack(groups, key.hex()))
            fits = sum(each.nbytes for each in vectors.values()) < LARGEST_VALUE
            if fits and self.has_embedded(groups["seen"], network):
                self.run("INSERT INTO vectors VALUES (?, ?)", revision, pack(vectors, key.hex()))
            newest = "SELECT revision FROM groups ORDER BY revision DESC LIMIT ?"
            self.run(f"DELETE FROM groups WHERE revision NOT IN ({newest})", KEPT_DETECTORS)

    def dates(self) -> dict[bytes, date | None]:
        """Return by hash the day on which each file was taken, as far as that has been read."""
        rows = self.run("SELECT file_hash, day FROM dates")
        return {file_hash: date.fromordinal(day) if day else None for file_hash, day in rows}

    def put_dates(self, days: Mapping[bytes, date | None]) -> None:
        """Store the day on which each file was taken, by its hash. None means that it has none."""
        with self.writing():
            for file_hash, day in days.items():
                sql = "INSERT OR REPLACE INTO dates VALUES (?, ?)"
                self.run(sql, file_hash, day.toordinal() if day else 0)


class IndexSummary(NamedTuple):
    """How many of an index's files are still there, and how many are gone."""

    present: int
    gone: int


def check_index(index: Path, *, prune: bool = False) -> IndexSummary:
    """Count the files in an index. With `prune`, forget those that are gone, and their faces."""
    with closing(IndexStore(index, create=False)) as store:
        paths = [path for (path,) in store.run("SELECT path FROM files")]
        gone = [path for path in paths if not os.path.isfile(path)]
        if prune and gone:
            store.forget(gone)
            store.run("VACUUM")
        return IndexSummary(len(paths) - len(gone), len(gone))
