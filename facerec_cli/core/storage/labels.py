"""The labels of a model: what was said about each face, by whom, and where its photo is."""

import os
from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from typing import Any, NamedTuple

from ..arrays import Size
from ..files import digest, is_gone, signature
from ..vision.origins import Origin, PictureId
from ..vision.sample import DetectedFaces, Detections, FaceSample
from .database import DamageError, Database, checked, placeholders, with_checksum
from .faces import FaceTables, decode_picture, encode_picture

IS, IS_NOT, IGNORE = "is", "is not", "ignore"  # verdicts
FOLDER, TAG, USER = "folder", "tag", "user"  # sources of labels
NOBODY = 0  # the person of a label that says to ignore a face

LABEL_TABLES = [
    """CREATE TABLE labels (
        id INTEGER PRIMARY KEY,
        person INTEGER NOT NULL,
        verdict TEXT NOT NULL,
        source TEXT NOT NULL,
        face INTEGER,
        forced INTEGER NOT NULL,
        resembles INTEGER,
        origin BLOB NOT NULL,
        given_name BLOB NOT NULL,
        path BLOB NOT NULL,
        gallery BLOB NOT NULL,
        mount BLOB NOT NULL,
        signature TEXT,
        tag_signature TEXT NOT NULL,
        pointed INTEGER NOT NULL,
        face_count INTEGER NOT NULL,
        has_subject INTEGER NOT NULL,
        skipped TEXT,
        picture INTEGER NOT NULL
    )""",
    "CREATE INDEX labels_by_person ON labels (person)",
]
CHECKED_COLUMNS = "person, verdict, source, face, forced, resembles, origin"

type FacesByNumber = dict[int, FaceSample]  # of one picture: `WHOLE`, then the main face as 0


class Label(NamedTuple):
    """One statement about a face, or else that a person is somewhere in a photo.

    The fields but the last are the columns of the table `labels`, in their order.
    """

    id: int = 0
    person: int = NOBODY
    verdict: str = IS
    source: str = FOLDER
    face: int | None = None  # the stored face that stands for the person in the gallery
    forced: bool = False  # that face counts even if it is blurred, or unlike the person's others
    resembles: int | None = None  # another person whom that face plainly shows
    origin: Origin | None = None  # the face that the label is about, once that is certain
    given_name: str = ""  # the name that the label came with, which `rename` does not change
    path: str = ""  # where the photo was last seen, as an absolute path; empty if it had none
    gallery: str = ""  # the folder that was being enrolled
    mount: str = ""  # where the photo's disk was mounted
    signature: str | None = ""  # the file's size and times; None if it must be read again
    tag_signature: str = ""  # changes when the photo's tags do
    pointed: bool = False  # `origin` was given, or the photo has no other face to choose
    face_count: int = 1  # how many faces the photo shows
    has_subject: bool = True  # the photo's main face stands out from the others
    skipped: str | None = None  # why the label gives the gallery no face
    picture: int = 0  # the photo's row in the table of pictures
    picture_id: PictureId = PictureId(b"", b"", Size(0, 0))

    @property
    def file_hash(self) -> bytes:
        return self.picture_id.file_hash

    @property
    def picture_key(self) -> bytes:
        """Return the hash of the picture that holds the face. For a crop, that is its source."""
        return (self.origin.picture if self.origin else self.picture_id).key

    def has_lost_its_file(self) -> bool:
        """Tell whether the file at the label's path is gone, or now has other content."""
        if not self.path or self.signature == signature(self.path) != "":
            return False
        return is_gone(self.path) or digest(self.path) not in (None, self.file_hash)

    def needs(self, face: FaceSample) -> bool:
        """Tell whether the model must keep this face of the label's photo.

        Only an "is" label needs faces: all of them if it points at none, and otherwise the one that
        it points at. It then needs the whole picture too, if that shows at most one face.
        """
        if self.verdict != IS or not self.pointed:
            return self.verdict == IS
        if face.whole:
            return self.origin is not None and self.face_count <= 1
        return self.is_about(face.origin)

    def is_about(self, origin: Origin | None) -> bool:
        """Tell whether this label is known to be about that face."""
        return bool(self.origin and origin and self.origin.is_same_face(origin))


class NewLabel(NamedTuple):
    """A label that is not stored yet, with the faces that it needs."""

    label: Label
    faces: FacesByNumber
    cropped_from: Origin | None = None  # if its photo is a crop that `group` wrote


COLUMNS = Label._fields[:-1]


def encode_name(name: str) -> bytes:
    """Encode a name for storing. It may come from a file name that is not valid UTF-8."""
    return name.encode("utf-8", "surrogateescape")


