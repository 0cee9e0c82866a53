"""MOVED TO facerec_cli/core/evaluation/experiment.py."""

from .experiment import degrade

__all__ = ["degrade"]
