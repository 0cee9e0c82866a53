"""Find the images and videos under the paths that a user names."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path, PurePath
from unicodedata import normalize

from .sources import (
    ImageLike,
    Kind,
    Source,
    as_source,
    describe_open_error,
    kind_by_content,
    kind_by_name,
)

# Names that are never the user's own photos, or are only earlier copies of them.
CLUTTER = re.compile(
    r"""
      \..* | __macosx | thumbs\.db | lost\+found | system\ volume\ information  # of systems
    | @eadir | @__thumb | @transcode                                   # previews on a NAS
    | [\#@]recycle | \$recycle\.bin | network\ trash\ folder           # recycle bins
    | [\#~@]snapshots? | @recently-snapshot | @sharesnap | @gmt-[\d.-]+  # snapshots
    | .+\.\w+(_original | _exiftool_tmp | ~ | \.bak | \.orig)          # backups of one file
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
# Folders that belong to Apple Photos, iPhoto, Aperture, Lightroom or Capture One.
MANAGED_LIBRARY = re.compile(
    r".+\.(photoslibrary|(migrated)?(photo|ap)library|lrlibrary|lrdata|cocatalog)|iphoto library",
    re.IGNORECASE,
)
ORIGINALS = ("originals", "masters")  # the only folders of such a library that hold no previews
COMPANIONS = (".xmp", ".aae", ".json")  # a library may have one for each photo: too many to open


def listing(folder: str, exclude: Sequence[str] = ()) -> list[os.DirEntry[str]]:
    """List a folder in sorted order, without `CLUTTER` and without what matches `exclude`.

    Each pattern in `exclude` is a glob that is compared with the end of the entry's path, in whole
    names and ignoring case. `*` and `?` stay within one name, and `**` spans folders.

    In the library of a photo manager, only the folders of originals are listed.
    """
    with os.scandir(folder) as entries:
        wanted = [entry for entry in entries if not CLUTTER.fullmatch(entry.name)]
    absolute = os.path.abspath(folder)
    if MANAGED_LIBRARY.fullmatch(os.path.basename(absolute)):
        wanted = [entry for entry in wanted if entry.name.lower() in ORIGINALS]
    for excluded in map(_compile_glob, [exclude] if isinstance(exclude, str) else exclude):
        wanted = [
            entry
            for entry in wanted
            if not excluded.match(normalize("NFC", os.path.join(absolute, entry.name)))
        ]
    return sorted(wanted, key=lambda entry: entry.name)


@lru_cache
def _compile_glob(pattern: str) -> re.Pattern[str]:
    """Compile a glob into a pattern that matches any absolute path that ends with it.

    The glob also matches literally, so that `Trip [2019]` finds the folder of that name.
    """
    path = PurePath(normalize("NFC", os.path.expanduser(pattern)))
    if not path.parts:
        return re.compile("(?!)")  # an unset shell variable must not exclude everything
    text = os.path.abspath(path) if os.pardir in path.parts else str(path)
    choices = (
        glob.translate(os.path.join("**", spelling), recursive=True, include_hidden=True)
        for spelling in (text, glob.escape(text))
    )
    return re.compile("|".join(choices), re.IGNORECASE)


def managed_library_of(path: str) -> str | None:
    """Return the folder of the photo manager's library that holds a file, or None.

    Such a library, as of Apple Photos or Lightroom, must never be written to.
    """
    parents = (*Path(os.path.abspath(path)).parents, *Path(os.path.realpath(path)).parents)
    return next((str(each) for each in parents if MANAGED_LIBRARY.fullmatch(each.name)), None)


def is_folder(entry: os.DirEntry[str]) -> bool:
    """Tell whether an entry is a folder or a link to one. A link that loops is neither."""
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def kind_in_folder(entry: os.DirEntry[str]) -> Kind | None:
    """Return whether an entry is an image or a video, or None for any other, such as a FIFO.

    The name decides if it can, so that a damaged photo is reported and not skipped.
    """
    if entry.name.lower().endswith(COMPANIONS):
        return None
    if entry.is_symlink() and not os.path.exists(entry):
        return kind_by_name(entry.name)
    return (kind_by_name(entry.name) or kind_by_content(entry.path)) if entry.is_file() else None


def ancestry(folder: str) -> set[str]:
    """Return the real paths of a folder and its parents, which a link must not lead back into."""
    real = Path(folder).resolve()
    return {str(path) for path in (real, *real.parents)}


def walk(
    folder: str, seen: set[str], videos: bool = False, exclude: Sequence[str] = ()
) -> Iterator[Source]:
    """Yield every image under a folder, and with `videos` every video too.

    `seen` holds the real paths of folders that must not be entered, and gains those that are.

    A folder that cannot be listed is yielded as a `Source` with an error.
    """
    try:
        entries = listing(folder, exclude)
    except OSError as error:
        yield Source(folder, error=describe_open_error(folder, error))
        return
    for entry in entries:
        if is_folder(entry):
            if (real := os.path.realpath(entry)) not in seen:
                seen.add(real)
                yield from walk(entry.path, seen, videos, exclude)
        elif (kind := kind_in_folder(entry)) and (videos or kind is Kind.IMAGE):
            yield Source(entry.path, video=kind is Kind.VIDEO, listed=True)


def expand(
    inputs: Iterable[ImageLike | Source],
    videos: bool = False,
    skip: Iterable[str] = (),
    exclude: Sequence[str] = (),
) -> Iterator[Source]:
    """Yield each input that is a file, and the images at any depth under each that is a folder.

    With `videos`, folders give their videos too. The subfolders in `skip` are not entered, and what
    matches a glob in `exclude` (see `listing`) is left out. An input itself is never excluded.
    """
    skipped = set(map(os.path.realpath, skip))
    for given in inputs:
        if isinstance(given, str | os.PathLike) and os.path.isdir(path := os.fsdecode(given)):
            yield from walk(path, ancestry(path) | skipped, videos, exclude)
        else:
            yield as_source(given)