def decode_name(name: object) -> str:
    """Read a name that `encode_name` wrote."""
    if not isinstance(name, bytes):
        raise DamageError("a name is missing")
    return name.decode("utf-8", "surrogateescape")


def checked_origin(row: tuple[Any, ...]) -> bytes:
    """Verify the `CHECKED_COLUMNS` of a label, and return the bytes of its origin."""
    return bytes(checked(row[-1], repr(row[:-1])))


class Labels:
    """All the labels of a model. They are held in memory, and each is decoded when first used.

    Changes go straight to the file, so they need an open write. The people and pictures that they
    affect are noted, so that only those have to be fitted again.
    """

    def __init__(self, database: Database) -> None:
        self._database, self.tables = database, FaceTables(database)
        self._by_id: dict[int, Label | tuple[Any, ...]] = {}  # a plain tuple is an undecoded row
        self._ids = defaultdict[tuple[str, int | bytes], set[int]](set)  # see `_index_keys`
        self.changed_people: set[int] = set()
        self.changed_pictures: set[bytes] = set()  # by key
        self.has_additions = False
        columns = ", ".join(f"labels.{column}" for column in COLUMNS)
        sql = f"SELECT {columns}, file_hash, record FROM labels LEFT JOIN pictures"
        with database.errors():
            for row in database.run(f"{sql} ON pictures.id = picture ORDER BY labels.id"):
                self._remember(row)
        self._new_ids = count(max(self._by_id, default=0) + 1)  # SQLite would reuse a dropped one

    def __contains__(self, label_id: int) -> bool:
        return label_id in self._by_id

    def __getitem__(self, label_id: int) -> Label:
        if not isinstance(label := self._by_id[label_id], Label):
            try:
                label = self._by_id[label_id] = _decode(label)
            except DamageError as error:
                raise self._database.damaged(error) from None
        return label

    def all(self) -> list[Label]:
        """List every label, the oldest first."""
        return [self[label_id] for label_id in self._by_id]

    def of_person(self, person: int) -> list[Label]:
        """List the labels that say that a face is, or is not, this person."""
        return self._look_up("person", person)

    def in_picture(self, key: bytes) -> list[Label]:
        """List the labels of a picture, in any file with its pixels and in crops made from it."""
        return self._look_up("picture_key", key)

    def of_picture_row(self, picture: int) -> list[Label]:
        """List the labels whose photo is this row of the table of pictures."""
        return self._look_up("picture", picture)

    def _look_up(self, field: str, value: int | bytes) -> list[Label]:
        return [self[label_id] for label_id in sorted(self._ids.get((field, value), ()))]

    def faces(self, labels: Iterable[Label]) -> dict[int, FacesByNumber]:
        """Read the stored faces of these labels' photos, by `Label.picture`."""
        with self._database.errors():
            return self.tables.faces_by_number({label.picture for label in labels})

    def add(self, new: NewLabel) -> Label:
        """Store a label with its faces, and return it with its id.

        Faces that are stored already are replaced. Every label of the photo is marked as changed.
        """
        label = new.label._replace(
            id=next(self._new_ids), picture=self._picture_row(new), face=None
        )
        earlier = self.faces([label])[label.picture]
        taken = set(earlier)
        for number, face in new.faces.items():
            same = next((n for n, old in earlier.items() if _is_same_record(face, old)), None)
            if same is not None:
                number = same
                self.delete_face(earlier.pop(number))
            elif number in taken:  # another detector has numbered the faces differently
                number = max(taken) + 1
            self.tables.add_face(label.picture, number, face)
            taken.add(number)
        self._store(label)
        self.has_additions = True
        for affected in self.of_picture_row(label.picture):
            self.mark_changed(affected)
        return label

    def _picture_row(self, new: NewLabel) -> int:
        """Find or add the row of a label's photo. Update a row whose `PictureId` is out of date."""
        picture = new.label.picture_id
        file_hash = picture.file_hash or picture.pixel_hash  # a video's frame has only the second
        sql = "SELECT id, record FROM pictures WHERE file_hash = ?"
        for row, record in self._database.run(sql, file_hash):
            stored, _, cropped_from = decode_picture(record, file_hash)
            if (stored.page, bool(cropped_from)) == (picture.page, bool(new.cropped_from)):
                if picture.pixel_hash and stored != picture:
                    self.set_picture_id(row, picture, new.cropped_from)
                return row
        no_faces = Detections(picture, DetectedFaces(None, []), new.cropped_from)
        return self.tables.add_picture(no_faces, file_hash)

    def set_picture_id(
        self, row: int, picture: PictureId, cropped_from: Origin | None = None
    ) -> None:
        """Store a photo's new `PictureId` in its row and its labels, and mark those as changed."""
        labels = self.of_picture_row(row)
        record = encode_picture(picture, cropped_from, picture.file_hash or picture.pixel_hash)
        self._database.run("UPDATE pictures SET record = ? WHERE id = ?", record, row)
        for label in labels:
            origin = label.origin
            if origin and origin.picture == label.picture_id:
                origin = origin._replace(picture=picture)
            self.update(label._replace(picture_id=picture, origin=origin))
            self.mark_changed(self[label.id])

    def update(self, label: Label) -> bool:
        """Overwrite the stored label that has this id, and tell whether that changed anything.

        Unlike `add`, `drop` and `reassign`, this does not call `mark_changed`.
        """
        if label == (old := self[label.id]):
            return False
        self._forget(old)
        self._store(label)
        return True

    def reassign(self, label: Label, person: int) -> None:
        """Give a label to another person."""
        self.mark_changed(label)
        self.update(label._replace(person=person, resembles=None))
        self.mark_changed(self[label.id])

    def drop(self, label: Label) -> None:
        """Delete a label, and the faces that no other label needs."""
        self._forget(label := self[label.id])
        del self._by_id[label.id]
        self._database.run("DELETE FROM labels WHERE id = ?", label.id)
        self.mark_changed(label)
        if not (others := self.of_picture_row(label.picture)):
            self._database.run("DELETE FROM pictures WHERE id = ?", label.picture)
        for face in self.faces(others)[label.picture].values():
            if not any(other.needs(face) for other in others):
                self.delete_face(face)

    def delete_face(self, face: FaceSample) -> None:
        """Delete a stored face, with its thumbnail and its embedding."""
        self._database.run("DELETE FROM faces WHERE id = ?", face.stored_id)

    def mark_changed(self, label: Label) -> None:
        """Note that a label's person, and everyone else in its picture, must be fitted again."""
        if label.person != NOBODY:
            self.changed_people.add(label.person)
        self.changed_pictures.add(label.picture_key)

    def _store(self, label: Label) -> None:
        sql = f"INSERT OR REPLACE INTO labels VALUES ({placeholders(COLUMNS)})"
        self._database.run(sql, *_encode(label))
        self._remember(label)

    def _remember(self, label: Label | tuple[Any, ...]) -> None:
        """Add a label to the lookup tables in memory."""
        self._by_id[label[0]] = label
        for key in _index_keys(label):
            self._ids[key].add(label[0])

    def _forget(self, label: Label) -> None:
        """Remove a label from the lookups by person and by picture. The file is not changed."""
        for key in _index_keys(label):
            self._ids[key].remove(label.id)


