"""Turn gallery photos into labels: list each under a name, and read its faces.

`evaluate` reads its galleries in the same way.
"""

import hashlib
import json
import os
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import batched, chain
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FacerecError, NotFoundError, UnreadableError, VideoError, counted
from ..files import digest, signature
from ..inputs.decoders import open_pages
from ..inputs.folders import expand
from ..inputs.images import Box, Picture
from ..inputs.labels import clean_name, labelled
from ..inputs.sources import Source, as_source, recognised
from ..parallel.threads import Workers
from ..storage.faces import WHOLE, as_stored, by_number
from ..storage.labels import FOLDER, TAG, USER, FacesByNumber, Label, NewLabel
from ..vision.alignment import Alignment, CropGeometry
from ..vision.extractor import (
    MOST_AT_ONCE,
    ExtractedPhoto,
    Extraction,
    FaceExtractor,
    detect,
    identify_picture,
)
from ..vision.origins import Origin
from ..vision.sample import Detections, FaceSample, embeddings_of
from .selection import MAIN, candidates
lazy from .tags import Tags, locate_tags, read_tags

MOST_FACES = 40  # that are kept of one photo, unless a label points at another
SUBJECT_PROMINENCE = 2.0  # a subject is this many times as prominent as the next face
SAMPLED_PHOTOS = 16  # of a folder, to judge whom it shows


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
        """List the photos of folders, files and images in `entries`, and fill in the other lists.

        Raises if the inputs hold no photo, or if `face` is given for more than one.
        """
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


