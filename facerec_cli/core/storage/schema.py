"""The tables of a model file. docs/model-file.md describes them."""

TABLES = {
    "settings": "CREATE TABLE settings (arrays BLOB NOT NULL)",
    "people": """CREATE TABLE people (
        id INTEGER PRIMARY KEY, name BLOB NOT NULL UNIQUE, photos INTEGER NOT NULL
    )""",
    "photos": """CREATE TABLE photos (
        id INTEGER PRIMARY KEY,
        person INTEGER NOT NULL,
        sha256 BLOB NOT NULL,
        origin TEXT NOT NULL,
        label BLOB NOT NULL,
        path BLOB NOT NULL,
        gallery BLOB NOT NULL,
        mount BLOB NOT NULL,
        signature TEXT,
        region TEXT NOT NULL,
        forced INTEGER NOT NULL,
        shown INTEGER NOT NULL,
        has_subject INTEGER NOT NULL,
        place INTEGER,
        skipped TEXT,
        geometry BLOB
    )""",
    "photos_by_person": "CREATE INDEX photos_by_person ON photos (person)",
    "faces": "CREATE TABLE faces (photo INTEGER PRIMARY KEY, arrays BLOB NOT NULL)",
    "spare_faces": """CREATE TABLE spare_faces (
        photo INTEGER, place INTEGER, arrays BLOB NOT NULL, PRIMARY KEY (photo, place)
    )""",
    "templates": """CREATE TABLE templates (
        person INTEGER, spec TEXT, arrays BLOB NOT NULL, PRIMARY KEY (person, spec)
    )""",
    "methods": "CREATE TABLE methods (spec TEXT PRIMARY KEY, arrays BLOB NOT NULL)",
    "removals": """CREATE TABLE removals (
        name BLOB, number INTEGER, mark BLOB, PRIMARY KEY (name, number, mark)
    ) WITHOUT ROWID""",
    "former_names": """CREATE TABLE former_names (
        hash BLOB PRIMARY KEY, person INTEGER
    ) WITHOUT ROWID""",
}
