"""Label a face by the number that `identify` gives it."""

import os
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from ..errors import FacerecError, NotFoundError, UnreadableError, VideoError, counted
from ..gallery.labelling import CLEAR, Decision, extractor_for, write_labels
from ..gallery.photos import pick_face
from ..gallery.ranking import LabelLookup
from ..inputs.images import Box
from ..inputs.sources import ImageLike, Path, Source, as_source, recognised
from ..parallel.threads import Workers
from ..storage.cache import extraction_through
from ..storage.database import is_blank
from ..storage.labels import IGNORE, IS, IS_NOT
from ..storage.model import ModelStore
from ..vision.extractor import Extraction, FaceExtractor
from ..vision.sample import DetectedFaces, Detections, FaceSample
lazy from .track import FILE_INTERVAL, find_appearances


class Labelled(NamedTuple):
    """The face that `label` labelled."""

    face: int  # its number
    box: Box
    person: str | None  # the name that was given, in the form that the model stores
    notes: list[str]  # on stored methods that no longer suit the gallery


def label(
    photo: ImageLike | Source,
    model: Path,
    face: int | None = None,
    *,
    person: str | None = None,
    not_person: str | None = None,
    ignore: bool = False,
    clear: bool = False,
    detector: str = "auto",
    index: Path | None = None,
    workers: Workers | None = None,
) -> Labelled:
    """Say who a face is, who it is not, or that it is to be ignored; or `clear` what you said.

    `face` is its number in the photo, or the number of an appearance in a video. It may be left out
    if there is only one. Every later search answers as the label says, also after the photo has
    been moved or its metadata edited. A model that does not exist yet is made.
    """
    given = {IS: person is not None, IS_NOT: not_person is not None, IGNORE: ignore, CLEAR: clear}
    if sum(given.values()) != 1:
        raise FacerecError("give exactly one of person, not_person, ignore and clear")
    verdict = max(given, key=given.__getitem__)
    if verdict in (IS_NOT, CLEAR):
        ModelStore(os.fspath(model)).close()  # these have nothing to say to a new model
    source, workers = recognised(as_source(photo)), workers or Workers()
    extractor = extractor_for(model, detector)
    with closing(extraction_through(index, lambda message: None)) as extraction:
        try:
            faces = _list_faces(source, model, extractor, extraction, workers)
        except UnreadableError as error:
            raise UnreadableError(f"{source.path}: {error}") from None
        if face is None and len(faces) != 1:
            remedy = "; say which with `face`" if faces else ""
            raise NotFoundError(f"{source.path} shows {counted(len(faces), 'face')}{remedy}")
        number = 1 if face is None else face
        detections, chosen = pick_face(faces, number, source.path)
        path = source.path if source.content is None and not source.file else ""
        # The face is embedded anew from its stored pixels, so that it scores as if enrolled.
        stored = detections.faces.map(lambda each: replace(each, embedding=None))
        decision = Decision(
            path, detections._replace(faces=stored), chosen, verdict, person or not_person
        )
        written = write_labels(model, [decision], workers)
    box = chosen.box if isinstance(chosen, FaceSample) else chosen
    return Labelled(number, box, written.names[0], written.notes)


def _list_faces(
    source: Source, model: Path, extractor: FaceExtractor, extraction: Extraction, workers: Workers
) -> list[tuple[Detections, FaceSample | Box]]:
    """List a file's faces, or a video's appearances, in the order that a search numbers them."""
    (photo,) = chain.from_iterable(extraction.photos([source], extractor, workers, False))
    faces: list[tuple[Detections, FaceSample | Box]] = []
    if isinstance(photo.error, VideoError):
        extractor, source = replace(extractor, thorough=False), replace(source, video=True)
        frames = extraction.video(source, extractor, FILE_INTERVAL, workers, False)
        for appearance in sorted(find_appearances(frames, extractor), key=lambda a: a.number):
            face = appearance.clearest.face
            assert face.origin
            faces.append((Detections(face.origin.picture, DetectedFaces(None, [face])), face))
        return faces
    if photo.error and not photo.pages:
        raise photo.error
    labels = LabelLookup()
    if not is_blank(os.fspath(model)):
        with closing(ModelStore.for_reading(model)) as store:
            labels = LabelLookup(store)
    for page in photo.pages:
        assert page.detections
        undetected = labels.of_page(page)[1]
        faces += [(page.detections, face) for face in page.faces]
        faces += [(page.detections, origin.box) for origin, _ in undetected]
    return faces
