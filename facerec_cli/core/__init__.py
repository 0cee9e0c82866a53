"""The library. The commands call these same names; docs/python.md shows them in use.

Each is imported when first used, so that a search loads nothing that it does not need.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .errors import FacerecError as FacerecError
    from .evaluation.experiment import evaluate as evaluate
    from .features.pixels import GreyFeatures as GreyFeatures
    from .methods import parse as parse
    from .model.enrolment import enroll as enroll
    from .model.upkeep import info as info
    from .model.upkeep import people as people
    from .model.upkeep import remove as remove
    from .model.upkeep import rename as rename
    from .recipe import Recipe as Recipe
    from .search.decision import Record as Record
    from .search.grouping import group as group
    from .search.identification import Search as Search
    from .search.identification import identify as identify
    from .stages import Classifier as Classifier
    from .stages import Features as Features
    from .stages import Projection as Projection
    from .workers import Workers as Workers

_HOMES = {
    "errors": ["FacerecError"],
    "evaluation.experiment": ["evaluate"],
    "features.pixels": ["GreyFeatures"],
    "methods": ["parse"],
    "model.enrolment": ["enroll"],
    "model.upkeep": ["info", "people", "remove", "rename"],
    "recipe": ["Recipe"],
    "search.decision": ["Record"],
    "search.grouping": ["group"],
    "search.identification": ["Search", "identify"],
    "stages": ["Classifier", "Features", "Projection"],
    "workers": ["Workers"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f".{home}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
