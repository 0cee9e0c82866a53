"""The faces of many photos and videos as arrays, with the groups that they form.

With an index, the collection is every face in it that one extractor found, and its groups are kept
there. Only the faces that came or went since the last run cause any work.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import batched
from typing import NamedTuple

import numpy as np

from ..arrays import Array, nest, part_of
from ..errors import FacerecError
from ..parallel.threads import Workers
from ..scoring.cosines import Centroids
from ..storage.cache import CacheKeys
from ..storage.index import IndexStore
from ..vision.extractor import MOST_AT_ONCE, FaceExtractor, choose_and_embed
from ..vision.origins import Origin
from ..vision.profile import Profile
from ..vision.sample import FaceSample, embeddings_of
from .clustering import NEW, GroupedFaces, Groups, group_faces
lazy from ..search.track import FILE_INTERVAL, find_appearances

MOST_FACES = 500_000  # and as many files in one run
VERSION = 2  # raise it with any change to the clustering, so that stored groups are made again
WHITENED_AT_ONCE = 1024


def check_size(count: int, noun: str) -> None:
    """Refuse more files or faces than can be grouped in a few minutes and 2 GB."""
    if count > MOST_FACES:
        raise FacerecError(
            f"over the limit of {MOST_FACES:,} {noun} that are grouped together, counting those in "
            "the index; use fewer at once, or pass `alone` to a search to judge each face by itself"
        )


def short_hashes(hashes: Iterable[bytes]) -> Array:
    """Turn hashes into 64-bit integers, which NumPy can sort and look up."""
    return np.frombuffer(b"".join([each[:8].ljust(8, b"\0") for each in hashes]), "<u8")


class FaceTable(NamedTuple):
    """Where each face is from, one row for each."""

    pictures: Array  # the short hash of its picture's pixels
    files: Array  # the short hash of the file that it was read from
    ids: Array  # faces x 16 bytes: its `Origin.id`
    origins: Array  # faces x the bytes of its `Origin`
    stored_ids: Array  # its row in the index, or 0

    @classmethod
    def of(cls, faces: Sequence[tuple[bytes, FaceSample]]) -> FaceTable:
        """Describe faces, each given with the hash of its file. There must be at least one."""
        origins = [face.origin for _, face in faces if face.origin]
        ids = bytes.fromhex("".join(origin.id for origin in origins))
        packed = b"".join(origin.to_bytes() for origin in origins)
        return cls(
            short_hashes(origin.picture.key for origin in origins),
            short_hashes(file_hash for file_hash, _ in faces),
            np.frombuffer(ids, np.uint8).reshape(len(faces), -1),
            np.frombuffer(packed, np.uint8).reshape(len(faces), -1),
            np.array([face.stored_id or 0 for _, face in faces]),
        )

    @classmethod
    def empty(cls) -> FaceTable:
        hashes, no_bytes = np.zeros(0, "<u8"), np.zeros((0, 16), np.uint8)
        return cls(hashes, hashes, no_bytes, no_bytes, np.zeros(0, int))


class Collection:
    """Faces in an order that depends only on their pictures. A face is known by its row."""

    def __init__(
        self, extractor: FaceExtractor, table: FaceTable, faces: Centroids, groups: Groups
    ) -> None:
        assert extractor.profile
        self._extractor, self.profile = extractor, extractor.profile
        self.table, self.faces, self.groups = table, faces, groups

    @classmethod
    def empty(cls, extractor: FaceExtractor) -> Collection:
        assert extractor.profile
        return cls(
            extractor, FaceTable.empty(), _blank_faces(0, extractor.profile), Groups.empty(0)
        )

    def was_found_by(self, extractor: FaceExtractor) -> bool:
        """Tell whether this extractor gives the same faces, with the same vectors."""
        return _key_of(extractor) == _key_of(self._extractor)

    def __len__(self) -> int:
        return len(self.table.files)

    @cached_property
    def grouped(self) -> GroupedFaces:
        """Return the groups in the form that naming takes."""
        return GroupedFaces(self.faces, self.table.pictures, self.groups)

    def origin(self, row: int) -> Origin:
        """Return the picture and the box of a face."""
        return Origin.from_bytes(self.table.origins[row].tobytes())

    def face_id(self, row: int) -> str:
        """Return a face's `Origin.id`, which stays the same when its row does not."""
        return self.table.ids[row].tobytes().hex()

    def row_of(self, face_id: str) -> int | None:
        """Find a face by its `Origin.id`. If it is in several files, return its first row."""
        wanted = bytes.fromhex(face_id)
        return next((row for row in self._by_id.find(wanted) if self.face_id(row) == face_id), None)

    def rows_in(self, picture_or_file_hash: bytes) -> list[int]:
        """List the rows of the faces with this pixel hash or, failing that, this file hash."""
        return self._by_picture.find(picture_or_file_hash) or self._by_file.find(
            picture_or_file_hash
        )

    @cached_property
    def _by_id(self) -> _Lookup:
        return _Lookup(self.table.ids.view("<u8")[:, 0])

    @cached_property
    def _by_picture(self) -> _Lookup:
        return _Lookup(self.table.pictures)

    @cached_property
    def _by_file(self) -> _Lookup:
        return _Lookup(self.table.files)

    def including(self, faces: Iterable[tuple[bytes, FaceSample]], workers: Workers) -> Collection:
        """Return a collection that also has these faces, with its groups brought up to date.

        Each face is given with the hash of its file. This collection is not changed.
        """
        tables, centroids, count = [self.table] * bool(len(self)), [self.faces], len(self)
        for some in batched(faces, WHITENED_AT_ONCE, strict=False):
            check_size(count := count + len(some), "faces")
            tables.append(FaceTable.of(some))
            centroids.append(_whiten(embeddings_of([face for _, face in some]), self.profile))
        if count == len(self) and not np.any(self.groups.leaders == NEW):
            return self
        table = FaceTable(*map(np.concatenate, zip(*tables, strict=True)))
        order = np.lexsort((table.files, *table.ids.view("<u8").T, table.pictures))
        table = FaceTable(*(column[order] for column in table))
        new_rows, joined, start = np.argsort(order), _blank_faces(count, self.profile), 0
        for part in centroids:
            for column, values in zip(joined, part, strict=True):
                column[new_rows[start : start + len(values)]] = values
            start += len(part.lengths)
        earlier = self.groups.rearranged(new_rows[: len(self)], count)
        groups = group_faces(joined, table.pictures, self.profile, workers, earlier)
        return Collection(self._extractor, table, joined, groups)


