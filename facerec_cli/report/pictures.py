"""Draw and write the pictures of `identify`: annotated copies and sheets of explanation."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path, PurePath

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..core.arrays import Array
from ..core.inputs.images import Picture
from ..core.scoring.decision import Record
from ..core.search.explain import PANELS, Explanation, Panel, explain
from .files import Folder, common_folder
from .text import printable
lazy from ..core.library.identify import Search
lazy from ..core.search.searcher import Answer

GREEN, AMBER, INK, FAINT = "#15803d", "#b45309", "#1f2937", "#6b7280"

MIN_SIDE = 240  # A crop is enlarged to make room for a legible name.
MAX_PIXELS = 25_000_000
CROWD = 10  # With more faces than this, a stranger's label is only their number.
SEARCH_STEPS = 40  # A label may move away from its face by this many times half its height.
FACE, LABEL = 1, 2  # what a pixel of an annotated copy is covered by

type Rectangle = tuple[int, int, int, int]  # left, top, right, bottom; the last two exclusive

# The layout of an explanation, in pixels
PANEL = 168, 200  # width and height
GAP, LINE, HEADING = 20, 24, 84
STEP = PANEL[0] + GAP  # from one panel to the next
WIDTH = GAP + PANELS * STEP
TINT = (200, 30, 30)
LABELLED = {"user": "you gave this face its name", "tag": "a tag in the photo names this face"}


class PictureWriter:
    """Writes the pictures of `--annotate` and `--explain`, in the subfolders of their inputs."""

    def __init__(
        self, search: Search, annotate_in: str | None, explain_in: str | None, probes: Iterable[str]
    ) -> None:
        self._search = search
        self._copies = Folder(annotate_in) if annotate_in else None
        self._sheets = Folder(explain_in) if explain_in else None
        paths = [os.path.abspath(probe) for probe in probes if probe != "-"]
        folders = (path if os.path.isdir(path) else os.path.dirname(path) for path in paths)
        self._root = Path(common_folder(folders) or os.getcwd())

    def write(self, answers: Iterable[Answer]) -> Iterator[Answer]:
        """Yield each answer once its pictures are written.

        For a live stream, the first record's `snapshot` is set to the path of the annotated copy.
        """
        for is_live, run in groupby(answers, lambda answer: answer.source.is_live):
            # Files are drawn in parallel. A stream's answer cannot wait for the next one.
            map_over = map if is_live else self._search.workers.map
            for answer, copy, sheets in map_over(self._draw, run):
                stem = self._stem_of(answer.records[0])
                if self._copies and copy:
                    path = self._copies.add(stem, ".jpg", copy)
                    answer.records[0].snapshot = str(path) if is_live else None
                for number, sheet in sheets.items():
                    assert self._sheets
                    self._sheets.add(stem.with_name(f"{stem.name}-face{number}"), ".png", sheet)
                yield answer

    def _draw(self, answer: Answer) -> tuple[Answer, bytes | None, dict[int, bytes]]:
        """Return an answer with its annotated copy as a JPEG, and each face's sheet as a PNG."""
        copy, sheets, search = None, {}, self._search
        if self._copies and (picture := answer.picture()):
            copy = encode(annotate(picture, answer.records), "JPEG")
        notes = answer.group_notes or [""] * len(answer.faces)
        faces = zip(answer.records, answer.faces, notes, strict=False) if self._sheets else ()
        for number, (record, face, note) in enumerate(faces, 1):
            if enrolled := search.enrolled_faces(record.person or record.candidates[0].person):
                why = explain(search.searcher, face, enrolled)
                sheets[number] = encode(draw_explanation(record, why, note), "PNG")
        return answer, copy, sheets

    def _stem_of(self, record: Record) -> PurePath:
        """Name a record's picture after its input, page and time, relative to the output folder."""
        root = self._root
        path = root / "stdin" if record.image == "-" else Path(os.path.abspath(record.image))
        stem = path.stem + (f"-page{record.page}" if record.page else "")
        stem += "" if record.time is None else f"-{record.time:g}s"
        base = root if path.parent.is_relative_to(root) else path.anchor
        return path.parent.relative_to(base) / stem


