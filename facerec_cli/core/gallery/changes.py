"""Bring a model's labels in line with the photos that `enroll` was given.

Each of those photos gets its labels, unless it has them already. Any other label is kept, except
when its photo has moved, its folder has another photo in its place, its tag is withdrawn, or it is
pruned. A label that the user gave follows a moved photo.
"""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from ..errors import UnreadableError
from ..files import digest, file_id, is_gone, is_under, mount_point
from ..inputs.folders import listing
from ..inputs.images import Picture
from ..inputs.labels import enrolled_spelling
from ..inputs.sources import Source
from ..storage.labels import FOLDER, IS, IS_NOT, TAG, USER, Label, Labels
from ..storage.model import ModelStore
from ..vision.extractor import FaceExtractor
from .folder_names import FolderNames
from .labelling import add_user_label
from .photos import Entry, PhotoReader, Request


@dataclass(eq=False)
class ListedPhoto:
    """One entry of a request, and what the model knows of it."""

    entry: Entry
    person: str  # whom its name means; empty if that person was removed
    earlier: list[Label]  # the stored labels that the same photo gave for that person
    is_pending: bool  # it must be read, because those labels are missing or out of date
    added: list[Label] = field(default_factory=list)  # the labels that then replace them


class Changes:
    """Compares a request with a model. When the pending photos are read, it changes the labels.

    The `extractor` compares faces where a folder's name is in doubt. With `read_all`, even the
    photos that have not changed are read again.
    """

    def __init__(
        self,
        store: ModelStore,
        labels: Labels,
        request: Request,
        reader: PhotoReader,
        extractor: FaceExtractor,
        read_all: bool,
    ) -> None:
        self._store, self._labels, self._request, self._reader = store, labels, request, reader
        self.names = store.names()
        self.person = request.person and enrolled_spelling(request.person, self.names.values())
        self.counts = Counter[str]()  # moved, withdrawn, pruned, missing and unmounted
        self.known = _normalise_paths([x for x in labels.all() if x.verdict == IS], request)
        if not self.names.keys() >= {label.person for label in self.known}:
            store.refuse_if_changed()
            raise store.damaged("a label has no person")
        self._by_path = defaultdict[str, list[Label]](list)
        for label in self.known:
            self._by_path[label.path].append(label)
        self._file_hash, self._is_empty = cache(self._hash_file), cache(_is_empty)
        self._folder_names = FolderNames(store, labels, reader, extractor, self._file_hash)

        folders = defaultdict(list)
        for entry in request.entries:
            folders[entry.gallery if request.source == FOLDER else "", entry.name].append(entry)
        self.photos: list[ListedPhoto] = []
        for (_, name), entries in folders.items():
            if self.person:
                self._folder_names.readmit(self.person, entries)
            person = self.person or self._folder_names.resolve(name, entries)
            self.photos += [self._compare(entry, person, read_all) for entry in entries]

    def _hash_file(self, entry: Entry) -> bytes | None:
        """Return the SHA-256 of an entry's file, from a stored label if the file is unchanged."""
        if entry.source.content is not None:
            return hashlib.sha256(entry.source.content).digest()
        for label in reversed(self._by_path.get(entry.path, ())):
            if entry.signature and label.signature == entry.signature:
                return label.file_hash
        return digest(entry.path)

    def _compare(self, entry: Entry, person: str, read_all: bool) -> ListedPhoto:
        """Find the labels that an entry gave before, and tell whether they are still current."""
        request = self._request
        earlier = [
            label
            for label in self._by_path.get(entry.path, ())
            if (label.source, self.names[label.person]) == (request.source, person)
            and (not entry.tags or label.given_name == entry.name)
            and label.file_hash == self._file_hash(entry)
        ]
        is_stale = any(
            label.signature is None
            or label.tag_signature != entry.tag_signature
            or (request.force and not label.forced)
            for label in earlier
        )
        is_pending = not earlier or is_stale or read_all or request.face is not None
        return ListedPhoto(entry, person, earlier, bool(person) and is_pending)

    @property
    def pending(self) -> list[Entry]:
        """List the entries whose photos must be read."""
        return [photo.entry for photo in self.photos if photo.is_pending]

    def photo_counts(self) -> list[int]:
        """Count the most photos that each person can have once the pending ones are in."""
        photos = {(self.names[x.person], x.path or x.id) for x in self.known if not x.skipped}
        photos |= {
            (p.person, p.entry.path or p.entry.source.path) for p in self.photos if p.is_pending
        }
        return list(Counter(person for person, _ in photos).values())

    def update_stored_labels(self) -> None:
        """Follow the photos that have moved, and drop the labels that are out of date.

        This also deletes the removal records of the people who are re-admitted.
        """
        for name, removals in self._folder_names.readmitted:
            self._folder_names.removals.readmit(name, removals)
        read = [p for p in self.photos if p.is_pending and self._reader.labels(p.entry)]
        for photo in self.photos:
            for label in () if photo.is_pending else photo.earlier:
                self._relocate(label, photo.entry, self.person or photo.entry.name)
        self._follow_renamed_folders(self._trace_unlisted_labels(read))
        for photo in read:
            # Naming a photo again, without saying which face, leaves an earlier choice as it is.
            is_vague = not self._reader.labels(photo.entry)[0].label.pointed
            for label in photo.earlier:
                if label.id in self._labels and not (
                    is_vague and label.source == USER and label.pointed
                ):
                    self._labels.drop(label)

    def add_new_labels(self) -> None:
        """Store the labels of the photos that have been read."""
        read = [p for p in self.photos if p.is_pending and self._reader.labels(p.entry)]
        for photo in self._reader.workers.progress(read, "Storing", len(read)):
            self._add_labels(photo)

    def _relocate(self, label: Label, entry: Entry, given_name: str) -> None:
        """Note in a stored label that its photo is now this entry's file."""
        stored = self._labels[label.id]
        self._labels.update(_located_at(stored, entry)._replace(given_name=given_name))

    def _add_labels(self, photo: ListedPhoto) -> None:
        """Store the labels of a photo that has been read."""
        person = self._store.find_or_add_person(photo.person)
        for new in self._reader.labels(photo.entry):
            label = _located_at(new.label, photo.entry)._replace(
                person=person,
                source=self._request.source,
                given_name=self.person or photo.entry.name,
                tag_signature=photo.entry.tag_signature,
                forced=self._request.force or any(old.forced for old in photo.earlier),
            )
            if label.source == USER:
                label, replaced = add_user_label(self._labels, new._replace(label=label))
                self.counts["moved"] += sum(old.person != person for old in replaced)
            else:
                label = self._labels.add(new._replace(label=label))
            photo.added.append(label)

    def _trace_unlisted_labels(self, read: Sequence[ListedPhoto]) -> dict[Label, ListedPhoto]:
        """Keep, move or drop each label whose photo was not found unchanged. Return the moves.

        The user's label follows its photo. Any other label of a moved photo is dropped, since the
        new path gets its own. So is the label of a tag that has changed or gone. `counts` is
        updated.
        """
        arrivals = self._find_arrivals(read)
        moved_galleries = self._find_moved_galleries(arrivals)
        read_at = {photo.entry.path: photo for photo in read}
        unreadable = {entry.path for entry in self.pending} - read_at.keys()
        listed = {label.id for photo in self.photos for label in photo.earlier}
        request, moves = self._request, {}
        for label in self.known:
            name = self.names[label.person]
            if label.id in listed or not label.path or label.path in unreadable:
                continue
            if (label.source == TAG) != (request.source == TAG) or self.person not in (None, name):
                continue
            if (tags := request.tags.get(label.path)) is not None:
                if tags or _can_be_decoded(label.path):
                    self._labels.drop(label)
                    self.counts["withdrawn"] += label.given_name not in tags.names
            elif to := self._find_move_or_drop(
                label, read_at.get(label.path), arrivals.get(label.id, []), moved_galleries
            ):
                moves[label] = to
                if label.source == USER:
                    self._relocate(label, to.entry, label.given_name)
                elif (label.path, name) == (to.entry.path, to.person):
                    to.earlier.append(label)  # only the photo's metadata was edited
                else:
                    self._labels.drop(label)
                    self.counts["moved"] += 1
        return moves

    def _find_move_or_drop(
        self,
        label: Label,
        here: ListedPhoto | None,
        arrivals: list[ListedPhoto],
        moved_galleries: set[str],
    ) -> ListedPhoto | None:
        """Return the listed photo that a label's photo has moved to, or None.

        Without a move, the label is dropped if its photo was replaced or is pruned, and a photo
        that is merely gone is counted as missing or unmounted. `here` is the photo that was read at
        the label's path, and `arrivals` are the newly listed photos of the same picture.
        """
        request, name = self._request, self.names[label.person]
        may_move = request.source in (label.source, FOLDER)
        if here in arrivals:
            return here if may_move else None
        root = next((root for root in request.roots if is_under(label.path, root)), None)
        if not ((root or arrivals) and label.has_lost_its_file()):
            return None
        if root and root != label.path:
            label = label._replace(gallery=label.gallery or root)
        unmounted = is_gone(label.path) and any(map(self._is_empty, _possible_mounts(label)))
        if arrivals and may_move and (not unmounted or _gallery_of(label) in moved_galleries):
            return next((photo for photo in arrivals if photo.person == name), arrivals[0])
        # A file that was named by itself may be a camera's snapshot, so it replaces nothing.
        if here and here.entry.gallery and here.person == name:
            self._labels.drop(label)
        elif root and request.prune and not unmounted:
            self._labels.drop(label)
            self.counts["pruned"] += 1
        elif root:
            self.counts["unmounted" if unmounted else "missing"] += 1
        return None

    def _find_arrivals(self, read: Sequence[ListedPhoto]) -> dict[int, list[ListedPhoto]]:
        """List by each stored label's id the newly listed photos that show the same picture."""
        by_hash, removals = defaultdict(list), self._folder_names.removals
        for photo in read:
            picture = self._reader.labels(photo.entry)[0].label.picture_id
            by_hash[picture.pixel_hash].append(photo)
            by_hash[picture.file_hash].append(photo)
        for photo in self.photos:  # a photo may also have moved into a removed person's folder
            file_hash = not (photo.person or photo.entry.tags) and self._file_hash(photo.entry)
            if file_hash and not removals.of_photo(photo.entry.name, file_hash):
                by_hash[file_hash].append(photo)
        return {
            label.id: photos
            for label in self.known
            if (photos := by_hash.get(label.picture_id.key) or by_hash.get(label.file_hash))
        }

    def _find_moved_galleries(self, arrivals: dict[int, list[ListedPhoto]]) -> set[str]:
        """Return the galleries that have moved: most of their photos reappear under their names."""
        arrived, total = Counter[str](), Counter[str]()
        for label in self.known if arrivals else ():
            if label.source == self._request.source:
                was = self.names[label.person], os.path.basename(label.path)
                photos = arrivals.get(label.id, ())
                now = [(photo.person, os.path.basename(photo.entry.path)) for photo in photos]
                total[_gallery_of(label)] += 1
                arrived[_gallery_of(label)] += was in now
        return {gallery for gallery, count in arrived.items() if 2 * count > total[gallery]}

    def _follow_renamed_folders(self, moves: dict[Label, ListedPhoto]) -> None:
        """Reassign the user's own labels when a person's folder has been renamed.

        The labels on the moved photos, and the person's "is not" labels, go to the new name. If
        only the case of the name has changed, all the person's labels do. Nothing is reassigned if
        the photos went to several new names.
        """
        listed, enrolled = {photo.person for photo in self.photos}, set(self.names.values())
        new_names, moved = defaultdict(set), {label.id for label in moves}
        for label, to in moves.items():
            name = self.names[label.person]
            if label.source == FOLDER and to.person and name not in listed:
                is_new_name = to.person not in enrolled and is_gone(os.path.dirname(label.path))
                if is_new_name or name.casefold() == to.person.casefold():
                    new_names[label.person].add(to.person)
        for person, (name, *other_names) in new_names.items():
            differs_only_in_case = name.casefold() == self.names[person].casefold()
            for label in () if other_names else self._labels.of_person(person):
                if differs_only_in_case or label.id in moved or label.verdict == IS_NOT:
                    new_person = self._store.find_or_add_person(name)
                    self._labels.reassign(label._replace(given_name=name), new_person)


