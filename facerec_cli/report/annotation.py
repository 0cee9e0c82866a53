"""A copy of an image, with a box and a name on each face."""

from collections.abc import Sequence

from PIL import Image, ImageDraw

from ..core.inputs.images import Picture
from ..core.scoring.decision import Record
from .drawing import AMBER, GREEN, font, image_of
from .text import printable

SMALLEST_SIDE = 240  # a crop is enlarged to make room for a legible name
MOST_PIXELS = 25_000_000


def annotated(picture: Picture, records: Sequence[Record]) -> Image.Image:
    height, width = picture.size
    scale = max(SMALLEST_SIDE / max(height, width), min(1, (MOST_PIXELS / (height * width)) ** 0.5))
    image = image_of(picture.view(scale))
    draw = ImageDraw.Draw(image)
    for record in reversed(records):  # the main face ends on top
        if record.box is None:
            continue
        x, y, across, down = (round(number * scale) for number in record.box)
        colour = GREEN if record.person else AMBER
        size = round(max(14, max(image.size) / 70, min(across / 7, max(image.size) / 25)))
        draw.rectangle((x, y, x + across, y + down), outline=colour, width=max(2, size // 7))

        label = printable(record.person or "unknown")
        while size > 10 and font(size).getlength(label) + size > image.width:
            size -= 1
        length, tall = font(size).getlength(label) + 0.7 * size, 1.5 * size
        left, top = max(0, min(x, image.width - length)), min(y + down, image.height - tall)
        draw.rectangle((left, top, left + length, top + tall), fill=colour)
        draw.text((left + 0.35 * size, top + tall / 2), label, "white", font(size), anchor="lm")
    return image
