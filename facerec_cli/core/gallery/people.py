"""List, rename, merge and remove the people of a model, and list or delete their faces."""

import os
import shutil
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple

from ..errors import FacerecError, not_enrolled
from ..inputs.labels import clean_name
from ..inputs.sources import Path
from ..parallel.threads import Workers
from ..storage.labels import IS, Label, Labels, NewLabel
from ..storage.model import ModelStore, Removals
from ..vision import descriptions
from ..vision.sample import FaceSample, embeddings_of
from .fitting import refit
from .selection import candidates, is_same_face
from .transaction import staging_path

SHOWS_REMOVED = "it shows someone who was removed"


class EnrolledFace(NamedTuple):
    """One face in the gallery."""

    id: str  # a UUID, which stays the same when the person is renamed
    person: str
    file_hash: bytes  # the SHA-256 of its image file


def people(model: Path) -> dict[str, int]:
    """Count the photos of each person."""
    with closing(ModelStore.for_reading(model)) as store:
        roster = store.roster()
    return dict(zip(roster.names, roster.photos, strict=True))


def info(model: Path) -> dict[str, object]:
    """Describe a model, with the fields that `facerec info` prints."""
    with closing(ModelStore.for_reading(model)) as store, store.reading():
        roster, settings, embedder = store.roster(), store.settings(), store.embedder()
        alignment = settings.alignment
        return {
            "model": store.name,
            "format": store.file_format,
            "bytes": os.path.getsize(model),
            "people": len(roster.ids),
            "photos": sum(roster.photos),
            "gallery": f"crops of {alignment.size}" if alignment.crops else "photos",
            "weights": bool(settings.embedder),
            "methods": store.specs(),
            "network": embedder and descriptions.name_of(embedder),
            "input": embedder and str(embedder.convention),
            "profile": embedder and f"fitted on {embedder.profile.fitted_on}",
        }


def enrolled_faces(model: Path) -> list[EnrolledFace]:
    """List the faces that the gallery uses, in the order in which they were added."""
    with closing(ModelStore.for_reading(model)) as store, store.reading():
        names = store.names()
        faces = [_enrolled_face(label, names) for label in Labels(store).all() if label.face]
    return list({face.id: face for face in faces}.values())


def _enrolled_face(label: Label, names: dict[int, str]) -> EnrolledFace:
    """Derive a face's id from its picture and box, as a row's number could be given out again.

    A folder's label on a group photo has no box, so the person's number takes its place.
    """
    key = label.origin.id if label.origin else f"{label.picture_key.hex()} {label.person}"
    face_id = uuid.uuid5(uuid.NAMESPACE_OID, key)
    return EnrolledFace(str(face_id), names[label.person], label.file_hash)


@contextmanager
def _editing(
    model: Path, workers: Workers | None = None
) -> Iterator[tuple[ModelStore, Labels, list[str]]]:
    """Open a model in one transaction, and fit it again at the end.

    The list that is yielded then gets a note on each method that no longer suits the gallery.
    """
    with closing(ModelStore(os.fspath(model))) as store, store.writing():
        before, labels, notes = store.roster(), Labels(store), list[str]()
        yield store, labels, notes
        notes += refit(store, labels, before, workers or Workers(), store.embedder())


def delete_faces(model: Path, ids: Collection[str], workers: Workers) -> list[EnrolledFace]:
    """Delete the faces with these ids, and return them. A person goes with their last face."""
    with _editing(model, workers) as (store, labels, _):
        names, deleted = store.names(), {}
        for label in labels.all():
            if label.verdict == IS and (face := _enrolled_face(label, names)).id in ids:
                deleted[face.id] = face
                labels.drop(label)
    return list(deleted.values())


def rename(model: Path, old: str, new: str, *, merge: bool = False) -> list[str]:
    """Give a person a new name, or with `merge` join them to the person who has it.

    Returns a note on each stored method that no longer suits the gallery.
    """
    old, new = clean_name(old), clean_name(new)
    with _editing(model) as (store, labels, notes):
        person, other = _find(store, old), store.find_person(new)
        if not other or other == person:
            store.set_name(person, new)
        elif merge:
            _merge(store, labels, person, other)
        else:
            raise FacerecError(f"'{new}' is already in {store.name}; add `merge` to join the two")
    return notes


def _merge(store: ModelStore, labels: Labels, person: int, other: int) -> None:
    """Give `person`'s labels to `other`, but drop "is not" labels that told the two apart."""
    Removals(store).redirect_format_1_names(person, other)
    both = labels.of_person(person) + labels.of_person(other)
    for denial in (label for label in both if label.verdict != IS):
        named = (x for x in labels.in_picture(denial.picture_key) if x.verdict == IS)
        opposite = other if denial.person == person else person
        if any(x.person == opposite and x.is_about(denial.origin) for x in named):
            labels.drop(denial)
    for label in labels.of_person(person):
        labels.reassign(label, other)


