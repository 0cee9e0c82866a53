"""The tables of a model file. docs/model-file.md describes them."""

from .database import Schema
from .migrations import from_format_1

TABLES = """
CREATE TABLE settings (arrays BLOB NOT NULL);
CREATE TABLE people (id INTEGER PRIMARY KEY, name BLOB NOT NULL UNIQUE, photos INTEGER NOT NULL);
CREATE TABLE former_names (hash BLOB PRIMARY KEY, person INTEGER) WITHOUT ROWID;
CREATE TABLE photos (
    id INTEGER PRIMARY KEY,
    path BLOB NOT NULL UNIQUE,
    person INTEGER NOT NULL,
    signature TEXT NOT NULL,
    sha256 BLOB NOT NULL,
    standing TEXT NOT NULL,
    skipped TEXT,
    outline BLOB
);
CREATE INDEX photos_by_person ON photos (person);
CREATE TABLE faces (photo INTEGER PRIMARY KEY, arrays BLOB NOT NULL);
CREATE TABLE templates (
    person INTEGER, spec TEXT, arrays BLOB NOT NULL, PRIMARY KEY (person, spec)
);
CREATE TABLE methods (spec TEXT PRIMARY KEY, arrays BLOB NOT NULL)
"""

MODEL = Schema(
    noun="model",
    option="-m",
    application_id=b"face",
    format=2,
    tables=TABLES.split(";"),
    migrations={1: from_format_1},
    if_missing="make one with `facerec enroll`",
    if_damaged="restore a copy, or enroll afresh",
)