def _located_at(label: Label, entry: Entry) -> Label:
    """Return the label with the path, gallery, signature and mount point of this entry's file."""
    located = label._replace(path=entry.path, gallery=entry.gallery, signature=entry.signature)
    return label if located == label else located._replace(mount=mount_point(entry.path))


def _normalise_paths(labels: list[Label], request: Request) -> list[Label]:
    """Return the labels with their paths in the form that this request uses for the same files.

    A file that is reached through a link, or in another letter case, is not a new photo.
    """
    roots = {file_id(root): root for root in request.roots if os.path.isdir(root)}
    roots.pop(None, None)
    listed = {entry.path for entry in request.entries} | request.tags.keys()
    by_lower_case = {path.casefold(): path for path in listed}
    root_now = cache(lambda gallery: roots.get(file_id(gallery)))

    def normalise(label: Label) -> Label:
        path, gallery = label.path, label.gallery
        if path in listed or not path:
            return label
        if gallery and (root := root_now(gallery)) and root != gallery:
            path, gallery = os.path.join(root, os.path.relpath(path, gallery)), root
        other = by_lower_case.get(path.casefold())
        if other and path not in listed and file_id(other) == file_id(path) is not None:
            path = other
        return label._replace(path=path, gallery=gallery)

    return list(map(normalise, labels))


def _can_be_decoded(path: str) -> bool:
    """Tell whether a photo is intact. The tags of a damaged one are unreadable, not withdrawn."""
    try:
        Picture(Source(path).read())
    except UnreadableError:
        return False
    return True


def _gallery_of(label: Label) -> str:
    """Return the folder that a label's photo was enrolled from."""
    return label.gallery or os.path.dirname(label.path)


def _possible_mounts(label: Label) -> list[str]:
    """List the folders that would be empty if a missing photo's disk were merely unmounted.

    They are its gallery, its mount point, and a link on its path that leads nowhere any more.
    """
    nearest = os.path.dirname(label.path)
    while is_gone(nearest) and nearest != os.path.dirname(nearest):
        nearest = os.path.dirname(nearest)
    folders = _gallery_of(label), label.mount, nearest if os.path.islink(nearest) else ""
    return [folder for folder in folders if folder]


def _is_empty(folder: str) -> bool:
    """Tell whether a folder has nothing but hidden files, or cannot be listed at all."""
    try:
        return not listing(folder)
    except OSError:
        return True
