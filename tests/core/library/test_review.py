"""A review shows the right faces, stores what it is told, and can take it back."""

import os
import random
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from io import BytesIO
from pathlib import Path

import pytest
from PIL import Image

from facerec_cli import core
from facerec_cli.core.errors import BusyError, FacerecError, NotFoundError
from facerec_cli.core.library.review import Answer, Review, StaleError
from facerec_cli.core.storage.labels import Labels
from facerec_cli.core.storage.model import ModelStore
from tests.helpers import GALLERY, write_video
from tests.reviewing import small_library


@pytest.fixture
def library(with_weights, albums, tmp_path_factory):
    return small_library(albums, tmp_path_factory)


def scanned(library, photos=None, **options):
    review = Review(photos or library.photos, library.model, index=library.index, **options)
    review.scan()
    return review


@pytest.fixture
def review(library):
    with scanned(library) as opened:
        yield opened


def groups_of(review):
    return review.screens.groups(100)[0]


def stems(review, faces):
    return [Path(review.path_of(face)).stem for face in faces]


def face_in(review, stem):
    """Return the id of an unnamed face in the photo with this file stem."""
    faces = [face for group in groups_of(review) for face in group.faces]
    return faces[stems(review, faces).index(stem)]


def names_in(library, photo):
    records = core.identify(library.photos / photo, library.model, index=library.index)
    return [(record.person, record.source) for record in sorted(records, key=lambda r: r.box)]


def stored_labels(model):
    if not model.exists():
        return set()
    with closing(ModelStore.for_reading(model)) as store:
        names = store.names()
        return {(x.origin.id, x.verdict, names.get(x.person)) for x in Labels(store).all()}


def test_the_most_frequent_come_first_and_looking_makes_no_model(review, library):
    groups = groups_of(review)
    assert [group.size for group in groups[:3]] == [8, 6, 3]
    assert set(stems(review, groups[0].faces)) == {"both", *(f"ada{n}" for n in range(7))}
    assert review.screens.progress.named == 0 and not library.model.exists()


def test_only_the_faces_given_become_labels_and_the_rest_follow(review, library):
    faces = groups_of(review)[0].faces
    assert review.name(Answer("Ada", faces[:3])) == "Named 3 faces as Ada"
    assert len(stored_labels(library.model)) == 3
    assert review.screens.people[0][:3] == ("Ada", 3, 5)
    guessed, confirmed = review.screens.faces_of("Ada")
    assert set(confirmed) == set(faces[:3]) and set(guessed) == set(faces[3:])
    assert names_in(library, "both.jpg")[0][0] == "Ada"


def test_a_large_library_is_named_behind_the_next_screen(review, library, monkeypatch):
    monkeypatch.setattr("facerec_cli.core.library.review.LARGE_LIBRARY", 0)
    ada, ben, cy, *_ = groups_of(review)
    review.name(Answer("Ada", ada.faces[:3]))
    assert groups_of(review)[0].faces == ben.faces and review.known_spelling("ada") == "Ada"
    assert len(stored_labels(library.model)) == 3
    with review.deciding(review.revision):
        review.name(Answer("Ben", ben.faces))
    assert groups_of(review)[0].faces == cy.faces
    review.undo()
    with review.viewing() as screens:
        assert [person[:3] for person in screens.people] == [("Ada", 3, 5)]


def test_a_face_that_was_left_out_is_never_named_or_asked_about(review, library):
    odd = face_in(review, "ada0")
    review.name(Answer("Ada", [face for face in groups_of(review)[0].faces if face != odd], [odd]))
    assert names_in(library, "ada0.jpg")[0][0] is None
    assert odd not in [face for question in review.screens.questions for face in question.faces]
    assert [group.suggestion for group in groups_of(review) if odd in group.faces] == [None]


def test_a_wrong_label_comes_first_among_the_confirmed(review):
    ada, ben, *_ = groups_of(review)
    review.name(Answer("Ada", [*ada.faces, ben.faces[0]]))
    assert review.screens.faces_of("Ada")[1][0] == ben.faces[0]


def test_a_name_in_another_case_is_the_same_person(review):
    first, second, *_ = groups_of(review)
    review.name(Answer("Zoë", first.faces))
    assert review.name(Answer("zoe", second.faces[:1])) == "Named 1 face as Zoë"
    assert review.screens.names == ["Zoë"]


def test_a_face_left_out_of_an_ignored_group_stays(review):
    first, *rest = groups_of(review)[0].faces
    review.ignore(rest)
    assert [first] in [group.faces for group in groups_of(review)]
    (ignored,), _ = review.screens.groups(10, ignored=True)
    assert set(ignored.faces) == set(rest)


def test_exact_copies_are_shown_once_and_other_folders_not_at_all(library):
    shutil.copy(library.photos / "ada0.jpg", library.photos / "copy.jpg")
    Image.open(library.photos / "ada1.jpg").resize((300, 250)).save(library.photos / "small.jpg")
    with scanned(library, exclude=["ben*", "both.jpg"]) as review:
        assert [group.size for group in groups_of(review)] == [8, 3, 1]


