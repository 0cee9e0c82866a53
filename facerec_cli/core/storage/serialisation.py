"""A gallery face as plain arrays, from which any method can be fitted without the photo."""

from typing import cast

import cv2
import numpy as np

from ..arrays import Array, Arrays
from ..inputs.images import Box
from ..vision.alignment import Alignment
from ..vision.embedder import embed, view_key
from ..vision.sample import FaceSample


def encode(pixels: Array, suffix: str) -> Array:
    quality = [cv2.IMWRITE_JPEG_QUALITY, 95] if suffix == ".jpg" else []
    return cv2.imencode(suffix, _swap_red_and_blue(pixels), quality)[1]


def to_arrays(face: FaceSample) -> Arrays:
    return {
        # A cut comes from a photo that was compressed before; a crop is data that must stay exact.
        "image": encode(face.pixels, ".png" if face.whole else ".jpg"),
        "landmarks": np.zeros((0, 2)) if face.landmarks is None else face.landmarks,
        "box": np.array(face.box),
        "traits": np.array([face.confidence, face.whole, face.declared_crop, face.prominence]),
    }


def embedding_arrays(face: FaceSample, alignment: Alignment) -> Arrays:
    """Kept with the face, since it costs more than all else together."""
    view = np.frombuffer(view_key(face, alignment), float)
    return {"embedding": embed(face, alignment), "embedded_in": view}


def from_arrays(arrays: Arrays) -> FaceSample:
    pixels = cast(Array, cv2.imdecode(arrays["image"], cv2.IMREAD_UNCHANGED))
    confidence, whole, declared_crop, prominence = arrays["traits"].tolist()
    return FaceSample(
        _swap_red_and_blue(pixels),
        arrays["landmarks"] if len(arrays["landmarks"]) else None,
        cast(Box, tuple(arrays["box"].tolist())),
        confidence,
        bool(whole),
        bool(declared_crop),
        prominence,
        {arrays["embedded_in"].tobytes(): arrays["embedding"]} if "embedding" in arrays else {},
    )


def _swap_red_and_blue(pixels: Array) -> Array:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
