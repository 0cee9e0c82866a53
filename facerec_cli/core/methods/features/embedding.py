"""The network's embedding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from ...arrays import Array, Arrays
from ...vision.alignment import Alignment
from ...vision.sample import FaceSample, embeddings_of
from ..base import Gallery
from ..stages import Features, Needs


@dataclass(frozen=True)
class Embedding(Features):
    needs: ClassVar[Needs] = Needs(most_faces=10_000_000)
    uses_network: ClassVar[bool] = True

    def extract(self, state: Arrays, faces: Sequence[FaceSample], alignment: Alignment) -> Array:
        return embeddings_of(faces)

    def album(self, state: Arrays, gallery: Gallery, place: int) -> Array:
        assert gallery.profile
        embeddings = embeddings_of(gallery.album(place))
        return embeddings[~gallery.profile.outliers(embeddings)]
