"""MOVED TO facerec_cli/core/files.py."""

from ..files import signature

__all__ = ["signature"]