@pytest.mark.parametrize("seed", range(3))
def test_undo_retraces_any_history(review, library, seed):
    rng, history = random.Random(seed), []
    faces = [face for group in groups_of(review) for face in group.faces]
    for step in range(12):
        history.append((stored_labels(library.model), review.screens.progress))
        some, names = rng.sample(faces, 4), review.screens.names
        match rng.choice("nnnicrm") if len(names) > 1 else "n":
            case "n":
                review.name(Answer(rng.choice("ABC"), some[:2], some[2:]))
            case "i":
                review.ignore(some)
            case "c":
                review.clear(some)
            case "r":
                review.rename(rng.choice(names), f"new {step}")
            case "m":
                review.rename(*rng.sample(names, 2), merge=True)
    for earlier in reversed(history):
        review.undo()
        assert (stored_labels(library.model), review.screens.progress) == earlier
    assert review.last_decision is None


def test_undoing_a_merge_brings_back_what_told_the_two_apart(review, library):
    faces = groups_of(review)[0].faces
    review.name(Answer("Ada", faces[:2], faces[2:4]))
    review.name(Answer("Eva", faces[2:4]))
    before = stored_labels(library.model)
    with pytest.raises(FacerecError, match="already"):
        review.rename("Eva", "Ada")
    review.rename("Eva", "Ada", merge=True)
    assert core.people(library.model) == {"Ada": 4}
    review.undo()
    assert stored_labels(library.model) == before


def test_a_removed_person_is_not_offered_again(review, library):
    ada, ben, *_ = groups_of(review)
    review.name(Answer("Ada", ada.faces[:3]))
    review.name(Answer("Ben", ben.faces))
    review.remove("Ada")
    assert review.last_decision is None and list(core.people(library.model)) == ["Ben"]
    assert not {face for group in groups_of(review) for face in group.faces} & set(ada.faces)


def test_a_missed_face_can_be_marked_and_unmarked(review, library):
    face, box = face_in(review, "both"), (600, 60, 120, 150)
    review.name(Answer("Ada", groups_of(review)[0].faces))
    review.mark(face, box, "Gran")
    photo = review.photo(face)
    assert photo.taken == datetime(2019, 7, 14, 12, 30)
    assert photo.faces[-1][:4] == (None, box, "confirmed", "Gran")
    assert names_in(library, "both.jpg")[-1] == ("Gran", "user")
    review.mark(face, box, None)
    assert review.screens.names == ["Ada"]
    for bad in ((-5, 0, 50, 50), (790, 0, 50, 50), (10, 10, 1, 1), (50, 50, -20, 20)):
        with pytest.raises(FacerecError, match="box"):
            review.mark(face, bad, "Gran")


def test_a_photo_that_is_gone_or_changed_is_explained_and_can_still_be_named(review, library):
    gone, changed = face_in(review, "ada0"), face_in(review, "ada1")
    assert Image.open(BytesIO(review.picture(gone))).size == (360, 300)
    os.replace(library.photos / "ada0.jpg", library.photos / "ada1.jpg")
    with pytest.raises(NotFoundError, match=r"ada0\.jpg is missing: it was moved or deleted"):
        review.picture(gone)
    with pytest.raises(FacerecError, match="has changed"):
        review.picture(changed)
    shutil.rmtree(library.photos)
    with pytest.raises(NotFoundError, match="mount its disk"):
        review.picture(gone)
    review.name(Answer("Ada", [gone]))
    assert review.thumbnail(gone) and core.people(library.model) == {"Ada": 1}


def test_what_a_command_writes_is_taken_up_and_not_overwritten(review, library):
    faces = groups_of(review)[0].faces
    review.name(Answer("Ada", faces[:2]))
    seen = review.revision
    core.rename(library.model, "Ada", "Eva")
    with pytest.raises(StaleError), review.deciding(seen):
        review.name(Answer("Ada", faces[2:]))
    assert review.screens.names == ["Eva"] and review.last_decision is None


def test_a_busy_or_missing_model_refuses_a_decision(review, library, monkeypatch):
    monkeypatch.setattr("facerec_cli.core.library.review.BUSY_SECONDS", 0.01)
    review.name(Answer("Ada", groups_of(review)[0].faces))
    with closing(sqlite3.connect(library.model)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with review.viewing() as screens:
            assert screens.names == ["Ada"]
        with pytest.raises(BusyError, match="in use"), review.deciding(review.revision):
            pass
    library.model.unlink()
    with pytest.raises(NotFoundError, match="missing"), review.deciding(review.revision):
        pass


def test_an_appearance_in_a_video_is_a_face(library, tmp_path):
    video = write_video(tmp_path / "clip.mp4", [Image.open(library.photos / "cy0.jpg")] * 15)
    with scanned(library, video) as review:
        ((size, (face,), _),) = groups_of(review)
        assert size == 1 and review.photo(face).time is not None
        assert Image.open(BytesIO(review.picture(face))).size == (360, 300)
        review.name(Answer("Cy", [face]))
    assert [(r.person, r.source) for r in core.identify(video, library.model)] == [("Cy", "user")]


def test_a_library_of_crops_can_be_named(with_weights, tmp_path):
    folders = [GALLERY / name for name in ("s5", "s6", "s10")]
    with Review(folders, tmp_path / "model") as review:
        review.scan()
        for _ in folders:
            faces = groups_of(review)[0].faces
            review.name(Answer(Path(review.path_of(faces[0])).parent.name, faces[:4]))
        assert sorted(review.screens.names) == ["s10", "s5", "s6"]
        assert review.screens.progress[:2] == (21, 0)
        review.undo()
        assert len(review.screens.names) == 2
    assert os.name == "nt" or (tmp_path / "model.index").stat().st_mode & 0o777 == 0o600
