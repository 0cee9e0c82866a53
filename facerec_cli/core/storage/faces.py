"""The tables of faces, which the model and the index share.

A picture has a row for each face, and a face has a thumbnail and an embedding for each network.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Any, cast

import numpy as np

from ..arrays import Array, Size
from ..errors import FacerecError
from ..vision.origins import PICTURE_FIELDS, Origin, PictureId
from ..vision.sample import DetectedFaces, Detections, FaceSample
from .database import Database, checked, placeholders, with_checksum
lazy from ..opencv import cv2

FACE_TABLES = [
    """CREATE TABLE pictures (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        file_hash BLOB NOT NULL,
        detector BLOB NOT NULL,
        record BLOB NOT NULL
    )""",
    "CREATE INDEX pictures_by_file ON pictures (file_hash, detector)",
    """CREATE TABLE faces (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        picture INTEGER NOT NULL REFERENCES pictures ON DELETE CASCADE,
        number INTEGER NOT NULL,
        record BLOB NOT NULL
    )""",
    "CREATE INDEX faces_by_picture ON faces (picture, number)",
    """CREATE TABLE embeddings (
        face INTEGER NOT NULL REFERENCES faces ON DELETE CASCADE,
        network BLOB NOT NULL,
        view_key BLOB NOT NULL,
        vector BLOB NOT NULL,
        PRIMARY KEY (face, network)
    )""",
    """CREATE TABLE thumbnails (
        face INTEGER PRIMARY KEY REFERENCES faces ON DELETE CASCADE, image BLOB NOT NULL
    )""",
]

WHOLE = -1  # the `number` of a whole picture as one face; detected faces count from 0
# The box; the thumbnail's height and width; confidence and prominence; whether it is a declared
# crop. The landmarks in the thumbnail and in the picture follow, as far as they are known.
FACE_FIELDS = struct.Struct("<4i2I2d?3x")
PICTURES_AT_ONCE = 480  # in one query, as older versions of SQLite take at most 999 values


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """The bytes of a JPEG or PNG. Calling it decodes them."""

    content: bytes

    @classmethod
    def encode(cls, pixels: Array, suffix: str) -> Thumbnail:
        """Compress grey or RGB pixels in the format ".jpg" or ".png"."""
        quality = [cv2.IMWRITE_JPEG_QUALITY, 95] if suffix == ".jpg" else []
        return cls(cv2.imencode(suffix, _swap_red_and_blue(pixels), quality)[1].tobytes())

    def __call__(self) -> Array:
        decoded = cv2.imdecode(np.frombuffer(self.content, np.uint8), cv2.IMREAD_UNCHANGED)
        return _swap_red_and_blue(cast(Array, decoded))


@dataclass(frozen=True, eq=False)
class StoredThumbnail:
    """A thumbnail that is read from its database each time that it is needed."""

    read: Callable[[], bytes]

    def __call__(self) -> Array:
        return Thumbnail(self.read())()

    def __reduce__(self) -> tuple[Any, ...]:
        """Send the bytes themselves to another machine."""
        return Thumbnail, (self.read(),)


class _StoredFace(FaceSample):
    """A face that never keeps its pixels, so that thousands of them take little memory."""

    @property
    def pixels(self) -> Array:
        return self.read_pixels()


def thumbnail_of(face: FaceSample, lossless: bool = False) -> Thumbnail:
    """Return a face's pixels as a JPEG or PNG, compressing them only if they are not yet.

    A whole picture, such as a ready-made crop, must stay exact, so it becomes a PNG, as does any
    face with `lossless`. Other faces become JPEGs, as their photos usually were.
    """
    if isinstance(face.read_pixels, Thumbnail):
        return face.read_pixels
    if isinstance(face.read_pixels, StoredThumbnail):
        return Thumbnail(face.read_pixels.read())
    return Thumbnail.encode(face.pixels, ".png" if face.whole or lossless else ".jpg")


def as_stored(face: FaceSample, lossless: bool = False) -> FaceSample:
    """Return the face with compressed pixels, exactly as it will be when it is read back."""
    if isinstance(face.read_pixels, StoredThumbnail):
        return face
    return replace(face, read_pixels=thumbnail_of(face, lossless))


class FaceTables:
    """Reads and writes the faces in one database.

    `network` says whose embeddings are meant. A model keeps those of one network, and needs none.
    """

    def __init__(self, database: Database, network: bytes = b"") -> None:
        self._database, self._network = database, network

    def add_picture(self, detections: Detections, file_hash: bytes, detector: bytes = b"") -> int:
        """Store a picture with all its faces, and return its id."""
        sql = "INSERT INTO pictures VALUES (NULL, ?, ?, ?)"
        record = encode_picture(detections.picture, detections.cropped_from, file_hash)
        picture = self._database.insert(sql, file_hash, detector, record)
        for number, face in by_number(detections.faces).items():
            self.add_face(picture, number, face)
        return picture

    def add_face(self, picture: int, number: int, face: FaceSample) -> int:
        """Store one face of a picture with its thumbnail and embedding, and return its id."""
        traits = face.confidence, face.prominence, face.declared_crop
        landmarks = [each for each in (face.landmarks, face.image_landmarks) if each is not None]
        fields = FACE_FIELDS.pack(*map(round, face.box), *face.size, *traits)
        record = with_checksum(
            fields + np.array(landmarks, "<f8").tobytes(), f"face {picture} {number}"
        )
        image = thumbnail_of(face).content
        sql = "INSERT INTO faces VALUES (NULL, ?, ?, ?)"
        face_id = self._database.insert(sql, picture, number, record)
        sql = "INSERT INTO thumbnails VALUES (?, ?)"
        self._database.run(sql, face_id, with_checksum(image, f"thumbnail {face_id}"))
        self.set_embedding(face_id, face)
        return face_id

    def set_embedding(self, face_id: int, face: FaceSample) -> None:
        """Store the embedding of `face`, if it has one and its row still exists."""
        if face.embedding is not None:
            vector = with_checksum(face.embedding.astype("<f4").tobytes(), f"embedding {face_id}")
            sql = "INSERT OR REPLACE INTO embeddings SELECT id, ?, ?, ? FROM faces WHERE id = ?"
            self._database.run(sql, self._network, face.view_key, vector, face_id)

    def faces_by_number(self, pictures: Iterable[int]) -> dict[int, dict[int, FaceSample]]:
        """Read the faces of some pictures, by picture and number. Their pixels stay on disk."""
        found = defaultdict[int, dict[int, FaceSample]](dict)
        for some in batched(pictures, PICTURES_AT_ONCE, strict=False):
            rows = self._database.run(
                "SELECT picture, file_hash, pictures.record, faces.id, number, faces.record, "
                "view_key, vector FROM faces JOIN pictures ON pictures.id = picture "
                "LEFT JOIN embeddings ON face = faces.id AND network = ? "
                f"WHERE picture IN ({placeholders(some)}) ORDER BY picture, number",
                self._network,
                *some,
            )
            for picture, file_hash, picture_record, face_id, number, *rest in rows:
                described = decode_picture(picture_record, file_hash)
                found[picture][number] = self._decode(described, picture, face_id, number, *rest)
        return found

    def detections(self, pictures: Sequence[tuple[int, bytes, bytes]]) -> list[Detections]:
        """Read the faces of these `pictures` rows, each given as (id, file hash, record)."""
        faces, found = self.faces_by_number(picture for picture, _, _ in pictures), []
        for picture, file_hash, record in pictures:
            whole = faces[picture].pop(WHOLE, None)
            detected = DetectedFaces(whole, list(faces[picture].values()))
            found.append(decode_picture(record, file_hash)._replace(faces=detected))
        return found

    def thumbnail(self, face_id: int) -> bytes:
        """Read the JPEG or PNG of one face."""
        database = self._database
        try:
            with database.errors():
                rows = database.run("SELECT image FROM thumbnails WHERE face = ?", face_id)
                return bytes(checked(rows[0][0] if rows else None, f"thumbnail {face_id}"))
        except FacerecError:
            database.refuse_if_changed()
            raise

    def _decode(
        self,
        described: Detections,
        picture: int,
        face_id: int,
        number: int,
        record: bytes,
        view_key: bytes | None,
        vector: bytes | None,
    ) -> FaceSample:
        """Build a face from its row and its embedding's row, after verifying their checksums."""
        content = checked(record, f"face {picture} {number}")
        fields = FACE_FIELDS.unpack_from(content)
        box, size, (confidence, prominence, declared_crop) = fields[:4], fields[4:6], fields[6:]
        landmarks = np.frombuffer(content, "<f8", offset=FACE_FIELDS.size).reshape(-1, 5, 2)
        return _StoredFace(
            StoredThumbnail(partial(self.thumbnail, face_id)),
            Size(*size),
            landmarks[0] if len(landmarks) else None,
            box,
            confidence,
            number == WHOLE,
            declared_crop,
            prominence,
            embedding=None if vector is None else decode_embedding(face_id, vector),
            view_key=view_key or b"",
            image_landmarks=landmarks[1] if len(landmarks) > 1 else None,
            origin=(number <= 0 and described.cropped_from) or Origin(described.picture, box),
            stored_id=face_id,
        )


