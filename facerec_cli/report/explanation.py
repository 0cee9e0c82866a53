"""Draw an explanation as one sheet."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ..core.scoring.decision import Record
from ..core.tasks.explain import Explanation
from .drawing import AMBER, FAINT, GREEN, INK, font, image_of
from .text import printable

PANEL, GAP, LINE = (168, 200), 20, 24
CAPTIONS = ("probe", "reconstruction", "residual", "set aside as covered", "nearest photo")
COMPONENT_COLUMNS = (0, 188, 376, 752)  # left edges


def sheet(record: Record, why: Explanation) -> Image.Image:
    width, top = GAP + len(CAPTIONS) * (PANEL[0] + GAP), 84
    below = top + PANEL[1] + 2 * LINE + GAP
    image = Image.new(
        "RGB", (width, below + (len(why.components) + bool(why.components)) * LINE + GAP), "white"
    )
    draw = ImageDraw.Draw(image)

    def write(
        x: float, y: float, text: str, size: int = 15, colour: str = INK, room: float = 0
    ) -> None:
        text = printable(text)[:200]
        while len(text) > 2 and font(size).getlength(text) > (room or width - x - GAP):
            text = text[:-2] + "…"
        draw.text((x, y), text, colour, font(size))

    best = record.candidates[0].person
    title = record.person or f"unknown; the closest is {best}"
    write(GAP, 16, title, 24, GREEN if record.person else AMBER)
    bar = "" if record.threshold is None else f", threshold {record.threshold:.2f}"
    write(
        GAP,
        52,
        f"{record.method}: score {record.score:.2f}{bar}  ·  {Path(record.image).name}",
        colour=FAINT,
    )

    for number, (caption, panel) in enumerate(zip(CAPTIONS, _panels(why), strict=True)):
        left = GAP + number * (PANEL[0] + GAP)
        zoom = min(PANEL[0] / panel.width, PANEL[1] / panel.height)
        size = round(zoom * panel.width), round(zoom * panel.height)
        image.paste(panel.resize(size, Image.Resampling.BICUBIC), (left, top + PANEL[1] - size[1]))
        write(left, top + PANEL[1] + 6, caption)
    write(left, top + PANEL[1] + 4 + LINE, Path(why.nearest_path).name, 13, FAINT)

    if why.components:
        headings = (
            "component",
            "its best person",
            f"deviations above the others for {best}",
            "weight",
        )
        for left, heading in zip(COMPONENT_COLUMNS, headings, strict=True):
            write(GAP + left, below, heading, 13, FAINT, room=360)
    for row, view in enumerate(why.components, 1):
        y = below + row * LINE
        cells = (
            view.component,
            view.best_person,
            f"{view.z_score:+.1f}",
            f"{view.weight:.0%}",
        )
        for left, cell in zip(COMPONENT_COLUMNS, cells, strict=True):
            write(GAP + left, y, cell, room=PANEL[0])
        start, length = GAP + COMPONENT_COLUMNS[2] + 56, 20 * min(max(view.z_score, 0), 15)
        draw.rectangle(
            (start, y + 3, start + length, y + 15), GREEN if view.best_person == best else AMBER
        )
    return image


def _panels(why: Explanation) -> list[Image.Image]:
    gain = 255 / max(float(np.percentile(why.probe, 99.5)), 16)  # a dark face must be visible too
    probe, rebuilt = gain * why.probe, gain * why.reconstruction
    tinted = np.where(
        why.covered[..., None], 0.45 * probe[..., None] + (140, 20, 20), probe[..., None]
    )
    return [image_of(x) for x in (probe, rebuilt, 2 * np.abs(probe - rebuilt), tinted, why.nearest)]
