"""MOVED TO facerec_cli/core/inputs/sources.py."""

from .sources import ImageLike as ImageLike
from .sources import Path as Path
from .sources import Paths as Paths
from .sources import as_iterable as as_iterable
from .sources import as_source as as_source
