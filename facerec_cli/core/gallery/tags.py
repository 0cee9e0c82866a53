"""Read the names that people gave to faces in a photo manager, and find the face of each.

A tag is used only if it surely belongs to its face. Editors copy regions into photos that they have
cropped or rotated, and some managers give them in the upright image instead of the stored one.
"""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..arrays import Size
from ..inputs.images import Box, overlap
from ..inputs.rasters import Turn
lazy from ..inputs.xmp.files import Metadata, read_metadata
lazy from ..inputs.xmp.regions import Region, in_shares, turned

NO_TAGS_HINT = (
    "digiKam saves no tags to files until you turn that on and write the metadata; "
    "see docs/managers.md"
)
# What managers call a face that the user has set aside, and one that nobody has named yet. The
# translations are digiKam's; `person-005` is how `facerec group` numbers a stranger.
IGNORED = re.compile(
    r"ignor(e|ed|iert|é|ad[ao]s?|at[io]|erade|ováno)|genegeerd|pomijane|иго?норируемые"
    r"|ігноровані|已忽略",
    re.IGNORECASE,
)
UNNAMED = re.compile(
    r"[\W_]*(unknown|unnamed|unconfirmed|unidentified|untitled|no ?name|face|person|unbekannt"
    r"|unbestätigt|inconnue?s?|non confirm[ée]|desconocid[ao]s?|sin confirmar|sconosciut[io]"
    r"|non confermati|onbekend|onbevestigd|desconhecid[ao]s?|sem confirmação|nieznane"
    r"|niepotwierdzone|okända|obekräftade|neznámý|nepotvrzeno|неизвестные|неподтверждённые"
    r"|невідомі|不明|未知|未确认|f{16}|\?)([ _-]?(person|people|face)s?)?[\W_]*\d*\W*",
    re.IGNORECASE,
)
WHOLE_IMAGE = (0, 0, 1, 1)
SAME_SIZE = 0.02  # RAW developers differ by this share in how much of the sensor's edge they keep
# The sides of a region, as multiples of those of its face. A region may hold the whole head. In a
# photo of another size a small region is suspect, because cropping enlarges the face under it.
SMALLEST_REGION, SMALLEST_IF_RESIZED, LARGEST_REGION = 0.5, 0.65, 3.0


@dataclass(frozen=True)
class Tags:
    """The face tags of one photo. It is false if no person has named a face there."""

    regions: tuple[Region, ...] = ()
    turn: Turn = Turn()  # from the stored image to the upright one

    @classmethod
    def of(cls, metadata: Metadata) -> Tags:
        """Take a photo's tags from its metadata, leaving out those that name nobody."""
        named = [
            region._replace(description="")
            for region in metadata.tags
            if not (IGNORED.fullmatch(region.name) or UNNAMED.fullmatch(region.name[:100]))
        ]
        return cls(tuple(dict.fromkeys(named)), metadata.embedded.turn)

    def __bool__(self) -> bool:
        return bool(self.regions)

    @property
    def names(self) -> list[str]:
        """List the name of each tag, in the order in which `locate_tags` returns them."""
        return [region.name for region in self.regions]

    @property
    def signature(self) -> str:
        """Return a text that changes whenever the names or the regions do."""
        return hashlib.sha256(ascii(self).encode()).hexdigest()[:32]


class LocatedTag(NamedTuple):
    """A tag, and the face that it belongs to."""

    name: str
    box: Box  # in pixels of the upright image
    face_index: int | None = None  # None if no face was detected there, or the tag is skipped
    skipped: str | None = None  # why the tag cannot be trusted


def read_tags(path: str) -> Tags:
    """Read a photo's face tags without decoding it. Our own guesses are left out.

    Raises `UnreadableError` if the photo or its metadata cannot be read.
    """
    return Tags.of(read_metadata(path))


def locate_tags(tags: Tags, face_boxes: Sequence[Box], size: Size) -> list[LocatedTag]:
    """Find the face of each tag. `face_boxes` and `size` are those of the upright image."""
    faces = [in_shares(box, size) for box in face_boxes]
    drawn_in = defaultdict(list)
    for region in tags.regions:
        if region.box:
            drawn_in[region.applied_to].append(region)
    located: dict[Region, LocatedTag] = {}
    for applied_to, regions in drawn_in.items():
        located |= zip(regions, _locate(regions, applied_to, tags.turn, faces, size), strict=True)
    names_of_face = defaultdict(set)
    for tag in located.values():
        names_of_face[tag.face_index].add(tag.name)

    results = []
    for region in tags.regions:
        tag = located.get(region) or _skip(region, "its region is not a rectangle in the photo")
        if tag.face_index is not None and len(names_of_face[tag.face_index]) > 1:
            tag = _skip(region, "its face is tagged with another name too")
        x, y, width, height = tag.box
        box = x * size.width, y * size.height, width * size.width, height * size.height
        results.append(tag._replace(box=box))
    return results


