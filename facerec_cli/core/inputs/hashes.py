"""Know a file by its content."""

import hashlib
import os
from contextlib import suppress


def digest(path: str) -> bytes | None:
    """The SHA-256 of a file; None, if it cannot be read."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    return None
