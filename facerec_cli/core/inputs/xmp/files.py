"""Find a photo's sidecars, and combine them with the metadata in the photo.

A sidecar hides the photo's own metadata from managers, so it must repeat that and follow its
changes. This is a three-way merge. The sidecar records what the photo held at the last merge, so a
later change in the photo is carried over, while the user's own change in the sidecar is kept.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...errors import UnreadableError
from ..sources import IMAGE_SUFFIXES, Kind, kind_by_name, suffix
from . import keywords, regions
from .embedded import OWN_XMP, Embedded, read_embedded
from .guesses import OLD_FACES, OLD_KEYWORDS, Guesses, name_digest, read_history
from .keywords import KEYWORD_LISTS, digests_but_keywords
from .packet import (
    MAX_BYTES,
    NAMESPACES,
    Node,
    Packet,
    digest,
    digest_of_property,
    errors_about,
    tag_of,
)
from .regions import MICROSOFT, MWG, Region, read_picasa_regions, same_box, same_place

# Of the files that share `name.xmp`, such as a RAW file and its JPEG, the one that we write it for.
WRITTEN_FOR = "facerec:WrittenForExtension"
NEVER_RAW = frozenset({".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp"})

COPIED, COPIED_FACES = "facerec:Copied", "facerec:CopiedFaces"
REGION_LISTS = frozenset(map(tag_of, (MWG, MICROSOFT)))


@dataclass
class Metadata:
    """All the metadata of one photo or video."""

    sidecar_path: str  # the sidecar that managers read, or the one to create
    packet: Packet  # what that should hold, before this run's guesses
    stored: bytes | None  # what it holds now, in the form in which we would write it
    is_outdated: bool  # it is a copy of the photo's metadata that needs bringing up to date
    is_for_another_file: bool  # it is shared, and holds the guesses about another file
    embedded: Embedded
    guesses: Guesses
    tags: list[Region]  # the regions that the user has named


def read_metadata(photo: str) -> Metadata:
    """Read a file's own metadata and its sidecars, and merge them in memory.

    Nothing is written. Raises `UnreadableError` if any of them is damaged.
    """
    embedded = read_embedded(photo)
    with errors_about(*OWN_XMP):
        _validate_packet(embedded.packet)
    found = {path: read_sidecar(path) for path in sidecars_of(photo)}
    path = next(iter(found), f"{photo}.xmp")
    existing = found.pop(path, None)
    packet, hidden = existing or Packet(), list(filter(None, found.values()))
    stored = bytes(existing) if existing else None
    guesses = Guesses([packet, *hidden, embedded.packet])

    source = embedded.packet
    for other in hidden:  # `name.jpg.xmp` hides `name.xmp`, so it must repeat that too
        _merge(other, source, _earlier_snapshot(other, source, guesses, set()), guesses)
        source = other

    is_shared = not path.startswith(f"{photo}.")
    owner = packet.text(WRITTEN_FOR).lower()
    other_owner = owner if is_shared and f".{owner}" != suffix(photo) else ""
    is_for_another_file = is_shared and _is_for_another_file(photo, other_owner)
    is_copy = not existing or (not other_owner and _started_as_copy(existing, embedded))
    before = Snapshot.of(packet, guesses)
    earlier = _earlier_snapshot(packet, source, guesses, embedded.original if is_copy else None)
    _merge(packet, source, earlier, guesses)
    has_changed = Snapshot.of(packet, guesses) != before
    # What somebody else put into a sidecar is not ours to change when the photo changes.
    if is_copy or has_changed:
        Snapshot.of(source, guesses).record_in(packet)
    else:
        packet.drop(tag_of(COPIED))
    if is_shared:
        packet.make(WRITTEN_FOR).text = ascii(os.path.splitext(photo)[1])[2:-1]

    tags = regions.fill_gaps(guesses.tags_in(packet), read_picasa_regions(photo))
    is_outdated = bool(existing) and is_copy and has_changed
    return Metadata(path, packet, stored, is_outdated, is_for_another_file, embedded, guesses, tags)


def _started_as_copy(sidecar: Packet, embedded: Embedded) -> bool:
    """Tell whether a sidecar holds what facerec copied from the photo.

    Version 0.2.0 left no mark once it had withdrawn every guess. What remains is the photo's own
    XMP, or nothing if it could not read that.
    """
    if any(sidecar.get(name) is not None for name in (COPIED, OLD_FACES, OLD_KEYWORDS)):
        return True
    content = digests_but_keywords(sidecar), sidecar.toolkit
    return content in ((embedded.original, embedded.packet.toolkit), (set(), None))


def _earlier_snapshot(
    sidecar: Packet, source: Packet, guesses: Guesses, copied: set[str] | None
) -> Snapshot:
    """Return what `source` held at the last merge, or assume it for a sidecar that has had none.

    Such a sidecar takes the source's keywords and faces only if it has none of its own. With
    `copied`, the digests of what 0.2.0 may have copied, it also takes each property that it lacks
    and loses each that should not have been copied. With None it keeps its properties as they are.
    """
    if copied is not None and sidecar.get(COPIED) is not None:
        return Snapshot.recorded_in(sidecar)
    now = set(map(digest_of_property, _plain_properties(source)))
    digests = now if copied is None else copied - now
    if not all(map(guesses.is_guessed_keyword, keywords.all_keywords(sidecar))):
        digests |= set(map(digest, keywords.all_keywords(source)))
    faces = Snapshot.of(source, guesses).faces if guesses.tags_in(sidecar) else []
    return Snapshot(digests, faces)


def sidecars_of(photo: str) -> Iterator[str]:
    """Yield the paths of a photo's existing sidecars: `name.jpg.xmp` first, then `name.xmp`.

    digiKam and immich use the first form. The second is left out if it belongs to another file.
    """
    stem = os.path.splitext(photo)[0]
    # `a.jpg.xmp` is the sidecar of `a.jpg`, and never of `a.jpg.png`.
    has_short_name = not (stem == photo or kind_by_name(stem) or os.path.isfile(stem))
    for base in (photo, stem) if has_short_name else (photo,):
        path = next(filter(os.path.lexists, (f"{base}.xmp", f"{base}.XMP")), None)
        if path and (base == photo or not _is_about_another_picture(path, photo)):
            yield path


def _is_about_another_picture(sidecar: str, photo: str) -> bool:
    """Tell whether `name.xmp` says that it is for another file, and not the photo's RAW twin."""
    stated = (read_sidecar(sidecar) or Packet()).text("photoshop:SidecarForExtension").lower()
    return f".{stated}" in NEVER_RAW - {suffix(photo)} and _has_twin(photo, f".{stated}")


