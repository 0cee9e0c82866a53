"""Add folders of photos to a model, reading only what is new."""

import os
import secrets
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from ...errors import ClusterError, FacerecError
from ...inputs.images import Picture
from ...inputs.paths import Paths, several
from ...methods.lookup import DEFAULT, MethodChoice
from ...parallel.threads import Workers
from ...storage.database import ChangedError, check_path, is_blank
from ...storage.model import SOLE, Entry, ModelStore, Settings, provenance
from ...storage.schema import MODEL
from ...storage.staging import Staging
from ...vision import weights
from ...vision.alignment import Alignment
from ...vision.embedder import sface
from ...vision.extractor import FaceExtractor
from .loader import PhotoLoader
from .plan import Pending, Plan, Request, is_gone, make_plan
from .refit import refit
from .review import Misfiled, review
from .selection import FaceSelection, select_faces


@dataclass
class Enrolment:
    """What an enrolment did, and what someone should look at."""

    people: int = 0
    photos: int = 0
    added: int = 0
    unchanged: int = 0
    moved: int = 0
    pruned: int = 0
    missing: int = 0
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by path
    errors: dict[str, str] = field(default_factory=dict)
    left_with_nothing: list[str] = field(default_factory=list)
    kept_out: list[str] = field(default_factory=list)  # removed earlier
    misfiled: list[Misfiled] = field(default_factory=list)
    lookalikes: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # on methods that are not stored
    no_weights: str | None = None  # why
    upgraded: bool = False


def enroll(
    galleries: Paths,
    model: str | os.PathLike[str],
    methods: Sequence[str] = (),
    *,
    person: str | None = None,
    prune: bool = False,
    dry_run: bool = False,
    detector: str = "auto",
    workers: Workers | None = None,
) -> Enrolment:
    """Make or update a `model`. It changes in one step at the end, or not at all.

    `galleries` are folders with one folder for each person, or with `person` that person's images.
    `methods` are SPECs to store beside the default. The rest follow the options of the command.
    """
    check_path(path := os.fspath(model), MODEL)
    choice = MethodChoice.of(methods)
    request = Request.of([os.fspath(path) for path in several(galleries)], person, prune)
    with tempfile.TemporaryDirectory() as scratch:
        staging = Staging(os.path.join(scratch, "model") if dry_run else path)
        job = _Job(
            request,
            choice,
            prune,
            dry_run,
            detector,
            staging,
            workers or Workers(),
        )
        try:
            while (summary := job.attempt(path)) is None:
                pass  # another command got there first, and what was read is still staged
        except FacerecError as error:
            if not isinstance(error, ClusterError):
                staging.clear()
            raise
        staging.clear()
        return summary


