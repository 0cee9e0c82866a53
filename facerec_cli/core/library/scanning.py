"""MOVED TO facerec_cli/core/library/library.py."""

from .library import list_files

__all__ = ["list_files"]
