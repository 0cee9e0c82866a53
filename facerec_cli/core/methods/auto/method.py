"""The default method. On photos it is the network alone; on crops three regressions join it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Array, Arrays, nest, part_of
from ...parallel.threads import Workers
from ...vision.alignment import Alignment
from ...vision.profile import Profile
from ...vision.sample import FaceSample, embeddings_of
from .. import network
from ..base import FittedMethod, Gallery, State

MOST_FITTED = 128  # faces of one person; more would only cost memory


@dataclass(frozen=True)
class Auto:
    """A `Method`. Its arrays hold centroids and traits, and its templates people's subspaces."""

    name = spec = "auto"
    uses_network, needs_network, is_incremental = True, False, True

    def check(self, photos: Sequence[int]) -> None:
        """Any gallery will do."""

    def fit(self, gallery: Gallery, workers: Workers, earlier: State | None = None) -> State:
        old, places = earlier or State(), range(len(gallery.people))
        arrays = network.fit(gallery, workers, old).arrays if gallery.profile else {}
        changed = [place for place in places if place not in old.unchanged]
        if not _regresses(gallery):
            for place in changed:
                old.templates[place] = {}  # the gallery may have been one of crops
            return State(arrays)
        before = part_of(old.arrays, "people")
        rows = {p: {k: a[row] for k, a in before.items()} for p, row in old.unchanged.items()}
        fits = workers.map(lambda place: _fit_person(gallery, place), changed)
        for place, fit in zip(
            changed, workers.progress(fits, "Fitting subspaces", len(changed)), strict=True
        ):
            rows[place], old.templates[place] = fit
        people = {name: np.array([rows[p][name] for p in places]) for name in rows.get(0, ())}
        return State(arrays | nest(people=people), old.templates)

    def load(self, gallery: Gallery, state: State) -> FittedMethod[Any]:
        if not _regresses(gallery):
            return network.load(gallery, state)
        from .components import COMPONENTS  # a search of photos starts sooner without these
        from .fused import Fused

        fused = Fused(gallery, state)
        caveat = gallery.profile.shortfall if gallery.profile else ""
        return FittedMethod(
            fused.compare,
            fused.calibrate,
            fused.threshold,
            fused.components,
            caveat=caveat,
            stages=list(COMPONENTS.values()),
        )


def unit_vector(face: FaceSample, alignment: Alignment, profile: Profile | None) -> Array:
    """For comparing single faces: the network's, or else that of the face's gradients."""
    if profile:
        return profile.vectors(embeddings_of([face]))[0]
    from .components import mean_gradients, portraits

    return mean_gradients(portraits([face], alignment))


def _regresses(gallery: Gallery) -> bool:
    """On ordinary photos, the regressions have nothing to add to the network."""
    return gallery.alignment.crops or not gallery.profile


def _fit_person(gallery: Gallery, place: int) -> tuple[Arrays, Arrays]:
    """A row of traits, held in memory for everyone, and a template."""
    from . import components
    from .conditions import image_traits

    album = network.counted_faces(gallery.album(place), gallery.profile)
    sample = album[:: math.ceil(len(album) / MOST_FITTED)]
    portraits = components.portraits(sample, gallery.alignment)
    row = {**image_traits(portraits), "photos": np.array(min(len(album), components.RANK))}
    if not gallery.profile:
        row["gradients"] = components.mean_gradients(portraits)
    return row, components.fit_person(portraits)
