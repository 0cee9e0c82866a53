"""The model file: its settings, its people, their faces, the fitted methods and the removals.

docs/model-file.md describes the tables.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Arrays, nest, part_of
from ..errors import UnfitError
from ..methods.base import STATE_VERSION, Gallery
from ..vision import descriptions
from ..vision.alignment import Alignment, CropGeometry
from ..vision.embedder import Embedder
from ..vision.extractor import FaceExtractor
from ..vision.origins import Origin
from ..vision.sample import FaceSample
from .database import ChangedError, DamageError, Database, Schema, pack, unpack
from .faces import FACE_TABLES, WHOLE, FaceTables, thumbnail_of
from .labels import (
    CHECKED_COLUMNS,
    FOLDER,
    IS,
    LABEL_TABLES,
    Label,
    checked_origin,
    decode_name,
    encode_name,
)
from .migrations import from_format_1, from_format_2

TABLES = [
    "CREATE TABLE settings (arrays BLOB NOT NULL)",
    """CREATE TABLE people (
        id INTEGER PRIMARY KEY, name BLOB NOT NULL UNIQUE, photos INTEGER NOT NULL
    )""",
    *FACE_TABLES,
    *LABEL_TABLES,
    """CREATE TABLE templates (
        person INTEGER, spec TEXT, arrays BLOB NOT NULL, PRIMARY KEY (person, spec)
    )""",
    "CREATE TABLE methods (spec TEXT PRIMARY KEY, arrays BLOB NOT NULL)",
    """CREATE TABLE removals (
        name BLOB, number INTEGER, mark BLOB, PRIMARY KEY (name, number, mark)
    ) WITHOUT ROWID""",
    "CREATE TABLE former_names (hash BLOB PRIMARY KEY, person INTEGER) WITHOUT ROWID",
]

MODEL = Schema(
    noun="model",
    application_id=b"face",
    format=3,
    tables=TABLES,
    migrations={1: from_format_1, 2: from_format_2},
    if_missing="make one with `facerec enroll`",
    if_damaged="restore a copy, or enroll afresh",
)
LARGEST_METHOD = 990_000_000  # bytes; SQLite stores at most a billion in one value
REMOVED = -1  # in place of a person's id: someone who was removed
ANY_NAME = ""  # removed faces are recorded under this name, as `group` may give them any number


class Settings(NamedTuple):
    """The settings of a whole model, and the versions that its fitted methods came from."""

    alignment: Alignment
    embedder: str  # the identity of the network that embedded the faces, if one did
    fitted_with: str  # the `provenance` of the stored methods
    salt: bytes  # of the hashes that keep removed people out
    roster_hash: bytes
    network: Arrays  # the embedder's own description, which it writes and reads itself


class Roster(NamedTuple):
    """The people who have a face, in the order of every fitted method's scores."""

    names: list[str]
    ids: list[int]
    photos: list[int]
    hash: bytes


class GalleryFace(NamedTuple):
    """A face that stands for a person, with the label that gave it."""

    label: int
    path: str  # where its photo was last seen
    face: FaceSample


def provenance(embedder: Embedder | None) -> str:
    """Return a text that changes when the code, network or profile behind the methods does."""
    return (
        f"{STATE_VERSION} {embedder and embedder.identity} {embedder and embedder.profile.digest}"
    )