class _Lookup:
    """Finds the rows that have a short hash."""

    def __init__(self, hashes: Array) -> None:
        self._rows = np.argsort(hashes, kind="stable")
        self._sorted = hashes[self._rows]

    def find(self, full_hash: bytes) -> list[int]:
        """List the rows whose short hash is the start of this one."""
        wanted = np.uint64(int.from_bytes(full_hash[:8], "little"))
        start, end = self._sorted.searchsorted(wanted), self._sorted.searchsorted(wanted, "right")
        return self._rows[start:end].tolist()


def _key_of(extractor: FaceExtractor) -> bytes:
    """Hash all that the groups depend on, besides the photos."""
    crops = extractor.alignment if extractor.alignment.crops else None
    digest = extractor.profile and extractor.profile.digest
    return hashlib.sha256(f"{VERSION} {CacheKeys.of(extractor)} {crops} {digest}".encode()).digest()


def _blank_faces(count: int, profile: Profile) -> Centroids:
    """Allocate the arrays for `count` faces, in single precision."""
    shapes = (count, len(profile.average)), count, count
    return Centroids(*(np.zeros(shape, np.float32) for shape in shapes))


def _whiten(embeddings: Array, profile: Profile) -> Centroids:
    """Turn embeddings into whitened vectors with their traits, in single precision."""
    return Centroids(*(each.astype(np.float32) for each in Centroids.of_faces(embeddings, profile)))


