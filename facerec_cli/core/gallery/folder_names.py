"""Decide whom the name of a folder or a tag means.

It means the person of that name, unless the user has renamed or removed someone who had it. Then
the photos decide: a folder that holds that person's photos still means them, wherever it lies. A
folder of nothing but new photos means them only if it is in the old place and shows the same face.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from ..arrays import Array
from ..errors import FacerecError
from ..files import is_under
from ..inputs.labels import EVENT_REMEDY
from ..scoring.cosines import Centroids
from ..storage.labels import FOLDER, IS, TAG, USER, Label, Labels
from ..storage.model import REMOVED, ModelStore, Removals
from ..vision.extractor import FaceExtractor
from ..vision.profile import Profile
from ..vision.sample import embeddings_of
from .photos import Entry, PhotoReader

NUMBERED_GROUP = re.compile(r"person-\d+")  # as `group` names its folders
YEAR = re.compile(r"(?<!\d)(19|20)\d\d(\d\d){0,2}(?!\d)")  # perhaps with its month and day
SAMPLED_FACES = 64  # of an enrolled person, to compare a folder with
FEWEST_EVENT_PHOTOS = 3


class FolderNames:
    """Resolves the names of one request. `file_hash` hashes an entry's file without decoding it.

    The `extractor` has a network that can be trusted to compare faces, or none.
    """

    def __init__(
        self,
        store: ModelStore,
        labels: Labels,
        reader: PhotoReader,
        extractor: FaceExtractor,
        file_hash: Callable[[Entry], bytes | None],
    ) -> None:
        self._store, self._labels = store, labels
        self._reader, self._extractor, self._file_hash = reader, extractor, file_hash
        self.removals, self._names = Removals(store), store.names()
        self._ids = {name: person for person, name in self._names.items()}
        self.readmitted: list[tuple[str, set[int]]] = []  # names, with the removals to forget
        self._by_file = defaultdict[bytes | None, list[Label]](list)
        self._renamed = defaultdict[str, list[Label]](list)  # by given name, whatever its case
        for label in (each for each in labels.all() if each.verdict == IS):
            self._by_file[label.file_hash].append(label)
            if label.given_name != self._names[label.person]:
                self._renamed[label.given_name.casefold()].append(label)

    def resolve(self, name: str, entries: Sequence[Entry]) -> str:
        """Return the person whom a folder or tag means, or "" if that person was removed.

        This may read photos, and may add the name to `readmitted`.
        """
        person, removals = None, self.removals
        was_renamed = name.casefold() in self._renamed or removals.meaning_in_format_1(name)
        if was_renamed or removals.includes(name):
            person = self._resolve_by_photos(name, entries) or self._resolve_by_path(name, entries)
        if not person and not entries[0].tags and NUMBERED_GROUP.fullmatch(name):
            person = self._resolve_by_earlier_group(name, entries)
        if person == REMOVED:
            return name if self._try_to_readmit(name, entries) else ""
        return self._names[person] if person else name

    def readmit(self, name: str, entries: Sequence[Entry]) -> None:
        """Add a removed person to `readmitted` if any of these photos was theirs."""
        if removals := self._removals_of(name, entries):
            self.readmitted.append((name, removals))

    def _labels_about(self, entry: Entry) -> list[Label]:
        """List the stored labels that name someone in an entry's photo, or name its very face."""
        own = self._labels_from_file(entry) or [new.label for new in self._reader.labels(entry)]
        return [
            stored
            for label in own
            for stored in self._labels.in_picture(label.picture_key)
            if stored.verdict == IS
            and (
                not (label.origin and label.pointed and stored.pointed)
                or stored.is_about(label.origin)
            )
        ]

    def _labels_from_file(self, entry: Entry) -> list[Label]:
        """Find stored labels that were made from this entry's content, so it need not be read."""
        tag = entry.tag_signature, entry.name
        stored = self._by_file.get(self._file_hash(entry), ())
        return [x for x in stored if not entry.tags or (x.tag_signature, x.given_name) == tag]

    def _read_unknown_photos(self, name: str, entries: Sequence[Entry]) -> None:
        """Read the photos that the model does not know, unless they are a removed person's."""
        if entries[0].tags or not any(self.removals.of_photo(name, x.path) for x in entries):
            unknown = (entry for entry in entries if not self._labels_from_file(entry))
            self._reader.read(x for x in unknown if not self._removal_of_content(name, x))

    def _resolve_by_photos(self, name: str, entries: Sequence[Entry]) -> int | None:
        """Find who has most of these photos, among the people who have or had this name.

        A photo has two votes if it has stayed at its path. A former holder of the name whose files
        are all still elsewhere needs more votes than half the entries. The result may be `REMOVED`.
        """
        self._read_unknown_photos(name, entries)
        namesakes = {self._ids.get(name), self.removals.meaning_in_format_1(name)}
        votes, have_originals = Counter[int](), {self._ids.get(name)}
        for entry in entries:
            ballot = Counter[int]()
            for label in self._labels_about(entry):
                had_name = label.given_name.casefold() == name.casefold()
                was_renamed = had_name and label.given_name != self._names[label.person]
                if was_renamed or label.person in namesakes:
                    has_stayed = label.path == entry.path
                    ballot |= {label.person: 1 + (had_name and has_stayed)}
                    if has_stayed or label.has_lost_its_file():
                        have_originals.add(label.person)
            if self._removal_of_content(name, entry):
                ballot[REMOVED] = 1 + bool(self.removals.of_photo(name, entry.path))
            votes += ballot
        if votes[REMOVED] >= sum(self._file_hash(entry) in self._by_file for entry in entries):
            have_originals.add(REMOVED)  # unless an enrolled folder has taken the removed name
        eligible = (p for p in sorted(votes) if p in have_originals or 2 * votes[p] > len(entries))
        return max(eligible, key=votes.__getitem__, default=None)

    def _resolve_by_path(self, name: str, entries: Sequence[Entry]) -> int | None:
        """Return whom a former name means when its photos do not tell: an id, `REMOVED` or None.

        A tag means the person who was last enrolled under it. A folder means a renamed person who
        was enrolled from the same gallery, if it shows their face, or `REMOVED` if a removed photo
        had one of its paths.
        """
        renamed = self._renamed.get(name.casefold(), [])
        if entries[0].tags:
            tagged = [x.person for x in renamed if x.source == TAG and x.given_name == name]
            return tagged[-1] if tagged else REMOVED if self.removals.includes(name) else None
        gallery = entries[0].gallery
        were_here = [x.person for x in renamed if x.source == FOLDER and is_under(x.path, gallery)]
        for person in dict.fromkeys(reversed(were_here)):
            if self._mostly_shows(entries, person):
                return person
        former = self.removals.meaning_in_format_1(name)
        if (
            former
            and former != REMOVED
            and not (renamed or self._mostly_shows(entries, former) is False)
        ):
            return former
        was_here = any(self.removals.of_photo(name, entry.path) for entry in entries)
        return REMOVED if was_here or former == REMOVED else None

    def _resolve_by_earlier_group(self, name: str, entries: Sequence[Entry]) -> int | None:
        """Return whom a `person-NNN` folder shows, if they have since been named or removed.

        The folder's faces vote by their stored labels. The result is an id, `REMOVED` or None.
        """
        self._read_unknown_photos(name, entries)
        votes, has_new_crops = Counter[int](), False
        for entry in entries:
            new = [] if self._labels_from_file(entry) else self._reader.labels(entry)
            is_new_crop = any(each.cropped_from for each in new)
            has_new_crops |= is_new_crop
            # A file that was moved here from a named folder is a correction, and has no vote.
            named = self._labels_about(entry)
            votes.update(
                {x.person for x in named if is_new_crop or NUMBERED_GROUP.fullmatch(x.given_name)}
            )
            if any(self.removals.includes_face(each.label.origin) for each in new):
                votes[REMOVED] += 1
        for person, count in votes.most_common(1):
            if person == REMOVED:
                return REMOVED
            # New crops may be many more than the person has. Old ones must be most of theirs too.
            sizes = len(entries), len({x.picture_key for x in self._labels.of_person(person)})
            is_named = not NUMBERED_GROUP.fullmatch(self._names[person])
            if is_named and 2 * count > (min(sizes) if has_new_crops else max(sizes)):
                return person
        return None

    def _try_to_readmit(self, name: str, entries: Sequence[Entry]) -> bool:
        """Add a removed name to `readmitted` if the user has enrolled it again with the same face.

        Without a network to compare faces, the folder must hold none of the removed photos. Returns
        whether the name was added.
        """
        labels = self._labels.of_person(self._ids.get(name, REMOVED))
        if not any((x.source, x.verdict, x.given_name) == (USER, IS, name) for x in labels):
            return False
        removals, shows = (
            self._removals_of(name, entries),
            self._mostly_shows(entries, self._ids[name]),
        )
        if is_back := shows or (shows is None and not removals):
            self.readmitted.append((name, removals))
        return is_back

    def _removal_of_content(self, name: str, entry: Entry) -> int | None:
        """Return the number of the removal that took this very file under this name."""
        return self.removals.of_photo(name, self._file_hash(entry) or b"?")

    def _removals_of(self, name: str, entries: Sequence[Entry]) -> set[int]:
        """Find the removals that took any of these photos under this name."""
        if not self.removals.includes(name):
            return set()
        by_path = {self.removals.of_photo(name, entry.path) for entry in entries if entry.path}
        by_content = {self._removal_of_content(name, entry) for entry in entries}
        return set(filter(None, by_path | by_content))

    def _mostly_shows(self, entries: Sequence[Entry], person: int) -> bool | None:
        """Tell whether most of a sample of the photos show this person, or None with no network."""
        extractor = self._extractor
        if not (profile := extractor.profile):
            return None
        known = self._store.gallery_faces(person)[:SAMPLED_FACES]
        if not (known and (photos := self._reader.sample_vectors(entries, extractor))):
            return False
        embeddings = embeddings_of([extractor.embed(each.face) for each in known])
        (mean,) = Centroids.of_faces(embeddings, profile).mean().vectors
        return bool(np.median([(faces @ mean).max() for faces in photos]) >= profile.looks_like)


