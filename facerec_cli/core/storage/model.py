"""What the model file holds: settings, people, photos, faces and fitted methods."""

import hashlib
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Arrays, Size, nest, part_of
from ..errors import UnfitError
from ..methods.base import STATE_VERSION
from ..vision.alignment import Alignment, CropGeometry
from ..vision.embedder import Embedder, sface
from ..vision.sample import FaceSample
from .database import ChangedError, Database
from .packing import DamageError, pack, unpack
from .schema import MODEL
from .serialisation import from_arrays, to_arrays

# How a photo's face was picked.
SOLE, MATCHED, UNSETTLED = "sole", "matched", "unsettled"  # the last may change with more photos


class Settings(NamedTuple):
    """What holds for the whole model, and what made its numbers."""

    alignment: Alignment
    embedder: str  # the identity of the network that embedded the faces, if one did
    fitted_with: str  # the `provenance` of the stored methods
    salt: bytes
    roster_hash: bytes
    network: Arrays  # the embedder's own description, which it writes and reads itself


class Roster(NamedTuple):
    """The people who have a face, in the order of every fitted method's scores."""

    names: list[str]
    ids: list[int]
    photos: list[int]
    hash: bytes


class Entry(NamedTuple):
    """A photo that has been read, whether or not it gave a face."""

    path: str
    person: int
    signature: str  # its size and times when it was read
    sha256: bytes
    status: str  # how its face was picked
    skipped: str | None


