"""The network's embedding, whitened."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from ...arrays import Array, Arrays
from ...linalg import unit
from ...vision.alignment import Alignment
from ...vision.profile import whiten
from ...vision.sample import FaceSample, embeddings_of
from ..base import Gallery
from ..network import counted_faces
from ..stages import Features, Needs


@dataclass(frozen=True)
class Embedding(Features):
    needs: ClassVar[Needs] = Needs(most_faces=10_000_000)
    uses_network: ClassVar[bool] = True

    def fit(self, gallery: Gallery) -> Arrays:
        assert gallery.profile
        return {"average": gallery.profile.average, "whitening": gallery.profile.whitening}

    def extract(self, state: Arrays, faces: Sequence[FaceSample], alignment: Alignment) -> Array:
        return unit(whiten(embeddings_of(faces), **state)).astype("float32")

    def album(self, state: Arrays, gallery: Gallery, place: int) -> Array:
        faces = counted_faces(gallery.album(place), gallery.profile)
        return self.extract(state, faces, gallery.alignment)
