"""Update all that follows from a model's labels: its alignment, its faces and its methods."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import batched, islice

from ..arrays import Array
from ..errors import UnfitError
from ..methods.base import State
from ..methods.lookup import parse
from ..parallel.threads import Workers
from ..scoring.profiling import profile_of_gallery
from ..storage.labels import IS, Labels
from ..storage.model import ModelStore, Roster, StoredTemplates, provenance
from ..vision import descriptions
from ..vision.alignment import Alignment
from ..vision.embedder import Embedder
from ..vision.extractor import FaceExtractor
from ..vision.sample import FaceSample, embeddings_of
from .networks import best_convention, embed_mean_faces
from .selection import LabelSet, Selector, candidates, mark_misfiled_faces

PEOPLE_AT_ONCE = 64
TRIAL_FACES = 64  # on which the input conventions of a user's network are tried
FEWEST_TRIAL_FACES = 8  # fewer of the gallery's faces tell less than the reference faces do
SETTLING_PEOPLE, SETTLING_FACES = 16, 32  # a trial this large is not repeated as the gallery grows


def refit(
    store: ModelStore,
    labels: Labels,
    before: Roster,
    workers: Workers,
    embedder: Embedder | None,
    new_specs: Sequence[str] = (),
    lenient: bool = False,
) -> list[str]:
    """Fit the model to its changed labels, inside the transaction that changed them.

    `before` is the roster from before that change. Returns a note on each stored method that is
    dropped. One of the `new_specs` that does not suit the gallery is an error, unless `lenient`.
    """
    old, everyone = store.settings(), sorted(store.names())
    alignment = Alignment.of(store.crop_geometries().values())
    extractor = replace(FaceExtractor.named("none", embedder), alignment=alignment)
    if embedder and (labels.has_additions or embedder.identity != old.embedder):
        extractor = with_best_input(extractor, labels, everyone, workers)

    def is_stale() -> bool:
        return (alignment, provenance(extractor.embedder)) != (old.alignment, old.fitted_with)

    if extractor.embedder and old.embedder not in ("", extractor.embedder.identity):
        store.run("DELETE FROM embeddings")  # a face that is not in use would keep its old one
    people = everyone if is_stale() else _affected_people(labels)
    _embed_faces(labels, people, extractor, workers)
    _choose_faces(labels, people, extractor, workers, recheck=alignment != old.alignment)
    if embedder and not embedder.calibrated:
        faces = ([each.face for each in store.gallery_faces(person)] for person in everyone)
        extractor = with_gallery_profile(extractor, faces)
        if is_stale():
            _choose_faces(labels, everyone, extractor, workers, recheck=False)
    if labels.changed_people or is_stale():
        mark_misfiled_faces(store, labels, extractor.profile)
    for person in labels.changed_people:
        store.recount(person)

    roster, embedder = store.roster(verify=False), extractor.embedder
    settings = old._replace(
        alignment=alignment,
        embedder=embedder.identity if embedder else "",
        fitted_with=provenance(embedder),
        roster_hash=roster.hash,
        network=descriptions.to_arrays(embedder),
    )
    store.put_settings(settings)
    changed = set(everyone) if is_stale() else labels.changed_people
    return _fit_methods(store, extractor, before, changed, workers, new_specs, lenient)


def _fit_methods(
    store: ModelStore,
    extractor: FaceExtractor,
    before: Roster,
    changed: Collection[int],
    workers: Workers,
    new_specs: Sequence[str],
    lenient: bool,
) -> list[str]:
    """Fit and store the new methods, and the stored ones too if the gallery has changed.

    An incremental method skips unchanged people. A stored method that no longer suits the gallery
    is dropped, and a new one raises unless `lenient`. Returns a note on each that is left out.
    """
    roster, stored, notes = store.roster(), store.specs(), []
    gallery = store.gallery(roster, extractor)
    rows = {person: row for row, person in enumerate(before.ids) if person not in changed}
    unchanged = {n: rows[person] for n, person in enumerate(roster.ids) if person in rows}
    outdated = stored if changed or roster.hash != before.hash else []
    for spec in dict.fromkeys([*outdated, *new_specs]):
        method, earlier = parse(spec), State(templates=StoredTemplates(store, spec, roster))
        if method.is_incremental and unchanged and spec in stored:
            earlier.arrays, earlier.unchanged = store.method(spec, before), unchanged
        store.drop_method(spec)
        try:
            store.put_method(method.spec, roster, method.fit(gallery, workers, earlier).arrays)
        except UnfitError as error:
            if spec in stored:
                notes.append(
                    f"{spec} does not suit this gallery any more, so it is no longer stored"
                )
            elif lenient:
                notes.append(f"left out: {error}")
            else:
                raise
    return notes


def _affected_people(labels: Labels) -> list[int]:
    """List the people whose labels changed, and those whose choice of a face may follow."""
    people = labels.changed_people | {
        label.person for key in labels.changed_pictures for label in labels.in_picture(key)
    }
    # A label changes which face another person matches, and that changes what is left for a third.
    for _ in range(2):
        keys = {label.picture_key for person in people for label in labels.of_person(person)}
        people |= {x.person for key in keys for x in labels.in_picture(key) if not x.pointed}
    return sorted(people)


def _embed_faces(
    labels: Labels, people: Sequence[int], extractor: FaceExtractor, workers: Workers
) -> None:
    """Store an embedding for each face that these people's labels could mean and that lacks one."""
    for some in batched(people if extractor.embedder else (), PEOPLE_AT_ONCE, strict=False):
        theirs = [label for person in some for label in labels.of_person(person)]
        stored = labels.faces(theirs)
        due = {
            face.stored_id: face
            for label in theirs
            for face in candidates(label, stored[label.picture], extractor.alignment).values()
            if extractor.lacks_embedding(face)
        }
        embedded = workers.map(extractor.embed, due.values())
        for face in workers.progress(embedded, "Embedding faces", len(due)) if due else ():
            labels.tables.set_embedding(face.stored_id or 0, face)