def find_events(
    new: Sequence[Entry], listed: Sequence[Entry], reader: PhotoReader, extractor: FaceExtractor
) -> dict[Entry, str]:
    """Return the photos of new folders that show an event and not a person, each with the reason.

    One person's photos may be very unlike, so a single folder counts only if its name has a year in
    it. Raises if over two thirds of a gallery's folders, and at least two, show several people.
    """
    if not (profile := extractor.profile):
        return {}
    folders, names = defaultdict(list), defaultdict(set)
    for entry in new:
        folders[entry.gallery, entry.name].append(entry)
    for entry in listed:
        names[entry.gallery].add(entry.name)

    events, mixed = dict[Entry, str](), defaultdict(list)
    for (gallery, name), entries in folders.items():
        fewest = 2 if YEAR.search(name) else FEWEST_EVENT_PHOTOS
        photos = reader.sample_vectors(entries, extractor) if len(entries) >= fewest else []
        if len(photos) < fewest:
            continue
        is_mixed = _largest_share(photos, profile) <= 0.5
        if is_mixed:
            mixed[gallery].append(name)
        if YEAR.search(name) and (is_mixed or min(map(len, photos)) > 1):
            why = f"'{name}' seems to be an event, not a person; {EVENT_REMEDY}"
            events |= dict.fromkeys(entries, why)
    for gallery, several in mixed.items():
        if len(several) > max(1, 2 * len(names[gallery]) / 3):
            raise FacerecError(
                f"{gallery}: its folders, such as '{several[0]}', each show several people and not "
                f"one; {EVENT_REMEDY}, and `person` enrolls a folder as it is"
            )
    return events


def _largest_share(photos: Sequence[Array], profile: Profile) -> float:
    """Return the largest share of the photos that may all show one person."""
    faces = np.concatenate(photos)
    seen = [(photo @ faces.T).max(axis=0) >= profile.different_people for photo in photos]
    return float(np.mean(seen, axis=0).max())
