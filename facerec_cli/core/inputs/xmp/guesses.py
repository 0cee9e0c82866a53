"""Write facerec's guesses into a sidecar, withdraw them, and tell them from the user's own tags.

A guess is a name that facerec has given to a face, written as a region and as a keyword.

A sidecar lists every guess that it has ever held in `facerec:Guesses`. digiKam keeps that list,
although it rewrites the regions. Each of our regions also says in its description that it is a
guess, because `exiftool -tagsFromFile` keeps descriptions and drops the list.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ...arrays import Size
from ...errors import UnreadableError
from ..images import Box, overlap
from ..rasters import ALL_TURNS
from . import keywords, regions
from .keywords import as_level, leaf_of
from .packet import Packet, digest, tag_of
from .regions import Region, same_box, turned

HISTORY = "facerec:Guesses"
DESCRIPTION = "Guessed by facerec: {}"
PARENT = "People"
MAX_ENTRIES = 10 * regions.MAX_REGIONS
REGION, KEYWORD = "region", "keyword"
# A guess stands until facerec withdraws it or the user deletes it.
STANDING, WITHDRAWN, DELETED = "standing", "withdrawn", "deleted"
# Version 0.2.0 listed its standing guesses in these, with their names in plain text.
OLD_FACES, OLD_KEYWORDS = "facerec:GuessedFaces", "facerec:GuessedKeywords"
NOWHERE = (0.0, 0.0, 0.0, 0.0)


class Guess(NamedTuple):
    """A name that facerec gives to a face today."""

    name: str
    box: Box  # in fractions of the stored image's size
    moment: float = 0  # 0 on a photo's first page; otherwise it tells pages or times apart
    source: str = "model"  # or "user", for a label


class Entry(NamedTuple):
    """A region or a keyword that facerec has written. It keeps only a hash of the name."""

    kind: str
    name_digest: str
    source: str
    moment: float
    box: Box

    @classmethod
    def of(cls, kind: str, guess: Guess) -> Entry:
        """Make the history entry for a guess: hash its name, and round its box and its moment."""
        x, y, width, height = (round(float(number), 5) for number in guess.box)
        moment = round(float(guess.moment), 3)
        return cls(kind, name_digest(guess.name), guess.source, moment, (x, y, width, height))


type History = dict[Entry, str]  # the state of each entry


def name_digest(name: str) -> str:
    """Hash a name, so that every manager's spelling of it gives the same result."""
    return digest(as_level(name))


def read_history(packet: Packet) -> History:
    """Return the guesses that a packet records. Raises `UnreadableError` if the list is damaged."""
    history: History = {}
    try:
        for item in packet.values(HISTORY):
            state, kind, name, source, *numbers = item.split()
            moment, x, y, width, height = map(float, numbers)
            known = state in (STANDING, WITHDRAWN, DELETED) and kind in (REGION, KEYWORD)
            if not (known and len(name) == 12 and math.isfinite(moment + x + y + width + height)):
                raise ValueError
            history[Entry(kind, name, source, moment, (x, y, width, height))] = state
        old_boxes = {}
        for item in packet.values(OLD_FACES):
            *numbers, name = item.split(", ", 4)
            x, y, width, height = map(float, numbers)
            old_boxes[as_level(name)] = box = x, y, width, height
            history[Entry.of(REGION, Guess(name, box))] = STANDING
    except ValueError:
        raise UnreadableError("has a damaged list of facerec's guesses") from None
    for name in _old_keywords(packet):
        history[Entry.of(KEYWORD, Guess(name, old_boxes.get(name, NOWHERE)))] = STANDING
    if len(history) > MAX_ENTRIES:
        raise UnreadableError(f"lists over {MAX_ENTRIES:,} guesses")
    return history


def _old_keywords(packet: Packet) -> list[str]:
    """List the names that version 0.2.0 recorded as its keywords."""
    words = map(as_level, packet.values(OLD_KEYWORDS))
    return [word.removeprefix(f"{PARENT}\\") for word in words]


