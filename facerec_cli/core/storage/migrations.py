"""Bring a model of an earlier format up to today's. All knowledge of those formats is here.

A migration runs inside a write. It needs no photos and no weights, and it leaves the stored
methods marked as stale, so that they are fitted again from the faces.
"""

import os
from dataclasses import replace
from io import BytesIO
from typing import Any

import numpy as np
lazy from PIL import Image

from ..arrays import Arrays, Size
from ..inputs.images import overlap
from ..vision.embedder import sface
from ..vision.origins import Origin, PictureId
from ..vision.sample import FaceSample
from .database import DamageError, Database, pack, unpack
from .faces import FACE_TABLES, WHOLE, Thumbnail
from .labels import FOLDER, LABEL_TABLES, TAG, USER, Label, Labels, NewLabel, decode_name

SOURCES = {"folder": FOLDER, "tag": TAG, "person": USER}  # by format 2's names for them

# Format 1 kept only the chosen face. A photo that gave none, or that showed several, gets no
# signature, so it is read again when it is next seen.
FORMAT_1_TO_2 = [
    """CREATE TABLE new_photos AS
    SELECT photos.id AS id, person, sha256, 'folder' AS origin, name AS label, path,
        x'' AS gallery, x'' AS mount,
        CASE WHEN standing = 'sole' AND skipped IS NULL THEN signature END AS signature,
        '' AS region, 0 AS forced, 1 AS shown, 1 AS has_subject,
        CASE WHEN skipped IS NULL THEN 0 END AS place, skipped
    FROM photos LEFT JOIN people ON people.id = person""",
    "DROP TABLE photos",
    "ALTER TABLE new_photos RENAME TO photos",
    "CREATE TABLE spare_faces (photo INTEGER, place INTEGER, arrays BLOB NOT NULL)",
    "DROP TABLE templates",
    """CREATE TABLE templates (
        person INTEGER, spec TEXT, arrays BLOB NOT NULL, PRIMARY KEY (person, spec)
    )""",
    """CREATE TABLE removals (
        name BLOB, number INTEGER, mark BLOB, PRIMARY KEY (name, number, mark)
    ) WITHOUT ROWID""",
]


def from_format_1(model: Database) -> None:
    """Give format 1's photos the columns of format 2. That format knew only SFace."""
    for statement in FORMAT_1_TO_2:
        model.run(statement)
    settings = _read_settings(model)
    embedder = sface().identity if settings.pop("network") else ""
    _write_settings(model, settings | {"embedder": np.frombuffer(embedder.encode(), np.uint8)})


def from_format_2(model: Database) -> None:
    """Turn each photo under a person into a label, and store each face once."""
    model.run("ALTER TABLE faces RENAME TO chosen_faces")
    for statement in FACE_TABLES + LABEL_TABLES:
        model.run(statement)
    labels, chosen = Labels(model), {}
    columns = (
        "id, person, sha256, origin, label, path, gallery, mount, signature, region, forced, "
        "shown, has_subject, place, skipped"
    )
    # Format 2 stored no number for a face that the user or a tag had picked,
    # so the photos that have the numbers come first.
    for values in model.run(f"SELECT {columns} FROM photos ORDER BY region != '', id"):
        photo = dict(zip(columns.split(", "), values, strict=True))
        new, face = _label_of(photo, _pop_faces(model, photo))
        chosen[labels.add(new).id] = face
    # A later label may have replaced the row of a face that an earlier one shares with it.
    for label in labels.all():
        if face := chosen[label.id]:
            stored = labels.faces([label])[label.picture].values()
            best = max(stored, key=lambda each: overlap(each.box, face.box))
            labels.update(label._replace(face=best.stored_id))
    for table in ("photos", "chosen_faces", "spare_faces"):
        model.run(f"DROP TABLE {table}")
    _write_settings(model, _read_settings(model) | {"fitted_with": np.zeros(0, np.uint8)})


def _pop_faces(model: Database, photo: dict[str, Any]) -> dict[int, FaceSample]:
    """Read a photo's faces by their old numbers, and delete them to make room for new rows."""
    rows = [
        *model.run("SELECT place, arrays FROM spare_faces WHERE photo = ?", photo["id"]),
        *model.run(
            "SELECT ?, arrays FROM chosen_faces WHERE photo = ?", photo["place"], photo["id"]
        ),
    ]
    for table in ("chosen_faces", "spare_faces"):
        model.run(f"DELETE FROM {table} WHERE photo = ?", photo["id"])
    return {place: _face_of(unpack(blob, f"face {photo['person']}")) for place, blob in rows}


def _label_of(
    photo: dict[str, Any], old_faces: dict[int, FaceSample]
) -> tuple[NewLabel, FaceSample | None]:
    """Return the label for a row of format 2's photos, and the face that the gallery used."""
    if photo["origin"] not in SOURCES or not isinstance(photo["sha256"], bytes):
        raise DamageError("a photo cannot be read")
    whole = next((face for face in old_faces.values() if face.whole), None)
    size = Size(int(whole.box[3]), int(whole.box[2])) if whole else Size(0, 0)
    picture = PictureId(photo["sha256"], b"", size)
    faces = {n: replace(face, origin=Origin(picture, face.box)) for n, face in old_faces.items()}
    chosen = faces.get(photo["place"])
    only_face = (faces.get(0) or faces.get(WHOLE)) if photo["shown"] == 1 else None
    path, gallery, mount = (os.fsdecode(photo[name]) for name in ("path", "gallery", "mount"))
    # A region without a face cannot become a box until the photo's size is known again.
    lacks_box = photo["region"] and not only_face
    label = Label(
        person=photo["person"],
        source=SOURCES[photo["origin"]],
        forced=photo["forced"],
        origin=only_face.origin if only_face else None,
        given_name=decode_name(photo["label"]),
        path=path,
        gallery=gallery,
        mount=mount,
        signature=None if lacks_box else photo["signature"],
        pointed=bool(only_face or photo["region"]),
        face_count=0 if faces.keys() == {WHOLE} else photo["shown"],
        has_subject=photo["has_subject"],
        skipped=photo["skipped"],
        picture_id=picture,
    )
    numbered = {WHOLE if face.whole else number: face for number, face in sorted(faces.items())}
    return NewLabel(label, numbered), chosen


def _face_of(arrays: Arrays) -> FaceSample:
    """Build a face from the arrays in which formats 1 and 2 stored it."""
    image = arrays["image"].tobytes()
    size = arrays["size"].tolist() if "size" in arrays else Image.open(BytesIO(image)).size[::-1]
    confidence, whole, declared_crop, prominence = arrays["traits"].tolist()
    return FaceSample(
        Thumbnail(image),
        Size(*size),
        arrays["landmarks"] if len(arrays["landmarks"]) else None,
        tuple(arrays["box"].tolist()),
        confidence,
        bool(whole),
        bool(declared_crop),
        prominence,
        arrays.get("embedding"),
        arrays["embedded_in"].tobytes() if "embedding" in arrays else b"",
        image_landmarks=arrays.get("image_landmarks"),
    )


def _read_settings(model: Database) -> Arrays:
    rows = model.run("SELECT arrays FROM settings")
    return unpack(rows[0][0] if rows else None, "settings")


def _write_settings(model: Database, settings: Arrays) -> None:
    model.run("UPDATE settings SET arrays = ?", pack(settings, "settings"))
