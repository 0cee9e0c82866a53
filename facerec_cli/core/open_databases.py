"""The SQLite files that this process has open.

Closing any other handle to one would drop its locks, so nothing else may open it.
"""

import os
import threading
from contextlib import suppress
from weakref import WeakKeyDictionary

_files = WeakKeyDictionary[object, tuple[int, int]]()  # by what holds each
_lock = threading.Lock()


def hold(holder: object, status: os.stat_result) -> None:
    with _lock:
        _files[holder] = status.st_dev, status.st_ino


def release(holder: object) -> None:
    with _lock:
        _files.pop(holder, None)


def is_held(path: str) -> bool:
    with suppress(OSError), _lock:
        status = os.stat(path)
        return bool(status.st_ino) and (status.st_dev, status.st_ino) in _files.values()
    return False
