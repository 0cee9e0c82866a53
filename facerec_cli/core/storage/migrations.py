"""Bring a model of an earlier format up to today's, inside the write of another change.

Searching never migrates. It reads only what every format has: settings, people and faces. The
stored methods of an earlier format are stale, so they are fitted again.
"""

FORMAT = 2

# From each format to the next.
MIGRATIONS = {
    1: [
        "DROP TABLE templates",
        "CREATE TABLE templates (person INTEGER, spec TEXT, arrays BLOB NOT NULL, "
        "PRIMARY KEY (person, spec))",
    ],
}
