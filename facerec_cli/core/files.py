"""Inspect files and paths, and write files atomically with permissions for the owner only."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from weakref import WeakKeyDictionary

# The file of each SQLite connection in this process. Closing any other handle to such a file would
# drop the connection's locks, so nothing else may open it.
open_databases = WeakKeyDictionary[object, object]()


def is_open_database(path: str) -> bool:
    """Tell whether this process has the file open as a database."""
    return (found := file_id(path)) is not None and found in open_databases.values()


def file_id(path: str) -> tuple[int, int] | None:
    """Return a file's device and inode, which all paths to it share, or None if unknown."""
    with suppress(OSError, ValueError):
        status = os.stat(path)
        return (status.st_dev, status.st_ino) if status.st_ino else None  # some shares give none
    return None


def digest(path: str) -> bytes | None:
    """Return the SHA-256 of a regular file, or None if it cannot be read."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    return None


def signature(path: str) -> str:
    """Return a file's size and times of change as text, or "" if there is no such file."""
    with suppress(OSError, ValueError):
        status = os.stat(path)
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return ""


def is_gone(path: str) -> bool:
    """Tell whether a path does not exist. One in a folder that cannot be entered is not gone."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def is_under(path: str, root: str) -> bool:
    """Tell whether an absolute path is `root` itself, or lies at any depth inside it."""
    return path == root or path.startswith(os.path.join(root, ""))


def mount_point(path: str) -> str:
    """Return the folder at which a file's disk is mounted, or "" if that is the root."""
    folder = os.path.dirname(path)
    if folder == os.path.dirname(folder):
        return ""
    return folder if os.path.ismount(folder) else mount_point(folder)


def open_private(path: str, flags: int) -> int:
    """Open a file so that, if it is new, only its owner can read it. Pass this as an `opener`."""
    return os.open(path, flags, 0o600)


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[str]:
    """Yield the name of a private, empty file, which replaces `path` if the block succeeds."""
    target = os.path.realpath(path)
    descriptor, draft = tempfile.mkstemp(prefix=".facerec-", dir=os.path.dirname(target))
    try:
        os.close(descriptor)
        yield draft
        os.replace(draft, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