def merge_people(model: Path, name: str, into: str) -> Callable[[], None]:
    """Give all of one person's labels to another. Return a function that parts the two again."""
    with closing(ModelStore.for_reading(model)) as store:
        labels = Labels(store)
        before = {each: labels.of_person(store.find_person(each) or -1) for each in (name, into)}
    rename(model, name, into, merge=True)

    def undo() -> None:
        with _editing(model) as (store, labels, _):
            merged = defaultdict(list)
            for label in labels.of_person(store.find_or_add_person(into)):
                merged[_label_key(label)].append(label)
            for owner, earlier in before.items():
                person = store.find_or_add_person(owner)
                for label in earlier:
                    if same := merged[_label_key(label)]:
                        labels.reassign(same.pop(), person)
                    elif label.verdict != IS:  # it told the two apart, so the merge dropped it
                        labels.add(NewLabel(label._replace(person=person), {}))

    return undo


def _label_key(label: Label) -> object:
    """Return a key that identifies a label without its person or its id, which may both change."""
    face = label.pointed and label.origin
    return label.verdict, label.source, label.picture_key, label.path, face


def remove(model: Path, names: str | Sequence[str], *, workers: Workers | None = None) -> list[str]:
    """Erase people and all that was learned from them, and keep their folders from re-enrolment.

    The model keeps salted hashes for that purpose. Its file is rewritten, and its staging folder is
    deleted. Returns a note on each stored method that no longer suits the gallery.
    """
    names = [names] if isinstance(names, str) else names
    with _editing(model, workers) as (store, labels, notes):
        removals = Removals(store)
        leaving = {_find(store, name): name for name in map(clean_name, names)}
        for person, name in leaving.items():
            removals.add(name, person, labels.of_person(person))
        _erase(store, labels, leaving)
    shutil.rmtree(staging_path(path := os.fspath(model)), ignore_errors=True)  # it may hold faces
    try:
        with closing(ModelStore(path)) as store:
            store.run("VACUUM")  # secure_delete misses copies that were left when pages split
    except FacerecError as error:
        cause = str(error).removeprefix(f"{path}: ").partition(";")[0]
        raise FacerecError(
            f"{path}: they are removed, but the file could not be rewritten ({cause}), "
            "so fragments may remain; mend that and run `sqlite3 FILE VACUUM`"
        ) from None
    return notes


def _erase(store: ModelStore, labels: Labels, leaving: Collection[int]) -> None:
    """Drop people's labels, and the unused faces in other people's photos that are theirs."""
    alignment, embedder = store.settings().alignment, store.embedder()
    their_labels = [label for person in leaving for label in labels.of_person(person)]
    stored, theirs = labels.faces(their_labels), defaultdict[bytes, list[FaceSample]](list)
    for label in their_labels:
        found = candidates(label, stored[label.picture], alignment).values()
        theirs[label.picture_key] += [
            f for f in found if label.pointed or f.stored_id == label.face
        ]
        labels.drop(label)
    embedded = [face for faces in theirs.values() for face in faces if face.embedding is not None]
    profile = embedder.profile if embedder and embedded else None
    vectors = profile.vectors(embeddings_of(embedded)) if profile else None

    def is_theirs(face: FaceSample, picture_key: bytes) -> bool:
        if any(is_same_face(face, other) for other in theirs.get(picture_key, ())):
            return True
        if profile is None or vectors is None or face.embedding is None:
            return False
        (vector,) = profile.vectors(embeddings_of([face]))
        return bool((vectors @ vector).max() >= profile.same_person)

    in_use = {label.face for label in labels.all()}
    with_spare_faces = [x for x in labels.all() if x.verdict == IS and not (x.pointed and x.face)]
    for picture, faces in labels.faces(with_spare_faces).items():
        key = labels.of_picture_row(picture)[0].picture_key
        copies = labels.faces(labels.in_picture(key)).values()
        used = [face for copy in copies for face in copy.values() if face.stored_id in in_use]
        spare = [face for face in faces.values() if not any(is_same_face(face, x) for x in used)]
        if erased := [face for face in spare if is_theirs(face, key)]:
            # The whole image goes too, as it shows those faces as well.
            erased += [
                face for face in faces.values() if face.whole and face.stored_id not in in_use
            ]
            _erase_faces(labels, picture, erased)


def _erase_faces(labels: Labels, picture: int, erased: list[FaceSample]) -> None:
    """Delete faces of one photo. A label that is left with none no longer names any face."""
    for face in erased:
        labels.delete_face(face)
    sharing = labels.of_picture_row(picture)
    left = labels.faces(sharing)[picture].values()
    for label in sharing:
        labels.mark_changed(label)
        if label.verdict == IS and not any(map(label.needs, left)):
            labels.update(label._replace(skipped=SHOWS_REMOVED, origin=None))


def _find(store: ModelStore, name: str) -> int:
    """Return a person's id, or raise an error that suggests the names that are close."""
    if person := store.find_person(name):
        return person
    raise not_enrolled(name, list(store.names().values()), store.name)