class ModelStore(Database):
    """An open model file. One of an earlier format must be migrated before it is read."""

    def __init__(self, path: str, shown_as: str | None = None, create: bool = False) -> None:
        super().__init__(path, MODEL, shown_as, create)
        self.file_format = self.format

    @classmethod
    def for_reading(cls, path: str | os.PathLike[str], shown_as: str | None = None) -> ModelStore:
        """Open a model of any format without ever writing to it."""
        store = cls(os.fspath(path), shown_as)
        try:
            store.migrate_a_copy()
        except BaseException:
            store.close()
            raise
        return store

    def read_arrays(self, sql: str, key: tuple[object, ...], context: str) -> Arrays:
        """Unpack the one value that a query finds."""
        found = self.run(sql, *key)
        with self.errors():
            return unpack(found[0][0] if found else None, context)

    def settings(self) -> Settings:
        """Read the settings of the whole model."""
        arrays = self.read_arrays("SELECT arrays FROM settings", (), "settings")
        return Settings(
            Alignment.from_arrays(part_of(arrays, "frame")),
            arrays["embedder"].tobytes().decode(),
            arrays["fitted_with"].tobytes().decode(),
            arrays["salt"].tobytes(),
            arrays["roster"].tobytes(),
            part_of(arrays, "network"),
        )

    def put_settings(self, settings: Settings) -> None:
        """Replace the settings of the whole model."""
        arrays = {
            **nest(frame=settings.alignment.to_arrays(), network=settings.network),
            "embedder": np.frombuffer(settings.embedder.encode(), np.uint8),
            "fitted_with": np.frombuffer(settings.fitted_with.encode(), np.uint8),
            "salt": np.frombuffer(settings.salt, np.uint8),
            "roster": np.frombuffer(settings.roster_hash, np.uint8),
        }
        self.run("DELETE FROM settings")
        self.run("INSERT INTO settings VALUES (?)", pack(arrays, "settings"))

    def embedder(self) -> Embedder | None:
        """Return the network that the model was enrolled with."""
        settings = self.settings()
        return descriptions.from_arrays(settings.network, self.name) if settings.embedder else None

    def crop_geometries(self) -> dict[int, CropGeometry]:
        """Return the `CropGeometry` of each stored picture that has a face, by its row."""
        sql = "SELECT picture, min(number) FROM faces GROUP BY picture"
        with self.reading():
            first_numbers = dict(self.run(sql))
            crops = [picture for picture, number in first_numbers.items() if number == WHOLE]
            faces = FaceTables(self).faces_by_number(crops)
        shapes = {picture: CropGeometry.of(faces[picture][WHOLE]) for picture in crops}
        return dict.fromkeys(first_numbers, CropGeometry()) | shapes

    def roster(self, verify: bool = True) -> Roster:
        """List the people who have a face. With `verify`, check the list against its hash."""
        with self.reading():
            rows = self.run("SELECT name, id, photos FROM people WHERE photos > 0")
            people = sorted((decode_name(name), person, photos) for name, person, photos in rows)
            text = "".join(f"{person} {photos} {name}\0" for name, person, photos in people)
            digest = hashlib.sha256(encode_name(text)).digest()
            if verify and digest != self.settings().roster_hash:
                raise DamageError("the list of people does not match its checksum")
        return Roster(
            [p[0] for p in people], [p[1] for p in people], [p[2] for p in people], digest
        )

    def names(self) -> dict[int, str]:
        """Return everyone's name by their id, also for people who have no usable face."""
        with self.errors():
            return {i: decode_name(name) for i, name in self.run("SELECT id, name FROM people")}

    def find_person(self, name: str) -> int | None:
        """Return the id of the person who has exactly this name."""
        found = self.run("SELECT id FROM people WHERE name = ?", encode_name(name))
        return found[0][0] if found else None

    def find_or_add_person(self, name: str) -> int:
        """Return the id of the person who has this name, adding them if they are new."""
        insert = "INSERT INTO people (name, photos) VALUES (?, 0)"
        return self.find_person(name) or self.insert(insert, encode_name(name))

    def set_name(self, person: int, name: str) -> None:
        self.run("UPDATE people SET name = ? WHERE id = ?", encode_name(name), person)

    def recount(self, person: int) -> None:
        """Update the stored count of a person's gallery faces.

        With no face left, their templates are deleted. With no label left, so is the person.
        """
        sql = "SELECT count(face), count(*) FROM labels WHERE person = ?"
        ((faces, labels),) = self.run(sql, person)
        self.run("UPDATE people SET photos = ? WHERE id = ?", faces, person)
        if not faces:
            self.run("DELETE FROM templates WHERE person = ?", person)
        if not labels:
            self.run("DELETE FROM people WHERE id = ?", person)
            self.run("DELETE FROM former_names WHERE person = ?", person)

    def gallery_faces(self, person: int) -> list[GalleryFace]:
        """List a person's gallery faces, sorted by file hash and not by order of enrolment."""
        with self.reading():
            rows = self.run(
                f"SELECT {CHECKED_COLUMNS}, labels.id, path, picture FROM labels "
                "JOIN pictures ON pictures.id = picture WHERE person = ? AND face IS NOT NULL "
                "ORDER BY file_hash, substr(origin, 5)",
                person,
            )
            pictures = FaceTables(self).faces_by_number({row[-1] for row in rows})
            stored = {face.stored_id: face for each in pictures.values() for face in each.values()}
            found = []
            for row in rows:
                checked_origin(row[:7])
                face_id, forced, resembles, _, label, path = row[3:9]
                if face := stored.get(face_id):
                    if forced or resembles:
                        face = replace(face, forced=bool(forced), misfiled=bool(resembles))
                    found.append(GalleryFace(label, decode_name(path), face))
            return found

    def faces_by_path(self, name: str) -> dict[str, FaceSample]:
        """Read a person's faces with their pixels. Photos that share a path get a number."""
        found: dict[str, FaceSample] = {}
        with self.reading():
            faces = self.gallery_faces(self.find_person(name) or 0)
            for number, (_, path, face) in enumerate(faces, 1):
                key = path if path and path not in found else f"{path} ({number})".strip()
                found[key] = replace(face, read_pixels=thumbnail_of(face))
        return found

    def gallery(self, roster: Roster, extractor: FaceExtractor) -> Gallery:
        """Return the gallery to fit a method to. It reads each person's faces on demand."""

        def faces_of(position: int) -> list[FaceSample]:
            faces = [each.face for each in self.gallery_faces(roster.ids[position])]
            if len(faces) != roster.photos[position]:
                self.refuse_if_changed()
                raise self.damaged("a face is missing")
            return [extractor.embed(face) for face in faces]

        alignment, profile = extractor.alignment, extractor.profile
        return Gallery(roster.names, roster.photos, faces_of, alignment, profile)

    def specs(self) -> list[str]:
        """List the full SPEC of each stored method."""
        return sorted(str(spec) for (spec,) in self.run("SELECT spec FROM methods"))

    def method(self, spec: str, roster: Roster) -> Arrays:
        """Read what a method learned from the people of this roster."""
        sql = "SELECT arrays FROM methods WHERE spec = ?"
        return self.read_arrays(sql, (spec,), f"{spec} {roster.hash.hex()}")

    def put_method(self, spec: str, roster: Roster, arrays: Arrays) -> None:
        """Store what a method learned from the people of this roster."""
        if sum(array.nbytes for array in arrays.values()) > LARGEST_METHOD:
            raise UnfitError(f"the method {spec} would take over 1 GB here; use a smaller size")
        packed = pack(arrays, f"{spec} {roster.hash.hex()}")
        self.run("INSERT OR REPLACE INTO methods VALUES (?, ?)", spec, packed)

    def drop_method(self, spec: str) -> None:
        self.run("DELETE FROM methods WHERE spec = ?", spec)