class Guesses:
    """The history of facerec's guesses about one photo, and which of them the user has deleted.

    `packets` are its sidecars and its own XMP, the one that managers show first. A manager may have
    copied our guesses from one to another, and the user may have deleted one in any of them.
    """

    def __init__(self, packets: Sequence[Packet]) -> None:
        self.recorded: History = {}
        self.deleted: set[Entry] = set()
        self._own_keywords: set[str] = set()  # the names that are also the user's own keywords
        for packet in reversed(packets):
            history = read_history(packet)
            self.recorded |= history
            self.deleted |= _deleted_from(packet, history)
            paths = keywords.all_keywords(packet)
            if packet is not packets[0]:
                self._own_keywords |= {leaf_of(path) for path in paths if not _guessed_name(path)}
            listed = set(map(as_level, packet.values(OLD_KEYWORDS)))
            self._own_keywords |= set(_old_keywords(packet)) - listed
        self._keywords = {entry.name_digest for entry in self.recorded if entry.kind == KEYWORD}
        self._regions = defaultdict(list)
        for entry in self.recorded:
            if entry.kind == REGION:
                self._regions[entry.name_digest].append(entry)

    def _entries_of(self, region: Region) -> list[Entry]:
        """List the recorded guesses that have this region's name and box."""
        return [
            e
            for e in self._regions[name_digest(region.name)]
            if _same_box_in_any_orientation(e.box, region.box)
        ]

    def is_guess(self, region: Region) -> bool:
        """Tell whether facerec wrote a region, judging by its description or by the history.

        One that the user has renamed is theirs. So is one that they have moved, unless it still has
        our description.
        """
        described = region.description == DESCRIPTION.format(region.name)
        return described or bool(self._entries_of(region))

    def tags_in(self, packet: Packet) -> list[Region]:
        """List the named regions of a packet that are not our guesses."""
        return [region for region in regions.named_regions(packet) if not self.is_guess(region)]

    def is_guessed_keyword(self, path: str) -> bool:
        """Tell whether a keyword is one that we have written."""
        return name_digest(_guessed_name(path)) in self._keywords

    def write(
        self, packet: Packet, guesses: Sequence[Guess], size: Size, tagged: Collection[str]
    ) -> None:
        """Edit a sidecar's packet so that `guesses` are facerec's only regions and keywords in it.

        Guesses that the user has deleted are not written again, and the history is updated. Only
        the first page of a photo gets regions. `size` is that of the stored image. `tagged` has the
        names that the user gave to faces.
        """
        guesses = self._without_deleted(guesses, REGION)
        standing = self._write_regions(packet, [g for g in guesses if not g.moment], size)
        standing += self._write_keywords(packet, guesses, set(map(as_level, tagged)))
        theirs = set(map(name_digest, tagged))
        history = {
            entry: DELETED if entry in self.deleted else WITHDRAWN
            for entry in self.recorded
            if entry.kind == REGION or entry.name_digest not in theirs
        } | dict.fromkeys(standing, STANDING)
        lines = [
            " ".join(map(str, (state, *entry[:-1], *entry.box))) for entry, state in history.items()
        ]
        packet.set_values(HISTORY, sorted(lines))
        packet.drop(tag_of(OLD_FACES))
        packet.drop(tag_of(OLD_KEYWORDS))

    def _without_deleted(self, guesses: Sequence[Guess], kind: str) -> list[Guess]:
        """Leave out the guesses for faces whose earlier guess the user deleted, under any name.

        A name from the user's own label is left out only if that same label was deleted. `kind`
        says whether deleted regions or deleted keywords count.
        """
        stopped = set()
        for entry in (entry for entry in self.deleted if entry.kind == kind):
            near = [guess for guess in guesses if round(guess.moment, 3) == entry.moment]
            found = [guess for guess in near if overlap(guess.box, entry.box) >= 0.3]
            if not found:  # the photo may have been rotated since
                rotated = [turned(entry.box, turn) for turn in ALL_TURNS]
                found = [g for g in near if any(overlap(g.box, box) >= 0.7 for box in rotated)]
            if kind == KEYWORD:
                found += [g for g in guesses if name_digest(g.name) == entry.name_digest]
            for guess in found:
                is_same = (entry.source, entry.name_digest) == ("user", name_digest(guess.name))
                if guess.source != "user" or is_same:
                    stopped.add(guess if kind == REGION else guess.name)
        return [guess for guess in guesses if stopped.isdisjoint((guess, guess.name))]

    def _write_regions(self, packet: Packet, guesses: Sequence[Guess], size: Size) -> list[Entry]:
        """Add regions for new guesses, remove stale ones, and return an entry for each guess."""
        ours = [(node, r) for node, r in regions.listed_regions(packet) if self.is_guess(r)]
        kept, new, standing = set(), [], []
        for guess in guesses:
            name = as_level(guess.name)
            same = [
                (node, region.box)
                for node, region in ours
                if as_level(region.name) == name and regions.same_place(region.box, guess.box)
            ]
            kept |= {node for node, _ in same}
            box = (same and same[0][1]) or self._unused_box(guess)
            entry = Entry.of(REGION, guess._replace(box=box))
            earlier = self._regions[entry.name_digest]
            alike = (e for e in earlier if e.source == guess.source and same_box(e.box, box))
            standing.append(next(alike, entry))
            if not same:
                new.append(Region(guess.name, box, size, DESCRIPTION.format(guess.name)))
        # The user may have put back a guess that they had deleted. That one stays.
        stale = [
            node
            for node, region in ours
            if node not in kept
            and {self.recorded[e] for e in self._entries_of(region)} != {DELETED}
        ]
        regions.remove_regions(packet, stale)
        for region in new:
            regions.add_region(packet, region)
        return standing

    def _unused_box(self, guess: Guess) -> Box:
        """Return the guess's box, enlarged until it differs from earlier boxes with other names.

        A user who corrects this guess to one of those names is then not taken for a manager that
        writes the earlier guess back.
        """
        name = name_digest(guess.name)
        used = [e.box for e in self.recorded if e.kind == REGION and e.name_digest != name]
        x, y, width, height = guess.box
        while max(width, height) < 1.8 and any(same_box(b, (x, y, width, height)) for b in used):
            x, y, width, height = x - width / 20, y - height / 20, width * 1.1, height * 1.1
        return x, y, width, height

    def _write_keywords(
        self, packet: Packet, guesses: Sequence[Guess], tagged: set[str]
    ) -> list[Entry]:
        """Add keywords for new guesses, remove stale ones, and return an entry for each."""
        earlier = [(e, state) for e, state in self.recorded.items() if e.kind == KEYWORD]
        paths = keywords.all_keywords(packet)
        ours = {leaf_of(path) for path in paths if self.is_guessed_keyword(path)}
        theirs = {leaf_of(path) for path in paths if not self.is_guessed_keyword(path)}
        wanted = {as_level(g.name): g for g in reversed(self._without_deleted(guesses, KEYWORD))}
        wanted = {name: g for name, g in wanted.items() if name in ours or name not in theirs}

        # A deletion from one list is carried to the others once. After that they are the user's.
        standing = {entry.name_digest for entry, state in earlier if state == STANDING}
        withdrawn = {entry.name_digest for entry, state in earlier if state == WITHDRAWN}
        stale = {name for name in ours if name_digest(name) in standing | withdrawn}
        stale |= {name for name in theirs if name_digest(name) in standing}
        stale -= {*wanted, *tagged}
        keywords.remove_keywords(packet, {f"{PARENT}/{name}" for name in stale}, self._own_keywords)
        bare = regions.people_without_regions(packet)
        regions.remove_regions(packet, [node for node, name in bare if as_level(name) in stale])

        keywords.add_keywords(packet, [(PARENT, guess.name) for guess in reversed(wanted.values())])
        return [Entry.of(KEYWORD, guess) for guess in wanted.values()]


