"""Sort the faces of a library into a folder for each person, as `facerec group` does.

The user then renames, deletes and moves things in that folder. Its log has a line for every crop
that was ever written. So no face is offered twice, no number is used twice, and a crop's photo is
known wherever in the folder the crop has been moved.
"""

import json
import math
import os
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock

from ..arrays import Array
from ..errors import FacerecError, NotFoundError
from ..files import atomic_write, open_private
from ..inputs.folders import is_folder, listing
from ..inputs.images import Box, overlap
from ..inputs.sources import Kind, Paths, Source, kind_by_name
from ..inputs.sources import Path as PathLike
from ..parallel.threads import Workers
from ..scoring.cosines import Centroids
from ..storage.database import is_blank
from ..vision.extractor import extract_photo
from ..vision.geometry import TEMPLATE, similarity
from ..vision.lighting import brightened_face
from ..vision.origins import SAME_FACE, Origin, crop_origin, encode_crop
from ..vision.sample import FaceSample, embeddings_of
from .collection import Collection, short_hashes
from .library import Library, Scan, list_files
from .naming import NOBODY, FaceLabels, Naming, Obstacle, People

SAMPLED_FACES = 5  # This many stand for a group whose faces have to be read one by one.

LOG, LOCK = "groups.jsonl", "groups.lock"
NUMBERED = re.compile(r"person-([0-9]+)")
CROP_NAME = re.compile(r"[0-9]{3,}-")


@dataclass
class Grouping:
    """What one run did with the faces that it found, and the folder as it is now."""

    sizes: list[int] = field(default_factory=list)  # of the new groups, largest first
    joined: int = 0  # faces that were added to earlier groups
    earlier: int = 0  # faces that an earlier run has written
    enrolled: int = 0  # faces of people in the model, and those that its labels say to ignore
    named: int = 0  # new faces of people whose folders the user has renamed
    copies: int = 0  # faces that are nearly identical to another, as in a resized photo
    too_small: list[int] = field(default_factory=list)  # the sizes of groups below `min_faces`
    no_face: int = 0  # photos and videos
    errors: dict[str, str] = field(default_factory=dict)
    groups: list[Group] = field(default_factory=list)  # largest first, earlier ones too


def group(
    photos: Paths,
    folder: PathLike,
    *,
    unknown_to: PathLike | None = None,
    min_faces: int = 2,
    main_only: bool = False,
    detector: str = "auto",
    index: PathLike | None = None,
    exclude: Sequence[str] = (),
    workers: Workers | None = None,
    notify: Callable[[str], None] = lambda message: None,
) -> Grouping:
    """Write each person's faces as crops into FOLDER/person-001/ and so on.

    People who are in the model `unknown_to` are left out, as are new groups of fewer than
    `min_faces`. New faces join the numbered folders that are already there.
    """
    target = GroupFolder(folder)
    skip = [str(target.path), *(str(each.path) for each in target.groups())]
    sources = list({os.path.abspath(s.path): s for s in list_files(photos, skip, exclude)}.values())
    if not sources:
        raise FacerecError("no photos were found; name some images, or folders of them")
    if unknown_to is not None and is_blank(os.fspath(unknown_to)):
        raise NotFoundError(f"{unknown_to}: no such model; make one with `facerec enroll`")
    with Library(
        unknown_to, index, main_only=main_only, detector=detector, workers=workers, notify=notify
    ) as library:
        if library.searcher and math.isinf(library.searcher.threshold):
            raise FacerecError(f"{unknown_to} can name nobody, so it cannot tell who is unknown")
        target.path.mkdir(0o700, parents=True, exist_ok=True)
        run = _Run(library, library.scan(sources), target)
        with target.locked():
            run.write_crops(run.assign_to_folders(min_faces))
            return replace(run.result, groups=target.groups())


def _find_known_faces(library: Library, collection: Collection) -> Array:
    """Tell for each face whether it is named, ignored, or too close to call between two people."""
    naming, searcher = (named := library.name_faces()).naming, library.searcher
    accounted = naming.is_ignored | (naming.obstacles == Obstacle.TOO_CLOSE)
    if searcher and not searcher.scorer:  # The model compares pixels, and has no embeddings.
        for number in range(len(accounted)):
            rows = naming.members(number)[:SAMPLED_FACES].tolist()
            faces = [library.face(collection, row)[1] for row in rows]
            scores = searcher.fitted.score(list(map(searcher.extractor.embed, faces)))
            accounted[number] = np.median(scores.max(axis=1)) >= searcher.threshold
    is_enrolled = accounted[naming.groups] | (naming.people != NOBODY)
    is_enrolled[[row for row, ruling in named.rulings.items() if ruling.ignored]] = True
    return is_enrolled


