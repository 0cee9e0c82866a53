"""The face samples of one file as bytes, for the index.

A search reads a hundred thousand of these, so each is fixed records with no header to parse.
"""

import struct
from collections.abc import Callable
from functools import partial

import numpy as np

from ..arrays import Array, Size
from ..vision.sample import Extracted, FaceSample

PAGE = struct.Struct("<3Id")  # height, width, faces; time, or NaN
# The box; height and width; confidence and prominence; whole, declared crop and has landmarks;
# then the lengths of the embedding and the view key, which follow the landmarks.
FACE = struct.Struct("<4i2I2d3?xIH2x")
LANDMARKS, EMBEDDING = np.dtype("<f8"), np.dtype("<f4")
LANDMARK_BYTES = 10 * LANDMARKS.itemsize


def encode_page(page: Extracted) -> bytes:
    """All but the pixels. The scan of a file is its pages, one after another."""
    parts = [PAGE.pack(*page.size, len(page.faces), np.nan if page.time is None else page.time)]
    for face in page.faces:
        seen = face.landmarks is not None
        embedding = np.asarray(() if face.embedding is None else face.embedding, EMBEDDING)
        traits = face.confidence, face.prominence, face.whole, face.declared_crop, seen
        parts.append(FACE.pack(*face.box, *face.size, *traits, len(embedding), len(face.view_key)))
        if seen:
            parts.append(np.array([face.landmarks, face.image_landmarks], LANDMARKS).tobytes())
        parts += [embedding.tobytes(), face.view_key]
    return b"".join(parts)


def decode(scan: bytes, pixels_of: Callable[[int], Array]) -> list[Extracted]:
    """`pixels_of` gives a face's pixels, when they are wanted, by its place in the whole file."""
    pages, at, place = [], 0, 0
    while at < len(scan):
        page_height, page_width, count, time = PAGE.unpack_from(scan, at)
        at += PAGE.size
        faces = []
        for _ in range(count):
            fields = FACE.unpack_from(scan, at)
            confidence, prominence, whole, declared_crop, seen, width, key_length = fields[6:]
            at += FACE.size
            landmarks = image_landmarks = embedding = None
            if seen:
                landmarks = np.ndarray((5, 2), LANDMARKS, scan, at)
                image_landmarks = np.ndarray((5, 2), LANDMARKS, scan, at + LANDMARK_BYTES)
                at += 2 * LANDMARK_BYTES
            if width:
                embedding = np.ndarray(width, EMBEDDING, scan, at)
                at += width * EMBEDDING.itemsize
            faces.append(
                FaceSample(
                    partial(pixels_of, place),
                    Size(fields[4], fields[5]),
                    landmarks,
                    fields[:4],
                    confidence,
                    whole,
                    declared_crop,
                    prominence,
                    embedding=embedding,
                    view_key=scan[at : at + key_length],
                    image_landmarks=image_landmarks,
                )
            )
            at, place = at + key_length, place + 1
        pages.append(
            Extracted(Size(page_height, page_width), faces, time if time == time else None)
        )
    return pages
