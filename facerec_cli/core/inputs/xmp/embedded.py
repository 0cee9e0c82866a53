"""Read the metadata inside a photo or a video, as the XMP that its sidecar must repeat.

Exiv2 reads it, as it does for digiKam. Exiv2 misses some without a word, so there are three
additions: HEIF and AVIF are asked of their decoders, a JPEG's extended XMP is joined here, and any
other format is searched for an XMP packet, as part 3 of the XMP specification provides.
"""

import logging
import mmap
import re
import threading
from collections.abc import Buffer, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, takewhile
from typing import IO, Any

lazy import exiv2  # type: ignore[import-untyped]
lazy import imagecodecs
lazy import pillow_heif

from ...errors import UnreadableError
from ..decoders import HEAD, JPEG_SCAN, jpeg_segments, open_header, starts_as_image
from ..heif import heif_turn
from ..rasters import Turn, read_orientation
from ..sources import Source
from .keywords import digests_but_keywords
from .packet import MAX_BYTES, NOT_IN_XML, Packet, errors_about, tag_of, value_of
lazy from ..containers import open_video

type Fields = dict[str, list[str]]  # EXIF, IPTC or a video's tags, by the last part of their key

# Once a file has a sidecar, digiKam drops each of these fields that the sidecar does not repeat.
# Each row has the XMP property, its kind of array, and the fields that may fill it, the best first.
REPEATED_FIELDS = (
    ("dc:description", "rdf:Alt", "ImageDescription Caption description"),
    ("exif:UserComment", "rdf:Alt", "UserComment comment"),
    ("dc:title", "rdf:Alt", "ObjectName title"),
    ("dc:rights", "rdf:Alt", "Copyright copyright"),
    ("dc:creator", "rdf:Seq", "Byline Artist artist author"),
    ("photoshop:SupplementalCategories", "rdf:Bag", "SuppCategory"),
    ("photoshop:Urgency", "", "Urgency"),
    ("photoshop:Category", "", "Category"),
    ("photoshop:Instructions", "", "SpecialInstructions"),
    ("photoshop:AuthorsPosition", "", "BylineTitle"),
    ("photoshop:City", "", "City"),
    ("photoshop:State", "", "ProvinceState"),
    ("photoshop:Country", "", "CountryName"),
    ("photoshop:TransmissionReference", "", "TransmissionReference"),
    ("photoshop:Headline", "", "Headline"),
    ("photoshop:Credit", "", "Credit"),
    ("photoshop:Source", "", "Source"),
    ("photoshop:CaptionWriter", "", "Writer"),
    ("Iptc4xmpCore:Location", "", "SubLocation"),
    ("Iptc4xmpCore:CountryCode", "", "CountryCode"),
    ("xmp:Rating", "", "rating"),
    ("video:Width", "", "stream_width"),
    ("video:Height", "", "stream_height"),
    ("video:duration", "", "stream_milliseconds"),
    ("video:FrameRate", "", "stream_rate"),
    ("video:Codec", "", "stream_codec"),
    ("video:AspectRatio", "", "stream_shape"),
)
# A sidecar overrides the file, so it must not repeat XMP that the managers rank below these fields.
OVERRULED_BY = {
    "DateTimeOriginal": "DateTimeOriginal DateCreated CreateDate CreationDate DateTimeDigitized "
    "GPSTimeStamp SourceImageCreateTime",
    "DateTimeDigitized": "CreateDate DateTimeDigitized",
    "DateTime": "ModifyDate DateTime",
    "creation_time": "CreateDate ModifyDate",
    "Orientation": "Orientation",
}
OTHER_DATES = ("DateTimeDigitized", "DateCreated", "creationdate", "creation_time")
PIXEL_SIZES = "tiff:ImageWidth tiff:ImageLength exif:PixelXDimension exif:PixelYDimension"
# What cameras write where they have nothing to say. digiKam does not show these either.
FILLERS = re.compile(r"SONY DSC|(OLYMPUS|MINOLTA) DIGITAL CAMERA|[0 :]*")
# Exiv2 only logs a block that it has to skip. It also logs much about harmless maker notes.
SKIPPED_BLOCK = re.compile(
    r"Failed to decode (?!XMP)|Directory (Image|Photo)\b.*(not read|out of b)"
)
EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
LONGEST_VALUE = 2**16  # characters; a longer value in extended XMP is a depth map or an image

OWN_XMP = "the XMP in it", "repair that with exiftool"  # the subject and the remedy of an error

_exiv2_lock = threading.Lock()  # its register of namespaces and its log are global


@dataclass
class Embedded:
    """The metadata inside a photo or a video."""

    packet: Packet = field(default_factory=Packet)  # what a sidecar must repeat
    original: set[str] = field(default_factory=set)  # digests of its XMP, before any change
    turn: Turn = Turn()  # from the stored pixels to the picture that our decoder gives
    unread: str = ""  # why some of its metadata cannot be read
    dates: tuple[str, ...] = ()  # when it was taken, the most trusted first


