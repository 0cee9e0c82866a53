"""Write the face regions that facerec guessed into a packet, and leave people's own alone."""

from collections.abc import Sequence

from ...arrays import Size
from .packet import Node, Packet, add_field, add_item, field, items, remove, text
from .regions import (
    GUESS_DESCRIPTION,
    GUESSED_FACES,
    MICROSOFT,
    MWG,
    Region,
    guesses_in,
    regions_in,
)


def set_guesses(
    packet: Packet, embedded: Packet, believed: Sequence[Region], size: Size
) -> list[str]:
    """Make `believed` our regions in a sidecar's `packet`, and return the names that stand.

    The regions, and the `size`, are those of the stored image. A guess that a person has deleted
    is not made again. `embedded` is the packet in the photo.
    """
    earlier = guesses_in(packet)
    kept = [guess for guess in earlier if any(map(guess.same_as, believed))]
    new = [guess for guess in believed if not any(map(guess.same_as, kept))]
    if new:  # a list in the sidecar hides the one in the photo
        packet.inherit(embedded, MWG)
        packet.inherit(embedded, MICROSOFT)
    ours = earlier + guesses_in(embedded)
    for node, region in regions_in(packet):
        if any(map(region.same_as, ours)) and not any(map(region.same_as, kept)):
            remove(node)
    for guess in new:
        _add_region(packet, guess, size)
    if earlier and not items(field(packet.get(MWG), "mwg-rs:RegionList")):
        packet.drop(MWG)
    packet.set_values(GUESSED_FACES, list(map(str, kept + new)))
    return [r.name for r in believed if any(r.same_as(other) for _, other in regions_in(packet))]


def _add_region(packet: Packet, guess: Region, size: Size) -> None:
    regions = packet.make(MWG, "stArea", "stDim")
    if field(regions, "mwg-rs:AppliedToDimensions") is None:  # immich reads no list without it
        dimensions = add_field(regions, "mwg-rs:AppliedToDimensions")
        _fill(dimensions, "stDim", w=str(size.width), h=str(size.height), unit="pixel")
    if (listed := field(regions, "mwg-rs:RegionList")) is None:
        listed = add_field(regions, "mwg-rs:RegionList")
    nameless = [item for item in items(listed) if not text(item, "mwg-rs:Name")]
    node = add_item(listed)
    if nameless:  # digiKam stops reading at the first of these, which cameras write
        nameless[0].addprevious(node)
    description = GUESS_DESCRIPTION.format(guess.name)
    _fill(node, "mwg-rs", Name=guess.name, Type="Face", Description=description)
    left, top, width, height = guess.box
    x, y, w, h = (f"{n:.5f}" for n in (left + width / 2, top + height / 2, width, height))
    _fill(add_field(node, "mwg-rs:Area"), "stArea", x=x, y=y, w=w, h=h, unit="normalized")


def _fill(structure: Node, prefix: str, **fields: str) -> None:
    for name, value in fields.items():
        add_field(structure, f"{prefix}:{name}", value)
