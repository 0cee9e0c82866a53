"""Take one path, or several, wherever the library takes several."""

import os
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]


def several(given: Path | Iterable[T]) -> Iterable[Path | T]:
    """A bare path is one input, and never a sequence of letters."""
    return [given] if isinstance(given, str | os.PathLike) else given