def _index_keys(label: Label | tuple[Any, ...]) -> list[tuple[str, int | bytes]]:
    """List the fields by which a label is looked up. Most rows need not be decoded for that."""
    if isinstance(label, Label):
        person, picture, picture_key = label.person, label.picture, label.picture_key
    elif origin := checked_origin(label[1:8]):
        person, picture, picture_key = label[1], label[-3], Origin.hashes_in(origin)[-1]
    else:
        return _index_keys(_decode(label))
    return [("person", person), ("picture", picture), ("picture_key", picture_key)]


def _is_same_record(new: FaceSample, old: FaceSample) -> bool:
    """Tell whether a new face of a picture takes the place of a stored one."""
    if new.whole or old.whole:
        return new.whole and old.whole
    return bool(new.origin and old.origin and new.origin.is_same_face(old.origin))


def _encode(label: Label) -> tuple[object, ...]:
    """Return the values of a label's row, with a checksum over those that decide a name."""
    covered = (*label[1:5], int(label.forced), label.resembles)
    origin = with_checksum(label.origin.to_bytes() if label.origin else b"", repr(covered))
    paths = map(os.fsencode, (label.path, label.gallery, label.mount))
    return label.id, *covered, origin, encode_name(label.given_name), *paths, *label[12:-1]


def _decode(row: tuple[Any, ...]) -> Label:
    """Build a label from its row, joined with the row of its picture."""
    origin, (given_name, *paths) = checked_origin(row[1:8]), row[8:12]
    if not all(isinstance(path, bytes) for path in paths):
        raise DamageError("a label has no path")
    return Label._make(
        (
            *row[:7],
            Origin.from_bytes(origin) if origin else None,
            decode_name(given_name),
            *map(os.fsdecode, paths),
            *row[12:-2],
            decode_picture(row[-1], row[-2]).picture,
        )
    )