def _choose_faces(
    labels: Labels, people: Sequence[int], extractor: FaceExtractor, workers: Workers, recheck: bool
) -> None:
    """Choose these people's faces again, and store each choice that has changed."""
    selector = Selector(labels, extractor, recheck)
    chosen = workers.progress(workers.map(selector.choose, people), "Choosing faces", len(people))
    changed = []
    for choices in chosen:
        for label, (face, skipped, is_certain) in choices:
            origin = label.origin if label.pointed else face.origin if face and is_certain else None
            new = label._replace(face=face and face.stored_id, skipped=skipped, origin=origin)
            if new != label:
                changed.append(new)
    for label in changed:  # only now, as the workers read the labels
        labels.update(label)
        labels.changed_people.add(label.person)


def with_best_input(
    extractor: FaceExtractor, labels: LabelSet, people: Iterable[int], workers: Workers
) -> FaceExtractor:
    """Return the extractor with the input convention that best tells these people apart.

    It is returned unchanged if the convention is settled, or there are too few faces to try.
    """
    embedder, alignment = extractor.embedder, extractor.alignment
    if not embedder or embedder.convention_settled:
        return extractor
    subjects = (_unambiguous_faces(labels, person, alignment) for person in people)
    some = list(islice(filter(None, subjects), TRIAL_FACES))
    each = max(2, TRIAL_FACES // max(1, len(some)))
    aligned_faces: list[list[Array]] = []
    for faces in sorted(some, key=lambda faces: len(faces) < 2):
        if sum(map(len, aligned_faces)) < TRIAL_FACES:
            aligned_faces.append([_aligned(embedder, face, alignment) for face in faces[:each]])
    count = sum(map(len, aligned_faces))
    if len(aligned_faces) < 2 or count < FEWEST_TRIAL_FACES:
        return extractor
    convention = best_convention(embedder.network, aligned_faces, workers)
    mean_faces = embed_mean_faces(embedder.network, convention)
    embedder = replace(
        embedder,
        convention=convention,
        profile=replace(embedder.profile, mean_faces=mean_faces),
        convention_settled=len(aligned_faces) >= SETTLING_PEOPLE and count >= SETTLING_FACES,
    )
    return replace(extractor, embedder=embedder)


def with_gallery_profile(
    extractor: FaceExtractor, people: Iterable[Sequence[FaceSample]]
) -> FaceExtractor:
    """Return the extractor with a profile fitted to these faces, for an uncalibrated network."""
    assert extractor.embedder
    mean_faces = extractor.embedder.profile.mean_faces
    embeddings = [embeddings_of(faces) for faces in people if faces]
    # With nobody left, the earlier profile would keep what was learned from those removed.
    profile = profile_of_gallery(embeddings or [mean_faces], mean_faces)
    return replace(extractor, embedder=replace(extractor.embedder, profile=profile))


def _unambiguous_faces(labels: LabelSet, person: int, alignment: Alignment) -> list[FaceSample]:
    """List the faces that are known to be a person's without asking a network."""
    plain = [
        x for x in labels.of_person(person) if x.verdict == IS and (x.pointed or x.has_subject)
    ]
    stored = labels.faces(plain)
    found = {x.file_hash: candidates(x, stored[x.picture], alignment) for x in plain}
    return [faces[min(faces)] for _, faces in sorted(found.items()) if faces][:TRIAL_FACES]


def _aligned(embedder: Embedder, face: FaceSample, alignment: Alignment) -> Array:
    """Align a face for the network, by the gallery's usual landmarks if it has none of its own."""
    landmarks = alignment.landmarks(face.size) if face.landmarks is None else face.landmarks
    return embedder.align_face(face.pixels, landmarks)
