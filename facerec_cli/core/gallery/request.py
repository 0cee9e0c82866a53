"""List what the user asked to enroll: photos, each with the name that it comes under."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import FacerecError, UnreadableError, VideoError
from ..files import signature
from ..inputs.folders import expand
from ..inputs.labels import clean_name, labelled
from ..inputs.sources import Source, as_source, recognised
from ..parallel.threads import Workers
from ..storage.labels import FOLDER, TAG, USER
lazy from .tags import Tags, read_tags


@dataclass(frozen=True, eq=False)
class Entry:
    """One photo under one name."""

    name: str  # as the folder, the tag or the user gave it
    source: Source  # its path is as the user would type it
    path: str = ""  # absolute; empty for an image from memory
    gallery: str = ""  # the folder that it was found under; empty if it was named by itself
    tags: Tags | None = None  # all the tags of the photo, if the name is one of them
    signature: str = ""  # of the file, before it was read

    @property
    def tag_signature(self) -> str:
        return self.tags.signature if self.tags else ""


@dataclass
class Request:
    """The options of one call of `enroll`, and the photos that `gather` finds for it."""

    person: str | None = None
    from_tags: bool = False
    face: int | None = None
    force: bool = False
    prune: bool = False
    exclude: Sequence[str] = ()
    roots: list[str] = field(default_factory=list)  # the paths that were named, made absolute
    entries: list[Entry] = field(default_factory=list)
    tags: dict[str, Tags] = field(default_factory=dict)  # of every photo, by its absolute path
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by path as typed
    errors: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Check that the options fit together."""
        if self.person is None and (self.face is not None or self.force):
            raise FacerecError("both `face` and `force` are about one person; add `person`")
        if self.person is not None and self.from_tags:
            raise FacerecError("with `from_tags` the photos give the names; leave out `person`")
        if self.person is not None:
            self.person = clean_name(self.person)

    @property
    def source(self) -> str:
        """Tell who gives the names: the user, the tags or the folders."""
        return USER if self.person else TAG if self.from_tags else FOLDER

    def gather(self, inputs: Iterable[Any], workers: Workers) -> None:
        """List the photos of folders, files and images in memory."""
        named, found = [], 0
        for number, given in enumerate(inputs, 1):
            source = as_source(given)
            named.append(source.path)
            if source.content is None and not source.file:
                found += self._gather_path(source.path, workers)
            elif self.person is None:
                raise FacerecError("an image from memory needs a name; give it with person=")
            else:
                found += 1
                self._add(self.person, replace(source, path=f"{source.path} {number}"), "")
        if named and not found:
            where = "; put them in a folder for each person" * (self.source == FOLDER)
            raise FacerecError(f"{', '.join(named)}: no photos{where}")
        unique = {(e.path or e.source.path, e.tags and e.name): e for e in self.entries}
        self.entries = list(unique.values())
        if self.face is not None and found != 1:
            raise FacerecError(f"you can pick a `face` in one photo, not in {found:,}")

    def _gather_path(self, path: str, workers: Workers) -> int:
        """List the photos at or under one path, and return how many there are."""
        if not path:
            raise FacerecError("a gallery's name is empty; name a folder of photos")
        root = os.path.abspath(path)
        self.roots.append(root)
        gallery = root if os.path.isdir(path) else ""
        if self.source == FOLDER:
            photos, left_out = labelled(path, self.exclude)
            self.skipped |= left_out
            for person, photo in photos:
                self._add(person, Source(photo), gallery)
            found = len(photos)
        elif self.person is not None:
            sources = list(expand([path], videos=True, exclude=self.exclude))
            for source in sources:
                self._add(self.person, recognised(source), gallery)
            found = len(sources)
        else:
            found = self._gather_tags(list(expand([path], exclude=self.exclude)), gallery, workers)
        if self.prune and not (found and os.path.exists(path)):
            raise FacerecError(f"{path} is missing or empty, as if unmounted; nothing is pruned")
        return found

    def _gather_tags(self, sources: list[Source], gallery: str, workers: Workers) -> int:
        """List an entry for each name that is tagged in these photos, and count the photos."""

        def read(source: Source) -> Tags | UnreadableError:
            try:
                with source.open():  # a photo that is not there must not pass for one with no tags
                    return read_tags(source.path)
            except UnreadableError as error:
                return error

        results = workers.progress(workers.map(read, sources), "Reading tags", len(sources))
        for source, tags in zip(sources, results, strict=True):
            if isinstance(tags, UnreadableError):
                self.errors[source.path] = str(tags)
                continue
            self.tags[os.path.abspath(source.path)] = tags
            for name in tags.names:
                self._add(name, source, gallery, tags)
        return len(sources)

    def _add(self, name: str, source: Source, gallery: str, tags: Tags | None = None) -> None:
        """List one photo under a name. A video is skipped."""
        if source.video:
            self.skipped[source.path] = str(VideoError())
            return
        path = os.path.abspath(source.path) if source.content is None and not source.file else ""
        self.entries.append(Entry(name, source, path, gallery, tags, signature(path)))
