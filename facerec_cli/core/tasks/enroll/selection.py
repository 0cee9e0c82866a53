"""Decide which face of a gallery photo, if any, stands for the person."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...linalg import unit
from ...methods.auto.components import PORTRAIT, TINY
from ...methods.features.pixels import grey_views
from ...methods.features.texture import sharpness
from ...storage.model import MATCHED, SOLE, UNSETTLED
from ...vision.alignment import Alignment
from ...vision.extractor import FaceExtractor
from ...vision.profile import Profile
from ...vision.sample import FaceSample, embeddings_of
from .loader import ExtractedPhoto

PLAINLY_MAIN = 2.0  # times as prominent as the next face
LEAST_SHARPNESS = 0.14


class FaceSelection(NamedTuple):
    face: FaceSample | None
    status: str
    skipped: str | None = None  # why there is no face


def select_faces(
    photos: Iterable[ExtractedPhoto], known: Sequence[FaceSample], extractor: FaceExtractor
) -> list[FaceSelection]:
    """For one person's new photos, given the `known` faces of their photos that show only them."""
    found = [list(map(extractor.embed, extractor.choose_for_gallery(p.detected))) for p in photos]
    profile = extractor.profile
    vectors: list[Array | list[Array]] = [
        profile.vectors(embeddings_of(f)) if profile and f else [] for f in found
    ]
    sole = [*profile.vectors(embeddings_of(known))] if profile and known else []
    sole += [each[0] for each in vectors if len(each) == 1]

    def select(number: int, faces: list[FaceSample]) -> FaceSelection:
        if not faces:
            return FaceSelection(None, SOLE, "no face found")
        match, status = None, SOLE
        if len(faces) > 1:
            rest = vectors[:number] + vectors[number + 1 :]
            others = [[unit(np.mean(sole, axis=0))]] if sole else [v for v in rest if len(v)]
            match = _match(np.array(vectors[number]), others, profile) if profile else None
            status = MATCHED if not profile or (sole and match is not None) else UNSETTLED
            if match is None and faces[0].prominence < PLAINLY_MAIN * faces[1].prominence:
                why = f"it shows {len(faces)} faces, and none is plainly this person; crop it"
                return FaceSelection(None, status, why)
        if _too_blurred(faces[match or 0], extractor.alignment):
            return FaceSelection(None, status, "the face is too blurred")
        return FaceSelection(faces[match or 0], status)

    return [select(number, faces) for number, faces in enumerate(found)]


def distinct(photos: Iterable[tuple[bytes, FaceSample]]) -> list[FaceSample]:
    """An album: one face for each different photo, in the order of their hashes."""
    return [face for _, face in sorted(dict(photos).items())]


def _too_blurred(face: FaceSample, alignment: Alignment) -> bool:
    if alignment.resolution(face) < TINY:
        return False
    return sharpness(grey_views([face], alignment, PORTRAIT)[0]) < LEAST_SHARPNESS


def _match(
    faces: Array, other_photos: Sequence[Array | list[Array]], profile: Profile
) -> int | None:
    """The one face that the person's other photos show too."""
    if not other_photos:
        return None
    support = np.mean([(np.array(photo) @ faces.T).max(axis=0) for photo in other_photos[:50]], 0)
    second, first = np.sort(support)[-2:]
    return int(support.argmax()) if first >= profile.same_person and first > 1.3 * second else None
