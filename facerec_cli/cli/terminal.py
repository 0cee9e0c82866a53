"""MOVED TO facerec_cli/cli/output.py."""

from .output import note, print_error, progress, with_options

__all__ = ["note", "print_error", "progress", "with_options"]
