"""The table from names to stages and methods, and the SPEC that picks from it.

SPEC is `[FEATURES+][PROJECTION+]METHOD[:key=value,...]`.
"""

from collections.abc import Sequence
from dataclasses import Field, fields, replace
from typing import Any, NamedTuple, TypeVar

from ..arrays import Size
from ..errors import FacerecError, UnfitError
from ..scoring.calibration import ImpostorPrior
from .classifiers.centre import MeanCosine
from .classifiers.glrc import Generalised
from .classifiers.huber import Huber
from .classifiers.lrc import Regression
from .classifiers.modular import Modular
from .classifiers.nearest import Nearest
from .classifiers.src import Sparse
from .classifiers.trimmed import Trimmed
from .features.embedding import Embedding
from .features.gradients import Gradients
from .features.lbp import Lbp
from .features.learned import Learned
from .features.lqp import Lqp
from .features.pixels import Colour, Pixels
from .features.texture import Texture
from .projections.kernel import KernelLda, KernelPca
from .projections.lda import Lda
from .projections.pca import Ipcr, Pca
from .projections.regression import Ldrc, Urc
from .recipe import Recipe
from .stages import Classifier, Features, Projection, Stage

S = TypeVar("S", bound=Stage)
R = TypeVar("R", bound=Recipe | None)


class Row(NamedTuple):
    stage: Stage
    use: str
    # What is taken for the rest of the recipe when a SPEC leaves it out.
    features: str = "pixels"
    classifier: str = "lrc"
    is_method: bool = True  # `--method all` includes it


SFACE_STRANGERS = ImpostorPrior(mean=0.11, deviation=0.091, mean_weight=4, deviation_weight=1)
AUTO = "The default: a network and three regressions, weighed"

TABLE = {
    "sface": Row(Embedding(), "Ordinary photos, by the network alone", classifier="centre"),
    "pca": Row(Pca(), "Eigenfaces: the classic baseline", classifier="nearest"),
    "lda": Row(Lda(), "Fisherfaces: mild changes of light", classifier="nearest"),
    "kpca": Row(KernelPca(width=2.0), "PCA with a Gaussian kernel", classifier="nearest"),
    "klda": Row(KernelLda(), "LDA with a Gaussian kernel", classifier="nearest"),
    "lrc": Row(Regression(), "Aligned crops under changing light; the fastest"),
    "rr": Row(Regression(penalty=1e-4), "lrc with a ridge, for nearly equal photos"),
    "rlrc": Row(Huber(), "Noise and small covers"),
    "ipcrc": Row(Ipcr(), "Harsh light"),
    "urc": Row(Urc(), "Changes of pose"),
    "ldrc": Row(Ldrc(), "Changes of expression; people who look alike"),
    "glrc": Row(Generalised(), "Colour photos", features="colour"),
    "tlrc": Row(Trimmed(), "Scarves, sunglasses, covers of up to half the face"),
    "src": Row(Sparse(), "Covers and noise, with several photos each"),
    "modular": Row(Modular(), "A cover in one place; shadows"),
    "learned": Row(Learned(), "Xie's filters, learned for regression: changing light"),
    "lbp": Row(Lbp(), "Local binary patterns: loose alignment"),
    "lqp": Row(Lqp(), "Local quantised patterns: loose alignment"),
    "gradients": Row(Gradients(), "Pose and loose alignment, with no network"),
    "texture": Row(Texture(), "Deep shadow and large covers", classifier="modular"),
    "pixels": Row(Pixels(), "The grey image", is_method=False),
    "colour": Row(Colour(), "The three colour channels", is_method=False),
    "nearest": Row(Nearest(), "The nearest gallery photo", is_method=False),
    "centre": Row(MeanCosine(), "The cosine to each person's mean", is_method=False),
}
SPELLINGS = {"ipcr": "ipcrc", "tlr": "tlrc", "ridge": "rr", "color": "colour", "lambda": "penalty"}

# Defaults that suit some features and the stage after them. A SPEC's own settings override them.
PAIRINGS = {
    ("gradients", "lrc"): {"shift": "2.6", "penalty": "0.02", "rank": "24"},
    ("pixels", "modular"): {"size": "32x28"},
    **{("pixels", name): {"norm": "zero-mean"} for name in ("rlrc", "ipcrc", "urc", "ldrc")},
}
SLOTS = (Features, Projection, Classifier)
METHODS = ["auto", *(name for name, row in TABLE.items() if row.is_method)]


def slot_of(name: str) -> int:
    return next(n for n, kind in enumerate(SLOTS) if isinstance(TABLE[name].stage, kind))


