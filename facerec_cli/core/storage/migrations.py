"""Bring a model of an earlier format up to today's, inside the write of another change.

Searching never migrates. It reads only what every format has: settings, people and faces. The
stored methods of an earlier format are stale, so they are fitted again.
"""

from .database import Database


def from_format_1(model: Database) -> None:
    model.run("DROP TABLE templates")
    model.run(
        "CREATE TABLE templates (person INTEGER, spec TEXT, arrays BLOB NOT NULL, "
        "PRIMARY KEY (person, spec))"
    )