class IndexedCollection:
    """Reads and updates the collection that an index holds for one extractor."""

    def __init__(self, store: IndexStore, extractor: FaceExtractor, workers: Workers) -> None:
        assert extractor.profile
        self._store, self._extractor, self._workers = store, extractor, workers
        self._profile, self._keys = extractor.profile, CacheKeys.of(extractor)
        self._key = _key_of(extractor)

    def revision(self) -> int:
        """Return a number that changes whenever the groups are stored anew. It is 0 for none."""
        return self._store.groups_revision(self._key)

    def read(self) -> Collection:
        """Return the groups as they were last stored, without the faces that have gone since."""
        table, groups, _, faces = self._read_stored()
        if faces:
            return Collection(self._extractor, table, faces, groups)
        return self._read_embeddings(table, groups)[0]

    def update(self) -> Collection:
        """Add the faces that the index has gained, and store the groups if it can be written."""
        table, groups, seen, faces = self._read_stored()
        if faces:
            return Collection(self._extractor, table, faces, groups)
        earlier, present = self._read_embeddings(table, groups)
        new = present[~np.isin(present, seen)]
        check_size(self._store.count_faces(self._keys.detector), "faces")
        collection = earlier.including(self._faces_among(new), self._workers)
        arrays = nest(table=collection.table._asdict(), groups=collection.groups._asdict())
        with suppress(FacerecError):  # the extraction has said so, and no answer depends on it
            vectors, network = collection.faces._asdict(), self._keys.network
            self._store.put_groups(self._key, arrays | {"seen": present}, vectors, network)
        return collection

    def _read_stored(self) -> tuple[FaceTable, Groups, Array, Centroids | None]:
        """Read the stored groups, and the ids of all the faces that were embedded at that time.

        Their vectors come too, if the index has neither gained nor lost a face since.
        """
        store = self._store
        with store.reading():
            if not (arrays := store.groups(self._key)):
                return FaceTable.empty(), Groups.empty(0), np.zeros(0, int), None
            is_current = store.has_embedded(arrays["seen"], self._keys.network)
            vectors = store.groups(self._key, "vectors") if is_current else {}
        table, groups = FaceTable(**part_of(arrays, "table")), Groups(**part_of(arrays, "groups"))
        return table, groups, arrays["seen"], Centroids(**vectors) if vectors else None

    def _read_embeddings(self, table: FaceTable, groups: Groups) -> tuple[Collection, Array]:
        """Rebuild the collection from the index's embeddings, without the faces that are gone.

        Also returns the ids of all embedded faces, whether or not they are in `table`.
        """
        count, present = len(table.files), [np.zeros(0, int)]
        faces, is_there = _blank_faces(count, self._profile), np.zeros(count, bool)
        row_of = np.full(table.stored_ids.max(initial=0) + 2, -1)
        row_of[table.stored_ids] = np.arange(count)

        def whiten(stored: tuple[Array, Array]) -> Array:
            ids, embeddings = stored
            rows = row_of.take(ids, mode="clip")
            whitened = Centroids.of_faces(embeddings[rows >= 0], self._profile)
            for column, values in zip(faces, whitened, strict=True):
                column[rows[rows >= 0]] = values
            is_there[rows[rows >= 0]] = True
            return ids

        stored = self._store.embeddings(self._keys.network, len(self._profile.average))
        present += self._workers.map(whiten, stored)
        if not is_there.all():
            groups = groups.rearranged(
                np.where(is_there, is_there.cumsum() - 1, -1), is_there.sum()
            )
            table, faces = FaceTable(*(column[is_there] for column in table)), faces.pick(is_there)
        return Collection(self._extractor, table, faces, groups), np.sort(np.concat(present))

    def _faces_among(self, stored_ids: Array) -> Iterator[tuple[bytes, FaceSample]]:
        """Yield those of these faces that belong in the collection, with their files' hashes.

        They are the faces that a search compares and, of a video, the clearest of each appearance.
        """
        extractor, wanted = self._extractor, set(stored_ids.tolist())
        files = self._store.files_of_faces(stored_ids.tolist())
        for some in batched(files.pop(self._keys.detector, ()), MOST_AT_ONCE, strict=False):
            for file_hash, pages in self._store.detections(some, *self._keys).items():
                chosen = (face for page in pages for face in extractor.choose(page.faces))
                yield from ((file_hash, face) for face in chosen if face.stored_id in wanted)
        if not files:
            return
        extractor = replace(extractor, thorough=False)
        keys = CacheKeys.of(extractor, every=FILE_INTERVAL)
        for file_hash in files.get(keys.detector, ()):
            stored = self._store.detections([file_hash], *keys).get(file_hash, ())
            frames = (choose_and_embed(frame, extractor) for frame in stored)
            clearest = (each.clearest.face for each in find_appearances(frames, extractor))
            yield from ((file_hash, face) for face in clearest if face.stored_id in wanted)
