"""Add photos to a model, reading only what is new."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from functools import cache

from ..errors import FacerecError, UnreadableError
from ..inputs.images import Picture
from ..inputs.sources import ImageLike, Path, Source, as_iterable
from ..methods.lookup import DEFAULT, MethodChoice
from ..parallel.threads import Workers
from ..storage.cache import CachedExtraction
from ..storage.database import check_path
from ..storage.labels import FOLDER, TAG, USER, Label, Labels
from ..storage.model import MODEL, ModelStore, Roster, provenance
from ..vision import weights
from ..vision.alignment import Alignment
from ..vision.embedder import Embedder, sface
from ..vision.extractor import Extraction, FaceExtractor, identify_picture
from ..vision.origins import PictureId
from .changes import Changes
from .fitting import refit
from .folder_names import find_events
from .networks import open_network
from .photos import PhotoReader, Request, crop_geometries
from .selection import NO_FACE, Misfiled, Mistakes, find_mistakes
from .transaction import change_model, staging_folder, staging_path
lazy from .tags import NO_TAGS_HINT


@dataclass
class Enrolment:
    """The summary of one enrolment. It counts photos, or with tags it counts faces."""

    people: int = 0
    photos: int = 0
    added: int = 0
    unchanged: int = 0
    set_aside: int = 0  # not used, as they are unlike their person's others
    moved: int = 0
    withdrawn: int = 0  # tags
    untagged: int = 0  # photos
    pruned: int = 0
    missing: int = 0
    unmounted: int = 0  # missing, but their disk may be unmounted, so `prune` leaves them
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by path
    errors: dict[str, str] = field(default_factory=dict)
    left_with_nothing: list[str] = field(default_factory=list)  # people with no usable photo
    kept_out: list[str] = field(default_factory=list)  # names not enrolled, as they were removed
    misfiled: list[Misfiled] = field(default_factory=list)
    lookalikes: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # on methods left out, or a poor profile
    no_weights: str | None = None  # the reason, if the network's weights could not be had
    upgraded: bool = False  # the model was made without the weights, and now uses them


def enroll(
    galleries: ImageLike | Iterable[ImageLike],
    model: Path,
    methods: Sequence[str] = (),
    *,
    person: str | None = None,
    face: int | None = None,
    force: bool = False,
    from_tags: bool = False,
    prune: bool = False,
    dry_run: bool = False,
    exclude: Sequence[str] = (),
    index: Path | None = None,
    network: Path | None = None,
    network_input: str | None = None,
    detector: str = "auto",
    workers: Workers | None = None,
) -> Enrolment:
    """Make or update a `model`. It changes in one step at the end, or not at all.

    `galleries` are folders with one folder for each person. With `person` they are that person's
    images: files, folders, bytes, PIL images or RGB arrays. With `from_tags` they are any photos.
    `methods` are SPECs to store beside the default. The others are the command's options.
    With no galleries, the model is only migrated or given another `network`.
    Any thread may call this function, and those that name one model take turns.
    """
    check_path(path := os.fspath(model), MODEL)
    choice, workers = MethodChoice.of(methods), workers or Workers()
    request = Request(person, from_tags, face, force, prune, exclude)
    request.gather(as_iterable(galleries), workers)
    asked = None
    if network is not None or network_input is not None:
        weights.require("`network`")
        asked = open_network(network, network_input)

    with ExitStack() as stack:

        @cache
        def open_index() -> Extraction:
            """Open the user's index, or else one in the staging folder, so that a run resumes."""
            if index is not None:
                return stack.enter_context(closing(CachedExtraction(index, notes.append)))
            folder = stack.enter_context(staging_folder(path, dry_run))
            with suppress(FacerecError):  # it is only a cache, and another run may delete it
                staged = CachedExtraction(os.path.join(folder, "index"), lambda message: None)
                return stack.enter_context(closing(staged))
            return Extraction()

        def update(store: ModelStore) -> Enrolment:
            extractor = _choose_extractor(store, asked, detector)
            reader = PhotoReader(extractor, workers, open_index, face, index is not None)
            return _enroll_into(store, request, reader, choice, always_refit=bool(asked))

        notes: list[str] = []
        if index is not None or (os.path.isdir(staging_path(path)) and not dry_run):
            open_index()
        summary = change_model(path, update, dry_run)
    summary.notes += notes
    return summary


