"""A second import of Pillow, whose settings are ours alone.

Pillow keeps its size limit, its tolerance of cut-off files and its decoders in module globals.
Phones take pictures above that limit, and a program that uses this library relies on it. Pillow's
modules import each other by relative names, so under another name they have other globals.
"""

import sys
import threading
from functools import cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

__all__ = ["Image", "IptcImagePlugin", "TiffImagePlugin"]

PACKAGE = f"{__name__}_own"
_importing = threading.Lock()


@cache
def _import_again() -> None:
    import PIL

    spec = spec_from_file_location(PACKAGE, PIL.__file__)
    assert spec and spec.loader
    sys.modules[PACKAGE] = package = module_from_spec(spec)
    spec.loader.exec_module(package)
    for name in ("Image", "TiffImagePlugin", "JpegImagePlugin", "PngImagePlugin"):
        module: Any = import_module(f"{PACKAGE}.{name}")  # these warn of harmless, odd metadata
        module.warnings = SimpleNamespace(warn=lambda *arguments, **options: None)
    package.Image.MAX_IMAGE_PIXELS = None  # `rasters.check_size` takes its place


class _Deferred:
    """One of its modules. A search that decodes nothing does not load them."""

    def __init__(self, name: str) -> None:
        self._name = f"{PACKAGE}.{name}"

    def __getattr__(self, attribute: str) -> Any:
        with _importing:
            _import_again()
        setattr(self, attribute, value := getattr(import_module(self._name), attribute))
        return value


if TYPE_CHECKING:
    from PIL import Image, IptcImagePlugin, TiffImagePlugin
else:
    Image, IptcImagePlugin, TiffImagePlugin = map(_Deferred, __all__)
