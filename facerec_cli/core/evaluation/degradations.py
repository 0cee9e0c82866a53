"""Damage probes on purpose, with covers, noise, darkness, low resolution or blur."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ..arrays import Array, Size
from ..errors import FacerecError
from ..inputs.images import Box, Picture, resize
lazy from ..opencv import cv2

LARGEST_SIDE = 2000  # a larger photo is reduced first


def _cover_with_block(face: Array, share: float, rng: Generator) -> None:
    """Cover a share of the face with a square that has detail at every scale, as a photo has."""
    height, width = face.shape[:2]
    side = min(height, width, round(math.sqrt(share * height * width)))
    if side:
        layers = [rng.normal(size=(n, n)).astype(np.float32) / n**0.4 for n in (3, 6, 12, 24, 48)]
        scene = np.sum([resize(layer, Size(side, side)) for layer in layers], axis=0)
        top, left = rng.integers(height - side + 1), rng.integers(width - side + 1)
        patch = np.clip(rng.uniform(80, 160) + 60 * scene, 0, 255)
        face[top : top + side, left : left + side] = patch[..., None] if face.ndim == 3 else patch


def _add_noise(face: Array, share: float, rng: Generator) -> None:
    """Give a share of the pixels random values."""
    hit = rng.random(face.shape[:2]) < share
    face[hit] = rng.integers(256, size=face[hit].shape)


def _draw_scarf(face: Array, share: float, rng: Generator) -> None:
    """Cover a share of the face's height with a dark band at the bottom."""
    face[round((1 - share) * len(face)) :] = rng.integers(40)


def _draw_sunglasses(face: Array, share: float, rng: Generator) -> None:
    """Cover a share of the face's height with a dark band over the eyes."""
    top = round(0.33 * (1 - share) * len(face))
    face[top : top + round(share * len(face))] = rng.integers(40)


def _darken(face: Array, share: float, rng: Generator) -> None:
    """Take away a share of the light, and add sensor noise."""
    face[:] = np.clip(face * (1 - share) + rng.normal(0.5, 1.5 * share, face.shape), 0, 255)


DAMAGE_BY_SHARE: dict[str, Callable[[Array, float, Generator], None]] = {
    "block": _cover_with_block,
    "noise": _add_noise,
    "scarf": _draw_scarf,
    "sunglasses": _draw_sunglasses,
    "dark": _darken,
}
KINDS = (*DAMAGE_BY_SHARE, "resolution", "blur")


@dataclass(frozen=True)
class Degradation:
    """One kind of damage, at one strength."""

    kind: str
    amount: float | Size

    def __str__(self) -> str:
        return f"{self.kind}:{self.amount if isinstance(self.amount, Size) else f'{self.amount:g}'}"

    @classmethod
    def parse(cls, text: str) -> list[Degradation]:
        """Parse `KIND:AMOUNT`, or a sweep of the form `KIND:AMOUNT,AMOUNT,...`."""
        kind, _, amounts = text.partition(":")
        if kind not in KINDS:
            raise FacerecError(f"there is no degradation '{kind}'; use {', '.join(KINDS)}")
        return [cls(kind, _parse_amount(kind, amount)) for amount in amounts.split(",")]

    def apply(self, picture: Picture, box: Box | None, seed: int) -> Picture:
        """Return a damaged copy of a picture. The same pixels and seed get the same damage.

        Covers and noise go on the face in `box`. Blur, darkness and resolution affect everything.
        """
        scale = min(1.0, LARGEST_SIDE / max(picture.size))
        pixels = picture.view(scale).copy()
        x, y, width, height = (round(n * scale) for n in box or (0, 0, *picture.size[::-1]))
        face = pixels[y : y + max(1, height), x : x + max(1, width)]
        if isinstance(self.amount, Size):
            ratio = np.divide(self.amount, face.shape[:2])
            ratio = np.minimum(ratio if face.shape == pixels.shape else ratio[0], 1)
            size = np.maximum(np.round(ratio * np.array(pixels.shape[:2])), 1).astype(int)
            return Picture(resize(pixels, Size(*size.tolist())))
        if self.kind == "blur":
            sigma = self.amount * scale
            return Picture(cv2.GaussianBlur(pixels, (0, 0), sigma) if sigma else pixels)
        rng = np.random.default_rng([seed, zlib.crc32(pixels.data)])
        DAMAGE_BY_SHARE[self.kind](pixels if self.kind == "dark" else face, self.amount, rng)
        return Picture(pixels)


def _parse_amount(kind: str, text: str) -> float | Size:
    """Parse an amount, and check that it suits the kind."""
    try:
        if kind == "resolution":
            if min(size := Size.parse(text)) >= 1:
                return size
        elif 0 <= float(text) <= (100 if kind == "blur" else 1):
            return float(text)
    except ValueError:
        pass
    wanted = {
        "resolution": "height x width, as in resolution:12x10",
        "blur": "pixels from 0 to 100, as in blur:3",
    }.get(kind, f"a share from 0 to 1, as in {kind}:0.5")
    raise FacerecError(f"'{text}' is not an amount for {kind}; give {wanted}")
