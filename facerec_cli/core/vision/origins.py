"""Identify a face by its picture and its box, so that it is known in any copy of the picture.

A picture is known by the hash of its pixels, which survives a move and an edit of the metadata.
The hash of its file serves too, in case another decoder gives slightly different pixels.
"""

import hashlib
import math
import re
import struct
from io import BytesIO
from typing import NamedTuple

import numpy as np
lazy from PIL import Image

from ..arrays import Array, Size
from ..inputs.images import Box, overlap
from ..inputs.rasters import Turn

SAME_FACE = 0.4  # the least intersection over union of two boxes around one face

PICTURE_FIELDS = struct.Struct("<32s16s2I3?xId")
BOX_FIELDS = struct.Struct("<4i")
CROP_COMMENT = b"facerec origin "
CROP_PATTERN = re.compile(
    CROP_COMMENT + b"([0-9a-f]{%d})" % (2 * (PICTURE_FIELDS.size + BOX_FIELDS.size))
)
CROP_HEADER_BYTES = 2**17  # how far into a file that comment is looked for


class PictureId(NamedTuple):
    """One page of an image file, or one frame of a video."""

    file_hash: bytes  # the SHA-256 of the file; empty for a video
    pixel_hash: bytes  # empty in a migrated model, until the photo has been read again
    size: Size  # upright
    turn: Turn = Turn()  # from the stored pixels to the upright picture
    page: int = 1
    time: float | None = None  # of a frame, in seconds

    @property
    def key(self) -> bytes:
        """Return the hash that is equal for all copies of this picture."""
        return self.pixel_hash or self.file_hash

    def to_bytes(self) -> bytes:
        time = math.nan if self.time is None else self.time
        return PICTURE_FIELDS.pack(*self[:2], *self.size, *self.turn, self.page, time)

    @classmethod
    def from_bytes(cls, content: bytes) -> PictureId:
        file_hash, pixel_hash, height, width, *turn, page, time = PICTURE_FIELDS.unpack_from(
            content
        )
        return cls(
            file_hash if any(file_hash) else b"",
            pixel_hash if any(pixel_hash) else b"",
            Size(height, width),
            Turn(*turn),
            page,
            None if math.isnan(time) else time,
        )


class Origin(NamedTuple):
    """The picture that a face is in, and its box in the upright pixels of that picture."""

    picture: PictureId
    box: Box

    @property
    def id(self) -> str:
        """Return a hash of the picture and the box, which is the same in every copy of it."""
        place = BOX_FIELDS.pack(*map(round, self._stored_box()))
        return hashlib.sha256(self.picture.key + place).hexdigest()[:32]

    @property
    def fills_picture(self) -> bool:
        """Tell whether the box is the whole picture, as that of a ready-made crop is."""
        return self.box == (0, 0, *self.picture.size[::-1])

    def box_in(self, picture: PictureId) -> Box | None:
        """Return this face's box in `picture`, or None if that is a different picture."""
        own = self.picture
        if own.file_hash and (own.file_hash, own.page) == (picture.file_hash, picture.page):
            return self.box
        if not own.pixel_hash or own.pixel_hash != picture.pixel_hash:
            return None
        x, y, width, height = self._stored_box()
        transposed = (y, x, height, width) if picture.turn.transpose else (x, y, width, height)
        return _flipped(transposed, picture)

    def overlap(self, other: Origin) -> float:
        """Return the intersection over union of two faces' boxes, or 0 in different pictures.

        If either box is the whole picture, the result is at least `SAME_FACE`.
        """
        if (box := self.box_in(other.picture)) is None:
            return 0.0
        # A crop's face is the whole picture to one gallery, and a box inside it to another.
        least = SAME_FACE if self.fills_picture or other.fills_picture else 0.0
        return max(least, overlap(box, other.box))

    def is_same_face(self, other: Origin) -> bool:
        """Tell whether both are in the same picture, with boxes that overlap by `SAME_FACE`."""
        return self.overlap(other) >= SAME_FACE

    def _stored_box(self) -> Box:
        """Return the box in the pixels as the file stores them, before any orientation."""
        x, y, width, height = _flipped(self.box, self.picture)
        return (y, x, height, width) if self.picture.turn.transpose else (x, y, width, height)

    def to_bytes(self) -> bytes:
        return self.picture.to_bytes() + BOX_FIELDS.pack(*map(round, self.box))

    @classmethod
    def from_bytes(cls, content: bytes) -> Origin:
        box = BOX_FIELDS.unpack_from(content, PICTURE_FIELDS.size)
        return cls(PictureId.from_bytes(content), box)

    @staticmethod
    def hashes_in(content: bytes) -> list[bytes]:
        """Return the file hash and pixel hash in a serialised origin, without any that is empty."""
        return [found for found in (content[:32], content[32:48]) if any(found)]


def _flipped(box: Box, picture: PictureId) -> Box:
    """Mirror a box in each direction in which the picture's orientation mirrors its pixels."""
    x, y, width, height = box
    if picture.turn.flip_across:
        x = picture.size.width - x - width
    if picture.turn.flip_down:
        y = picture.size.height - y - height
    return x, y, width, height


def encode_crop(pixels: Array, origin: Origin) -> bytes:
    """Write a face as a JPEG whose comment says which face of which picture it shows."""
    comment, jpeg = CROP_COMMENT + origin.to_bytes().hex().encode(), BytesIO()
    Image.fromarray(np.ascontiguousarray(pixels)).save(jpeg, "JPEG", quality=95, comment=comment)
    return jpeg.getvalue()


def crop_origin(content: bytes) -> Origin | None:
    """Return the origin that `encode_crop` wrote into a file, or None for any other file."""
    found = CROP_PATTERN.search(content, endpos=CROP_HEADER_BYTES)
    return Origin.from_bytes(bytes.fromhex(found[1].decode())) if found else None
