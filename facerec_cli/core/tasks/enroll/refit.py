"""Bring everything that is learned from the faces up to date, after any change to them."""

from collections.abc import Iterable, Sequence

from ...arrays import Arrays
from ...errors import UnfitError
from ...methods.auto.method import Auto, Template, summarise
from ...methods.stages import Gallery
from ...parallel.threads import Workers
from ...storage import serialisation
from ...storage.model import Entry, ModelStore, Roster
from ...vision import weights
from ...vision.alignment import Alignment
from ...vision.embedder import view_key
from ...vision.sample import FaceSample


def distinct(photos: Iterable[tuple[bytes, FaceSample]]) -> list[FaceSample]:
    """An album: one face for each different photo, in the order of their hashes."""
    return [face for _, face in sorted(dict(photos).items())]


def stored_gallery(store: ModelStore, roster: Roster, alignment: Alignment) -> Gallery:
    def album(place: int) -> list[FaceSample]:
        stored = store.faces(roster.ids[place])
        faces = distinct((entry.sha256, serialisation.from_arrays(face)) for entry, face in stored)
        if len(faces) != roster.photos[place]:
            raise store.damaged("a face is missing")
        return faces

    return Gallery(roster.names, roster.photos, album, alignment)


def refit(
    store: ModelStore,
    before: Roster,
    changed: set[int],
    workers: Workers,
    network: bool,
    new_specs: Sequence[str] = (),
) -> list[str]:
    """Inside a write. Drops the stored methods that no longer fit the gallery, and says so."""
    settings = store.settings()
    for person in changed:
        store.recount(person)
    roster = store.roster(verify=False)
    alignment = Alignment.of(geometry for _, geometry in store.geometries())
    if (alignment, network) != (settings.alignment, settings.network):
        changed = set(roster.ids)

    summaries = {}
    if before.ids:
        old = store.method("auto", before)
        summaries = {p: {k: a[n] for k, a in old.items()} for n, p in enumerate(before.ids)}
    auto, people = Auto(network), [person for person in roster.ids if person in changed]
    fits = workers.map(lambda person: _fit_person(store.faces(person), auto, alignment), people)
    fits_shown = workers.progress(fits, "Fitting people", len(people))
    for person, (template, renewed) in zip(people, fits_shown, strict=True):
        summaries[person] = template.summary
        store.put_template(person, template.detail)
        for entry, face in renewed:
            store.put_face(entry, face)
    store.put_method("auto", roster, summarise(summaries[person] for person in roster.ids))
    store.put_settings(
        settings._replace(alignment=alignment, network=network, roster_hash=roster.hash)
    )

    stale = [] if not changed and roster.hash == before.hash else store.specs()
    specs = [spec for spec in dict.fromkeys([*stale, *new_specs]) if spec != "auto"]
    return _fit_recipes(
        store, stored_gallery(store, roster, alignment), roster, specs, new_specs, workers
    )


def _fit_person(
    stored: list[tuple[Entry, Arrays]], auto: Auto, alignment: Alignment
) -> tuple[Template, list[tuple[Entry, Arrays]]]:
    """The person's template, and those of their faces that needed a new embedding."""
    album, renewed = [], []
    for entry, arrays in stored:
        face = serialisation.from_arrays(arrays)
        if auto.uses_network and view_key(face, alignment) not in face.embeddings:
            weights.require("this change to the model")
            renewed.append((entry, {**arrays, **serialisation.embedding_arrays(face, alignment)}))
        album.append((entry.sha256, face))
    return auto.template(distinct(album), alignment), renewed


def _fit_recipes(
    store: ModelStore,
    gallery: Gallery,
    roster: Roster,
    specs: list[str],
    required: Sequence[str],
    workers: Workers,
) -> list[str]:
    notes = []
    for spec in workers.progress(specs, "Fitting methods", len(specs)):
        from ...methods.table import parse

        try:
            state = parse(spec).fit(gallery, workers)
        except UnfitError:
            if spec in required:
                raise
            store.drop_method(spec)
            notes.append(f"{spec} does not suit this gallery any more, so it is no longer stored")
        else:
            store.put_method(spec, roster, state)
    return notes
