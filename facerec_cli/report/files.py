"""Check and write output files. Only their owner can read them.

An existing file is replaced only if it starts as the new one does.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import combinations
from pathlib import Path, PurePath
from typing import IO
lazy import mimetypes

from ..core.errors import FacerecError
from ..core.files import atomic_write, open_private

MAX_STEM_BYTES = 200  # File systems allow 255 for the whole name.


def check_suffix(option: str, path: str | None, suffix: str) -> None:
    """Refuse a path whose extension belongs to another file type than `suffix` does.

    No extension, an unknown one, or one for plain text is accepted.
    """
    given = os.path.splitext(path or "")[1]
    promised, wanted = (mimetypes.guess_type(f"x{each}")[0] for each in (given, suffix))
    if promised not in (None, wanted, "text/plain"):
        raise FacerecError(
            f"{path}: {option} writes {suffix[1:].upper()}; end the name in {suffix}"
        )


def check_distinct(outputs: dict[str, str | None]) -> None:
    """Refuse two options that name one file. A file that standard output goes to counts too."""
    files: dict[str, object] = {name: _identity(path) for name, path in outputs.items() if path}
    with suppress(OSError):
        if stat.S_ISREG((stream := os.fstat(1)).st_mode):
            files["standard output"] = stream.st_dev, stream.st_ino
    for first, second in combinations(files, 2):
        if files[first] is not None and files[first] == files[second]:
            raise FacerecError(
                f"{outputs[first]}: {first} and {second} both write there; name another"
            )


def _identity(path: str) -> object:
    """Return a key that is equal for all paths to one file, even if it does not exist yet.

    A character device, which takes many writers, gives None.
    """
    try:
        found = os.stat(path)
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    return None if stat.S_ISCHR(found.st_mode) else (found.st_dev, found.st_ino)


def check_replaceable(path: str, beginning: str) -> None:
    """Raise `FacerecError` if a file exists, is not empty, and does not start with `beginning`."""
    if os.path.isfile(path):
        with open(path, "rb") as old:
            start = old.read(100).decode("utf-8", "replace")
        if start and not start.startswith(beginning):
            raise FacerecError(f"{path} holds something else; write elsewhere, or delete it")


@contextmanager
def replacing(path: str, beginning: str) -> Iterator[IO[str]]:
    """Yield a text file that atomically replaces `path` if the block succeeds.

    An existing file must be empty or start with `beginning`. A device or a pipe is written
    directly.
    """
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe
        with open(path, "w", encoding="utf-8") as stream:
            yield stream
        return
    check_replaceable(path, beginning)
    with ExitStack() as stack:
        try:
            draft = stack.enter_context(atomic_write(path))
        except OSError as error:
            raise FacerecError(f"{path}: cannot write there ({error.strerror})") from None
        yield stack.enter_context(open(draft, "w", encoding="utf-8", newline=""))


def common_folder(folders: Iterable[str]) -> str:
    """Return the deepest folder that holds all of these, or "" if there is none."""
    try:
        return os.path.commonpath(list(folders))
    except ValueError:  # There are no folders, or they are on several drives.
        return ""


class Folder:
    """An output folder that gives each file the name asked for, with a number if that is taken."""

    def __init__(self, path: str) -> None:
        self._path, self._next_number = Path(path), dict[Path, int]()
        self._path.mkdir(parents=True, exist_ok=True)

    def add(self, relative: PurePath, suffix: str, content: bytes) -> Path:
        """Write a new file and return its path. `relative` is its path here, without the suffix."""
        stem = relative.name
        while len(os.fsencode(stem)) > MAX_STEM_BYTES:
            stem = stem[:-1]
        wanted = self._path / relative.parent / stem
        wanted.parent.mkdir(parents=True, exist_ok=True)
        number = self._next_number.get(wanted, 1)
        while True:
            path = Path(f"{wanted}-{number}{suffix}" if number > 1 else f"{wanted}{suffix}")
            try:
                with open(path, "xb", opener=open_private) as file:
                    file.write(content)
            except FileExistsError:
                number = self._next_number[wanted] = number + 1
            except FileNotFoundError:  # This is how Windows refuses a path of 260 characters.
                raise FacerecError(
                    f"{path}: the path is too long, or its folder has gone; use a shorter folder"
                ) from None
            else:
                return path