def _guessed_name(path: str) -> str:
    """Return the name in a keyword of the form that we write, or "" for any other."""
    parent, _, name = path.rpartition("/")
    return name if parent == PARENT else ""


def _same_box_in_any_orientation(recorded: Box, box: Box | None) -> bool:
    """Tell whether a box is a recorded one, even if a manager has rotated or mirrored the photo."""
    return any(same_box(turned(recorded, turn), box) for turn in ALL_TURNS)


def _deleted_from(packet: Packet, history: History) -> set[Entry]:
    """Return the entries of `history` that the user has deleted.

    These are marked as deleted, or are marked as standing but are missing from the packet.
    """
    boxes = defaultdict(list)
    for region in regions.named_regions(packet):
        boxes[name_digest(region.name)].append(region.box)

    def names_in(paths: Iterable[str]) -> set[str]:
        return {name_digest(leaf_of(path)) for path in paths}

    in_every_list = set(map(name_digest, packet.values("dc:subject"))).intersection(
        *(names_in(keywords.paths_in(packet, name)) for name in keywords.WRITTEN[:-1])
    )

    def is_present(entry: Entry) -> bool:
        if entry.kind == KEYWORD:
            return entry.name_digest in in_every_list
        return any(_same_box_in_any_orientation(entry.box, box) for box in boxes[entry.name_digest])

    return {
        entry
        for entry, state in history.items()
        if state == DELETED or (state == STANDING and not is_present(entry))
    }
