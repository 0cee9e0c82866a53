"""Bring everything that is learned from the faces up to date, after any change to them."""

from collections.abc import Sequence
from dataclasses import replace

from ...errors import UnfitError
from ...methods.base import Gallery, State
from ...methods.lookup import parse
from ...parallel.threads import Workers
from ...storage.model import Entry, ModelStore, Roster, StoredTemplates, provenance
from ...vision.alignment import Alignment
from ...vision.embedder import Embedder
from ...vision.extractor import FaceExtractor
from ...vision.sample import FaceSample
from .selection import distinct


def stored_gallery(store: ModelStore, roster: Roster, extractor: FaceExtractor) -> Gallery:
    """The model's people, whose faces are read when a method asks for them."""

    def album(place: int) -> list[FaceSample]:
        faces = distinct((entry.sha256, face) for entry, face in store.faces(roster.ids[place]))
        if len(faces) != roster.photos[place]:
            raise store.damaged("a face is missing")
        return [extractor.embed(face) if face.embedding is None else face for face in faces]

    return Gallery(roster.names, roster.photos, album, extractor.alignment, extractor.profile)


def refit(
    store: ModelStore,
    before: Roster,
    changed: set[int],
    workers: Workers,
    embedder: Embedder | None,
    new_specs: Sequence[str] = (),
) -> list[str]:
    """Inside a write. Drops the stored methods that no longer suit the gallery, and says so."""
    old = store.settings()
    for person in changed:
        store.recount(person)
    roster = store.roster(verify=False)
    settings = old._replace(
        alignment=Alignment.of(geometry for _, geometry in store.geometries()),
        embedder=embedder.identity if embedder else "",
        fitted_with=provenance(embedder),
    )
    if (settings.alignment, settings.fitted_with) != (old.alignment, old.fitted_with):
        changed = set(roster.ids)
    store.put_settings(settings._replace(roster_hash=roster.hash))

    extractor = replace(FaceExtractor.named("none", embedder), alignment=settings.alignment)
    _embed_again(store, [person for person in roster.ids if person in changed], extractor, workers)

    gallery, notes = stored_gallery(store, roster, extractor), []
    rows = {person: row for row, person in enumerate(before.ids) if person not in changed}
    unchanged = {place: rows[person] for place, person in enumerate(roster.ids) if person in rows}
    stored = store.specs()
    stale = stored if changed or roster.hash != before.hash else []
    for spec in dict.fromkeys([*stale, *new_specs]):
        method, earlier = parse(spec), State(templates=StoredTemplates(store, spec, roster))
        if method.fits_people_apart and unchanged and spec in stored:
            earlier.arrays, earlier.unchanged = store.method(spec, before), unchanged
        store.drop_method(spec)
        try:
            store.put_method(method.spec, roster, method.fit(gallery, workers, earlier).arrays)
        except UnfitError:
            if spec in new_specs:
                raise
            notes.append(f"{spec} does not suit this gallery any more, so it is no longer stored")
    return notes


def _embed_again(
    store: ModelStore, people: list[int], extractor: FaceExtractor, workers: Workers
) -> None:
    """Of these people's faces, those that lack the embedding which the extractor would give."""

    def renewed(person: int) -> list[tuple[Entry, FaceSample]]:
        stored = store.faces(person) if extractor.embedder else []
        return [(e, new) for e, face in stored if (new := extractor.embed(face)) is not face]

    for faces in workers.progress(workers.map(renewed, people), "Embedding faces", len(people)):
        for entry, face in faces:
            store.put_face(entry, face)