class _Run:
    """Adds the faces of the files that one run has scanned to a folder of groups."""

    def __init__(self, library: Library, scan: Scan, target: GroupFolder) -> None:
        self._library, self._collection, self._target = library, library.regroup(), target
        self._is_enrolled = _find_known_faces(library, self._collection)
        hashes = dict(sorted((scan.photos | scan.videos).items(), reverse=True))
        files = short_hashes(hashes.values())
        self._paths = dict(zip(files.tolist(), hashes.items(), strict=True))  # with their hashes
        self._file_at = {os.path.abspath(path): file_hash for path, file_hash in hashes.items()}
        no_face = np.isin(files, self._collection.table.files, invert=True)
        self.result = Grouping(no_face=int(no_face.sum()), errors=scan.errors)

    def assign_to_folders(self, min_faces: int) -> list[tuple[Path, list[int]]]:
        """Assign this run's new faces to folders, and record the counts in `result`.

        Returns each folder with the rows of the faces to write there. It leaves out faces that were
        written before, are enrolled, duplicate another or match a renamed folder, and new groups of
        fewer than `min_faces`. New folder numbers are reserved, but nothing is written.
        """
        collection, result, earlier = self._collection, self.result, self._target.groups()
        logged = {*self._target.logged, *(c.source for g in earlier for c in g.crops if c.source)}
        rows_of = {source: self._rows_of(source) for source in logged}
        originals = collection.groups.originals
        was_written = np.isin(originals, originals[[r for rows in rows_of.values() for r in rows]])
        in_run = np.isin(collection.table.files, np.array(list(self._paths), np.uint64))
        result.earlier = int(np.sum(in_run & was_written))
        result.enrolled = int(np.sum(in_run & ~was_written & self._is_enrolled))
        fresh = np.flatnonzero(in_run & ~was_written & ~self._is_enrolled)
        wanted = fresh[np.unique(originals[fresh], return_index=True)[1]]
        result.copies = len(fresh) - len(wanted)

        folders, naming = self._name_after_folders(earlier, rows_of)
        joining, new = defaultdict[Path, list[int]](list), defaultdict[int, list[int]](list)
        for row in wanted.tolist():
            verdict = naming.verdict(row)
            # Two folders of one person are too close to call, and must not lead to a third.
            position = (
                verdict.candidate if verdict.obstacle == Obstacle.TOO_CLOSE else verdict.person
            )
            if position == NOBODY:
                new[naming.groups[row]].append(row)
            elif folders[position].is_numbered:
                joining[folders[position].path].append(row)
            else:
                result.named += 1
        by_size = sorted(new.values(), key=len, reverse=True)
        result.sizes = [len(rows) for rows in by_size if len(rows) >= min_faces]
        result.too_small = [len(rows) for rows in by_size if len(rows) < min_faces]
        result.joined = sum(map(len, joining.values()))
        new_folders = self._target.new_folders(len(result.sizes))
        return [*joining.items(), *zip(new_folders, by_size, strict=False)]

    def _rows_of(self, source: CropSource) -> list[int]:
        """Return the rows of the face that a crop was cut from, one for each file that has it."""
        collection = self._collection
        if origin := source.origin:
            rows = collection.rows_in(origin.picture.key) or collection.rows_in(source.file_hash)
            return [row for row in rows if origin.is_same_face(collection.origin(row))]
        # An earlier release logged no hash of the pixels, so an edited file is known by its path.
        rows = collection.rows_in(source.file_hash) or collection.rows_in(
            self._file_at.get(source.photo, source.file_hash)
        )
        origins = {row: collection.origin(row) for row in rows}
        return [
            row
            for row, (picture, box) in origins.items()
            if picture.page == source.page and overlap(box, source.box) >= SAME_FACE
        ]

    def _name_after_folders(
        self, earlier: list[Group], rows_of: dict[CropSource, list[int]]
    ) -> tuple[list[Group], Naming]:
        """Name the faces as if each earlier folder were an enrolled person.

        Returns the folders that have a usable face, and the naming, whose people index that list.
        """
        collection, folders, faces = self._collection, list[Group](), list[Centroids]()
        labels: dict[int, int] = {}
        for folder in earlier:
            rows = [row for crop in folder.crops if crop.source for row in rows_of[crop.source]]
            known = collection.faces.pick(np.array(rows)) if rows else self._sample_crops(folder)
            if known:
                labels |= dict.fromkeys(rows, len(folders))
                folders.append(folder)
                faces.append(known)
        people = People.of(faces, collection.profile) if folders else None
        return folders, Naming(collection.grouped, people, FaceLabels(labels))

    def _sample_crops(self, folder: Group) -> Centroids | None:
        """Embed a few crops of a folder none of whose photos is in the collection."""
        extractor = replace(self._library.extractor, main_only=True)
        crops = folder.crops[:: math.ceil(len(folder.crops) / SAMPLED_FACES)]
        photos = self._library.workers.map(
            lambda crop: extract_photo(Source(str(crop.path)), extractor), crops
        )
        faces = [face for photo in photos for page in photo.pages for face in page.faces]
        return Centroids.of_faces(embeddings_of(faces), self._collection.profile) if faces else None

    def write_crops(self, groups: list[tuple[Path, list[int]]]) -> None:
        """Write each group's crops into its folder, in the order of their photos."""
        files, workers = self._collection.table.files, self._library.workers
        planned = [
            (folder, row)
            for folder, rows in groups
            for row in sorted(rows, key=lambda row: self._paths[files.item(row)])
        ]
        crops: Iterable[tuple[Array, CropSource]] = workers.progress(
            workers.map(self._crop, [row for _, row in planned]), "Writing faces", len(planned)
        )
        for (folder, _), (pixels, source) in zip(planned, crops, strict=True):
            self._target.add(folder, pixels, source)

    def _crop(self, row: int) -> tuple[Array, CropSource]:
        """Return the pixels to write for a face, and where they come from."""
        path, file_hash = self._paths[self._collection.table.files.item(row)]
        origin, (_, face) = self._collection.origin(row), self._library.face(self._collection, row)
        source = CropSource(
            os.path.abspath(path), file_hash, origin.picture.page, origin.box, origin
        )
        return _upright_pixels(face), source


