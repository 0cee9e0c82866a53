"""The photos of a model: under whom each is filed, on whose word, and the faces in it."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Arrays, Size
from ..vision.alignment import Alignment, CropGeometry
from ..vision.sample import FaceSample
from .migrations import PHOTOS_OF_FORMAT_1
from .model import ModelStore, decode_name, encode_name
from .packing import pack
from .serialisation import to_arrays

FOLDER, NAMED, TAGGED = "folder", "person", "tag"  # on whose word: its place, --person, or a tag
AS_CROP = -1  # the place of the whole image, which only a gallery of such crops uses

Candidates = dict[int, FaceSample]  # the faces that may be the person's, by place; 0 is the main


class Filing(NamedTuple):
    """One photo under one person. The photo is its `sha256`; a path only says where it was seen."""

    id: int
    person: int
    sha256: bytes
    origin: str = FOLDER
    label: str = ""  # the name that it came under, which `rename` leaves as it is
    path: str = ""  # absolute; empty for an image from memory
    gallery: str = ""  # the folder that was being enrolled, if that is known
    mount: str = ""  # where its disk was mounted
    signature: str | None = ""  # its size and times; None, if it is to be read again
    region: str = ""  # where the user said that the face is: a box, in shares of the image
    forced: bool = False
    shown: int = 1  # how many faces there were to choose from
    has_subject: bool = True  # the main face stands out from the rest
    place: int | None = None  # of the face in use; None if skipped, or if a copy stands for it
    skipped: str | None = None  # why

    @property
    def decided(self) -> bool:
        """Whether the user has said that this very face is this person."""
        return self.origin != FOLDER and self.shown == 1


class Filed(NamedTuple):
    filing: Filing
    faces: Candidates


COLUMNS = ", ".join(Filing._fields)
GEOMETRY_SEAL = "outline"  # as format 1 named it


class Filings:
    """Reads and changes the photos of a `store`, and notes what it changed for the refit."""

    def __init__(self, store: ModelStore) -> None:
        self.store = store
        self.changed_people: set[int] = set()
        self.changed_photos: set[bytes] = set()
        self.added: set[int] = set()

    def _rows(self, columns: str) -> Iterator[Any]:
        with self.store.reading():
            table = f"({PHOTOS_OF_FORMAT_1})" if self.store.format == 1 else "photos"
            yield from self.store.rows(f"SELECT {columns} FROM {table}")

    def all(self) -> list[Filing]:
        """This, `geometries` and `alignment` also read a model that is not migrated yet."""
        return [self._parse(row) for row in self._rows(COLUMNS)]

    def geometries(self) -> Iterator[tuple[int, bytes, CropGeometry]]:
        """With the id and the hash of each photo that may show a face."""
        for photo, sha256, blob in self._rows("id, sha256, geometry"):
            if blob:
                yield photo, sha256, _unpack_geometry(self.store.unpack(blob, GEOMETRY_SEAL))
            elif blob is not None:
                yield photo, sha256, CropGeometry()

    def alignment(self) -> Alignment:
        """The one that these photos call for. Copies of a photo count once."""
        return Alignment.of({sha256: each for _, sha256, each in self.geometries()}.values())

    def of(self, person: int) -> list[Filing]:
        rows = self.store.run(f"SELECT {COLUMNS} FROM photos WHERE person = ?", person)
        return [self._parse(row) for row in rows]

    def album(self, person: int) -> list[Filed]:
        """All of a person's photos, with faces whose pixels stay in the file until needed."""
        return [Filed(filing, self.faces(filing)) for filing in self.of(person)]

    def faces(self, filing: Filing) -> Candidates:
        store, spare = self.store, "spare_faces WHERE photo = ?"
        faces = {
            place: store.face(filing.person, f"{spare} AND place = ?", filing.id, place)
            for (place,) in store.run(f"SELECT place FROM {spare}", filing.id)
        }
        if filing.place is not None:
            faces[filing.place] = store.face(filing.person, "faces WHERE photo = ?", filing.id)
        return dict(sorted(faces.items()))

    def shared(self) -> dict[bytes, dict[int, bool]]:
        """For each photo that several people have: by person, whether their face is `decided`."""
        owners = defaultdict[bytes, dict[int, bool]](dict)
        for sha256, person, decided in self.store.rows(
            "SELECT sha256, person, max(origin != ? AND shown = 1) FROM photos WHERE sha256 IN "
            "(SELECT sha256 FROM photos GROUP BY sha256 HAVING min(person) < max(person)) "
            "GROUP BY sha256, person",
            FOLDER,
        ):
            owners[sha256][person] = bool(decided)
        return dict(owners)

    def owners(self, photos: set[bytes]) -> set[int]:
        rows = self.store.rows("SELECT sha256, person FROM photos") if photos else ()
        return {person for sha256, person in rows if sha256 in photos}

    def with_spare_faces(self) -> list[int]:
        sql = "SELECT DISTINCT person FROM photos WHERE id IN (SELECT photo FROM spare_faces)"
        return [person for (person,) in self.store.run(sql)]

    def skipped(self) -> dict[int, str]:
        """The reason, by id."""
        return dict(self.store.run("SELECT id, skipped FROM photos WHERE skipped IS NOT NULL"))

    def add(self, filing: Filing, geometry: CropGeometry | None, faces: Candidates) -> Filing:
        """Returns it with its id. The refit chooses its face."""
        filing = filing._replace(place=0 if 0 in faces else None)
        marks = ", ".join("?" * len(filing))
        values = (*_values(filing)[1:], geometry and _pack_geometry(geometry))
        sql = f"INSERT INTO photos ({COLUMNS}, geometry) VALUES (NULL, {marks})"
        filing = filing._replace(id=self.store.insert(sql, *values))
        self._put_faces(filing, faces)
        self.added.add(filing.id)
        self.note(filing)
        return filing

    def update(self, filing: Filing, faces: Candidates | None = None) -> None:
        """Its `faces` are needed if its person or its place has changed."""
        if faces is not None:
            self._put_faces(filing, faces)
        changes = ", ".join(f"{column} = ?" for column in Filing._fields[1:])
        self.store.run(f"UPDATE photos SET {changes} WHERE id = ?", *_values(filing)[1:], filing.id)

    def give(self, filing: Filing, heir: int) -> None:
        given = filing._replace(person=heir)
        self.update(given, self.faces(filing))
        self.note(filing)
        self.note(given)

    def drop(self, filing: Filing) -> None:
        self._put_faces(filing, {})
        self.store.run("DELETE FROM photos WHERE id = ?", filing.id)
        self.note(filing)

    def note(self, filing: Filing) -> None:
        self.changed_people.add(filing.person)
        self.changed_photos.add(filing.sha256)

    def _put_faces(self, filing: Filing, faces: Candidates) -> None:
        # Before the old rows go, as their pixels may still be in them.
        sealed = {n: pack(to_arrays(face), f"face {filing.person}") for n, face in faces.items()}
        self.store.run("DELETE FROM faces WHERE photo = ?", filing.id)
        self.store.run("DELETE FROM spare_faces WHERE photo = ?", filing.id)
        for place, blob in sealed.items():
            if place == filing.place:
                self.store.run("INSERT INTO faces VALUES (?, ?)", filing.id, blob)
            else:
                self.store.run("INSERT INTO spare_faces VALUES (?, ?, ?)", filing.id, place, blob)

    def _parse(self, row: tuple[Any, ...]) -> Filing:
        label, *paths = texts = row[4:8]
        if not all(isinstance(text, bytes) for text in texts):
            raise self.store.damaged("a photo has no path or no person")
        return Filing._make((*row[:4], decode_name(label), *map(os.fsdecode, paths), *row[8:]))


def _values(filing: Filing) -> tuple[object, ...]:
    paths = map(os.fsencode, (filing.path, filing.gallery, filing.mount))
    return *filing[:4], encode_name(filing.label), *paths, *filing[8:]


def _pack_geometry(geometry: CropGeometry) -> bytes:
    if geometry.size is None:
        return b""
    landmarks = np.zeros((0, 2)) if geometry.landmarks is None else geometry.landmarks
    shape = np.array([*geometry.size, geometry.declared_crop])
    return pack({"shape": shape, "landmarks": landmarks}, GEOMETRY_SEAL)


def _unpack_geometry(arrays: Arrays) -> CropGeometry:
    (height, width, declared), landmarks = arrays["shape"].tolist(), arrays["landmarks"]
    return CropGeometry(Size(height, width), landmarks if len(landmarks) else None, bool(declared))
