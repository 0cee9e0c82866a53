"""Read and edit face regions: those of the Metadata Working Group (MWG), Microsoft's and Picasa's.

A box is x, y, width and height as fractions of the image. The standard gives it in the image as it
is stored, before any orientation is applied.
"""

import math
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ...arrays import Size
from ...errors import UnreadableError
from ..images import Box, overlap
from ..rasters import Turn
from .keywords import as_level
from .packet import (
    MAX_BYTES,
    NOT_IN_XML,
    Node,
    Packet,
    add_field,
    add_item,
    errors_about,
    field,
    items,
    remove,
    tag_of,
    text,
)

MWG, MICROSOFT = "mwg-rs:Regions", "MP:RegionInfo"
MAX_REGIONS = 1000
SAME_PLACE = 0.5  # the overlap from which two regions are taken to mark one face

PICASA_FILES = (".picasa.ini", "Picasa.ini", "picasa.ini")
PICASA_FACE = re.compile(r"rect64\(([0-9a-f]{1,16})\),([0-9a-f]{1,16})", re.IGNORECASE)
PICASA_SETTING = re.compile(r"[\w .-]+=")

type Sections = dict[str, list[str]]


class Region(NamedTuple):
    """A name that somebody gave to a part of a photo."""

    name: str
    box: Box | None  # None if its area is not a rectangle inside the image
    applied_to: Size | None = None  # the size of the image in which it was drawn, if that is stated
    description: str = ""


def listed_regions(packet: Packet) -> list[tuple[Node, Region]]:
    """List the named faces in the MWG list and in Microsoft's, each with its XML element."""
    size = _applied_size(packet)
    mwg, microsoft = _mwg_items(packet), _microsoft_items(packet)
    if max(len(mwg), len(microsoft)) > MAX_REGIONS:
        raise UnreadableError(f"has over {MAX_REGIONS:,} regions")
    found = []
    for node in mwg:
        name, area = _name(node, "mwg-rs:Name"), field(node, "mwg-rs:Area")
        if name and text(node, "mwg-rs:Type").lower() in ("face", ""):
            box = parse_box([text(area, f"stArea:{letter}") for letter in "xywh"], centred=True)
            found.append((node, Region(name, box, size, text(node, "mwg-rs:Description"))))
    for node in microsoft:
        name, rectangle = _name(node, "MPReg:PersonDisplayName"), text(node, "MPReg:Rectangle")
        if name and rectangle:
            found.append((node, Region(name, parse_box(rectangle.split(",")), size)))
    return found


def named_regions(packet: Packet) -> list[Region]:
    """List the named faces: MWG's, and those of Microsoft's that repeat none of them."""
    mwg, listed = set(_mwg_items(packet)), listed_regions(packet)
    return fill_gaps(
        [region for node, region in listed if node in mwg],
        [region for node, region in listed if node not in mwg],
    )


def fill_gaps(first: Sequence[Region], second: Iterable[Region]) -> list[Region]:
    """Return `first`, and those of `second` that share neither name nor face with any of it."""
    names = {as_level(region.name) for region in first}
    free = [region for region in second if as_level(region.name) not in names]
    return [*first, *(a for a in free if not any(same_place(a.box, b.box) for b in first))]


def _mwg_items(packet: Packet) -> list[Node]:
    return items(field(packet.get(MWG), "mwg-rs:RegionList"))


def _microsoft_items(packet: Packet) -> list[Node]:
    return items(field(packet.get(MICROSOFT), "MPRI:Regions"))


def _name(node: Node, name: str) -> str:
    """Return a field that holds a person's name, with its accents composed."""
    return unicodedata.normalize("NFC", text(node, name))


