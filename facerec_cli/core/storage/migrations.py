"""Bring a model of an earlier format up to today's, inside the write of another change.

Searching never migrates. It reads only what every format has: settings, people and faces. The
stored methods of an earlier format are stale, so they are fitted again.
"""

from .database import Database
from .schema import TABLES

# Format 1's photos in today's columns. It kept only the chosen face, so a photo that gave none, or
# that showed several, gets no signature and is read again when it is next seen.
PHOTOS_OF_FORMAT_1 = """
SELECT photos.id AS id, person, sha256, 'folder' AS origin, name AS label, path,
    x'' AS gallery, x'' AS mount,
    CASE WHEN standing = 'sole' AND skipped IS NULL THEN signature END AS signature,
    '' AS region, 0 AS forced, 1 + (standing != 'sole') AS shown, 1 AS has_subject,
    CASE WHEN skipped IS NULL THEN 0 END AS place, skipped, outline AS geometry
FROM photos LEFT JOIN people ON people.id = person
"""


def from_format_1(model: Database) -> None:
    """The faces, which are nearly all of the file, stay where they are."""
    model.run(TABLES["photos"].replace("photos", "new_photos", 1))
    model.run(f"INSERT INTO new_photos {PHOTOS_OF_FORMAT_1}")
    model.run("DROP TABLE photos")
    model.run("ALTER TABLE new_photos RENAME TO photos")
    model.run("DROP TABLE templates")
    for name in ("photos_by_person", "spare_faces", "templates", "removals"):
        model.run(TABLES[name])
