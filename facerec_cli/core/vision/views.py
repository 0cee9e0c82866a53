"""Choose the views of a face that the network sees. The face's embedding is the mean of theirs."""

import numpy as np

from ..arrays import Array
from ..inputs.images import grey
from .alignment import Alignment
from .embedder import Embedder
from .geometry import TEMPLATE, TEMPLATE_SIZE, align, scale_of, similarity
from .lighting import brightened_face
from .sample import SURE, FaceSample
lazy from ..opencv import cv2

WIDER = 1.085  # The second view takes in this much more, so its errors differ from the first's.
# With a smaller share of the template's resolution, a face is limited by its few pixels. A second
# view, which averages out errors of alignment, then gains almost nothing.
MIN_RESOLUTION = 0.6
CLEAR_CONFIDENCE = 0.92  # Most faces that are frontal, uncovered and well lit reach this.

# Sharpness is the ratio of a face's curvatures under these two blurs, in template pixels. It is
# about 3.5 for a sharp face, and 2 for one that is 14 pixels wide.
FINE_BLUR, COARSE_BLUR = 2, 5
WIPED_OUT, SHARP_ENOUGH = 1.3, 1.9
LOWEST_WEIGHT = 0.25


def view_key(face: FaceSample, alignment: Alignment) -> bytes:
    """Return a key that is equal for alignments that give this face the same views.

    Only the views of a ready-made crop depend on the alignment.
    """
    return alignment.relative_landmarks.tobytes() if alignment.takes_whole(face) else b""


def embed_views(face: FaceSample, alignment: Alignment, embedder: Embedder) -> Array:
    """Return the embeddings of a face's views, as views x the network's width.

    A good-quality face in a photo gets one view. A poor one also gets a mirrored, wider view unless
    it is small, and its embeddings are scaled down if it is blurred. A ready-made crop is aligned
    by the gallery's landmarks, and also by its own if they are confident. The result depends on
    nothing but the arguments, so a stored face embeds as a fresh one does.
    """

    def aligned(landmarks: Array) -> Array:
        return brightened_face(embedder.align_face(face.pixels, landmarks))

    if face.landmarks is None or (alignment.takes_whole(face) and not alignment.misses(face)):
        # The gallery's landmarks serve a crop that is too dark for the detector. The crop's own
        # landmarks follow its pose.
        landmarks = [alignment.landmarks(face.size)]
        if face.landmarks is not None and face.confidence >= SURE:
            landmarks.append(face.landmarks)
        return embedder.embed([aligned(each) for each in landmarks])
    views = embedder.embed([aligned(face.landmarks)])
    # The length of an embedding tells a face's quality only where the profile says that it does.
    doubtful_length = embedder.profile.doubtful_length
    if doubtful_length and np.linalg.norm(views) >= doubtful_length:
        return views
    weight = sharpness_weight(face.pixels, face.landmarks)
    is_doubtful = doubtful_length or weight < 1 or face.confidence < CLEAR_CONFIDENCE
    if is_doubtful and scale_of(similarity(TEMPLATE, face.landmarks)) >= MIN_RESOLUTION:
        centre = face.landmarks.mean(axis=0)
        mirrored = cv2.flip(aligned(centre + WIDER * (face.landmarks - centre)), 1)
        views = np.concatenate([views, embedder.embed([mirrored])])
    return views * weight


def sharpness_weight(pixels: Array, landmarks: Array) -> float:
    """Return 1 for a face with detail in every direction, down to 0.25 if blur has left none.

    A network gives all heavily blurred faces much the same embedding, and not a short one.
    """
    face = grey(align(pixels, landmarks, TEMPLATE, TEMPLATE_SIZE)).astype(np.float32)
    sharpness = (_curvatures(face, FINE_BLUR) / _curvatures(face, COARSE_BLUR)).min()
    return float(np.interp(sharpness, (WIPED_OUT, SHARP_ENOUGH), (LOWEST_WEIGHT, 1)))


def _curvatures(aligned: Array, blur: float) -> Array:
    """Return the mean second difference from brows to mouth: across, down and on each diagonal."""
    face = cv2.GaussianBlur(aligned, (0, 0), blur)[38:100, 30:82]
    neighbours = (
        face[1:-1, :-2] + face[1:-1, 2:],
        face[:-2, 1:-1] + face[2:, 1:-1],
        face[:-2, :-2] + face[2:, 2:],
        face[:-2, 2:] + face[2:, :-2],
    )
    return np.abs(np.array(neighbours) - 2 * face[1:-1, 1:-1]).mean(axis=(1, 2)) + 1e-6
