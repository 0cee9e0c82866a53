"""Add photos to a model, reading only what is new."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Array
from ...errors import FacerecError
from ...inputs.images import Picture
from ...inputs.memory import ImageLike
from ...inputs.paths import Path, several
from ...methods.lookup import DEFAULT, MethodChoice
from ...parallel.threads import Workers
from ...storage.database import check_path
from ...storage.filings import FOLDER, NAMED, Filed, Filing, Filings
from ...storage.model import MODEL, ModelStore, provenance
from ...storage.staging import Staging
from ...vision import weights
from ...vision.alignment import Alignment
from ...vision.embedder import Embedder, sface
from ...vision.extractor import FaceExtractor
from ...vision.sample import embeddings_of
from ..networks import open_network
from .candidates import filed_as_told, same_face
from .departures import Departures
from .events import find_events
from .loader import MOST_FACES, PhotoLoader
from .plan import Pending, Plan
from .refit import refit
from .request import Listed, Request
from .review import Review, review
from .summary import Enrolment
from .transaction import change_model

SAMPLED_PHOTOS = 16  # of a folder, to see whom it shows


def enroll(
    galleries: "ImageLike | Iterable[ImageLike]",
    model: Path,
    methods: Sequence[str] = (),
    *,
    person: str | None = None,
    face: int | None = None,
    force: bool = False,
    from_tags: bool = False,
    prune: bool = False,
    dry_run: bool = False,
    network: Path | None = None,
    network_input: str | None = None,
    detector: str = "auto",
    workers: Workers | None = None,
) -> Enrolment:
    """Make or update a `model`. It changes in one step at the end, or not at all.

    `galleries` are folders with one folder for each person. With `person` they are that person's
    images: files, folders, bytes, PIL images or RGB arrays. With `from_tags` they are any photos.
    `methods` are SPECs to store beside the default. The rest follow the options of the command.
    A `network` replaces the model's own, for which no gallery need be named.
    Any thread may call it; those that name one model take turns.
    """
    check_path(path := os.fspath(model), MODEL)
    choice, workers = MethodChoice.of(methods), workers or Workers()
    request = Request.of(person, face, force, from_tags, prune)
    request.gather(several(galleries), workers)
    asked = None
    if network is not None or network_input is not None:
        weights.require("--network")
        asked = open_network(network, network_input)

    def update(store: ModelStore, staging: Staging) -> Enrolment:
        return _Update(store, staging, request, choice, asked, detector, workers).run(dry_run)

    return change_model(path, update, dry_run)


@dataclass
class _Update:
    """One attempt, against the model as it is at the start."""

    store: ModelStore
    staging: Staging
    request: Request
    choice: MethodChoice
    asked: Embedder | None  # by `--network`
    detector: str
    workers: Workers

    def __post_init__(self) -> None:
        store = self.store
        with store.reading():
            self.settings, self.before = store.settings(), store.roster()
        if self.settings.embedder:
            weights.require(store.name)
        self.summary = summary = Enrolment(no_weights=weights.why_missing())
        self.embedder = None if summary.no_weights else self._embedder()
        summary.upgraded = bool(self.embedder and not self.settings.embedder and self.before.ids)
        extractor = FaceExtractor.named(self.detector, self.embedder)
        self.loader = PhotoLoader(extractor, self.staging, self.workers)
        self.extractor = replace(extractor, alignment=self.settings.alignment)  # as a search's
        if self.embedder and not self.embedder.calibrated:  # it cannot judge new folders yet
            self.extractor = replace(self.extractor, embedder=sface())
        self.filings = Filings(store)

    def _embedder(self) -> Embedder:
        """Naming the model's network again, wherever it is now, keeps what was learned of it."""
        asked, stored = self.asked, self.store.embedder()
        if not (asked and stored):
            return asked or stored or sface()
        same_file = asked.network.file.sha256 == stored.network.file.sha256
        if same_file and not (stored.calibrated or asked.calibrated or asked.convention_settled):
            return replace(stored, network=asked.network)
        return asked

    def run(self, dry_run: bool) -> Enrolment:
        store, summary, loader = self.store, self.summary, self.loader
        plan = Plan(self.filings, self.request, self._resembles, read_all=summary.upgraded)
        counts = [plan.photo_counts()] if self.choice.methods else []
        methods, summary.notes = self.choice.usable(counts, summary.no_weights)
        new_specs = [m.spec for m in (DEFAULT, *methods) if m.spec not in store.specs()]

        loader.read(photo.listed.source for photo in plan.pending)
        departures = Departures(plan, loader.hashes)
        self._embed_crops(plan, departures)
        self._leave_out_events(plan)
        read = [photo for photo in plan.pending if photo.listed.source.path in loader.hashes]
        summary.errors = self.request.errors | {
            path: loader.errors[path]
            for photo in plan.pending
            if (path := photo.listed.source.path) in loader.errors
        }
        for what, count in departures.counts.items():
            setattr(summary, what, count)

        stale = self.asked or self.settings.fitted_with != provenance(self.embedder)
        renames = plan.touched or plan.naming.readmitted or plan.naming.named_again
        if not (read or departures.dropped or renames or new_specs or stale):
            return self._conclude(plan, {})
        if dry_run:
            store.continue_on_a_copy()
        with store.writing():
            store.refuse_if_changed()
            plan.naming.record()
            for filing in plan.touched.values():
                self.filings.update(filing)
            departures.apply(self.filings)
            if summary.upgraded:
                self._realign()
            filed = self._file(read, plan)
            summary.notes += refit(
                self.filings,
                self.before,
                self.workers,
                self.embedder,
                new_specs,
                self.choice.lenient,
            )
            return self._conclude(plan, filed)

    def _vectors(self, photos: Sequence[Listed], extractor: FaceExtractor) -> list[Array]:
        """For a sample of the photos that show a face: faces x width."""
        sample = [photo.source for photo in photos[:: -(-len(photos) // SAMPLED_PHOTOS)]]
        self.loader.read(sample)
        read = (self.loader.get(s.path) for s in sample if s.path in self.loader.hashes)
        found = (extractor.choose_for_gallery(photo.detected)[:MOST_FACES] for photo in read)
        embedded = (embeddings_of([extractor.embed(face) for face in faces]) for faces in found)
        profile = extractor.profile
        return [profile.vectors(each) for each in embedded if profile and len(each)]

    def _resembles(self, photos: Sequence[Listed], person: int) -> bool | None:
        if not (profile := self.extractor.profile):
            return None
        theirs = [self.extractor.embed(each.face) for each in self.store.portrayals(person)[:64]]
        if not (theirs and (vectors := self._vectors(photos, self.extractor))):
            return False
        mean, _ = profile.mean_embedding(embeddings_of(theirs))
        return bool(np.median([(faces @ mean).max() for faces in vectors]) >= profile.looks_like)

    def _embed_crops(self, plan: Plan, departures: Departures) -> None:
        """Before the write, which is kept short, for the alignment that the gallery will have."""
        loader = self.loader
        paths = {p for photo in plan.pending if (p := photo.listed.source.path) in loader.hashes}
        self.alignment = self.settings.alignment
        if paths:
            stored = self.filings.geometries()
            kept = {sha256: each for n, sha256, each in stored if n not in departures.dropped}
            new = {loader.hashes[path]: loader.geometries[path] for path in paths}
            self.alignment = Alignment.of(filter(None, (kept | new).values()))
            loader.embed_crops(sorted(paths), self.alignment)

    def _leave_out_events(self, plan: Plan) -> None:
        extractor = replace(self.extractor, alignment=self.alignment)
        if self.request.origin == FOLDER and extractor.profile:
            events = find_events(
                plan, lambda some: self._vectors(some, extractor), extractor.profile
            )
            self.summary.skipped |= {photo.listed.source.path: why for photo, why in events.items()}
            plan.pending = [photo for photo in plan.pending if photo not in events]

    def _file(self, photos: Sequence[Pending], plan: Plan) -> dict[Pending, Filing]:
        copies = defaultdict[bytes, list[Filing]](list)  # that the user has named before
        for filing in plan.known if self.request.origin == NAMED else ():
            if filing.origin != FOLDER:
                copies[filing.sha256].append(filing)
        filed = {}
        for pending in self.workers.progress(photos, "Storing", len(photos)):
            name, person = pending.listed.source.path, self.store.person(pending.person)
            photo, filing = self.loader.get(name), pending.filing._replace(person=person)
            for copy in copies[photo.sha256]:
                if copy.person == person:  # decisions last
                    forced = filing.forced or copy.forced
                    filing = filing._replace(region=copy.region or filing.region, forced=forced)
            new = filed_as_told(filing, photo, self.extractor, self.request, name)
            for copy in list(copies[photo.sha256]):
                if copy.person != person and self._overrules(new, copy):
                    self.filings.drop(copy)
                    copies[photo.sha256].remove(copy)
                    self.summary.moved += 1
            filed[pending] = self.filings.add(new.filing, photo.geometry, new.faces)
        return filed

    def _overrules(self, new: Filed, old: Filing) -> bool:
        """Of two `--person`s for one face, the later holds."""
        if not (old.origin == NAMED and old.decided and new.filing.decided):
            return False
        theirs = self.filings.faces(old).values()
        return any(same_face(a, b) for a in new.faces.values() for b in theirs)

    def _realign(self) -> None:
        """The cascade only guesses at landmarks, and the photos may be gone: use the faces."""
        extractor = FaceExtractor.named("auto", self.embedder)
        for person in self.store.names():
            for filing, faces in self.filings.album(person):
                for place, face in faces.items():
                    if seen := extractor.main_detection(Picture(face.pixels)):
                        faces[place] = replace(
                            face, landmarks=seen.landmarks, confidence=seen.confidence
                        )
                self.filings.update(filing._replace(signature=None), faces)

    def _conclude(self, plan: Plan, filed: dict[Pending, Filing]) -> Enrolment:
        store, summary, findings = self.store, self.summary, Review()
        with store.reading():
            store.refuse_if_changed()
            if (embedder := store.embedder()) and embedder.profile.shortfall:
                summary.notes.append(f"{store.name} {embedder.profile.shortfall}")
            elif embedder:
                named = {f.person for _, f in plan.unchanged if self.request.origin == NAMED}
                findings = review(store, self.filings.changed_people | named, embedder.profile)
            summary.tally(self.filings, plan, filed, self.before, findings)
        if not (summary.people or summary.withdrawn):
            for path, why in (summary.skipped | summary.errors).items():
                raise FacerecError(f"no photo gave a face to enroll; {path}: {why}")
            if not self.request.photos and self.asked:
                raise FacerecError(f"{store.name} holds nobody; name a gallery too")
            why = "removed people need --person" if plan.kept_out else "none has a named face tag"
            raise FacerecError(f"no photo gave a face to enroll; {why}")
        return summary
