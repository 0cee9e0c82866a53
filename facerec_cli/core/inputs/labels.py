"""Read who is in each photo from the way that a folder is laid out."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..errors import FacerecError, VideoError
from .folders import ancestry, is_folder, kind_in_folder, listing, walk
from .sources import IMAGE_SUFFIXES, Kind, describe_open_error, suffix

# These match ada_01, "ada (2)" and "ada copy"; then ada1; then names that cameras and apps make.
NUMBERED = re.compile(r"(.*?[^\s_.-])(?:[\s_.-]+\d+|\s*\(\d+\)|[\s_-]+[Cc]opy(?: \d+)?)")
GLUED_NUMBER = re.compile(r"(.*\D)\d+")
NOT_A_NAME = re.compile(
    r"(_?(img|dsc[fn]?|pxl|mvimg|gopr|p(?=\d{7})|image|photo|pic|picture|scan|face|frame|person|"
    r"subject|user|id|employee|student|untitled|screenshot|whatsapp image)([\s_.-]+\d.*|\d{4,}.*)"
    r"|(image|photo|picture|untitled|cover|folder)(\s*\(\d+\))?|\d{4}-?\d\d-?\d\d.*"
    r"|[0-9a-f-]{16,})",
    re.IGNORECASE,
)
# This matches a folder that is named for a date, such as "2012-01 Ski".
# Digits that run together, as in 201905, may be a student's number. The faces decide about those.
EVENT = re.compile(
    r"(19|20)\d\d[\s_.-](0[1-9]|1[0-2])([\s_.-]?[0-3]\d)?[\s_.,-]+[^\W\d_].*|"
    r"(19|20)\d\d([_.-])(0[1-9]|1[0-2])(\5[0-3]\d)?"
)
# What follows the dot in ada.smiling.jpg, as against john.smith.jpg.
CONDITIONS = re.compile(
    r"(centerlight|leftlight|rightlight|(no|sun)?glasses|normal|neutral|happy|sad|sleepy|wink(ing)?"
    r"|surprised?|smil(e|ing)|laugh(ing)?|frown(ing)?|angry|glad|serious|scarf|hat|mask(ed)?"
    r"|left|right|up|down|front(al)?|side|profile|dark|old|new)"
)
REMEDY = "put each person's photos in a folder of their name, or use `person`"
EVENT_REMEDY = "`facerec group` sorts such photos into a folder for each person"


class Photo(NamedTuple):
    """A photo, and the person whom its folder or its file name says that it shows."""

    person: str
    path: str


def clean_name(name: str) -> str:
    """Return a name in Unicode's composed form (NFC). Raises `FacerecError` if it is blank.

    macOS writes the accents in file names decomposed.
    """
    if not name.strip():
        raise FacerecError("a person's name cannot be empty")
    return unicodedata.normalize("NFC", name)


def enrolled_spelling(name: str, enrolled: Iterable[str]) -> str:
    """Return the enrolled name that differs from `name` only in case, accents or spacing.

    If there is none, or there are several, `name` is returned as it is.
    """
    key = _plain_spelling(name)
    alike = [other for other in enrolled if _plain_spelling(other) == key]
    return alike[0] if len(alike) == 1 else name


def _plain_spelling(name: str) -> str:
    """Normalise a name for comparison: fold case, unify spaces and `_`, and drop Latin accents.

    In other scripts such marks make another letter, so they stay.
    """
    decomposed = unicodedata.normalize("NFD", name.casefold())
    return " ".join(re.sub("(?<=[a-z])[\u0300-\u036f]+", "", decomposed).replace("_", " ").split())


def labelled(folder: str, exclude: Sequence[str] = ()) -> tuple[list[Photo], dict[str, str]]:
    """List a gallery's photos with their people, and the reason for each file that is left out.

    A photo in a subfolder takes that folder's name, and one directly in `folder` takes a name from
    its own file name. Raises `FacerecError` if files are left out and no photo remains.
    """
    try:
        entries = listing(folder, exclude)
    except NotADirectoryError:
        raise FacerecError(f"{folder} is a file, not a folder of people; {REMEDY}") from None
    except OSError as error:
        raise FacerecError(f"{folder}: {describe_open_error(folder, error)}") from None

    seen = ancestry(folder)
    person_folders = []
    for entry in sorted(filter(is_folder, entries), key=os.DirEntry.is_symlink):
        if (real := os.path.realpath(entry)) not in seen:  # a link never outranks the real folder
            seen.add(real)
            person_folders.append(entry)
    photos, left_out = [], {}
    for person in sorted(person_folders, key=lambda entry: entry.name):
        for source in walk(person.path, seen, videos=True, exclude=exclude):
            if source.video:
                left_out[source.path] = str(VideoError())
            elif EVENT.fullmatch(person.name):
                left_out[source.path] = f"'{person.name}' is a date, not a person; {EVENT_REMEDY}"
            else:
                photos.append(Photo(clean_name(person.name), source.path))

    kinds = {entry: kind_in_folder(entry) for entry in entries}
    left_out |= {e.path: str(VideoError()) for e in entries if kinds[e] is Kind.VIDEO}
    loose = [entry for entry in entries if kinds[entry] is Kind.IMAGE]
    names, unclear = _loose_names([clean_name(entry.name) for entry in loose])
    doubts = {entry.path: unclear[n] for n, entry in enumerate(loose) if n in unclear}
    if doubts and not photos:
        path, why = next(iter(doubts.items()))
        raise FacerecError(f"{path}: {why}; {REMEDY}")
    photos += [Photo(names[n], entry.path) for n, entry in enumerate(loose) if n not in unclear]
    if left_out and not photos:
        dated = (path for path, why in left_out.items() if why.endswith(EVENT_REMEDY))
        path = next(dated, next(iter(left_out)))
        raise FacerecError(f"{path}: {left_out[path]}")
    return photos, left_out | doubts


def _loose_names(files: list[str]) -> tuple[list[str], dict[int, str]]:
    """Derive a person's name from each file name, for photos that are in no person's folder.

    Returns the names, and why each doubtful one is doubtful, by its position in `files`.
    """
    stems = [os.path.splitext(f)[0] if suffix(f) in IMAGE_SUFFIXES else f for f in files]
    names = _names_without_endings(files, stems)

    # Names that differ only in a number or a lower-case word, as s1 and s2, may be one person's.
    by_start, whole_stems = defaultdict(set), set(stems)
    for name in names:
        if name in whole_stems and name.isdigit():
            by_start["a number"].add(name)
        elif name in whole_stems and (glued := GLUED_NUMBER.fullmatch(name)):
            by_start[glued[1]].add(name)
        elif (word := re.match(r"([^\s_.-]+)[\s_.-]+(.)", name)) and word[2].islower():
            by_start[word[1]].add(name)
    similar = {name: sorted(group) for group in by_start.values() for name in group}
    series = {start for start, group in by_start.items() if len(group) > 1 and f"{start}1" in group}

    unclear = {}
    for n, (stem, name) in enumerate(zip(stems, names, strict=True)):
        if NOT_A_NAME.fullmatch(stem):
            unclear[n] = "its file name is not a person's name"
        elif len(series) > 1 and name.rstrip("0123456789") in series:
            names[n] = name.rstrip("0123456789")  # ada1, ada2, bob1, bob2
        elif len(similar.get(name, ())) > 1:
            first, second = similar[name][:2]
            unclear[n] = f"it is unclear whether '{first}' and '{second}' are one person or two"
    return names, unclear


def _names_without_endings(files: list[str], stems: list[str]) -> list[str]:
    """Return each stem without the ending that tells one person's photos apart.

    That is a number, as in ada_01, or a condition, as in ada.smiling.
    """
    endings = Counter(stem.partition(".")[2] for stem in set(stems))
    without_extension = {f.partition(".")[0] for f in files if suffix(f) not in IMAGE_SUFFIXES}
    words = [ending for ending in endings if ending.isalpha()]
    are_conditions = 2 * sum(bool(CONDITIONS.fullmatch(word)) for word in words) > len(words)

    def person(stem: str) -> str:
        start, _, ending = stem.partition(".")
        recurs = ending.isalpha() and ending.islower() and endings[ending] > 1
        if start in without_extension or (recurs and (are_conditions or start[-1:].isdigit())):
            return start
        return numbered[1] if (numbered := NUMBERED.fullmatch(stem)) else stem

    return list(map(person, stems))