@dataclass
class _Job:
    request: Request
    choice: MethodChoice
    prune: bool
    dry_run: bool
    detector: str
    staging: Staging
    workers: Workers

    def attempt(self, path: str) -> Enrolment | None:
        """None if another command changed or made the model meanwhile."""
        existed = not is_blank(path)
        try:
            if not existed:
                return self._create(path)
            with closing(ModelStore(path)) as store:
                return self._update(store)
        except ChangedError:
            return None
        except (FacerecError, OSError):
            if existed or is_blank(path):
                raise
            return None  # and in finishing, it cleared our draft away

    def _create(self, path: str) -> Enrolment:
        with tempfile.TemporaryDirectory(dir=self.staging.path("")) as folder:
            draft = os.path.join(folder, "model")
            with closing(ModelStore(draft, shown_as=path, create=True)) as store:
                nobody = store.roster(verify=False).hash
                salt = secrets.token_bytes(16)
                store.put_settings(Settings(Alignment(), "", "", salt, nobody, {}))
                summary = self._update(store)
            if not self.dry_run:
                _publish(draft, os.path.realpath(path))
            return summary

    def _update(self, store: ModelStore) -> Enrolment:
        settings, before = store.settings(), store.roster()
        if settings.embedder:
            weights.require(store.name)
        summary = Enrolment(no_weights=weights.why_missing())
        embedder = None if summary.no_weights else sface()
        summary.upgraded = bool(embedder and not settings.embedder and before.ids)
        extractor = FaceExtractor.named(self.detector, embedder)

        plan = make_plan(store, self.request, read_all=summary.upgraded)
        counts = [plan.photo_counts()] if self.choice.methods else []
        methods, summary.notes = self.choice.usable(counts, summary.no_weights)
        loader = PhotoLoader(extractor, self.staging, self.workers)
        loader.read(photo.path for photo in plan.pending)
        read = {
            p.absolute: loader.geometries[p.path] for p in plan.pending if p.path in loader.hashes
        }
        gone = self._departures(plan, loader, summary)
        new_specs = [m.spec for m in (DEFAULT, *methods) if m.spec not in store.specs()]
        stale = settings.fitted_with != provenance(embedder)

        if read or gone or new_specs or stale or plan.touched:
            kept = {path: o for path, o in store.geometries() if path not in gone}
            extractor = replace(
                extractor, alignment=Alignment.of(filter(None, (kept | read).values()))
            )
            loader.embed_crops(loader.geometries, extractor.alignment)
            with store.writing(keep=not self.dry_run):
                if store.changed:
                    raise ChangedError
                for path in gone:
                    store.drop_photo(path)
                for path, signature in plan.touched.items():
                    store.set_signature(path, signature)
                if summary.upgraded:
                    _realign(store, before.ids, FaceExtractor.named("auto", embedder))
                changed = {plan.known[p].person for p in [*gone, *read] if p in plan.known}
                changed |= self._add(store, plan, loader, extractor, summary)
                if self.request.person:
                    store.readmit(self.request.person)
                self._refuse_an_empty_model(store, summary, loader)
                summary.notes += refit(store, before, changed, self.workers, embedder, new_specs)
                if embedder:
                    summary.misfiled, summary.lookalikes = review(store, changed, embedder.profile)
                self._tally(store, plan, loader, summary)
        else:
            self._refuse_an_empty_model(store, summary, loader)
            self._tally(store, plan, loader, summary)
        return summary

    def _departures(self, plan: Plan, loader: PhotoLoader, summary: Enrolment) -> set[str]:
        """The paths whose photos turned up elsewhere, or are pruned."""
        hashes = set(loader.hashes.values())
        moved = {p for p, e in plan.known.items() if e.sha256 in hashes and is_gone(p)}
        lost = {entry.path for entry in plan.missing} - moved
        summary.moved = len(moved)
        summary.pruned, summary.missing = (len(lost), 0) if self.prune else (0, len(lost))
        return moved | lost if self.prune else moved

    def _add(
        self,
        store: ModelStore,
        plan: Plan,
        loader: PhotoLoader,
        extractor: FaceExtractor,
        summary: Enrolment,
    ) -> set[int]:
        albums = defaultdict(list)
        for photo in plan.pending:
            if photo.path in loader.geometries:
                store.drop_photo(photo.absolute)
                albums[photo.person].append(photo)
        ids = {name: store.person(name) for name in albums}

        def select(name: str) -> list[tuple[Pending, FaceSelection]]:
            photos = (loader.get(photo.path) for photo in albums[name])
            known = [extractor.embed(f) for e, f in store.faces(ids[name]) if e.status == SOLE]
            return list(zip(albums[name], select_faces(photos, known, extractor), strict=True))

        for album in self.workers.progress(
            self.workers.map(select, albums), "Storing", len(albums)
        ):
            for photo, (face, status, skipped) in album:
                sha256 = loader.hashes[photo.path]
                entry = Entry(
                    photo.absolute, ids[photo.person], photo.signature, sha256, status, skipped
                )
                store.put_photo(entry, loader.geometries[photo.path], face)
                if skipped:
                    summary.skipped[photo.path] = skipped
                elif photo.again and not plan.known[photo.absolute].skipped:
                    summary.unchanged += 1
                else:
                    summary.added += 1
        return set(ids.values())

    def _refuse_an_empty_model(
        self, store: ModelStore, summary: Enrolment, loader: PhotoLoader
    ) -> None:
        if not summary.added and not store.roster(verify=False).ids:
            for path, why in {**summary.skipped, **loader.errors}.items():
                raise FacerecError(f"no photo gave a face to enroll; {path}: {why}")
            raise FacerecError("no photo gave a face to enroll; removed people need --person")

    def _tally(
        self, store: ModelStore, plan: Plan, loader: PhotoLoader, summary: Enrolment
    ) -> None:
        for path, entry in plan.unchanged:
            if path in loader.geometries:
                continue
            if entry.skipped:
                summary.skipped[path] = entry.skipped
            else:
                summary.unchanged += 1
        roster = store.roster()
        summary.people, summary.photos = len(roster.ids), sum(roster.photos)
        summary.skipped |= self.request.unnamed
        summary.errors, summary.kept_out = loader.errors, sorted(plan.kept_out)
        tried = {p.person for p in plan.pending} | {plan.names[e.person] for _, e in plan.unchanged}
        summary.left_with_nothing = sorted(tried - set(roster.names))


def _realign(store: ModelStore, people: list[int], extractor: FaceExtractor) -> None:
    """The cascade only guesses at landmarks, and the photos may be gone: find them in the faces."""
    for person in people:
        for entry, face in store.faces(person):
            if seen := extractor.main_detection(Picture(face.pixels)):
                store.put_face(
                    entry, replace(face, landmarks=seen.landmarks, confidence=seen.confidence)
                )


def _publish(draft: str, path: str) -> None:
    """Give a finished new model its name, unless another command has just taken it."""
    try:
        os.link(draft, path)
    except OSError:  # it exists, or this file system has no hard links
        if not is_blank(path):
            raise ChangedError from None
        os.replace(draft, path)