def _is_for_another_file(photo: str, other_owner: str) -> bool:
    """Tell whether a shared `name.xmp` is reserved for the guesses about another file.

    It is if the file with the extension `other_owner` exists, or if this is a video and a photo has
    the same name.

    If each wrote its own guesses there, they would withdraw each other's on every run.
    """
    if other_owner and _has_twin(photo, f".{other_owner}"):
        return True
    is_video = kind_by_name(photo) is Kind.VIDEO
    return is_video and any(_has_twin(photo, ending) for ending in IMAGE_SUFFIXES)


def _has_twin(photo: str, ending: str) -> bool:
    """Tell whether a file exists that has the photo's name with this other extension."""
    stem = os.path.splitext(photo)[0]
    return os.path.isfile(stem + ending) or os.path.isfile(stem + ending.upper())


def read_sidecar(path: str) -> Packet | None:
    """Read a sidecar that exists. Return None if it is empty."""
    with errors_about(f"its sidecar {os.path.basename(path)}"):
        if not os.path.isfile(path):
            raise UnreadableError("is not a file")
        with open(path, "rb") as file:
            content = file.read(min(os.fstat(file.fileno()).st_size, MAX_BYTES) + 1)
        return _validate_packet(Packet(content)) if content.strip() else None


def _validate_packet(packet: Packet) -> Packet:
    """Return the packet, or raise `UnreadableError` if its regions or guesses are damaged.

    Checking this early lets the error name the file that is at fault.
    """
    read_history(packet)
    regions.listed_regions(packet)
    return packet


