"""The stages that a SPEC can name. To add a method, write its stage and add a row here."""

from typing import NamedTuple

from .classifiers import Generalised, MeanCosine, Modular, Nearest, Regression
from .features import Colour, Embedding, Gradients, Lbp, Lqp, Pixels, Texture
from .learned import Learned
from .projections import Ipcr, KernelLda, KernelPca, Lda, Ldrc, Pca, Urc
from .robust import Huber, Sparse, Trimmed
from .stages import Classifier, Features, Projection, Stage


class Row(NamedTuple):
    """A named stage with its default settings."""

    stage: Stage
    use: str  # when to use it, as `facerec methods` says
    # These complete a recipe whose SPEC ends in this stage.
    features: str = "pixels"
    classifier: str = "lrc"
    is_method: bool = True  # `--method all` includes it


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
PAIRED_DEFAULTS = {
    ("gradients", "lrc"): {"shift": "2.6", "penalty": "0.02", "rank": "24"},
    ("pixels", "modular"): {"size": "32x28"},
    **{("pixels", name): {"norm": "zero-mean"} for name in ("rlrc", "ipcrc", "urc", "ldrc")},
}
# What `variant=paper` sets, where a default departs from the printed text. A SPEC overrides these.
PAPER_SETTINGS = {
    "rlrc": {"measure": "distance", "iterations": "30"},
    "ipcrc": {"centre": "gallery"},
    "tlrc": {"start": "plain"},
    "learned": {
        "size": "30x30",
        "l1": "7",
        "l2": "6",
        "codebook": "32",
        "learn_from": "all",
        "mirror": "no",
    },
    **{name: {} for name in ("pca", "lda", "lrc", "rr", "urc", "ldrc", "glrc")},
}
# The projection that `variant=paper` adds if the SPEC names none.
PAPER_PROJECTIONS = {"learned": ("ldrc", {"dims": "400", "keep": "1", "shrink": "1"})}
# The papers neither normalise images nor limit a person's dimensions.
PAPER_COMMON_SETTINGS = {"norm": "none", "rank": "200"}
STAGE_KINDS = (Features, Projection, Classifier)
METHODS = [name for name, row in TABLE.items() if row.is_method]


def kind_of(name: str) -> int:
    """Return 0 if the named stage is features, 1 for a projection and 2 for a classifier."""
    return next(n for n, kind in enumerate(STAGE_KINDS) if isinstance(TABLE[name].stage, kind))
