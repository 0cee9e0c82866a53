"""Turn the names that a user gives into methods that can run.

A name is `auto`, `all` or a SPEC of the form `[FEATURES+][PROJECTION+]METHOD[:key=value,...]`.
"""

from collections.abc import Sequence
from dataclasses import Field, fields, replace
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Size
from ..errors import FacerecError, UnfitError
from .auto import Auto
from .base import Method

# These are slow to import, and the default method does without them.
lazy from .classifiers import Modular
lazy from .recipe import Recipe, settings_of
lazy from .stages import Stage
lazy from .table import (
    METHODS,
    PAIRED_DEFAULTS,
    PAPER_COMMON_SETTINGS,
    PAPER_PROJECTIONS,
    PAPER_SETTINGS,
    SPELLINGS,
    TABLE,
    kind_of,
)

DEFAULT: Method = Auto()


def parse(spec: str) -> Method:
    """Return the method that a SPEC stands for. For all but `auto`, that is a `Recipe`."""
    if spec.strip().lower() == DEFAULT.spec:
        return DEFAULT
    try:
        return _parse_recipe(spec)
    except FacerecError as error:
        raise FacerecError(f"method '{spec}': {error}") from None


def one_method(given: str | Method) -> Method:
    """Return the method for a search, and refuse `all`."""
    methods = MethodChoice.of([given]).methods
    if len(methods) > 1:
        raise FacerecError("identify takes one method; `facerec evaluate` compares several")
    return methods[0]


class MethodChoice(NamedTuple):
    """The methods that a user named, each once, with `all` spelled out."""

    methods: list[Method]
    lenient: bool  # the user said `all`, so a method that cannot run is left out with a note

    @classmethod
    def of(cls, given: str | Sequence[str | Method]) -> MethodChoice:
        """Parse SPECs, expand `all` and drop repeats."""
        methods, lenient = list[Method](), False
        for each in [given] if isinstance(given, str) else given:
            named = [each]
            if isinstance(each, str) and each.strip().lower() == "all":
                named, lenient = [DEFAULT, *METHODS], True
            parsed = (parse(name) if isinstance(name, str) else name for name in named)
            methods += [method for method in parsed if method not in methods]
        return cls(methods, lenient)

    def usable(
        self, galleries: Sequence[Sequence[int]], no_weights: str | None
    ) -> tuple[list[Method], list[str]]:
        """Return the methods that suit every gallery, and a note on each one that is left out.

        Unless `lenient`, an unsuitable method raises `UnfitError`. A gallery is given as its
        people's numbers of photos. `no_weights` says why the network is unavailable, if it is.
        """
        suitable, notes = [], []
        for method in self.methods:
            try:
                if method.needs_network and no_weights:
                    raise UnfitError(f"the method {method.name} needs the weights: {no_weights}")
                for photos in galleries:
                    method.check(photos)
                suitable.append(method)
            except UnfitError as error:
                if not self.lenient:
                    raise
                notes.append(f"left out: {error}")
        return suitable, notes


def _parse_recipe(spec: str) -> Recipe:
    """Build the recipe that a SPEC names, and refuse stages or settings that do not go together."""
    head, _, tail = spec.strip().lower().partition(":")
    names = _complete_stages([SPELLINGS.get(n.strip(), n.strip()) for n in head.split("+")])
    given = _split_settings(tail)
    names, defaults = _apply_variant(given.pop("variant", "default"), names)
    settings = defaults | given
    known = [key for name in names if name for key in settings_of(TABLE[name].stage)]
    for key in settings:
        if key not in known:
            raise FacerecError(f"there is no setting '{key}'; it has {', '.join(known) or 'none'}")
    stages: list[Any] = [_with_settings(TABLE[n].stage, settings) if n else None for n in names]
    features, projection, classifier = stages
    if classifier.needs_image and (projection or not features.is_image):
        images = [name for name, row in TABLE.items() if getattr(row.stage, "is_image", False)]
        raise FacerecError(
            f"{names[2]} looks at the parts of an image, so it takes no projection and only "
            f"the features {', '.join(images)}"
        )
    if isinstance(classifier, Modular) and min(np.subtract(features.size, classifier.grid)) < 4:
        raise FacerecError(f"grid={classifier.grid} is too fine for size={features.size}")
    recipe = Recipe(spec, features, classifier, projection)
    object.__setattr__(recipe, "stage_names", "+".join(filter(None, names)))
    return recipe