def _applied_size(packet: Packet) -> Size | None:
    """Return the size of the image in which the regions were drawn, if the packet states it."""
    dimensions = field(packet.get(MWG), "mwg-rs:AppliedToDimensions")
    try:
        height, width = (round(float(text(dimensions, f"stDim:{side}"))) for side in "hw")
    except ValueError, OverflowError:
        return None
    return Size(height, width) if 0 < height < 2**31 and 0 < width < 2**31 else None


def forget_applied_size(packet: Packet) -> None:
    """Remove the stated size, so that the next region that is added states its own."""
    if (dimensions := field(packet.get(MWG), "mwg-rs:AppliedToDimensions")) is not None:
        remove(dimensions)


def parse_box(numbers: Sequence[str], centred: bool = False) -> Box | None:
    """Parse x, y, width and height. With `centred`, x and y are those of the centre.

    Returns None unless the box has an area and its centre is inside the image.
    """
    try:
        x, y, width, height = map(float, numbers)
    except ValueError:
        return None
    if centred:
        x, y = x - width / 2, y - height / 2
    inside = 0 <= x + width / 2 <= 1 and 0 <= y + height / 2 <= 1
    return (x, y, width, height) if inside and 1e-5 < width <= 2 and 1e-5 < height <= 2 else None


def add_region(packet: Packet, region: Region) -> None:
    """Add a face to the MWG list. Its `applied_to` is used only if the list states no size."""
    assert region.box
    regions = packet.make(MWG, "stArea", "stDim")
    if region.applied_to and field(regions, "mwg-rs:AppliedToDimensions") is None:
        height, width = map(str, region.applied_to)  # immich reads no list without them
        dimensions = add_field(regions, "mwg-rs:AppliedToDimensions")
        _add_fields(dimensions, "stDim", w=width, h=height, unit="pixel")
    if (listed := field(regions, "mwg-rs:RegionList")) is None:
        listed = add_field(regions, "mwg-rs:RegionList")
    nameless = next((item for item in items(listed) if not text(item, "mwg-rs:Name")), None)
    node = add_item(listed)
    if nameless is not None:  # digiKam may stop reading at one of these, which cameras write
        nameless.addprevious(node)
    _add_fields(node, "mwg-rs", Name=region.name, Type="Face", Description=region.description)
    left, top, *sides = region.box
    x, y, w, h = (f"{n:.5f}" for n in (left + sides[0] / 2, top + sides[1] / 2, *sides))
    _add_fields(add_field(node, "mwg-rs:Area"), "stArea", x=x, y=y, w=w, h=h, unit="normalized")


def _add_fields(structure: Node, prefix: str, **fields: str) -> None:
    """Add each field that has a value to a structure, under one namespace prefix."""
    for name, value in fields.items():
        if value:
            add_field(structure, f"{prefix}:{name}", value)


def remove_regions(packet: Packet, nodes: Sequence[Node]) -> None:
    """Remove these regions, and the stated image size if no named region is left.

    An empty Microsoft list is dropped. An empty MWG list stays, so that PhotoPrism removes its
    faces.
    """
    for node in nodes:
        remove(node)
    if nodes and not _microsoft_items(packet):
        packet.drop(tag_of(MICROSOFT))
    if nodes and not named_regions(packet):
        forget_applied_size(packet)


def people_without_regions(packet: Packet) -> list[tuple[Node, str]]:
    """List the items with a name and no area, which digiKam writes for people's keywords."""
    bare = [node for node in _microsoft_items(packet) if not text(node, "MPReg:Rectangle")]
    return [(node, _name(node, "MPReg:PersonDisplayName")) for node in bare]


def same_place(a: Box | None, b: Box | None) -> bool:
    """Tell whether two boxes overlap enough to mark one face. None matches nothing."""
    return bool(a and b and overlap(a, b) >= SAME_PLACE)


def same_box(a: Box | None, b: Box | None) -> bool:
    """Tell whether two boxes differ by no more than another program's rounding."""
    return bool(a and b and math.dist(a, b) <= 0.003 + 0.04 * max(a[2:]))


