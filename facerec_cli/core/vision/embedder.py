"""SFace: from a face to 128 numbers."""

import time

import cv2
import numpy as np

from ..arrays import Array
from ..inputs.images import rgb
from ..parallel.threads import InstancePool
from . import weights
from .alignment import Alignment
from .sample import SURE, TEMPLATE, TEMPLATE_SIZE, FaceSample, align

DOUBTFUL_LENGTH = 10.5  # a shorter embedding is worth a second pass, on the mirrored face


def _make_sface() -> cv2.dnn.Net:
    return cv2.dnn.readNetFromONNX(np.frombuffer(weights.load(weights.SFACE), np.uint8))


networks = InstancePool(_make_sface)


def forward(portrait: Array) -> Array:
    with networks.borrow() as network:
        network.setInput(cv2.dnn.blobFromImage(rgb(portrait)), "data")
        return network.forward()[0].copy()


def embed(face: FaceSample, alignment: Alignment) -> Array:
    """The mean over one or two views. Its length falls as the face gets harder to read."""
    key = view_key(face, alignment)
    if key not in face.embeddings:
        start = time.thread_time()
        face.embeddings[key] = np.mean(_views(face, alignment), axis=0)
        face.network_seconds = time.thread_time() - start
    return face.embeddings[key]


def view_key(face: FaceSample, alignment: Alignment) -> bytes:
    """Only a crop's embedding depends on the frame."""
    return alignment.relative_landmarks.tobytes() if alignment.takes_whole(face) else b""


def _views(face: FaceSample, alignment: Alignment) -> list[Array]:
    def portrait(landmarks: Array) -> Array:
        return align(face.pixels, landmarks, TEMPLATE, TEMPLATE_SIZE)

    if face.landmarks is None or alignment.takes_whole(face):
        # The frame's landmarks serve a crop that is too dark for a detector; its own follow a pose.
        views = [forward(portrait(alignment.landmarks(face.size)))]
        if face.landmarks is not None and face.confidence >= SURE:
            views.append(forward(portrait(face.landmarks)))
        return views
    aligned = portrait(face.landmarks)
    first = forward(aligned)
    if np.linalg.norm(first) >= DOUBTFUL_LENGTH:
        return [first]
    return [first, forward(cv2.flip(aligned, 1))]