def _apply_variant(variant: str, names: list[str]) -> tuple[list[str], dict[str, str]]:
    """Return the stage names of a variant, and its defaults for the settings."""
    features, projection, classifier = names
    if variant == "default":
        return names, PAIRED_DEFAULTS.get((features, projection or classifier), {})
    if variant != "paper":
        raise FacerecError("variant must be one of default, paper")
    if features not in ("pixels", "colour", *PAPER_SETTINGS) or not any(
        name in PAPER_SETTINGS for name in names
    ):
        raise FacerecError(
            f"variant=paper is for the papers' own methods: {', '.join(PAPER_SETTINGS)}"
        )
    stages = TABLE[features].stage, TABLE[classifier].stage
    settings = {
        k: v for k, v in PAPER_COMMON_SETTINGS.items() if any(hasattr(s, k) for s in stages)
    }
    if features in PAPER_PROJECTIONS and not projection:
        projection, projection_settings = PAPER_PROJECTIONS[features]
        settings |= projection_settings
    for name in names:
        settings |= PAPER_SETTINGS.get(name, {})
    return [features, projection, classifier], settings


def _complete_stages(given: list[str]) -> list[str]:
    """Name the features, projection and classifier, filling in what the SPEC leaves out.

    An empty name stands for no projection.
    """
    for name in given:
        if name in ("auto", "all"):
            raise FacerecError(f"{name} stands alone, with no other stage or setting")
        if name not in TABLE:
            raise FacerecError(f"'{name}' is not known; use {', '.join(['auto', *TABLE])}")
    kinds = [kind_of(name) for name in given]
    if kinds != sorted(set(kinds)):
        features, projections, classifiers = (
            ", ".join(name for name in TABLE if kind_of(name) == kind) for kind in range(3)
        )
        raise FacerecError(
            f"give at most one of each, in this order: features ({features}), a projection "
            f"({projections}), a classifier ({classifiers})"
        )
    names = [TABLE[given[-1]].features, "", TABLE[given[-1]].classifier]
    for kind, name in zip(kinds, given, strict=True):
        names[kind] = name
    return names


def _split_settings(text: str) -> dict[str, str]:
    """Parse `key=value,...` into a dictionary of texts."""
    settings: dict[str, str] = {}
    for item in filter(None, text.split(",")):
        key, equals, value = (part.strip() for part in item.partition("="))
        key = SPELLINGS.get(key, key)
        if not equals:
            raise FacerecError(f"write the setting '{item}' as key=value")
        if key in settings:
            raise FacerecError(f"{key} is set twice")
        settings[key] = value
    return settings


def _with_settings(stage: Stage, settings: dict[str, str]) -> Stage:
    """Return a copy of the stage with those of the settings that belong to it."""
    given = (field for field in fields(stage) if field.name in settings)
    return replace(
        stage, **{field.name: _parse_value(field, settings[field.name]) for field in given}
    )


def _parse_value(field: Field[Any], text: str) -> Any:
    """Convert a setting's text, and check it against the field's choices or range."""
    if choices := field.metadata.get("choices"):
        if text in choices:
            return text
        raise FacerecError(f"{field.name} must be one of {', '.join(choices)}")
    low, high = field.metadata["range"]
    value_type: Any = type(field.default)
    try:
        value = Size.parse(text) if value_type is Size else value_type(text)
        if all(low <= number <= high for number in (value if value_type is Size else [value])):
            return value
    except ValueError:
        pass
    wanted = {Size: "HEIGHTxWIDTH, each", int: "a whole number", float: "a number"}[value_type]
    raise FacerecError(f"{field.name} must be {wanted} from {low:g} to {high:g}")
