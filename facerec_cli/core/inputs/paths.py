"""Take one path, or several, wherever the library takes several."""

import os
from collections.abc import Iterable
from typing import Any

from .memory import is_single

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]


def several(given: Any) -> Iterable[Any]:
    """A bare path or image is one input, and never a sequence of letters, bytes or rows."""
    return [given] if is_single(given) else given
