"""Find the images and videos under the paths that a user names."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from .images import Source, is_image, why_unopened

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"}
    | {".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)
VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts"}
    | {".ogv", ".webm", ".wmv"}
)
CLUTTER = frozenset(
    {"@eadir", "__macosx", "thumbs.db", "#recycle", "#snapshot", "@recycle", "$recycle.bin"}
    | {"lost+found", "system volume information"}
)


def suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def is_video(path: str) -> bool:
    return suffix(path) in VIDEO_SUFFIXES


def listing(folder: str) -> list[os.DirEntry[str]]:
    """A folder's entries in sorted order, without what operating systems and NAS boxes leave."""
    with os.scandir(folder) as entries:
        wanted = [e for e in entries if e.name[0] != "." and e.name.lower() not in CLUTTER]
    return sorted(wanted, key=lambda entry: entry.name)


def is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def holds_image(entry: os.DirEntry[str]) -> bool:
    """Named like an image, so that damage is reported, or an image under any other name."""
    if entry.is_symlink() and not os.path.exists(entry):
        return suffix(entry.name) in IMAGE_SUFFIXES
    return entry.is_file() and (suffix(entry.name) in IMAGE_SUFFIXES or is_image(entry.path))


def ancestry(folder: str) -> set[str]:
    real = Path(folder).resolve()
    return {str(path) for path in (real, *real.parents)}


def walk(folder: str, seen: set[str], videos: bool = False) -> Iterator[Source]:
    """Every image under a folder, entering none of the real paths in `seen`, which grows."""
    try:
        entries = listing(folder)
    except OSError as error:
        yield Source(folder, error=why_unopened(folder, error))
        return
    for entry in entries:
        if is_folder(entry):
            if (real := os.path.realpath(entry)) not in seen:
                seen.add(real)
                yield from walk(entry.path, seen, videos)
        elif (videos and is_video(entry.name)) or holds_image(entry):
            yield Source(entry.path)


def expand(
    inputs: Iterable[str | os.PathLike[str] | Source],
    videos: bool = False,
    skip: Iterable[str] = (),
) -> Iterator[Source]:
    """Files as they are, and folders searched at any depth, but for the subfolders in `skip`."""
    skipped = set(map(os.path.realpath, skip))
    for given in inputs:
        if isinstance(given, Source):
            yield given
        elif os.path.isdir(path := os.fspath(given)):
            yield from walk(path, ancestry(path) | skipped, videos)
        else:
            yield Source(path)