class StoredTemplates:
    """One method's `Templates`, each read from the model when it is needed."""

    def __init__(self, store: ModelStore, spec: str, roster: Roster) -> None:
        self._store, self._spec, self._ids, self._version = store, spec, roster.ids, store.version

    def __getitem__(self, position: int) -> Arrays:
        store, key = self._store, (self._ids[position], self._spec)
        with store.reading():
            if store.changed or store.version != self._version:
                raise ChangedError(f"{store.name} changed during the search; run it again")
            sql = "SELECT arrays FROM templates WHERE person = ? AND spec = ?"
            return store.read_arrays(sql, key, f"template {key}")

    def __setitem__(self, position: int, arrays: Arrays) -> None:
        key = self._ids[position], self._spec
        self._store.run("DELETE FROM templates WHERE person = ? AND spec = ?", *key)
        if arrays:
            packed = pack(arrays, f"template {key}")
            self._store.run("INSERT INTO templates VALUES (?, ?, ?)", *key, packed)

    def __reduce__(self) -> tuple[Any, ...]:
        """Send all the templates to another machine, which has no file to read them from."""
        with self._store.reading():
            stored = self._store.run("SELECT 1 FROM templates WHERE spec = ? LIMIT 1", self._spec)
            return dict, ({n: self[n] for n in range(len(self._ids)) if stored},)


