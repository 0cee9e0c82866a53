"""What keeps removed people out, as salted hashes that give back neither a name nor a photo.

A removal is remembered under each name that the person's photos came with, by a mark for each
photo's content and path. Format 1 remembered only names, renamed or removed, and those still count.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable

from .filings import FOLDER, Filing
from .model import ModelStore, encode_name

NAMED_AGAIN = b""  # in place of a mark: --person has since given the name to someone
OF_FORMAT_1 = 0  # the number of a removal that has no marks


class Removals:
    """Those of a `store`, read once. The methods that change them need a write."""

    def __init__(self, store: ModelStore) -> None:
        self._store, self._salt = store, store.settings().salt
        self._former = dict(store.run("SELECT hash, person FROM former_names"))
        self._marks = defaultdict[bytes, dict[bytes, int]](dict)
        rows = store.run("SELECT name, mark, number FROM removals") if store.format > 1 else ()
        for name, mark, number in rows:
            self._marks[name][mark] = number

    def _hash(self, name: str, *more: bytes) -> bytes:
        return hashlib.sha256(b"\0".join([self._salt + encode_name(name), *more])).digest()

    def _marks_of(self, name: str) -> dict[bytes, int]:
        return self._marks.get(self._hash(name.casefold()), {}) if self._marks else {}

    def heir(self, name: str) -> int | None:
        """Who was renamed from this name in format 1."""
        return self._former.get(self._hash(name)) if self._former else None

    def everywhere(self, name: str) -> bool:
        """Whether someone of this name was removed, and it is not known from which folders."""
        return bool(self._former) and self._former.get(self._hash(name), 0) is None

    def concern(self, name: str) -> bool:
        """Whether anyone was removed under this name."""
        return bool(self._marks_of(name)) or self.everywhere(name)

    def named_again(self, name: str) -> bool:
        return NAMED_AGAIN in self._marks_of(name)

    def marked(self, name: str, photo: bytes | str) -> int | None:
        """The number of the removal that took a photo, given by its SHA-256 or its path."""
        return self._marks_of(name).get(self._hash(name.casefold(), os.fsencode(photo)))

    def add(self, name: str, person: int, filings: Iterable[Filing]) -> None:
        run = self._store.run
        run("UPDATE former_names SET person = NULL WHERE person = ?", person)
        ((number,),) = run("SELECT 1 + coalesce(max(number), 0) FROM removals")
        for filing in filings:
            for label in {name.casefold(), filing.label.casefold()}:
                self._put(label, number, self._hash(label, filing.sha256))
                if filing.origin == FOLDER:  # others may be a camera's snapshots, of anyone
                    self._put(label, number, self._hash(label, os.fsencode(filing.path)))
        self.set_named_again(name, False)

    def set_named_again(self, name: str, again: bool) -> None:
        sql = "DELETE FROM removals WHERE name = ? AND mark = ?"
        self._store.run(sql, self._hash(name.casefold()), NAMED_AGAIN)
        if again:
            self._put(name.casefold(), OF_FORMAT_1, NAMED_AGAIN)

    def readmit(self, name: str, number: int) -> None:
        run = self._store.run
        run(
            "DELETE FROM removals WHERE name = ? AND number = ?",
            self._hash(name.casefold()),
            number,
        )
        if number == OF_FORMAT_1:
            run("DELETE FROM former_names WHERE hash = ? AND person IS NULL", self._hash(name))

    def _put(self, name: str, number: int, mark: bytes) -> None:
        sql = "INSERT OR IGNORE INTO removals VALUES (?, ?, ?)"
        self._store.run(sql, self._hash(name), number, mark)
