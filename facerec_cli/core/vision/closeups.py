"""Run YuNet again on close-ups of candidate boxes: enlarged, rotated or mirrored, in batches."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..inputs.images import Picture, grey, rgb
from .detectors import BOX, run_yunet, sides_of
from .lighting import brightened_face
lazy from ..opencv import cv2

BATCH = 16  # More inputs in one pass would no longer fit in the processor's cache.
MIRROR_ORDER = [1, 0, 2, 4, 3]  # The order of the landmarks in a face's mirror image.


class Style(NamedTuple):
    """How a close-up shows its face."""

    face_side: int  # In pixels.
    input_side: int = 96
    grid: int = 1  # Grid x grid close-ups share one input.
    mirror: bool = False
    grey: bool = False


PLAIN = Style(70)
# The errors in the landmarks of a mirror image are the least like those of the scan.
MIRRORED = Style(70, mirror=True)
# More of the head helps with profiles. Without colour, copper and wood stop passing for skin.
CONTEXT = Style(80, input_side=160, mirror=True, grey=True)
# These cost a half, a quarter and a ninth as much. They can compare rolls, but not place landmarks.
LARGE_TILED = Style(47, input_side=128, grid=2)
TILED, SMALL_TILED = Style(35, grid=2), Style(24, grid=3)


class CloseUps:
    """The surroundings of some boxes, cropped from their picture once for all their close-ups."""

    def __init__(self, picture: Picture, boxes: Array) -> None:
        self._patches: list[Array] = []
        self._corners, self._scales = np.empty((2, len(boxes), 2))
        centres = boxes["centre"][:, None].view(float)
        for index, side in enumerate(sides_of(boxes).tolist()):
            scale = PLAIN.face_side / side  # Warping aliases, so reduce large faces first.
            scale = min(1.0 if scale > 0.6 else scale, picture.decoded_scale)
            pixels, self._corners[index], self._scales[index] = picture.around(
                centres[index], 1.15 * side, scale
            )
            self._patches.append(rgb(brightened_face(pixels)))

    def detect(self, indexes: Array, targets: Array, rolls: Array, style: Style) -> Array:
        """Detect each target again, with the picture rotated so that a given roll is upright.

        `indexes` says in whose surroundings each of the `targets` lies. `rolls` has a row of
        angles in degrees for each, and the result has a box in the picture's pixels for each
        angle. Where YuNet sees no face, that is the target with a confidence of 0.
        """
        face_side, input_side, grid, mirror, _ = style
        tile = input_side // grid
        indexes, results = np.repeat(indexes, rolls.shape[1]), np.repeat(targets, rolls.shape[1])
        results["confidence"] = 0
        if not len(results):
            return results.reshape(rolls.shape)
        # The point z of a close-up, counted from its middle, shows the point centre + step * z.
        centres = results["centre"].copy()
        steps = sides_of(results) / face_side * np.exp(1j * np.radians(rolls.ravel()))
        tiles = self._warp(indexes, centres, steps, tile, mirror)
        inputs = (
            tiles.reshape(-1, grid, grid, tile, tile, 3).swapaxes(2, 3).reshape(-1, input_side, 3)
        )
        inputs = rgb(grey(inputs)) if style.grey else inputs
        boxes, sheets = _run_in_batches(inputs.reshape(-1, input_side, input_side, 3))

        columns, rows = np.clip(boxes["centre"][:, None].view(float) // tile, 0, grid - 1).T
        middles = (columns + 1j * rows) * tile + (tile - 1) / 2 * (1 + 1j)
        owners = ((sheets * grid + rows) * grid + columns).astype(int)
        on_target = np.flatnonzero(
            (abs(boxes["centre"] - middles) < 0.41 * face_side)
            & (sides_of(boxes) > 0.46 * face_side)
        )
        on_target = on_target[np.argsort(-boxes["confidence"][on_target], kind="stable")]
        owners, firsts = np.unique(owners[on_target], return_index=True)
        best, middles, steps = boxes[on_target[firsts]], middles[on_target[firsts]], steps[owners]

        points = np.column_stack([best["centre"], best["landmarks"]]) - middles[:, None]
        points = centres[owners, None] + steps[:, None] * (-points.conj() if mirror else points)
        best["centre"] = points[:, 0]
        best["landmarks"] = points[:, 1:][:, MIRROR_ORDER] if mirror else points[:, 1:]
        # A box stays parallel to the picture's edges: it bounds the face's rotated ellipse.
        best["width"], best["height"] = (
            np.hypot(steps.real * best["width"], steps.imag * best["height"]),
            np.hypot(steps.imag * best["width"], steps.real * best["height"]),
        )
        results[owners] = best
        return results.reshape(rolls.shape)

    def _warp(self, indexes: Array, centres: Array, steps: Array, side: int, mirror: bool) -> Array:
        """Return one close-up of side x side RGB pixels for each of the `centres`."""
        across, down = -steps if mirror else steps, 1j * steps
        origins = centres - (side - 1) / 2 * (across + down)
        to_patch = np.stack([each[:, None].view(float) for each in (across, down, origins)], axis=2)
        to_patch[..., 2] += 0.5 - self._corners[indexes]
        to_patch *= self._scales[indexes, :, None]
        to_patch[..., 2] -= 0.5
        tiles = np.empty((len(indexes), side, side, 3), np.uint8)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        for index, matrix, tile in zip(indexes.tolist(), to_patch, tiles, strict=True):
            cv2.warpAffine(self._patches[index], matrix, (side, side), tile, flags)
        return tiles


def _run_in_batches(inputs: Array) -> tuple[Array, Array]:
    """Run YuNet on `BATCH` inputs at a time. Return all boxes, and each one's input index."""
    starts = range(0, len(inputs), BATCH)
    found = [run_yunet(inputs[start : start + BATCH], 0.05) for start in starts]
    indexes = [indexes + start for start, (_, indexes) in zip(starts, found, strict=True)]
    return np.concatenate([boxes for boxes, _ in found], dtype=BOX), np.concatenate(indexes)