def _choose_extractor(store: ModelStore, asked: Embedder | None, detector: str) -> FaceExtractor:
    """Make the extractor with the network that was asked for, or the model's own, or SFace."""
    if stored := store.embedder():
        weights.require(store.name)
    embedder = None if weights.why_missing() else asked or stored or sface()
    if asked and stored and asked.network.file.sha256 == stored.network.file.sha256:
        is_settled = stored.calibrated or asked.calibrated or asked.convention_settled
        # Naming the model's own network again keeps what was learned about it.
        embedder = asked if is_settled else replace(stored, network=asked.network)
    return replace(FaceExtractor.named(detector, embedder), alignment=store.settings().alignment)


def _enroll_into(
    store: ModelStore,
    request: Request,
    reader: PhotoReader,
    choice: MethodChoice,
    always_refit: bool,
) -> Enrolment:
    """Add the request's photos to an open model, fit it again, and return the summary.

    Photos are read and embedded before the write lock is taken. Raises if the model would hold
    nobody, unless tags were withdrawn.
    """
    with store.reading():
        settings, before, labels = store.settings(), store.roster(), Labels(store)
    extractor, embedder, workers = reader.extractor, reader.extractor.embedder, reader.workers
    upgraded = bool(embedder and not settings.embedder and before.ids)
    summary = Enrolment(no_weights=weights.why_missing(), upgraded=upgraded)
    trusted = extractor  # a user's network cannot tell whom a folder shows until it is calibrated
    if embedder and not embedder.calibrated:
        trusted = replace(trusted, embedder=sface())

    changes = Changes(store, labels, request, reader, trusted, read_all=upgraded)
    if changes.person != request.person:
        summary.notes.append(f"taking '{request.person}' for {changes.person}, who is enrolled")
    counts = [changes.photo_counts()] if choice.methods else []
    methods, notes = choice.usable(counts, summary.no_weights)
    summary.notes += notes
    new_specs = [m.spec for m in (DEFAULT, *methods) if m.spec not in store.specs()]

    reader.read(changes.pending)
    alignment = settings.alignment  # the new photos may change it, and crops' embeddings with it
    if new := crop_geometries(x for entry in changes.pending for x in reader.labels(entry)):
        alignment = Alignment.of([*store.crop_geometries().values(), *new.values()])
    reader.embed(changes.pending, replace(extractor, alignment=alignment))
    if request.source == FOLDER:
        enrolled = set(changes.names.values())
        new_people = [p.entry for p in changes.photos if p.is_pending and p.person not in enrolled]
        trusted = replace(trusted, alignment=alignment)
        events = find_events(new_people, request.entries, reader, trusted)
        summary.skipped = {entry.source.path: why for entry, why in events.items()}
        changes.photos = [photo for photo in changes.photos if photo.entry not in events]
    paths = {entry.source.path for entry in changes.pending}
    summary.errors = request.errors | {p: why for p, why in reader.errors.items() if p in paths}
    migrated = _hash_migrated_photos(changes.known, workers)

    with store.writing():
        store.refuse_if_changed()
        for row, picture in migrated.items():
            labels.set_picture_id(row, picture)
        changes.update_stored_labels()
        if upgraded:
            _redetect_landmarks(labels, FaceExtractor.named("auto", embedder))
        changes.add_new_labels()
        is_stale = always_refit or settings.fitted_with != provenance(embedder)
        if labels.changed_pictures or new_specs or is_stale:
            lenient = choice.lenient
            summary.notes += refit(store, labels, before, workers, embedder, new_specs, lenient)
        _summarise(summary, store, labels, changes, before)
        summary.skipped |= request.skipped
        summary.untagged = sum(not tags for tags in request.tags.values())
        if not (summary.people or summary.withdrawn):
            raise FacerecError(_why_nobody_is_enrolled(summary, request, store.name))
    return summary


