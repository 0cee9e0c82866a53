"""The library. The commands call these same names; docs/python.md shows them in use.

Each is imported when first used, so that a search loads nothing that it does not need.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .errors import FacerecError as FacerecError
    from .evaluation.experiment import evaluate as evaluate
    from .methods.features.pixels import GreyFeatures as GreyFeatures
    from .methods.recipe import Recipe as Recipe
    from .methods.stages import Classifier as Classifier
    from .methods.stages import Features as Features
    from .methods.stages import Projection as Projection
    from .methods.table import parse as parse
    from .parallel.threads import Workers as Workers
    from .scoring.decision import Record as Record
    from .tasks.enroll.enrolment import enroll as enroll
    from .tasks.group import group as group
    from .tasks.identify import Search as Search
    from .tasks.identify import identify as identify
    from .tasks.upkeep import info as info
    from .tasks.upkeep import people as people
    from .tasks.upkeep import remove as remove
    from .tasks.upkeep import rename as rename

_HOMES = {
    "errors": ["FacerecError"],
    "evaluation.experiment": ["evaluate"],
    "methods.features.pixels": ["GreyFeatures"],
    "methods.table": ["parse"],
    "tasks.enroll.enrolment": ["enroll"],
    "tasks.upkeep": ["info", "people", "remove", "rename"],
    "methods.recipe": ["Recipe"],
    "scoring.decision": ["Record"],
    "tasks.group": ["group"],
    "tasks.identify": ["Search", "identify"],
    "methods.stages": ["Classifier", "Features", "Projection"],
    "parallel.threads": ["Workers"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f".{home}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
