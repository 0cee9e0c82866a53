"""Choose the views of a face that the network sees. Its embedding is their mean."""

import cv2
import numpy as np

from ..arrays import Array
from .alignment import Alignment
from .embedder import Embedder
from .sample import SURE, FaceSample


def view_key(face: FaceSample, alignment: Alignment) -> bytes:
    """Equal for alignments that give this face the same views. Only a crop's depend on it."""
    return alignment.relative_landmarks.tobytes() if alignment.takes_whole(face) else b""


def embed_views(face: FaceSample, alignment: Alignment, embedder: Embedder) -> Array:
    """Views x the network's width. A clear face in a photo gets one view."""
    if face.landmarks is None or alignment.takes_whole(face):
        # The gallery's landmarks serve a crop too dark for a detector; its own follow a pose.
        landmarks = [alignment.landmarks(face.size)]
        if face.landmarks is not None and face.confidence >= SURE:
            landmarks.append(face.landmarks)
        return embedder.embed([embedder.portrait(face.pixels, each) for each in landmarks])
    portrait = embedder.portrait(face.pixels, face.landmarks)
    first = embedder.embed([portrait])
    if np.linalg.norm(first) >= embedder.profile.doubtful_length:
        return first
    return np.concatenate([first, embedder.embed([cv2.flip(portrait, 1)])])