def in_shares(box: Box, size: Size) -> Box:
    """Convert a box from pixels to fractions of the image's width and height."""
    x, y, width, height = box
    return x / size.width, y / size.height, width / size.width, height / size.height


def turned(box: Box, turn: Turn) -> Box:
    """Convert a box in fractions of the stored image to fractions of the upright one."""
    x, y, width, height = box
    if turn.transpose:
        x, y, width, height = y, x, height, width
    x = 1 - x - width if turn.flip_across else x
    y = 1 - y - height if turn.flip_down else y
    return x, y, width, height


def read_picasa_regions(photo: str) -> list[Region]:
    """List a photo's named faces from the file that Picasa keeps in each folder.

    Raises `UnreadableError` if the photo's own entry is damaged.
    """
    folder, name = os.path.split(photo)
    paths = (os.path.join(folder, each) for each in PICASA_FILES)
    if (path := next(filter(os.path.isfile, paths), None)) is None:
        return []
    with errors_about(f"{os.path.basename(path)} in its folder"):
        status = os.stat(path)
        if status.st_size > MAX_BYTES:
            raise UnreadableError(f"is over the limit of {MAX_BYTES >> 20} MiB")
        sections, contacts = _read_picasa_file(
            path, (status.st_ino, status.st_size, status.st_mtime_ns)
        )
        return _picasa_faces(sections.get(_section_key(name), []), contacts)


def _section_key(name: str) -> str:
    """Normalise a section's heading or a photo's name. Picasa's file systems ignore case."""
    return unicodedata.normalize("NFC", name).lower()


@lru_cache(maxsize=16)
def _read_picasa_file(path: str, cache_key: object) -> tuple[Sections, dict[str, str]]:
    """Parse a `.picasa.ini` into the lines of each section, and the contacts' names by id.

    `cache_key` is not read. It changes with the file, so that a stale result is not reused.
    `configparser` would refuse the whole file for one bad line, and Picasa repeats sections.
    """
    sections: Sections = {}
    lines: list[str] = []
    for line in Path(path).read_text("utf-8-sig", "replace").split("\n"):
        if (line := line.strip()).startswith("[") and line.endswith("]"):
            lines = sections.setdefault(_section_key(line[1:-1]), [])
        elif line and not line.startswith((";", "#")):
            lines.append(line)
    pairs = (line.partition("=") for line in sections.get("contacts2", []))
    return sections, {_contact_id(key): value.partition(";")[0].strip() for key, _, value in pairs}


def _contact_id(digits: str) -> str:
    """Normalise the id of a Picasa contact, which may be written with leading zeros."""
    return digits.strip().lower().lstrip("0")


def _picasa_faces(lines: list[str], contacts: dict[str, str]) -> list[Region]:
    """Read the named faces from one photo's lines of a `.picasa.ini`."""
    lists = {line.removeprefix("faces=") for line in lines if line.startswith("faces=")}
    faces = [PICASA_FACE.fullmatch(face) for each in lists for face in each.split(";") if face]
    # A stray line may be the broken heading of another photo, whose faces would then follow here.
    if len(lists) > 1 or not all(faces) or not all(map(PICASA_SETTING.match, lines)):
        raise UnreadableError("has a damaged entry for it")
    if len(faces) > MAX_REGIONS:
        raise UnreadableError(f"gives it over {MAX_REGIONS:,} regions")
    found = []
    for face in filter(None, faces):
        name, digits = contacts.get(_contact_id(face[2])), face[1].zfill(16)
        if name and ("\ufffd" in name or NOT_IN_XML.search(name)):
            raise UnreadableError("has a damaged name for it")
        if name:
            left, top, right, bottom = (int(digits[n : n + 4], 16) / 0xFFFF for n in (0, 4, 8, 12))
            box = parse_box([str(n) for n in (left, top, right - left, bottom - top)])
            found.append(Region(unicodedata.normalize("NFC", name), box))
    return found
