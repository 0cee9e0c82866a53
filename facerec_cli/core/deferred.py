"""Modules that are imported when first used. A search of indexed photos needs none of them."""

import threading
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

__all__ = ["Deferred", "cv2"]

_importing = threading.RLock()  # OpenCV replaces its own module while it loads


class Deferred:
    """Stands for the module that `load` gives."""

    def __init__(self, load: Callable[[], ModuleType]) -> None:
        self._load = load

    def __getattr__(self, name: str) -> Any:
        with _importing:
            value = getattr(self._load(), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    import cv2
else:
    cv2 = Deferred(partial(import_module, "cv2"))
