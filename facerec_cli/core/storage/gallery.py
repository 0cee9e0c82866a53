"""A model as the gallery that methods are fitted to."""

from ..methods.base import Gallery
from ..vision.extractor import FaceExtractor
from ..vision.sample import FaceSample
from .model import ModelStore, Roster


def stored_gallery(store: ModelStore, roster: Roster, extractor: FaceExtractor) -> Gallery:
    """The model's people, whose faces are read when a method asks for them."""

    def album(place: int) -> list[FaceSample]:
        faces = [each.face for each in store.portrayals(roster.ids[place])]
        if len(faces) != roster.photos[place]:
            store.refuse_if_changed()
            raise store.damaged("a face is missing")
        return [extractor.embed(face) for face in faces]

    return Gallery(roster.names, roster.photos, album, extractor.alignment, extractor.profile)