class Snapshot(NamedTuple):
    """Hashes of a photo's properties, keywords and face tags at one time, to detect changes."""

    digests: set[str]  # of its properties and of its keywords
    faces: list[Region]  # with a digest in place of each name

    @classmethod
    def of(cls, packet: Packet, guesses: Guesses) -> Snapshot:
        """Hash a packet's properties, its keywords and the names of its face tags.

        Regions that are facerec's own guesses are left out.
        """
        digests = set(map(digest_of_property, _plain_properties(packet)))
        digests |= set(map(digest, keywords.all_keywords(packet)))
        return cls(digests, [Region(name_digest(r.name), r.box) for r in guesses.tags_in(packet)])

    @classmethod
    def recorded_in(cls, sidecar: Packet) -> Snapshot:
        """Read the snapshot that the last merge left in a sidecar."""
        faces = map(str.split, sidecar.values(COPIED_FACES))
        digests = set(sidecar.text(COPIED).split())
        return cls(digests, [Region(name, regions.parse_box(box)) for name, *box in faces])

    def record_in(self, sidecar: Packet) -> None:
        """Leave this snapshot in a sidecar, for the next merge."""
        sidecar.make(COPIED).text = " ".join(sorted(self.digests)) or "nothing"
        faces = [" ".join([r.name, *(f"{n:.5f}" for n in r.box or ())]) for r in self.faces]
        sidecar.set_values(COPIED_FACES, faces)

    def has_face(self, region: Region) -> bool:
        """Tell whether the snapshot has a face with this region's name and box."""
        name = name_digest(region.name)
        return any(face.name == name and same_box(face.box, region.box) for face in self.faces)


def _plain_properties(packet: Packet) -> list[Node]:
    """List the properties that are merged whole: all but keywords, regions and our own."""
    ours = f"{{{NAMESPACES['facerec']}}}"
    return [
        node
        for tag, node in packet.properties.items()
        if tag not in KEYWORD_LISTS and tag not in REGION_LISTS and not tag.startswith(ours)
    ]


def _merge(sidecar: Packet, photo: Packet, earlier: Snapshot, guesses: Guesses) -> None:
    """Carry into `sidecar` whatever has changed in `photo` since the `earlier` snapshot.

    If both have changed one property, the sidecar's value stays.
    """
    now = Snapshot.of(photo, guesses)
    removed, added = earlier.digests - now.digests, now.digests - earlier.digests

    for node in _plain_properties(sidecar):
        if digest_of_property(node) in removed:
            sidecar.drop(str(node.tag))
    for node in _plain_properties(photo):
        if digest_of_property(node) in added:
            sidecar.copy_in(node)

    present = keywords.all_keywords(sidecar)
    keywords.remove_keywords(sidecar, {path for path in present if digest(path) in removed})
    offered = keywords.all_keywords(photo)
    new = [path for path in offered if digest(path) in added]
    if new == offered and not present:
        _copy_lists(sidecar, photo, KEYWORD_LISTS)
    else:
        keywords.add_keywords(sidecar, [path.split("/") for path in new])

    _merge_faces(sidecar, photo, earlier, now, guesses)


def _merge_faces(
    sidecar: Packet, photo: Packet, earlier: Snapshot, now: Snapshot, guesses: Guesses
) -> None:
    """Bring into the sidecar the face tags that have changed in the photo since the last merge."""
    if (
        sidecar.get(COPIED) is None
        and not earlier.faces
        and REGION_LISTS.isdisjoint(sidecar.properties)
    ):
        _copy_lists(sidecar, photo, REGION_LISTS)  # with its pets and its nameless faces
        return
    new = [tag for tag in guesses.tags_in(photo) if tag.box and not earlier.has_face(tag)]
    outdated = [
        node
        for node, region in regions.listed_regions(sidecar)
        if (earlier.has_face(region) and not now.has_face(region))
        or any(same_place(region.box, other.box) for other in new)
    ]
    regions.remove_regions(sidecar, outdated)
    if new and not guesses.tags_in(sidecar):  # the photo may have another size by now
        regions.forget_applied_size(sidecar)
    for region in new:
        regions.add_region(sidecar, region)


def _copy_lists(sidecar: Packet, photo: Packet, tags: frozenset[str]) -> None:
    """Replace these properties of the sidecar with the photo's, where the photo has them."""
    for tag, node in photo.properties.items():
        if tag in tags:
            sidecar.drop(tag)
            sidecar.copy_in(node)