def _hash_migrated_photos(labels: Sequence[Label], workers: Workers) -> dict[int, PictureId]:
    """Return a `PictureId`, by picture row, for each photo that was migrated without a pixel hash.

    Photos whose files are gone or have changed are left out.
    """

    def identify(label: Label) -> PictureId | None:
        with suppress(UnreadableError):
            content = Source(label.path).read()
            if hashlib.sha256(content).digest() == label.file_hash:
                return identify_picture(Picture(content), label.file_hash)
        return None

    due = {x.picture: x for x in labels if not x.picture_id.pixel_hash and os.path.isfile(x.path)}
    found = zip(due, workers.map(identify, due.values()), strict=True)
    shown = workers.progress(found, "Migrating photos", len(due)) if due else ()
    return {row: picture for row, picture in shown if picture}


def _redetect_landmarks(labels: Labels, extractor: FaceExtractor) -> None:
    """Detect the landmarks of every stored face again, to replace those that the cascade guessed.

    Every label loses its signature, so its photo is read again when it is next enrolled.
    """
    for picture, faces in labels.faces(labels.all()).items():
        for number, face in faces.items():
            if seen := extractor.main_detection(Picture(face.pixels)):
                improved = replace(face, landmarks=seen.landmarks, confidence=seen.confidence)
                labels.tables.add_face(picture, number, improved)
                labels.delete_face(face)
    for label in labels.all():
        labels.update(label._replace(signature=None))


def _summarise(
    summary: Enrolment, store: ModelStore, labels: Labels, changes: Changes, before: Roster
) -> None:
    """Fill in `summary` with the photo counts, the reasons for skipping, and likely mistakes."""
    mistakes = Mistakes()
    unchanged = {x.id: x for p in changes.photos if not p.is_pending for x in p.earlier}
    if (embedder := store.embedder()) and embedder.profile.shortfall:
        summary.notes.append(f"{store.name} {embedder.profile.shortfall}")
    elif embedder:
        named = {label.person for label in unchanged.values() if label.source == USER}
        mistakes = find_mistakes(store, labels.changed_people | named, embedder.profile)

    def is_set_aside(label: Label) -> bool:
        same = (x for x in labels.in_picture(label.picture_key) if x.person == label.person)
        return any(x.id in mistakes.set_aside and (x == label or not label.face) for x in same)

    counts, skipped = changes.counts, summary.skipped
    for photo in changes.photos:
        path, given = photo.entry.source.path, photo.added if photo.is_pending else photo.earlier
        for label in (labels[each.id] for each in given if each.id in labels):
            is_new = photo.is_pending and not any(
                _adds_nothing_new(label, old) for old in photo.earlier
            )
            if why := label.skipped:
                if label.source == TAG:
                    why = f"{photo.entry.name}: {why}{' at the tag' * (why == NO_FACE)}"
                skipped[path] = f"{skipped[path]}; {why}" if path in skipped else why
            elif (is_new or label.source == USER) and is_set_aside(label):
                counts["set_aside"] += 1
            else:
                counts["added" if is_new else "unchanged"] += 1
    for old in changes.known:
        why = labels[old.id].skipped if old.id in labels else None
        if why and not old.skipped and old.id not in unchanged:
            why = f"it no longer counts for {changes.names[old.person]}: {why}"
            skipped.setdefault(old.path or "an image", why)

    roster, names = store.roster(), store.names()
    expected = {photo.person for photo in changes.photos if photo.person}
    expected |= {names[person] for person in before.ids if person in names}
    for name, count in counts.items():
        setattr(summary, name, count)
    summary.people, summary.photos = len(roster.ids), sum(roster.photos)
    summary.left_with_nothing = sorted(expected - set(roster.names))
    summary.kept_out = sorted({photo.entry.name for photo in changes.photos if not photo.person})
    summary.misfiled, summary.lookalikes = mistakes.misfiled, mistakes.lookalikes


def _adds_nothing_new(label: Label, old: Label) -> bool:
    """Tell whether a new label gives the gallery nothing that the old one did not."""
    same_face = not (old.origin and label.origin) or old.is_about(label.origin)
    return same_face and not old.skipped and old.forced == label.forced


def _why_nobody_is_enrolled(summary: Enrolment, request: Request, model: str) -> str:
    """Write the error message for an enrolment that would leave the model empty."""
    for path, why in (summary.skipped | summary.errors).items():
        return f"no photo gave a face to enroll; {path}: {why}"
    if summary.kept_out:
        return "no photo gave a face to enroll; removed people need `person`"
    if request.source == TAG and request.roots:
        return f"no photo has a named face tag; {NO_TAGS_HINT}"
    return f"{model} holds nobody; name a gallery"
