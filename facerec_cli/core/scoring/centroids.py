"""MOVED TO facerec_cli/core/scoring/cosines.py."""

from .cosines import Centroids

__all__ = ["Centroids"]
