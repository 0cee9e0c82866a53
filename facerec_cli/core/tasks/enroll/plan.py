"""Compare the photos on disk with those in the model, without decoding any."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from ...errors import FacerecError
from ...inputs.folders import expand
from ...inputs.labels import Photo, clean_name, labelled
from ...storage.model import UNSETTLED, Entry, ModelStore, name_hash


class Request(NamedTuple):
    """What the user named."""

    roots: list[str]
    photos: list[Photo]
    unnamed: dict[str, str]  # why each loose image has no person
    person: str | None

    @classmethod
    def of(cls, paths: Sequence[str], person: str | None, prune: bool) -> "Request":
        request = cls(list(paths), [], {}, None if person is None else clean_name(person))
        for path in paths:
            if request.person is None:
                photos, unnamed = labelled(path)
                request.unnamed.update(unnamed)
            else:
                photos = [Photo(request.person, source.path) for source in expand([path])]
            if prune and not (photos and os.path.exists(path)):
                raise FacerecError(
                    f"{path} is missing or empty, as if unmounted; nothing is pruned"
                )
            request.photos.extend(photos)
        if not request.photos:
            raise FacerecError(
                f"{', '.join(paths)}: no photos; put them in a folder for each person"
            )
        return request


class Pending(NamedTuple):
    person: str
    path: str  # as the user would type it
    absolute: str
    signature: str
    again: bool = False  # unchanged, but new photos may settle which face it shows


@dataclass
class Plan:
    known: dict[str, Entry]  # by absolute path
    names: dict[int, str]
    pending: list[Pending] = field(default_factory=list)
    unchanged: list[tuple[str, Entry]] = field(default_factory=list)
    touched: dict[str, str] = field(default_factory=dict)  # the same bytes, with a new signature
    missing: list[Entry] = field(default_factory=list)
    kept_out: set[str] = field(default_factory=set)

    def photo_counts(self) -> list[int]:
        """At most, once the pending photos are in."""
        owner = {path: self.names[e.person] for path, e in self.known.items() if not e.skipped}
        owner |= {photo.absolute: photo.person for photo in self.pending}
        return list(Counter(owner.values()).values())


def signature(path: str) -> str:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def make_plan(store: ModelStore, request: Request, read_all: bool) -> Plan:
    with store.reading():
        plan = Plan({entry.path: entry for entry in store.entries()}, store.names())
        former = store.former_names() if request.person is None else {}
        salt = store.settings().salt
        owners = {entry.person for entry in plan.known.values()}
        successors = {person for person in former.values() if person is not None}
        if not plan.names.keys() >= owners | successors:
            raise store.damaged("a photo has no person")

    by_path = {os.path.abspath(photo.path): photo for photo in request.photos}
    for absolute, (person, path) in by_path.items():
        if former and (hashed := name_hash(person, salt)) in former:
            if (successor := former[hashed]) is None:
                plan.kept_out.add(person)
                continue
            person = plan.names[successor]
        entry, now = plan.known.get(absolute), signature(path)
        if entry and plan.names[entry.person] == person and not read_all and _same(entry, now):
            plan.unchanged.append((path, entry))
            if entry.signature != now:
                plan.touched[absolute] = now
        else:
            plan.pending.append(Pending(person, path, absolute, now))

    growing = {photo.person for photo in plan.pending}
    plan.pending += [
        Pending(plan.names[entry.person], path, entry.path, signature(path), again=True)
        for path, entry in plan.unchanged
        if entry.status == UNSETTLED and plan.names[entry.person] in growing
    ]
    roots = tuple(os.path.join(os.path.abspath(root), "") for root in request.roots)
    plan.missing = [
        entry
        for path, entry in plan.known.items()
        if path.startswith(roots)
        and path not in by_path
        and request.person in (None, plan.names[entry.person])
        and is_gone(path)
    ]
    return plan


def is_gone(path: str) -> bool:
    """A folder that merely cannot be entered has lost nothing."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _same(entry: Entry, now: str) -> bool:
    if entry.signature == now:
        return True
    with suppress(OSError), open(entry.path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest() == entry.sha256
    return False