class Removals:
    """Remembers who was removed, as salted hashes that give back neither a name nor a photo.

    Each removal has a number. It is recorded under every name that the person's photos came with,
    by one hash for each photo's content and one for its path. Format 1 recorded only names, and
    did so for a rename too. The tables are read once, and changing them needs an open write.
    """

    def __init__(self, store: ModelStore) -> None:
        self._store, self._salt = store, store.settings().salt
        former_names = store.run("SELECT hash, person FROM former_names")
        self._former_names = {name: person or REMOVED for name, person in former_names}
        self._numbers = defaultdict[bytes, dict[bytes, int]](dict)  # by name, then by photo
        for name, mark, number in store.run("SELECT name, mark, number FROM removals"):
            self._numbers[name][mark] = number

    def _hash(self, name: str, *more: bytes) -> bytes:
        return hashlib.sha256(b"\0".join([self._salt + encode_name(name), *more])).digest()

    def meaning_in_format_1(self, name: str) -> int | None:
        """Return the person who had this name before format 1 renamed them, or `REMOVED`."""
        return self._former_names.get(self._hash(name))

    def includes(self, name: str) -> bool:
        """Tell whether anyone was removed under this name."""
        has_photos = self._hash(name.casefold()) in self._numbers
        return has_photos or self.meaning_in_format_1(name) == REMOVED

    def of_photo(self, name: str, photo: bytes | str) -> int | None:
        """Return the number of the removal that deleted this photo under this name, or None.

        `photo` is a file hash or a path. Under `ANY_NAME` it is a face's `Origin.id`.
        """
        numbers = self._numbers.get(self._hash(name.casefold()), {})
        return numbers.get(self._hash(name.casefold(), os.fsencode(photo)))

    def includes_face(self, origin: Origin | None) -> bool:
        """Tell whether this very face was labelled as someone who was then removed."""
        return bool(origin and self.of_photo(ANY_NAME, origin.id))

    def add(self, name: str, person: int, labels: Iterable[Label]) -> None:
        """Record the removal of a person with these labels."""
        run = self._store.run
        run("UPDATE former_names SET person = NULL WHERE person = ?", person)
        ((number,),) = run("SELECT 1 + coalesce(max(number), 0) FROM removals")
        for label in (each for each in labels if each.verdict == IS):
            # A file that was named by itself may be a camera's snapshot, so its path says nothing.
            photos = [label.file_hash] + [os.fsencode(label.path)] * (label.source == FOLDER)
            marks = [(n.casefold(), photo) for n in (name, label.given_name) for photo in photos]
            marks += [(ANY_NAME, label.origin.id.encode())] if label.origin else []
            for under, photo in marks:
                sql = "INSERT OR IGNORE INTO removals VALUES (?, ?, ?)"
                run(sql, self._hash(under), number, self._hash(under, photo))

    def readmit(self, name: str, numbers: Iterable[int]) -> None:
        """Delete the records of these removals of a name, and any that format 1 made for it."""
        run = self._store.run
        for number in numbers:
            sql = "DELETE FROM removals WHERE name IN (?, ?) AND number = ?"
            run(sql, self._hash(name.casefold()), self._hash(ANY_NAME), number)
        run("DELETE FROM former_names WHERE hash = ? AND person IS NULL", self._hash(name))

    def redirect_format_1_names(self, person: int, merged_into: int) -> None:
        """Make the former names of one person mean another, when the two are merged."""
        self._store.run("UPDATE former_names SET person = ? WHERE person = ?", merged_into, person)