def by_number(faces: DetectedFaces) -> dict[int, FaceSample]:
    """Return a picture's faces by number: `WHOLE` for the whole picture, the others from 0."""
    return ({WHOLE: faces.whole} if faces.whole else {}) | dict(enumerate(faces.detected))


def encode_picture(picture: PictureId, cropped_from: Origin | None, file_hash: bytes) -> bytes:
    """Write the record that says which picture this is and, for a crop, which face it shows."""
    content = picture.to_bytes() + (cropped_from.to_bytes() if cropped_from else b"")
    return with_checksum(content, file_hash.hex())


def decode_picture(record: object, file_hash: object) -> Detections:
    """Read a row of the table `pictures`, without its faces."""
    content = bytes(checked(record, file_hash.hex() if isinstance(file_hash, bytes) else ""))
    rest = content[PICTURE_FIELDS.size :]
    cropped_from = Origin.from_bytes(rest) if rest else None
    return Detections(PictureId.from_bytes(content), DetectedFaces(None, []), cropped_from)


def decode_embedding(face_id: int, vector: object) -> Array:
    """Read a stored embedding, after verifying its checksum."""
    return np.frombuffer(checked(vector, f"embedding {face_id}"), "<f4")


def _swap_red_and_blue(pixels: Array) -> Array:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
