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

# A search of photos needs none of these, and starts sooner without them.
lazy from . import components
lazy from .conditions import image_traits, uniformity
lazy from .fused import Fused

MAX_FITTED_FACES = 128  # of one person; more would only cost memory


@dataclass(frozen=True)
class Auto:
    """The default `Method`. Its arrays hold centroids and traits, and its templates subspaces."""

    name = spec = "auto"
    uses_network, needs_network, is_incremental = True, False, True

    def check(self, photos: Sequence[int]) -> None:
        """Accept any gallery."""

    def fit(self, gallery: Gallery, workers: Workers, earlier: State | None = None) -> State:
        """Fit the people who have changed since the `earlier` state, and keep the others."""
        old, everyone = earlier or State(), range(len(gallery.people))
        arrays = network.fit(gallery, workers, old).arrays if gallery.profile else {}
        changed = [person for person in everyone if person not in old.unchanged]
        if not _uses_regressions(gallery):
            for person in changed:
                old.templates[person] = {}  # the gallery may have been one of crops
            return State(arrays)
        old_traits = part_of(old.arrays, "people")
        traits = {
            person: {name: values[row] for name, values in old_traits.items()}
            for person, row in old.unchanged.items()
        }
        fits = workers.map(lambda person: _fit_person(gallery, person), changed)
        fits_shown = workers.progress(fits, "Fitting subspaces", len(changed))
        for person, fit in zip(changed, fits_shown, strict=True):
            traits[person], old.templates[person] = fit
        people = {name: np.array([traits[p][name] for p in everyone]) for name in traits.get(0, ())}
        return State(arrays | nest(people=people), old.templates)

    def load(self, gallery: Gallery, state: State) -> FittedMethod[Any]:
        """Make the method ready to score faces, from the state that `fit` returned."""
        if not _uses_regressions(gallery):
            return network.load(gallery, state)
        fused = Fused(gallery, state)
        caveat = gallery.profile.shortfall if gallery.profile else ""
        return FittedMethod(
            fused.compare,
            fused.calibrate,
            fused.threshold,
            fused.components,
            caveat=caveat,
            stages=list(components.COMPONENTS.values()),
        )


def unit_vector(face: FaceSample, alignment: Alignment, profile: Profile | None) -> Array:
    """Describe a face for comparison with another: by the network, or else by its gradients."""
    if profile:
        return profile.vectors(embeddings_of([face]))[0]
    return components.mean_gradients(components.portraits([face], alignment))


def _uses_regressions(gallery: Gallery) -> bool:
    """Tell whether the regressions run. On ordinary photos they add nothing to a network."""
    return gallery.alignment.crops or not gallery.profile


def _fit_person(gallery: Gallery, person: int) -> tuple[Arrays, Arrays]:
    """Return a person's traits, which stay in memory, and their template, which may not."""
    faces = network.counted_faces(gallery.faces_of(person), gallery.profile)
    sample = faces[:: math.ceil(len(faces) / MAX_FITTED_FACES)]
    portraits = components.portraits(sample, gallery.alignment)
    traits = {**image_traits(portraits), "photos": np.array(min(len(faces), components.RANK))}
    if gallery.profile:
        traits["uniformity"] = uniformity(embeddings_of(sample), gallery.profile)
    else:
        traits["gradients"] = components.mean_gradients(portraits)
    return traits, components.fit_person(portraits)
