"""MOVED TO facerec_cli/core/storage/model.py."""

from .model import ANY_NAME, Removals

__all__ = ["ANY_NAME", "Removals"]