def _upright_pixels(face: FaceSample) -> Array:
    """Return a face with its margin, turned upright and brightened so that people can judge it."""
    pixels = brightened_face(face.pixels)
    if face.whole or face.landmarks is None:
        return pixels
    across, down = similarity(TEMPLATE, face.landmarks)[:, 0]
    return np.rot90(pixels, round(math.atan2(down, across) / (math.pi / 2)))


class CropSource(NamedTuple):
    """Where a crop was cut from."""

    photo: str  # an absolute path; empty if the crop is missing from the log
    file_hash: bytes
    page: int  # from 1
    box: Box
    origin: Origin | None  # None for a crop that release 0.2 wrote


class Crop(NamedTuple):
    """An image in a group's folder."""

    path: Path
    source: CropSource | None  # None for an image that the user has put there


class Group(NamedTuple):
    """A subfolder. Once the user has renamed it, it is theirs and gets no more faces."""

    path: Path
    crops: list[Crop]

    @property
    def is_numbered(self) -> bool:
        """Tell whether the folder still has the name that `group` gave it."""
        return bool(NUMBERED.fullmatch(self.path.name))


class GroupFolder:
    """Reads a folder of groups, and adds to it while it is `locked`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not os.fspath(path):
            raise FacerecError("the folder for the groups has no name; give it one")
        self.path = Path(path)
        if self.path.exists() and not self.path.is_dir():
            raise FacerecError(f"{self.path} is a file; name a folder for the groups")
        self._read_log()

    def _read_log(self) -> None:
        """Read which crops earlier runs have written, and the last group number that they used."""
        self.logged: list[CropSource] = []
        self._by_crop: dict[tuple[str, int], CropSource] = {}  # by its name and its checksum
        self._last_number = max((_number_of(each.name) for each in self._subfolders()), default=0)
        self._crop_counts: dict[Path, int] = {}
        with suppress(FileNotFoundError), open(self.path / LOG, "rb") as log:
            if not b'{"group": '.startswith(log.peek(10)[:10]):
                raise FacerecError(f"{log.name} holds something else; name another folder")
            for line in log:
                with suppress(ValueError, TypeError, KeyError, struct.error):  # a kill cut it off
                    row = json.loads(line)
                    origin = (
                        Origin.from_bytes(bytes.fromhex(row["face"])) if "face" in row else None
                    )
                    file_hash, box = bytes.fromhex(row["sha256"]), tuple(row["box"])
                    source = CropSource(row["photo"], file_hash, row["page"], box, origin)
                    self._by_crop[row["crop"], row["crc32"]] = source
                    self._last_number = max(self._last_number, _number_of(row["group"]))
                    self.logged.append(source)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder's lock, read its log again, and delete leftovers before and after."""
        with FileLock(self.path / LOCK, mode=0o600):
            self._delete_leftovers()
            self._read_log()
            try:
                yield
            finally:
                self._delete_leftovers()

    def _delete_leftovers(self) -> None:
        """Delete the half-written crops and empty numbered folders that a stopped run leaves."""
        for folder in (Path(each) for each in self._subfolders() if NUMBERED.fullmatch(each.name)):
            with suppress(OSError):
                for draft in folder.glob(".facerec-*"):
                    draft.unlink()
                folder.rmdir()  # which fails unless it is empty

    def _subfolders(self) -> list[os.DirEntry[str]]:
        """List the folders directly inside this one, which may not exist yet."""
        return list(filter(is_folder, listing(str(self.path)))) if self.path.exists() else []

    def groups(self) -> list[Group]:
        """List the numbered folders, and any others that hold our crops, the largest first."""
        groups = []
        for folder in self._subfolders():
            with suppress(OSError):
                files = [f for f in listing(folder.path) if kind_by_name(f.name) is Kind.IMAGE]
                group = Group(Path(folder), [Crop(Path(f), self._source_of(f)) for f in files])
                if group.crops and (group.is_numbered or any(crop.source for crop in group.crops)):
                    groups.append(group)
        return sorted(groups, key=lambda group: -len(group.crops))

    def _source_of(self, crop: os.DirEntry[str]) -> CropSource | None:
        """Find which face a crop shows, from the log or else from the crop's own comment."""
        if not (CROP_NAME.match(crop.name) and crop.is_file()):
            return None
        content = Path(crop).read_bytes()
        if source := self._by_crop.get((crop.name, zlib.crc32(content))):
            return source
        # It was edited, or a run was killed between writing it and logging it.
        if origin := crop_origin(content):
            return CropSource("", origin.picture.file_hash, origin.picture.page, origin.box, origin)
        return None

    def new_folders(self, count: int) -> Iterator[Path]:
        """Reserve `count` numbers that were never used, and return their folders' paths.

        The folders are created later, by `add`.
        """
        first, last = self._last_number + 1, self._last_number + count
        digits, self._last_number = max(3, len(str(last))), last
        return (self.path / f"person-{number:0{digits}}" for number in range(first, last + 1))

    def add(self, folder: Path, pixels: Array, source: CropSource) -> None:
        """Write a crop into a group's folder, and log it."""
        assert source.origin
        jpeg = encode_crop(pixels, source.origin)
        if folder not in self._crop_counts:
            folder.mkdir(0o700, exist_ok=True)
            self._crop_counts[folder] = len(os.listdir(folder))
        stem = os.fsdecode(os.fsencode(Path(source.photo).stem[:50])[:200])
        while True:
            self._crop_counts[folder] += 1
            path = folder / f"{self._crop_counts[folder]:03}-{stem}.jpg"
            if not os.path.lexists(path):
                break
        with atomic_write(path) as draft:
            Path(draft).write_bytes(jpeg)
        row = {
            "group": folder.name,
            "crop": path.name,
            "crc32": zlib.crc32(jpeg),
            "photo": source.photo,
            "sha256": source.file_hash.hex(),
            "page": source.page,
            "box": source.box,
            "face": source.origin.to_bytes().hex(),
        }
        with open(self.path / LOG, "a+b", opener=open_private) as log:
            log.seek(max(0, log.tell() - 1))
            ending = b"" if log.read() in (b"", b"\n") else b"\n"  # of a line that was cut off
            log.write(ending + json.dumps(row).encode() + b"\n")
        self._by_crop[path.name, zlib.crc32(jpeg)] = source


def _number_of(name: str) -> int:
    """Return the number in a name such as person-012, or 0 for any other name."""
    return int(match[1]) if (match := NUMBERED.fullmatch(name)) else 0