@cache
def font(size: int) -> ImageFont.FreeTypeFont:
    """Load matplotlib's DejaVu Sans, which covers accented Latin, Greek, Cyrillic and more."""
    package = find_spec("matplotlib")
    assert package and package.origin
    file = Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    return ImageFont.truetype(file, size)


def image_of(pixels: Array) -> Image.Image:
    """Make an RGB image from bare pixels, so that it carries none of a photo's metadata."""
    return Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8, copy=False)).convert("RGB")


def encode(image: Image.Image, kind: str, quality: int = 90) -> bytes:
    """Return the bytes of the image as a file of this format, such as "JPEG" or "PNG"."""
    buffer = io.BytesIO()
    image.save(buffer, kind, quality=quality, compress_level=3)
    return buffer.getvalue()


def annotate(picture: Picture, records: Sequence[Record]) -> Image.Image:
    """Draw each face's box, with a label that gives its number (`Record.face`) and its name."""
    height, width = picture.size
    scale = max(MIN_SIDE / max(height, width), min(1, (MAX_PIXELS / (height * width)) ** 0.5))
    image = image_of(picture.view(scale))
    draw, covered = ImageDraw.Draw(image), np.zeros(image.size[::-1], np.uint8)
    faces = []
    for record in sorted(records, key=lambda record: not record.person):  # Names get room first.
        if record.box:
            x, y, across, down = (round(number * scale) for number in record.box)
            box = (x, y, x + across, y + down)
            size = round(max(12, max(image.size) / 80, min(across / 7, max(image.size) / 25)))
            faces.append((record, box, size, GREEN if record.person else AMBER))
            _region(covered, box)[:] = FACE

    labels = []
    for record, box, size, colour in faces:
        draw.rectangle(box, outline=colour, width=max(2, size // 7))
        name = printable(record.person or ("unknown" if len(faces) <= CROWD else ""))
        text = f"{record.face or ''} {name}".strip()
        while size > 10 and font(size).getlength(text) + size > image.width:
            size -= 1
        extent = round(font(size).getlength(text) + 0.5 * size), round(1.4 * size)
        label = _position_label(box, extent, covered)
        # A line leads from the face's edge to a label that had to move away.
        end = np.clip(np.add(box[:2], box[2:]) / 2, label[:2], np.subtract(label[2:], 1))
        draw.line([*np.clip(end, box[:2], box[2:]).tolist(), *end.tolist()], colour, size // 6)
        labels.append((label, text, size, colour))
    for (left, top, right, bottom), text, size, colour in labels:
        draw.rectangle((left, top, right - 1, bottom - 1), fill=colour)
        draw.text(((left + right) / 2, (top + bottom) / 2), text, "white", font(size), anchor="mm")
    return image


def _position_label(box: Rectangle, extent: tuple[int, int], covered: Array) -> Rectangle:
    """Choose where a label of this width and height goes, and mark that in `covered`.

    It takes the nearest position that covers nothing, or else the nearest that covers no label.
    """
    fallback = None
    for label in _label_positions(box, extent, covered.shape):
        under = _region(covered, label).max(initial=0)
        if not under:
            break
        if under == FACE:
            fallback = fallback or label
    else:
        label = fallback or next(_label_positions(box, extent, covered.shape))
    left, top, right, bottom = label
    _region(covered, (left - 1, top - 1, right + 1, bottom + 1))[:] = LABEL
    return label


def _label_positions(
    box: Rectangle, extent: tuple[int, int], shape: tuple[int, ...]
) -> Iterator[Rectangle]:
    """Yield positions inside the image: below, above and beside the box, ever further from it."""
    (left, top, right, bottom), (width, height) = box, extent
    for gap in range(0, SEARCH_STEPS * height // 2, height // 2):
        above, below = top - height - gap, bottom + gap
        before, after = left - width - gap, right + gap
        nearest = [(x, y) for y in (below, above) for x in (left, right - width)]
        further = [(x, y) for y in (top, bottom - height, below, above) for x in (after, before)]
        for x, y in nearest + further:
            x, y = max(0, min(x, shape[1] - width)), max(0, min(y, shape[0] - height))
            yield x, y, x + width, y + height


def _region(pixels: Array, rectangle: Rectangle) -> Array:
    """Return a view of the pixels inside a rectangle, which may reach past the edges."""
    left, top, right, bottom = (max(0, edge) for edge in rectangle)
    return pixels[top:bottom, left:right]


def draw_explanation(record: Record, why: Explanation, group_note: str = "") -> Image.Image:
    """Draw the answer with its reason, then the pictures, then a row for each component."""
    reason = (
        record.reason or group_note or LABELLED.get(record.source or "", "") * bool(record.person)
    )
    top = HEADING + LINE * bool(reason)
    below = top + PANEL[1] + 2 * LINE + GAP
    rows = len(why.components) + bool(why.components)
    image = Image.new("RGB", (WIDTH, below + rows * LINE + GAP), "white")
    draw = ImageDraw.Draw(image)

    def write(
        x: float, y: float, text: str, size: int = 15, colour: str = INK, room: float = 0
    ) -> None:
        """Write one line, shortened to fit `room` or else the sheet."""
        text = printable(text)[:200]
        while len(text) > 2 and font(size).getlength(text) > (room or WIDTH - x - GAP):
            text = text[:-2] + "…"
        draw.text((x, y), text, colour, font(size))

    best = record.candidates[0].person
    title = record.person or f"unknown; the closest is {best}"
    values = ("score", record.score), ("threshold", record.threshold)
    scores = ", ".join(f"{name} {value:.2f}" for name, value in values if value is not None)
    write(GAP, 16, title, 24, GREEN if record.person else AMBER)
    write(GAP, 52, f"{record.method}: {scores}  ·  {Path(record.image).name}", colour=FAINT)
    write(GAP, 52 + LINE, reason[:1].upper() + reason[1:])

    gain = 255 / max(float(np.percentile(why.panels[0].pixels, 99.5)), 16)  # for a dark face
    for number, panel in enumerate(why.panels):
        left, picture = GAP + number * STEP, _draw_panel(panel, 1.0 if panel.note else gain)
        image.paste(picture, (left, top + PANEL[1] - picture.height))
        write(left, top + PANEL[1] + 6, panel.caption, room=STEP - 4)
        write(left, top + PANEL[1] + 4 + LINE, panel.note, 13, FAINT, room=PANEL[0])

    headings = ("component", "its best person", "what it adds to the score of this face by itself")
    for column, heading in enumerate(headings if why.components else ()):
        write(GAP + column * STEP, below, heading, 13, FAINT)
    for row, view in enumerate(why.components, 1):
        y, start = below + row * LINE, GAP + 2 * STEP + 64
        for column, cell in enumerate((view.component, view.best_person, f"{view.nats:+.1f}")):
            write(GAP + column * STEP, y, cell, room=PANEL[0])
        if view.remark:
            write(start, y + 2, view.remark, 13)
        else:
            colour = GREEN if view.best_person == best else AMBER
            draw.rectangle((start, y + 3, start + 16 * min(max(view.nats, 0), 30), y + 15), colour)
    return image


def _draw_panel(panel: Panel, gain: float) -> Image.Image:
    """Brighten a panel by `gain`, fit it into its frame, and tint what is marked."""
    picture = image_of(gain * panel.pixels)
    zoom = min(PANEL[0] / picture.width, PANEL[1] / picture.height)
    size = round(zoom * picture.width), round(zoom * picture.height)
    picture = picture.resize(size, Image.Resampling.BICUBIC)
    if panel.marked is not None:
        mask = image_of(150 * panel.marked).convert("L").resize(size, Image.Resampling.NEAREST)
        picture.paste(TINT, mask=mask)
    return picture
