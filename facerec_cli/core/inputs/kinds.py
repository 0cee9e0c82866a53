"""MOVED TO facerec_cli/core/inputs/sources.py."""

from .sources import Kind as Kind
from .sources import kind_by_name as kind_by_name
from .sources import recognised as recognised
