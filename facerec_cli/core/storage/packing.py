"""MOVED TO facerec_cli/core/storage/database.py."""

from .database import pack, unpack

__all__ = ["pack", "unpack"]