def read_embedded(path: str) -> Embedded:
    """Read a file's metadata without decoding it. Raises `UnreadableError` if its XMP is bad."""
    with Source(path).open() as file:
        try:  # Exiv2 gets no path: it would fetch a URL, and it takes only names in UTF-8
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except ValueError:
            raise UnreadableError("the file is empty") from None
        with errors_about(*OWN_XMP):
            return _read(file, content)


def date_taken(path: str) -> datetime | None:
    """Return when a photo or video was taken, by the clock that it states, or None if unknown."""
    with suppress(UnreadableError):
        for date in read_embedded(path).dates:
            with suppress(ValueError):  # EXIF has colons where ISO 8601 has hyphens
                in_iso = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", date)
                return datetime.fromisoformat(in_iso).replace(tzinfo=None)
    return None


def _read(file: IO[bytes], content: mmap.mmap) -> Embedded:
    """Read the metadata of an open file, with the library that understands its format."""
    kind = "none"
    with suppress(exiv2.Exiv2Error):
        kind = exiv2.ImageType(exiv2.ImageFactory.getType(content)).name
    is_video = kind in ("qtime", "riff", "asf", "mkv", "none")
    is_video = is_video and not starts_as_image(content[:HEAD])
    header: Any = None if is_video else open_header(file)  # None for JPEG XL and some RAW
    image_format = header.format if header else ""

    if is_video:
        xmp, (fields, unread) = None, _read_video_fields(file)
    elif image_format in ("HEIF", "AVIF"):
        _, fields, unread = _read_with_exiv2(header.info.get("exif"))
        xmp = header.info.get("xmp") or b""
    elif kind in ("none", "gif", "bmp"):
        exif = header.getexif().tobytes() if image_format == "TIFF" else None  # BigTIFF
        xmp, (_, fields, unread) = None, _read_with_exiv2(exif)
    else:
        xmp, fields, unread = _read_with_exiv2(content)

    packet = _parse(_search_for_xmp(content) if xmp is None else xmp)
    original = digests_but_keywords(packet)
    if kind == "jpeg":
        _add_extended_xmp(packet, content)
    orientation = fields.get("Orientation") or packet.values("tiff:Orientation")
    turn = Turn() if is_video else _orientation_applied_by_decoder(header, content, orientation)
    dates = (
        *fields.get("DateTimeOriginal", ()),
        *map(packet.text, ("exif:DateTimeOriginal", "photoshop:DateCreated", "xmp:CreateDate")),
        *(date for name in OTHER_DATES for date in fields.get(name, ())),
    )
    _copy_fields_into_xmp(packet, fields)
    return Embedded(packet, original, turn, unread, dates)


def _parse(xmp: bytes) -> Packet:
    """Parse XMP without the padding that files put around it. No XMP gives an empty packet."""
    xmp = xmp.strip(b"\0 \r\n\t")
    return Packet(xmp) if xmp else Packet()


def _read_with_exiv2(content: Buffer | None) -> tuple[bytes | None, Fields, str]:
    """Read a file or an EXIF block with Exiv2. Raises `UnreadableError` if its XMP is damaged.

    Returns the XMP (None if it is not known), the EXIF and IPTC fields, and the reason if some
    could not be read.
    """
    if not content:
        return None, {}, ""
    if isinstance(content, bytes):  # an EXIF block, which is a TIFF file without pixels
        content = content.removeprefix(b"Exif\0\0")
    messages: list[str] = []

    def keep_message(record: logging.LogRecord) -> bool:
        messages.append(record.getMessage())
        return False

    with _exiv2_lock:
        logging.getLogger("exiv2").addFilter(keep_message)
        try:
            image = exiv2.ImageFactory.open(content)
            image.readMetadata()
            image.writeXmpFromPacket(True)  # which gives the packet as it is stored, if it can
            if not (xmp := image.xmpPacket()) and image.xmpData().count():
                image.writeXmpFromPacket(False)
                xmp = image.xmpPacket()
            # IPTC comes first. Both have a copyright, and digiKam shows IPTC's.
            fields = _collect(_text_fields(image.iptcData(), image.exifData()))
        except (exiv2.Exiv2Error, ValueError, RuntimeError, OverflowError, IndexError) as error:
            return None, {}, " ".join(str(getattr(error, "message", error)).split())
        finally:
            logging.getLogger("exiv2").removeFilter(keep_message)
    log = "\n".join(messages)
    if "Failed to decode XMP" in log and not xmp:
        raise UnreadableError("is damaged")
    unread = "its EXIF or IPTC is damaged" if SKIPPED_BLOCK.search(log) else ""
    return xmp.encode(errors="surrogateescape"), fields, unread


def _text_fields(*blocks: Any) -> Iterator[tuple[str, str]]:
    """Yield the name and the text of each EXIF or IPTC field that describes the main image."""
    for datum in chain(*blocks):
        is_main = datum.groupName() in ("Image", "Photo", "Application2")
        if not is_main or datum.size() > LONGEST_VALUE:
            continue
        name, value = datum.tagName(), datum.toString()
        if name == "XPKeywords":  # UTF-16, which Exiv2 lists byte by byte
            value = bytes(int(n) % 256 for n in value.split()).decode("utf-16-le", "ignore")
        elif name == "UserComment":
            value = re.sub(r"^charset=\S* ?|^binary comment$", "", value)
        stored = value.encode(errors="surrogateescape")
        try:
            yield name, stored.decode()
        except UnicodeDecodeError:  # older programs wrote the Western code page
            yield name, stored.decode("cp1252", "ignore")


