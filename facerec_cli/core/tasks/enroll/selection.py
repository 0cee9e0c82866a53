"""Read a gallery photo, and decide which of its faces, if any, stands for the person."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...arrays import Array, Arrays, nest, part_of
from ...errors import UnreadableError
from ...inputs.images import Picture, Source
from ...linalg import unit
from ...methods.auto.components import PORTRAIT, TINY
from ...methods.features.embedding import SAME_PERSON
from ...methods.features.pixels import grey_views
from ...methods.features.texture import sharpness
from ...storage import serialisation
from ...vision.alignment import Alignment, CropGeometry
from ...vision.embedder import embed
from ...vision.extractor import DetectedFaces, FaceExtractor
from ...vision.sample import LIKELY, SURE, FaceSample

MOST_FACES = 40
PLAINLY_MAIN = 2.0  # times as prominent as the next face
LEAST_SHARPNESS = 0.14

# How a photo's face was picked.
SOLE, MATCHED, UNSETTLED = "sole", "matched", "unsettled"  # the last may change with more photos


class ExtractedPhoto(NamedTuple):
    """A gallery photo once read: its faces as they would be stored. Fit to stage and to send."""

    arrays: Arrays

    @classmethod
    def of(cls, detected: DetectedFaces, sha256: bytes) -> "ExtractedPhoto":
        faces = {f"cut{n}": face for n, face in enumerate(detected.cuts[:MOST_FACES])}
        if detected.whole:
            faces["whole"] = detected.whole
        stored = nest(**{name: serialisation.to_arrays(face) for name, face in faces.items()})
        return cls({**stored, "sha256": np.frombuffer(sha256, np.uint8)})

    @property
    def sha256(self) -> bytes:
        return self.arrays["sha256"].tobytes()

    def faces(self) -> dict[str, FaceSample]:
        names = [key.partition(".")[0] for key in self.arrays if key.endswith(".image")]
        return {name: serialisation.from_arrays(part_of(self.arrays, name)) for name in names}

    def geometry(self) -> CropGeometry | None:
        if "whole.image" in self.arrays:
            return CropGeometry.of(serialisation.from_arrays(part_of(self.arrays, "whole")))
        return CropGeometry() if "cut0.image" in self.arrays else None

    def candidates(self, alignment: Alignment) -> dict[str, FaceSample]:
        cuts = self.faces()
        whole = cuts.pop("whole", None)
        # A face that fills its image is kept whole in any frame, as the frame may change.
        if whole and (
            alignment.takes_whole(whole) or (whole.confidence >= SURE and len(cuts) == 1)
        ):
            return {"whole": whole} if np.ptp(whole.pixels) else {}
        return {name: face for name, face in cuts.items() if face.confidence >= LIKELY}

    def stored(self, name: str) -> Arrays:
        return part_of(self.arrays, name)

    def embedded(self, alignment: Alignment) -> "ExtractedPhoto":
        faces = self.candidates(alignment)
        embeddings = {
            name: serialisation.embedding_arrays(face, alignment) for name, face in faces.items()
        }
        return ExtractedPhoto({**self.arrays, **nest(**embeddings)})


@dataclass(frozen=True)
class PhotoReader:
    extractor: FaceExtractor
    network: bool

    def __call__(self, source: Source) -> ExtractedPhoto | UnreadableError:
        try:
            content = source.read()
            detected = self.extractor.find_for_gallery(Picture(content), self.network)
        except UnreadableError as error:
            return error.with_traceback(None)
        extracted = ExtractedPhoto.of(detected, hashlib.sha256(content).digest())
        # A crop's embedding has to wait until the gallery's frame is known.
        return extracted.embedded(Alignment()) if self.network and not detected.whole else extracted


class FaceSelection(NamedTuple):
    face: Arrays | None
    status: str
    skipped: str | None = None


def select_faces(
    extractions: Sequence[ExtractedPhoto],
    known: Sequence[FaceSample],
    alignment: Alignment,
    network: bool,
) -> list[FaceSelection]:
    """Rule on one person's new photos, given the faces of their photos that show only them."""
    found = [extracted.candidates(alignment) for extracted in extractions]
    compare = network and any(len(faces) > 1 for faces in found)
    vectors = [
        [unit(embed(face, alignment)) for face in faces.values() if compare] for faces in found
    ]
    sole = [unit(embed(face, alignment)) for face in known if compare]
    sole += [each[0] for each in vectors if len(each) == 1]

    def rule(number: int) -> FaceSelection:
        names, faces = list(found[number]), list(found[number].values())
        if not faces:
            return FaceSelection(None, SOLE, "no face found")
        pick, status = 0, SOLE
        if len(faces) > 1:
            others = (
                [[unit(np.mean(sole, axis=0))]]
                if sole
                else vectors[:number] + vectors[number + 1 :]
            )
            match = _match(vectors[number], [each for each in others if each])
            status = MATCHED if not network or (sole and match is not None) else UNSETTLED
            if match is None and faces[0].prominence < PLAINLY_MAIN * faces[1].prominence:
                why = f"it shows {len(faces)} faces, and none is plainly this person; crop it"
                return FaceSelection(None, status, why)
            pick = match or 0
        if _too_blurred(faces[pick], alignment):
            return FaceSelection(None, status, "the face is too blurred")
        return FaceSelection(extractions[number].stored(names[pick]), status)

    return [rule(number) for number in range(len(extractions))]


def _too_blurred(face: FaceSample, alignment: Alignment) -> bool:
    if alignment.resolution(face) < TINY:
        return False
    return sharpness(grey_views([face], alignment, PORTRAIT)[0]) < LEAST_SHARPNESS


def _match(faces: list[Array], other_photos: list[list[Array]]) -> int | None:
    """The one face that the person's other photos show too."""
    if not other_photos:
        return None
    likeness = [(np.array(photo) @ np.array(faces).T).max(axis=0) for photo in other_photos[:50]]
    support = np.mean(likeness, axis=0)
    second, first = np.sort(support)[-2:]
    return int(support.argmax()) if first >= SAME_PERSON and first > 1.3 * second else None
