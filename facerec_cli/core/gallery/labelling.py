"""Store the user's decisions about single faces: who one is, who it is not, or to ignore it."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from ..errors import not_enrolled
from ..files import mount_point, signature
from ..inputs.images import Box
from ..inputs.labels import clean_name, enrolled_spelling
from ..inputs.sources import Path
from ..methods.lookup import DEFAULT
from ..parallel.threads import Workers
from ..storage.database import is_blank
from ..storage.labels import IS, IS_NOT, USER, Label, Labels, NewLabel
from ..storage.model import ModelStore
from ..vision import weights
from ..vision.embedder import sface
from ..vision.extractor import FaceExtractor
from ..vision.sample import Detections, FaceSample
from .fitting import refit
from .photos import label_face
from .transaction import change_model

CLEAR = "clear"  # in place of a verdict: take back all that the user has said about a face


class Decision(NamedTuple):
    """What the user has said about one face."""

    path: str  # of its photo or video; empty for an image from memory
    detections: Detections  # of the picture that it is in
    face: FaceSample | Box  # or a box in which the detector found no face
    verdict: str  # IS, IS_NOT, IGNORE or CLEAR
    person: str | None = None  # for IS and IS_NOT
    forced: bool = False  # the face counts in the gallery, however unlike the person's others


class Written(NamedTuple):
    """What `write_labels` did."""

    names: list[str | None]  # the person of each decision, in the form that the model stores
    undo: list[Decision]  # writing these brings back what the user had said before
    notes: list[str]  # on stored methods that no longer suit the gallery


def write_labels(
    model: Path, decisions: Sequence[Decision], workers: Workers | None = None
) -> Written:
    """Store decisions in one transaction, and fit the model to them. The model may be new."""

    def update(store: ModelStore) -> Written:
        with store.writing():
            before, labels, written = store.roster(), Labels(store), Written([], [], [])
            extractor = _extractor_of(store)
            for decision in decisions:
                _write(store, labels, decision, extractor, written)
            new_specs = [] if DEFAULT.spec in store.specs() else [DEFAULT.spec]
            notes = refit(
                store, labels, before, workers or Workers(), extractor.embedder, new_specs
            )
            return written._replace(notes=notes)

    return change_model(os.fspath(model), update)


def _write(
    store: ModelStore, labels: Labels, decision: Decision, extractor: FaceExtractor, done: Written
) -> None:
    """Store one decision, and add to `done` the person's name and the decisions that undo it."""
    names, name, person = store.names(), None, 0
    if decision.verdict in (IS, IS_NOT):
        name = enrolled_spelling(clean_name(decision.person or ""), names.values())
        if decision.verdict == IS_NOT and name not in names.values():
            raise not_enrolled(name, list(names.values()), store.name)
        person = store.find_or_add_person(name)
    new = label_face(decision.detections, decision.face, extractor)
    path = decision.path and os.path.abspath(decision.path)
    label = new.label._replace(
        person=person,
        verdict=decision.verdict,
        source=USER,
        forced=decision.forced,
        given_name=name or "",
        path=path,
        mount=mount_point(path),
        signature=signature(path),
    )
    done.names.append(name)
    done.undo[:0] = [
        decision._replace(verdict=CLEAR),
        *(
            decision._replace(verdict=x.verdict, person=names.get(x.person), forced=x.forced)
            for x in _user_labels_of(labels, label)
        ),
    ]
    faces = new.faces if decision.verdict == IS else {}
    add_user_label(labels, new._replace(label=label, faces=faces))


def _user_labels_of(labels: Labels, label: Label) -> list[Label]:
    """List what the user has said before about the face that a new label points at."""
    stored = labels.in_picture(label.picture_key) if label.pointed else []
    return [old for old in stored if old.source == USER and old.is_about(label.origin)]


def add_user_label(labels: Labels, new: NewLabel) -> tuple[Label, list[Label]]:
    """Store the user's label in place of their earlier ones that it repeats or contradicts.

    Returns the stored label and those that it replaced. `CLEAR` replaces all, and is not stored.
    """
    label, earlier = new.label, _user_labels_of(labels, new.label)

    def is_replaced(old: Label) -> bool:
        if label.verdict == CLEAR:
            return True
        if old.person != label.person:
            return IS_NOT not in (old.verdict, label.verdict)
        # Each file of the same photo keeps its own label, or `enroll` would always take it for new.
        is_on_a_copy = old.path and label.path not in ("", old.path) and not old.has_lost_its_file()
        return not (old.verdict == label.verdict == IS and is_on_a_copy)

    for old in (replaced := list(filter(is_replaced, earlier))):
        labels.drop(old)
    if label.verdict != CLEAR:
        was_forced = any(old.forced and old.person == label.person for old in earlier)
        label = labels.add(new._replace(label=label._replace(forced=label.forced or was_forced)))
    return label, replaced


def _extractor_of(store: ModelStore, detector: str = "auto") -> FaceExtractor:
    """Return the extractor that a search of this model uses. A new model gets SFace if it can."""
    embedder = store.embedder()
    if embedder:
        weights.require(store.name)
    elif not store.names() and not weights.why_missing():
        embedder = sface()
    return replace(FaceExtractor.named(detector, embedder), alignment=store.settings().alignment)


def extractor_for(model: Path, detector: str = "auto") -> FaceExtractor:
    """Return the extractor that finds and numbers faces for a model, which need not exist yet."""
    if is_blank(os.fspath(model)):
        return FaceExtractor.named(detector, None if weights.why_missing() else sface())
    with closing(ModelStore.for_reading(model)) as store:
        return _extractor_of(store, detector)