def _collect(pairs: Iterable[tuple[str, str]]) -> Fields:
    """Group values by their field's name, without cameras' placeholders or invalid characters."""
    fields: Fields = {}
    for name, value in pairs:
        if not FILLERS.fullmatch(value := NOT_IN_XML.sub("", value).strip()):
            fields.setdefault(name, []).append(value)
    return fields


def _read_video_fields(file: IO[bytes]) -> tuple[Fields, str]:
    """Return a video's tags and stream properties as fields, and the reason if that fails."""
    try:
        with open_video(file) as (container, stream):
            codec = stream.codec_context
            tags = {key.rpartition(".")[2].lower(): v for key, v in container.metadata.items()}
            tags |= {
                "stream_width": str(codec.width),
                "stream_height": str(codec.height),
                "stream_milliseconds": str((container.duration or 0) // 1000),
                "stream_rate": f"{float(stream.average_rate or 0):g}",
                "stream_codec": codec.name,
                "stream_shape": f"{codec.width}:{codec.height}",
            }
    except UnreadableError:
        return {}, "facerec cannot read the metadata of this format"
    return _collect(tags.items()), ""


def _search_for_xmp(content: mmap.mmap) -> bytes:
    """Search the start and the end of a file for an XMP packet. Return b"" if there is none.

    Raises `UnreadableError` if the packet is cut off, or if there are two that differ.
    """
    found: set[bytes] = set()
    for position in {0, max(0, len(content) - MAX_BYTES)}:
        limit = position + MAX_BYTES
        while len(found) < 2 and (start := content.find(b"<x:xmpmeta", position, limit)) >= 0:
            if (position := content.find(b"</x:xmpmeta>", start, start + MAX_BYTES)) < 0:
                raise UnreadableError("is cut off")
            found.add(content[start:position] + b"</x:xmpmeta>")
    if len(found) > 1:
        raise UnreadableError("is there in several versions")
    return found.pop() if found else b""


def _add_extended_xmp(packet: Packet, jpeg: mmap.mmap) -> None:
    """Add the XMP that did not fit in a JPEG's segment of 64 kB, such as a class photo's faces."""
    if identifier := packet.text("xmpNote:HasExtendedXMP"):
        start = EXTENDED_XMP + identifier.encode()
        header = takewhile(lambda segment: segment[0] != JPEG_SCAN, jpeg_segments(jpeg))
        # After its identifier, each part has the full length and its offset, in four bytes each.
        parts = sorted(data[len(start) + 4 :] for *_, data in header if data.startswith(start))
        for node in _parse(b"".join(part[4:] for part in parts)).properties.values():
            if len(value_of(node)) <= LONGEST_VALUE:
                packet.copy_in(node)


def _orientation_applied_by_decoder(
    header: Any, content: mmap.mmap, orientation: list[str]
) -> Turn:
    """Return the orientation that the file's decoder applies. `orientation` is Exiv2's reading."""
    with suppress(Exception):  # as in a viewer, an unreadable orientation counts as none
        if header is None and imagecodecs.jpegxl_check(content[:HEAD]):
            info = imagecodecs.jpegxl_info(content, keeporientation=True)
            return Turn.of_exif(info["orientation"])
        if header is None or header.format == "PNG":  # Pillow decodes a PNG to reach its EXIF
            return Turn.of_exif(int(orientation[0]))
        if header.format == "HEIF":
            file = pillow_heif.open_heif(content[:])
            return heif_turn(file[file.primary_index])
        return read_orientation(header)[0]
    return Turn()


def _copy_fields_into_xmp(packet: Packet, fields: Fields) -> None:
    """Add to `packet` the values that only EXIF, IPTC or a video's tags hold.

    This also drops the pixel sizes, and the XMP dates and orientation that those fields outrank.
    """
    for name, kind, sources in REPEATED_FIELDS:
        values = next(filter(None, map(fields.get, sources.split())), [])
        if values and not packet.values(name):
            if kind:
                packet.set_values(name, values[:1] if kind == "rdf:Alt" else values, kind)
            else:
                packet.make(name).text = values[0]
    keywords = packet.values("dc:subject") + fields.get("Keywords", [])
    joined = fields.get("XPKeywords", []) + fields.get("keywords", [])
    keywords = keywords or [word.strip() for each in joined for word in re.split("[;,]", each)]
    packet.set_values("dc:subject", list(dict.fromkeys(filter(None, keywords))))

    overruled = " ".join(names for key, names in OVERRULED_BY.items() if key in fields).split()
    for tag in list(packet.properties):
        if tag.rpartition("}")[2] in overruled or tag in map(tag_of, PIXEL_SIZES.split()):
            packet.drop(tag)