def _encode(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def _decode(name: bytes) -> str:
    if not isinstance(name, bytes):
        raise DamageError("a name is missing")
    return name.decode("utf-8", "surrogateescape")


def provenance(embedder: Embedder | None) -> str:
    """All that a fitted method depends on, besides the gallery."""
    return (
        f"{STATE_VERSION} {embedder and embedder.identity} {embedder and embedder.profile.digest}"
    )


class ModelStore(Database):
    """An open model file."""

    def __init__(self, path: str, shown_as: str | None = None, create: bool = False) -> None:
        super().__init__(path, MODEL, shown_as, create)

    def unpack(self, blob: object, seal: str) -> Arrays:
        with self._errors():
            return unpack(blob, seal)

    def _arrays(self, sql: str, key: tuple[object, ...], seal: str) -> Arrays:
        found = self.run(sql, *key)
        return self.unpack(found[0][0] if found else None, seal)

    def settings(self) -> Settings:
        arrays = self._arrays("SELECT arrays FROM settings", (), "settings")
        alignment = Alignment.from_arrays(part_of(arrays, "frame"))
        salt, roster = arrays["salt"].tobytes(), arrays["roster"].tobytes()
        if "network" in arrays:  # format 1 knew only SFace, and said nothing of its methods
            embedder = sface().identity if arrays["network"] else ""
            return Settings(alignment, embedder, "", salt, roster, {})
        embedder, fitted_with = (arrays[k].tobytes().decode() for k in ("embedder", "fitted_with"))
        return Settings(alignment, embedder, fitted_with, salt, roster, part_of(arrays, "network"))

    def embedder(self) -> Embedder | None:
        """The network that the model was enrolled with."""
        return sface() if self.settings().embedder else None

    def put_settings(self, settings: Settings) -> None:
        arrays = {
            **nest(frame=settings.alignment.to_arrays(), network=settings.network),
            "embedder": np.frombuffer(settings.embedder.encode(), np.uint8),
            "fitted_with": np.frombuffer(settings.fitted_with.encode(), np.uint8),
            "salt": np.frombuffer(settings.salt, np.uint8),
            "roster": np.frombuffer(settings.roster_hash, np.uint8),
        }
        self.run("DELETE FROM settings")
        self.run("INSERT INTO settings VALUES (?)", pack(arrays, "settings"))

    def roster(self, verify: bool = True) -> Roster:
        with self.reading():
            rows = self.run("SELECT name, id, photos FROM people WHERE photos > 0")
            people = sorted((_decode(name), person, photos) for name, person, photos in rows)
            text = "".join(f"{person} {photos} {name}\0" for name, person, photos in people)
            digest = hashlib.sha256(_encode(text)).digest()
            if verify and digest != self.settings().roster_hash:
                raise DamageError("the list of people does not match its checksum")
        return Roster(
            [p[0] for p in people], [p[1] for p in people], [p[2] for p in people], digest
        )

    def names(self) -> dict[int, str]:
        """Of everyone, also those whose photos were all skipped."""
        with self._errors():
            return {i: _decode(name) for i, name in self.run("SELECT id, name FROM people")}

    def find(self, name: str) -> int | None:
        found = self.run("SELECT id FROM people WHERE name = ?", _encode(name))
        return found[0][0] if found else None

    def person(self, name: str) -> int:
        """The person of this name, added if new."""
        insert = "INSERT INTO people (name, photos) VALUES (?, 0) RETURNING id"
        return self.find(name) or self.run(insert, _encode(name))[0][0]

    def set_name(self, person: int, name: str) -> None:
        self.run("UPDATE people SET name = ? WHERE id = ?", _encode(name), person)

    def recount(self, person: int) -> int:
        """Count a person's different photos. With no photo at all, they are forgotten."""
        ((count, seen),) = self.run(
            "SELECT count(DISTINCT iif(skipped IS NULL, sha256, NULL)), count(*) "
            "FROM photos WHERE person = ?",
            person,
        )
        self.run("UPDATE people SET photos = ? WHERE id = ?", count, person)
        if not count:
            self.run("DELETE FROM templates WHERE person = ?", person)
        if not seen:
            self.run("DELETE FROM people WHERE id = ?", person)
            self.run("DELETE FROM former_names WHERE person = ?", person)
        return count

    def former_names(self) -> dict[bytes, int | None]:
        """By `name_hash`: who a folder of that name now means, or None if they were removed."""
        return dict(self.run("SELECT hash, person FROM former_names"))

    def add_former_name(self, name: str, person: int) -> None:
        hashed = name_hash(name, self.settings().salt)
        self.run("INSERT OR IGNORE INTO former_names VALUES (?, ?)", hashed, person)

    def redirect_former_names(self, person: int, successor: int | None) -> None:
        self.run("UPDATE former_names SET person = ? WHERE person = ?", successor, person)

    def readmit(self, name: str) -> None:
        hashed = name_hash(name, self.settings().salt)
        self.run("DELETE FROM former_names WHERE hash = ? AND person IS NULL", hashed)

    def entries(self, person: int | None = None) -> list[Entry]:
        sql = "SELECT path, person, signature, sha256, standing, skipped FROM photos"
        rows = self.run(sql) if person is None else self.run(sql + " WHERE person = ?", person)
        if not all(isinstance(row[0], bytes) for row in rows):
            raise self.damaged("a path is missing")
        return [Entry(os.fsdecode(path), *rest) for path, *rest in rows]

    def put_photo(
        self, entry: Entry, geometry: CropGeometry | None, face: FaceSample | None
    ) -> None:
        self.drop_photo(entry.path)
        ((photo,),) = self.run(
            "INSERT INTO photos VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            os.fsencode(entry.path),
            *entry[1:],
            geometry and _pack_geometry(geometry),
        )
        if face is not None:
            self.run(
                "INSERT INTO faces VALUES (?, ?)",
                photo,
                pack(to_arrays(face), f"face {entry.person}"),
            )

    def put_face(self, entry: Entry, face: FaceSample) -> None:
        """Replace a photo's face, and give both to the entry's person."""
        update = "UPDATE photos SET person = ? WHERE path = ? RETURNING id"
        ((photo,),) = self.run(update, entry.person, os.fsencode(entry.path))
        sealed = pack(to_arrays(face), f"face {entry.person}")
        self.run("UPDATE faces SET arrays = ? WHERE photo = ?", sealed, photo)

    def move_photos(self, person: int, heir: int) -> None:
        for entry, face in self.faces(person):
            self.put_face(entry._replace(person=heir), face)
        self.run("UPDATE photos SET person = ? WHERE person = ?", heir, person)

    def set_signature(self, path: str, signature: str) -> None:
        self.run("UPDATE photos SET signature = ? WHERE path = ?", signature, os.fsencode(path))

    def drop_photo(self, path: str) -> None:
        for (photo,) in self.run(
            "DELETE FROM photos WHERE path = ? RETURNING id", os.fsencode(path)
        ):
            self.run("DELETE FROM faces WHERE photo = ?", photo)

    def faces(self, person: int) -> list[tuple[Entry, FaceSample]]:
        """In the order of their photos' hashes, which owes nothing to paths or history."""
        rows = self.run(
            "SELECT path, person, signature, sha256, standing, skipped, arrays "
            "FROM photos LEFT JOIN faces ON photo = id "
            "WHERE person = ? AND skipped IS NULL ORDER BY sha256",
            person,
        )
        with self._errors():
            return [
                (Entry(_decode(path), *rest), from_arrays(unpack(blob, f"face {person}")))
                for path, *rest, blob in rows
            ]

    def geometries(self) -> Iterator[tuple[str, CropGeometry]]:
        for path, blob in self.run("SELECT path, outline FROM photos WHERE outline IS NOT NULL"):
            geometry = _unpack_geometry(self.unpack(blob, "outline")) if blob else CropGeometry()
            yield os.fsdecode(path), geometry

    def specs(self) -> list[str]:
        return sorted(str(spec) for (spec,) in self.run("SELECT spec FROM methods"))

    def method(self, spec: str, roster: Roster) -> Arrays:
        sql = "SELECT arrays FROM methods WHERE spec = ?"
        return self._arrays(sql, (spec,), f"{spec} {roster.hash.hex()}")

    def put_method(self, spec: str, roster: Roster, arrays: Arrays) -> None:
        if sum(array.nbytes for array in arrays.values()) > 990_000_000:
            raise UnfitError(f"the method {spec} would take over 1 GB here; use a smaller size")
        sealed = pack(arrays, f"{spec} {roster.hash.hex()}")
        self.run("INSERT OR REPLACE INTO methods VALUES (?, ?)", spec, sealed)

    def drop_method(self, spec: str) -> None:
        self.run("DELETE FROM methods WHERE spec = ?", spec)


class StoredTemplates:
    """One method's `Templates`, each read from the model when it is needed."""

    def __init__(self, store: ModelStore, spec: str, roster: Roster) -> None:
        self._store, self._spec, self._ids, self._version = store, spec, roster.ids, store.version

    def __getitem__(self, place: int) -> Arrays:
        store, key = self._store, (self._ids[place], self._spec)
        with store.reading():
            if store.changed or store.version != self._version:
                raise ChangedError(f"{store.name} changed during the search; run it again")
            sql = "SELECT arrays FROM templates WHERE person = ? AND spec = ?"
            return store._arrays(sql, key, f"template {key}")

    def __setitem__(self, place: int, arrays: Arrays) -> None:
        key = self._ids[place], self._spec
        self._store.run("DELETE FROM templates WHERE person = ? AND spec = ?", *key)
        if arrays:
            sealed = pack(arrays, f"template {key}")
            self._store.run("INSERT INTO templates VALUES (?, ?, ?)", *key, sealed)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another machine gets them all, with no file behind them."""
        with self._store.reading():
            stored = self._store.run("SELECT 1 FROM templates WHERE spec = ? LIMIT 1", self._spec)
            return dict, ({place: self[place] for place in range(len(self._ids)) if stored},)


def name_hash(name: str, salt: bytes) -> bytes:
    return hashlib.sha256(salt + _encode(name)).digest()


def _pack_geometry(geometry: CropGeometry) -> bytes:
    if geometry.size is None:
        return b""
    landmarks = np.zeros((0, 2)) if geometry.landmarks is None else geometry.landmarks
    shape = np.array([*geometry.size, geometry.declared_crop])
    return pack({"shape": shape, "landmarks": landmarks}, "outline")


def _unpack_geometry(arrays: Arrays) -> CropGeometry:
    (height, width, declared), landmarks = arrays["shape"].tolist(), arrays["landmarks"]
    return CropGeometry(Size(height, width), landmarks if len(landmarks) else None, bool(declared))
