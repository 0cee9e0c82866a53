"""Hand the names to photo managers in XMP sidecars. A photo itself is never written to."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from ..arrays import Size
from ..errors import UnreadableError
from ..files import atomic_write
from ..gallery.tags import IGNORED, Tags, locate_tags
from ..inputs.folders import managed_library_of
from ..inputs.images import overlap
from ..inputs.xmp.files import Metadata, read_metadata, sidecars_of
from ..inputs.xmp.guesses import HISTORY, NOWHERE, Guess
from ..inputs.xmp.keywords import as_level
from ..inputs.xmp.packet import NOT_IN_XML
from ..inputs.xmp.regions import in_shares, turned
from ..scoring.decision import MODEL, Record
from ..storage.labels import TAG

# digiKam replaces a face that a new region overlaps, so a guess keeps well clear of people's tags.
TOUCHES_TAG = 0.15


def write_sidecar(records: Sequence[Record]) -> bool:
    """Make each file's sidecar agree with its records, and return whether any sidecar changed.

    `records` must hold all the records of each file that it covers. A match gets a keyword, and on
    a photo's first page a face region. What an earlier call wrote and these records do not support
    is withdrawn, and everything else is kept.

    Raises `UnreadableError` if a file's metadata or sidecar cannot be read or written. That sidecar
    is left as it was, and those of the other files are still written.
    """
    by_file = defaultdict(list)
    for record in records:
        by_file[record.image].append(record)
    changed, errors = False, []
    for photo, own_records in by_file.items():
        try:
            changed |= _write(photo, own_records)
        except UnreadableError as error:
            errors.append(f"{photo}: {error}" if len(by_file) > 1 else str(error))
    if errors:
        raise UnreadableError(errors[0])
    return changed


def _write(photo: str, records: Sequence[Record]) -> bool:
    """Update one photo's sidecar from its records, and tell whether it changed.

    Nothing is written for a file that is gone or has an error in its records, or if the sidecar
    belongs to another file. Raises `UnreadableError` if writing would be unsafe or fails.
    """
    has_names = any(record.person for record in records)
    if any(record.error for record in records) or not os.path.isfile(photo):
        return False
    if not (has_names or any(sidecars_of(photo))):
        return False
    if library := managed_library_of(photo):
        raise UnreadableError(f"it is inside {library}, which gets no sidecars; export it first")
    if not has_names and all(r.score is not None and r.threshold is None for r in records):
        raise UnreadableError("the model can name nobody, so its sidecar is left as it was")

    metadata = read_metadata(photo)
    if metadata.is_for_another_file:
        return False
    width, height = records[0].size or (1, 1)
    size, tags = Size(height, width), Tags.of(metadata)
    stored_size = Size(width, height) if tags.turn.transpose else size
    guesses = _choose_guesses(records, metadata, tags, size)
    metadata.guesses.write(metadata.packet, guesses, stored_size, tags.names)
    if not (metadata.is_outdated or metadata.packet.values(HISTORY)):
        return False
    if metadata.embedded.unread:
        raise UnreadableError(
            f"no sidecar is written, since it could hide what the file holds "
            f"({metadata.embedded.unread}); repair the file with exiftool"
        )
    if (content := bytes(metadata.packet)) == metadata.stored:
        return False
    try:
        _save(metadata.sidecar_path, content, photo)
    except OSError as error:
        cause = (error.strerror or str(error)).lower()
        raise UnreadableError(f"its sidecar cannot be written ({cause})") from None
    return True


def _choose_guesses(
    records: Sequence[Record], metadata: Metadata, tags: Tags, size: Size
) -> list[Guess]:
    """List the matches, except where the user's own tag already has that face or that name."""
    faces = [r.box for r in records if r.box and r.time is None and r.page in (None, 1)]
    located = locate_tags(tags, faces, size)
    tagged_faces = {faces[tag.face_index] for tag in located if tag.face_index is not None}
    tagged_names = set(map(as_level, tags.names))
    taken = [r.box for r in metadata.tags if r.name in tags.names or IGNORED.fullmatch(r.name)]
    guesses = []
    for record in records:
        name, source = (record.person or "").strip(), record.source or MODEL
        if not name or source == TAG or as_level(name) in tagged_names:
            continue
        if NOT_IN_XML.search(name):
            raise UnreadableError(f"XMP cannot hold the name '{name}'; use `facerec rename`")
        box = turned(in_shares(record.box, size), tags.turn.inverse()) if record.box else NOWHERE
        moment = (record.page or 1) - 1 if record.time is None else record.time + 1
        if moment or not record.box:
            guesses.append(Guess(name, box, moment or 1, source))
        elif record.box not in tagged_faces and not any(
            overlap(box, region) >= TOUCHES_TAG for region in taken if region
        ):
            guesses.append(Guess(name, box, 0, source))
    return guesses


def _save(path: str, content: bytes, photo: str) -> None:
    """Replace a sidecar. A new one gets its photo's permissions, so that managers can read it."""
    is_new = not os.path.exists(path)
    if not (is_new or os.access(path, os.W_OK)):
        raise PermissionError("it is read-only")
    like = os.stat(photo if is_new else path)
    with atomic_write(path) as draft, open(draft, "wb") as file:
        file.write(content)
        if not is_new:  # a power cut must not cost a person's own tags
            file.flush()
            os.fsync(file.fileno())
        with suppress(OSError, AttributeError):  # only root may give a file away; none on Windows
            os.chown(draft, like.st_uid if os.getuid() == 0 else -1, like.st_gid)
        with suppress(OSError):  # some network shares have no modes
            os.chmod(draft, like.st_mode & 0o666 | 0o200)