def parse(spec: str) -> Recipe:
    head, _, tail = spec.strip().lower().partition(":")
    try:
        names = _fill_slots([SPELLINGS.get(n.strip(), n.strip()) for n in head.split("+")])
        paired = PAIRINGS.get((names[0], names[1] or names[2]), {})
        settings = {**paired, **_split_settings(tail)}
        stages: list[Any] = [TABLE[name].stage if name else None for name in names]
        _check_keys(settings, [stage for stage in stages if stage])
        features, projection, classifier = (s and _configured(s, settings) for s in stages)
        if classifier.needs_image and (projection or not features.is_image):
            images = [n for n, r in TABLE.items() if getattr(r.stage, "is_image", False)]
            raise FacerecError(
                f"{names[2]} looks at the parts of an image, so it takes no projection and only "
                f"the features {', '.join(images)}"
            )
        if (
            isinstance(classifier, Modular)
            and min(map(int.__sub__, features.size, classifier.grid)) < 4
        ):
            raise FacerecError(f"grid={classifier.grid} is too fine for size={features.size}")
    except FacerecError as error:
        raise FacerecError(f"method '{spec}': {error}") from None
    prior = SFACE_STRANGERS if names == ["sface", "", "centre"] else None
    return Recipe(spec, features, classifier, projection, "+".join(filter(None, names)), prior)


def parse_all(specs: Sequence[str | Recipe]) -> list[Recipe | None]:
    """Each method once, with `all` spelled out. None stands for `auto`."""
    methods: dict[str, Recipe | None] = {}
    for spec in specs:
        if isinstance(spec, Recipe):
            methods[spec.name] = spec
        else:
            for name in METHODS if spec.strip().lower() == "all" else [spec]:
                methods[name] = None if name.strip().lower() == "auto" else parse(name)
    return list(methods.values())


def usable(
    recipes: Sequence[R], galleries: Sequence[Sequence[int]], no_weights: str | None, lenient: bool
) -> tuple[list[R], list[str]]:
    """Check methods against galleries' numbers of photos. If lenient, unfit ones become notes."""
    fit, notes = [], []
    for recipe in recipes:
        try:
            if recipe is not None:
                if recipe.uses_network and no_weights:
                    raise UnfitError(f"the method {recipe.name} needs the weights: {no_weights}")
                for photos in galleries:
                    recipe.check(photos)
            fit.append(recipe)
        except UnfitError as error:
            if not lenient:
                raise
            notes.append(f"left out: {error}")
    return fit, notes


def _fill_slots(given: list[str]) -> list[str]:
    for name in given:
        if name in ("auto", "all"):
            raise FacerecError(f"{name} stands alone, with no other stage or setting")
        if name not in TABLE:
            raise FacerecError(f"'{name}' is not known; use {', '.join(['auto', *TABLE])}")
    slots = [slot_of(name) for name in given]
    if slots != sorted(set(slots)):
        features, projections, classifiers = (
            ", ".join(name for name in TABLE if slot_of(name) == slot) for slot in range(3)
        )
        raise FacerecError(
            f"give at most one of each, in this order: features ({features}), a projection "
            f"({projections}), a classifier ({classifiers})"
        )
    names = [TABLE[given[-1]].features, "", TABLE[given[-1]].classifier]
    for slot, name in zip(slots, given, strict=True):
        names[slot] = name
    return names


def _split_settings(text: str) -> dict[str, str]:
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


def _check_keys(settings: dict[str, str], stages: list[Stage]) -> None:
    known = [field.name for stage in stages for field in fields(stage) if field.metadata]
    for key in settings:
        if key not in known:
            raise FacerecError(f"there is no setting '{key}'; it has {', '.join(known) or 'none'}")


def _configured(stage: S, settings: dict[str, str]) -> S:
    given = (field for field in fields(stage) if field.name in settings)
    return replace(stage, **{field.name: _value(field, settings[field.name]) for field in given})


def _value(field: Field[Any], text: str) -> Any:
    if choices := field.metadata.get("choices"):
        if text in choices:
            return text
        raise FacerecError(f"{field.name} must be one of {', '.join(choices)}")
    low, high = field.metadata["range"]
    kind: Any = type(field.default)
    try:
        value = Size.parse(text) if kind is Size else kind(text)
        if all(low <= number <= high for number in (value if kind is Size else [value])):
            return value
    except ValueError:
        pass
    wanted = {Size: "HEIGHTxWIDTH, each", int: "a whole number", float: "a number"}[kind]
    raise FacerecError(f"{field.name} must be {wanted} from {low:g} to {high:g}")
