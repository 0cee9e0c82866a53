"""MOVED TO facerec_cli/core/gallery/photos.py."""

from .photos import Entry

__all__ = ["Entry"]