class PhotoReader:
    """Reads each photo once, and remembers its labels. Photos are known by their paths as given.

    `extractor` finds and numbers the faces as a search would, and `face` picks one by that number.
    With `open_index`, the faces' pixels wait in that index and not in memory. With
    `embeds_for_search`, the index also gets the embeddings that a later search will need.
    """

    def __init__(
        self,
        extractor: FaceExtractor,
        workers: Workers,
        open_index: Callable[[], Extraction] | None = None,
        face: int | None = None,
        embeds_for_search: bool = False,
    ) -> None:
        self.extractor, self.workers, self._face = extractor, workers, face
        self._open_index = open_index
        detector_only = replace(extractor, embedder=None, alignment=Alignment())
        self._reading = extractor if embeds_for_search and extractor.embedder else detector_only
        self._pages: dict[str, list[Detections]] = {}
        self._labels: dict[tuple[str, str], list[NewLabel]] = {}
        self._old_group_log = cache(_read_old_group_log)
        self.errors: dict[str, str] = {}

    def read(self, entries: Iterable[Entry]) -> None:
        """Detect the faces in those of the photos that have not been read yet."""
        sources = {entry.source.path: entry.source for entry in entries}
        unread = [sources[path] for path in sources if not (path in self or path in self.errors)]
        indexed = []
        with closing(self._extract(unread)) as photos:  # closing it saves what has been read
            for photo in self.workers.progress(photos, "Reading photos", len(unread)):
                if self._open_index and not photo.error and os.path.isfile(photo.source.path):
                    indexed.append(photo.source)
                else:
                    self._keep(photo)
        for photo in self._extract(indexed):  # these now come from the index, without their pixels
            self._keep(photo)

    def __contains__(self, path: str) -> bool:
        return path in self._pages

    def file_hash(self, path: str) -> bytes | None:
        """Return the SHA-256 of a photo that has been read."""
        return self._pages[path][0].picture.file_hash if path in self else None

    def _extract(self, sources: Sequence[Source]) -> Generator[ExtractedPhoto]:
        """Yield the faces of each photo in turn, through the index if there is one."""
        for some in batched(sources, MOST_AT_ONCE, strict=False):
            extraction = self._open_index() if self._open_index else Extraction()
            ready = extraction.photos(some, self._reading, self.workers, False, for_gallery=True)
            with closing(ready):
                for source, photo in zip(some, chain.from_iterable(ready), strict=True):
                    yield photo._replace(source=source)

    def _keep(self, photo: ExtractedPhoto) -> None:
        """Remember a photo's faces without their embeddings, or record why it cannot be read.

        The faces are embedded later, from the pixels that are stored. An animation is read again
        for its first frame.
        """
        path = photo.source.path
        pages = [page.detections for page in photo.pages if page.detections]
        try:
            if isinstance(photo.error, VideoError):  # an animation stands for its first frame
                content = photo.source.read()
                file_hash = hashlib.sha256(content).digest()
                pages = [detect(Picture(content), self._reading, file_hash, for_gallery=True)]
            elif photo.error and not pages:
                raise photo.error
        except UnreadableError as error:
            self.errors[path] = str(error)
            return
        log = self._old_group_log(os.path.dirname(os.path.dirname(os.path.abspath(path))))
        if log and (origin := _origin_in_old_group_log(photo.source, log)):
            pages = [pages[0]._replace(cropped_from=origin).with_origins()]
        self._pages[path] = [
            page._replace(faces=page.faces.map(lambda f: replace(as_stored(f), embedding=None)))
            for page in pages
        ]

    def labels(self, entry: Entry) -> list[NewLabel]:
        """Return the labels that an entry stands for, or none if its photo could not be read."""
        key = entry.source.path, entry.name
        if key not in self._labels and entry.source.path in self:
            self._labels[key] = self._make_labels(entry, self._pages[entry.source.path])
        return self._labels.get(key, [])

    def _make_labels(self, entry: Entry, pages: list[Detections]) -> list[NewLabel]:
        """Make an entry's labels: for each tag, for the picked face, or for the photo."""
        extractor = self.extractor
        if entry.tags:
            return list(label_tags(entry.name, entry.tags, pages[0], extractor))
        if self._face is None:
            return [label_photo(pages[0], extractor)]
        shown = [(page, face) for page in pages for face in extractor.choose(page.faces)]
        page, face = pick_face(shown, self._face, entry.source.path)
        return [label_face(page, face, extractor)]

    def embed(self, entries: Iterable[Entry], extractor: FaceExtractor) -> None:
        """Embed the faces that these entries' labels could mean, unless that has been done."""
        lists = {id(labels): labels for labels in map(self.labels, entries)}.values()
        due = [
            (new.faces, number)
            for new in chain.from_iterable(lists)
            for number, face in candidates(new.label, new.faces, extractor.alignment).items()
            if extractor.lacks_embedding(face)
        ]
        if not due:
            return
        work = partial(_embedding_of, extractor)
        results = self.workers.spread(work, (faces[number] for faces, number in due))
        shown = self.workers.progress(results, "Embedding faces", len(due))
        for (faces, number), (embedding, view_key) in zip(due, shown, strict=True):
            faces[number] = replace(faces[number], embedding=embedding, view_key=view_key)

    def sample_vectors(self, entries: Sequence[Entry], extractor: FaceExtractor) -> list[Array]:
        """Read a sample of a folder's photos, and return an array of face vectors for each one."""
        assert extractor.profile
        sample = entries[:: -(-len(entries) // SAMPLED_PHOTOS)]
        self.read(sample)
        self.embed(sample, extractor)
        labels = chain.from_iterable(map(self.labels, sample))
        found = (candidates(new.label, new.faces, extractor.alignment) for new in labels)
        return [extractor.profile.vectors(embeddings_of([*f.values()])) for f in found if f]


def _embedding_of(extractor: FaceExtractor, face: FaceSample) -> tuple[Array | None, bytes]:
    """Embed a face on a worker, and return only its embedding and its view key."""
    embedded = extractor.embed(replace(face))  # a copy, so that the decoded pixels are not kept
    return embedded.embedding, embedded.view_key


def _read_old_group_log(folder: str) -> dict[int, Any]:
    """Read what release 0.2's `group` logged in a folder, by each crop's checksum."""
    rows = {}
    with suppress(OSError), open(os.path.join(folder, "groups.jsonl"), "rb") as log:
        for line in log:
            with suppress(ValueError, TypeError, KeyError):  # A kill may have cut the line off.
                if "face" not in (row := json.loads(line)):
                    rows[row["crc32"]] = row
    return rows


def _origin_in_old_group_log(crop: Source, log: dict[int, Any]) -> Origin | None:
    """Find the face that a crop from release 0.2 shows, if its photo is unchanged and in place."""
    with suppress(UnreadableError, LookupError, TypeError):
        row = log[zlib.crc32(crop.read())]
        if (file_hash := digest(row["photo"])) and file_hash.hex() == row["sha256"]:
            picture = Picture(open_pages(Source(row["photo"]).read())[row["page"] - 1])
            return Origin(identify_picture(picture, file_hash, row["page"]), tuple(row["box"]))
    return None


def pick_face[T](faces: Sequence[T], number: int, path: str) -> T:
    """Return the face that `identify` gives this number."""
    if not 1 <= number <= len(faces):
        raise NotFoundError(
            f"{path} shows {counted(len(faces), 'face')}, so there is no face {number}; "
            "`facerec identify --annotate` numbers them"
        )
    return faces[number - 1]


def label_photo(page: Detections, extractor: FaceExtractor) -> NewLabel:
    """Make the label that says that a photo shows someone. It points at the face if it is alone."""
    label, faces = _describe_photo(page, extractor)
    main = page.faces.detected[0] if page.faces.detected else faces.get(WHOLE)
    if page.cropped_from:
        label = label._replace(origin=page.cropped_from, pointed=True, face_count=1)
    elif main and label.face_count <= 1:
        label = label._replace(origin=main.origin, pointed=True)
    else:  # without a network, only the subject can be chosen
        kept = MOST_FACES if extractor.embedder else int(label.has_subject)
        faces = {number: face for number, face in faces.items() if number < kept}
    return _with_needed_faces(label, faces, page)


def label_face(page: Detections, face: FaceSample | Box, extractor: FaceExtractor) -> NewLabel:
    """Make the label for one face, or for a box in which the detector has found none."""
    label, faces = _describe_photo(page, extractor)
    origin = face.origin if isinstance(face, FaceSample) else Origin(page.picture, face)
    label = label._replace(origin=origin, pointed=True)
    if origin == page.cropped_from or (isinstance(face, FaceSample) and face.whole):
        label = label._replace(face_count=1)
    elif not any(label.is_about(each.origin) for each in page.faces.detected):
        label = label._replace(face_count=label.face_count + 1)
        if isinstance(face, FaceSample):
            faces[len(page.faces.detected)] = face
    return _with_needed_faces(label, faces, page)


def label_tags(
    name: str, tags: Tags, page: Detections, extractor: FaceExtractor
) -> Iterator[NewLabel]:
    """Make a label for each of a photo's tags that has this name."""
    whole, faces = page.faces
    if whole and whole.declared_crop:
        faces = [whole]
    for tag in locate_tags(tags, [face.box for face in faces], page.picture.size):
        if tag.name == name and tag.skipped:
            untrusted = Label(pointed=True, skipped=tag.skipped)
            yield NewLabel(untrusted._replace(picture_id=page.picture), {})
        elif tag.name == name:
            face = tag.box if tag.face_index is None else faces[tag.face_index]
            yield label_face(page, face, extractor)


def _describe_photo(page: Detections, extractor: FaceExtractor) -> tuple[Label, FacesByNumber]:
    """Return a label with a photo's face count, and the faces that a gallery could use."""
    shown = replace(extractor, alignment=Alignment()).choose_for_gallery(page.faces)
    has_subject = len(shown) < 2 or shown[0].prominence >= SUBJECT_PROMINENCE * shown[1].prominence
    faces, whole = by_number(page.faces), page.faces.whole
    if whole in shown:
        faces.pop(MAIN, None)
    elif whole and not np.ptp(whole.read_pixels()):
        del faces[WHOLE]
    return Label(face_count=len(shown), has_subject=has_subject, picture_id=page.picture), faces


def _with_needed_faces(label: Label, faces: FacesByNumber, page: Detections) -> NewLabel:
    """Pair a label with those of its photo's faces that the model must keep for it."""
    needed = {number: face for number, face in faces.items() if label.needs(face)}
    return NewLabel(label, needed, page.cropped_from)


def crop_geometries(labels: Iterable[NewLabel]) -> dict[bytes, CropGeometry]:
    """Return the `CropGeometry` of each photo that has a face, by its file hash."""
    return {
        new.label.file_hash: CropGeometry.of(new.faces[min(new.faces)])
        for new in labels
        if new.faces
    }