def _skip(region: Region, reason: str) -> LocatedTag:
    """Mark a tag as one that cannot be trusted."""
    return LocatedTag(region.name, region.box or (0, 0, 0, 0), skipped=f"{reason}; tag it again")


def _locate(
    regions: Sequence[Region], applied_to: Size | None, turn: Turn, faces: Sequence[Box], size: Size
) -> list[LocatedTag]:
    """Match regions that were drawn in one image to faces, and mark doubtful ones as skipped.

    `applied_to` is the size of that image, if known. Boxes are in fractions of the image's sides.
    """
    stored = Size(size.width, size.height) if turn.transpose else size
    is_resized = False
    if applied_to:
        if not (_same_shape(applied_to, stored) or _same_shape(applied_to, size)):
            was = f"{applied_to.width} x {applied_to.height}"
            reason = f"the photo was cropped or rotated after it was tagged at {was} pixels"
            return [_skip(region, reason) for region in regions]
        is_resized = not math.isclose(max(applied_to), max(size), rel_tol=SAME_SIZE)
    is_crop = faces == [WHOLE_IMAGE] and len(regions) == 1  # the image is one face
    if is_crop and _holds_centre(regions[0].box or WHOLE_IMAGE, WHOLE_IMAGE):
        return [LocatedTag(regions[0].name, faces[0], 0)]

    # The standard gives regions in the stored image, and older digiKam in the upright one. The
    # reading that puts more of them on faces is right. On a tie, only the stated size can tell.
    smallest = SMALLEST_IF_RESIZED if is_resized else SMALLEST_REGION
    readings = []
    for assumed_turn, frame in ((turn, stored), (Turn(), size)):
        boxes = [turned(region.box, assumed_turn) for region in regions if region.box]
        indexes = [_face_in(box, faces, smallest) for box in boxes]
        hits = len(indexes) - indexes.count(None)
        readings.append(
            ((hits, bool(applied_to and _same_shape(applied_to, frame))), boxes, indexes)
        )
    (evidence, boxes, indexes), (rival_evidence, _, rival_indexes) = sorted(
        readings, key=lambda reading: reading[0], reverse=True
    )

    misses, untagged = indexes.count(None), len(faces) - len(set(indexes) - {None})
    located = []
    for region, box, index, rival in zip(regions, boxes, indexes, rival_indexes, strict=True):
        if evidence == rival_evidence and index != rival:
            tag = _skip(region, "the photo is rotated, and its regions fit the faces either way")
        elif is_resized and misses:
            tag = _skip(region, "the photo has another size now, and its regions miss the faces")
        elif index is not None and untagged and misses > len(regions) / 2:
            tag = _skip(region, "most of the photo's regions miss its faces")
        elif index is None and any(_touches(box, face) for face in faces):
            tag = _skip(region, "its region does not fit one face")
        else:
            tag = LocatedTag(region.name, box, index)
        located.append(tag)
    return located


def _same_shape(a: Size, b: Size) -> bool:
    return math.isclose(a.width * b.height, b.width * a.height, rel_tol=SAME_SIZE)


def _face_in(region: Box, faces: Sequence[Box], smallest: float) -> int | None:
    """Return the one face that a region fits: each holds the other's centre, at a like size."""
    fitting = [
        index
        for index, face in enumerate(faces)
        if _holds_centre(region, face)
        and _holds_centre(face, region)
        and all(smallest * face[i] <= region[i] <= LARGEST_REGION * face[i] for i in (2, 3))
    ]
    return fitting[0] if len(fitting) == 1 else None


def _touches(region: Box, face: Box) -> bool:
    """Tell whether a region overlaps a face enough that it may have been meant for it."""
    return _holds_centre(region, face) or _holds_centre(face, region) or overlap(region, face) > 0.2


def _holds_centre(outer: Box, inner: Box) -> bool:
    return all(0 <= inner[i] + inner[i + 2] / 2 - outer[i] <= outer[i + 2] for i in (0, 1))
