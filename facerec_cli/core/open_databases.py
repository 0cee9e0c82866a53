"""MOVED TO facerec_cli/core/files.py."""

from .files import is_open_database as is_held

__all__ = ["is_held"]
