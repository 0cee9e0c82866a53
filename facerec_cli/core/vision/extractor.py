"""Cut the faces out of a picture, keeping it whole too if it may be a ready-made crop."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..errors import FacerecError
from ..inputs.images import Picture
from . import weights
from .detectors import DETECTORS, Detection, Detector, haar, yunet
from .sample import CERTAIN, SURE, TEMPLATE, FaceSample, rescale, scale_of, similarity
from .scanning import detect, look_closer

LARGEST_CROP = 640  # pixels on the longer side; anything larger is a photo
KEPT_CROP_SIDE = 256
CROP_FILL = 0.3  # a face that surely fills less of its image than this is in a photo
CUT_REACH = 76  # template pixels from the centre: the network's 56, and a margin


class DetectedFaces(NamedTuple):
    """What is in a picture, whatever the gallery. `Alignment.faces` chooses between the two."""

    whole: FaceSample | None
    cuts: list[FaceSample]  # the main face first


@dataclass(frozen=True)
class FaceExtractor:
    detector: str  # yunet, haar or none
    main_only: bool = False
    may_be_turned: bool = True  # as a scan may be, but not a video

    @classmethod
    def choose(cls, detector: str, network: bool, main_only: bool = False) -> "FaceExtractor":
        if detector == "auto":
            detector = "yunet" if network else "haar"
        elif detector == "yunet":
            weights.require("the detector yunet")
        elif detector not in ("haar", "none"):
            raise FacerecError(f"there is no detector '{detector}'; use auto, yunet, haar or none")
        return cls(detector, main_only)

    def find(self, picture: Picture) -> DetectedFaces:
        if self.detector == "none":
            return DetectedFaces(as_crop(picture, declared=True), [])
        detector = DETECTORS[self.detector]
        found = detect(picture, detector, self.may_be_turned)
        found.sort(key=lambda face: -_prominence(face, picture))
        found = [
            look_closer(picture, detector, face) for face in found[: 1 if self.main_only else None]
        ]
        main = found[0] if found else None
        is_photo = max(picture.size) > LARGEST_CROP or (main and _shows_a_photo(main, picture))
        whole = None if is_photo else as_crop(picture, main)
        return DetectedFaces(whole, [_cut(picture, face) for face in found])

    def find_for_gallery(self, picture: Picture, network: bool) -> DetectedFaces:
        """As `find`, but declared crops get landmarks too: they place the gallery's frame."""
        if self.detector != "none":
            return self.find(picture)
        seen = main_detection(picture, yunet if network else haar)
        return DetectedFaces(as_crop(picture, seen, declared=True), [])


def main_detection(picture: Picture, detector: Detector) -> Detection | None:
    return max(detect(picture, detector), key=lambda face: _prominence(face, picture), default=None)


def as_crop(picture: Picture, seen: Detection | None = None, declared: bool = False) -> FaceSample:
    pixels = picture.view(min(1.0, KEPT_CROP_SIDE / max(picture.size)))
    box = (0, 0, picture.size.width, picture.size.height)
    face = FaceSample(pixels, None, box, whole=True, declared_crop=declared)
    if seen:
        face.landmarks = rescale(seen.landmarks, np.divide(face.size, picture.size)[::-1])
        face.confidence = seen.confidence
    return face


def _shows_a_photo(face: Detection, picture: Picture) -> bool:
    """A face that fills little of its image, or lies on its side, must be aligned."""
    if face.side**2 < CROP_FILL * picture.size.height * picture.size.width:
        return face.confidence >= SURE
    across, down = face.landmarks[1] - face.landmarks[0]
    return face.confidence >= CERTAIN and across < abs(down)


def _prominence(face: Detection, picture: Picture) -> float:
    off_centre = (face.centre - np.divide(picture.size[::-1], 2)) / max(picture.size)
    return float(face.side * face.confidence * np.exp(-8 * off_centre @ off_centre))


def _cut(picture: Picture, face: Detection) -> FaceSample:
    to_picture = similarity(TEMPLATE, face.landmarks)
    step = scale_of(to_picture)  # picture pixels to one of the template
    centre = to_picture @ (56, 56, 1)
    scale = 1.0 if step < 1.45 else 1.25 / step  # resampling for a small saving only blurs
    pixels, corner, exact = picture.around(centre, CUT_REACH * step, scale)
    low, high = np.clip(np.sort(face.points[:2], axis=0), 0, picture.size[::-1]).round().astype(int)
    return FaceSample(
        pixels.copy(),
        rescale(face.landmarks - corner, exact),
        (int(low[0]), int(low[1]), int(high[0] - low[0]), int(high[1] - low[1])),
        face.confidence,
        prominence=_prominence(face, picture),
    )
