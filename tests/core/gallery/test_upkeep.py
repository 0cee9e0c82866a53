import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from facerec_cli import core
from facerec_cli.core.vision.extractor import FaceExtractor
from tests.helpers import GALLERY, PROBES, make_gallery

DETECTED = {}


@pytest.fixture
def gallery(tmp_path):
    return make_gallery(tmp_path / "g")


@pytest.fixture
def detect_once(monkeypatch):
    """Within this process, each picture is searched for faces only once."""
    detect = FaceExtractor.detect

    def cached(extractor, picture, *options):
        key = extractor.identity, picture.pixel_hash, options
        return DETECTED.get(key) or DETECTED.setdefault(key, detect(extractor, picture, *options))

    monkeypatch.setattr(FaceExtractor, "detect", cached)


@pytest.fixture
def model(detect_once, gallery, tmp_path, monkeypatch):
    monkeypatch.setattr("facerec_cli.core.vision.weights.loaded", {})
    core.enroll(gallery, tmp_path / "m", ["lda"])
    return tmp_path / "m"


def test_an_unchanged_enroll_changes_nothing(plain, gallery, model):
    before = model.read_bytes()
    assert "(0 added, 12 unchanged, 0 skipped)" in plain("enroll", gallery, "-m", model).stdout
    assert model.read_bytes() == before and model.stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir(model.parent)) == ["g", "m"]
    (gallery / "s5/1.png").touch()
    assert "(0 added, 12 unchanged" in plain("enroll", gallery, "-m", model).stdout


@pytest.mark.parametrize("command", ["plain", "full"])
def test_adding_equals_enrolling_afresh(request, command, tmp_path):
    run, gallery = request.getfixturevalue(command), make_gallery(tmp_path / "g", photos=2)
    run("enroll", gallery, "-m", tmp_path / "grown", "--method", "lda")
    make_gallery(gallery, ["s5", "s12"], photos=4)
    assert "(6 added, 8 unchanged" in run("enroll", gallery, "-m", tmp_path / "grown").stdout
    run("enroll", gallery, "-m", tmp_path / "fresh", "--method", "lda")
    for method in ("auto", "lda"):
        search = ("identify", PROBES / "s5", PROBES / "s16", "--top=5", "--method", method, "-m")
        assert run.records(*search, tmp_path / "grown") == run.records(*search, tmp_path / "fresh")


def test_a_replaced_or_moved_photo_leaves_no_old_face(plain, gallery, model):
    shutil.copyfile(GALLERY / "s5/7.png", gallery / "s5/1.png")
    (gallery / "s6").rename(gallery / "Ada")
    assert (
        "(4 added, 8 unchanged, 0 skipped, 3 moved)" in plain("enroll", gallery, "-m", model).stdout
    )
    assert plain.people(model) == {"Ada": 3, "s10": 3, "s11": 3, "s5": 3}


def test_missing_photos_stay_until_pruned_from_their_own_gallery(plain, gallery, model, tmp_path):
    other = make_gallery(tmp_path / "g2", ["s12"])
    plain("enroll", other, "-m", model)
    shutil.rmtree(other / "s12")
    shutil.rmtree(gallery / "s5")
    assert "3 photos missing" in plain("enroll", gallery, "-m", model).stdout
    assert "unmounted" in plain.refuses("enroll", gallery, other, "-m", model, "--prune")
    assert "no such" in plain.refuses("enroll", tmp_path / "absent", "-m", model, "--prune")
    assert len(core.people(model)) == 5
    assert "3 pruned" in plain("enroll", gallery, "-m", model, "--prune").stdout
    assert set(core.people(model)) == {"s6", "s10", "s11", "s12"}


def test_a_dry_run_writes_nothing(plain, gallery, model, tmp_path):
    before = model.read_bytes()
    make_gallery(gallery, ["s12"])
    assert "(3 added" in plain("enroll", gallery, "-m", model, "--dry-run").stdout
    assert "(15 added" in plain("enroll", gallery, "-m", tmp_path / "new", "--dry-run").stdout
    assert model.read_bytes() == before and sorted(os.listdir(tmp_path)) == ["g", "m"]


def test_a_new_name_outlasts_the_folder(plain, gallery, model):
    plain("rename", "s5", "Ada", "-m", model)
    make_gallery(gallery, ["s5"], photos=4)
    plain("enroll", gallery, "-m", model)
    assert core.people(model) == {"Ada": 4, "s6": 3, "s10": 3, "s11": 3}
    assert "--merge" in plain.refuses("rename", "s6", "Ada", "-m", model)
    plain("rename", "s6", "Ada", "-m", model, "--merge")
    plain("enroll", gallery, "-m", model)
    assert core.people(model) == {"Ada": 7, "s10": 3, "s11": 3}


def test_a_removed_person_comes_back_only_by_name(plain, gallery, model):
    assert "'nobody' is not in" in plain.refuses("remove", "s5", "nobody", "-m", model)
    plain("remove", "s5", "-m", model)
    assert "s5 was removed" in plain("enroll", gallery, "-m", model).stdout
    assert "s5" not in core.people(model)
    plain("enroll", "--person", "s5", gallery / "s5/1.png", "-m", model)
    plain("enroll", gallery, "-m", model)
    assert core.people(model)["s5"] == 3


def test_remove_leaves_no_byte(plain, gallery, model):
    def blobs():
        with closing(sqlite3.connect(model)) as database:
            columns = ("image FROM thumbnails", "vector FROM embeddings", "record FROM faces")
            columns += ("arrays FROM templates", "arrays FROM methods")
            return [blob for each in columns for (blob,) in database.execute(f"SELECT {each}")]

    make_gallery(gallery, {"Zebedee": "s12"})
    Image.new("L", (500, 300)).save(gallery / "Zebedee/no-face.png")
    plain("enroll", gallery, "-m", model)
    plain("rename", "Zebedee", "Quentin", "-m", model)
    before, old = model.read_bytes(), blobs()
    plain("remove", "Quentin", "-m", model)
    kept, after = b"".join(blobs()), model.read_bytes()
    pieces = [blob[n : n + 32] for blob in old for n in range(0, len(blob) - 32, 1500)]
    theirs = [piece for piece in pieces if piece not in kept and piece in before]
    assert len(theirs) > 50
    assert not [piece for piece in [*theirs, b"Zebedee", b"Quentin"] if piece in after]


def test_removing_nearly_everyone_drops_what_cannot_fit(plain, model):
    assert "no longer stored" in plain("remove", "s5", "s10", "s11", "-m", model).stderr
    assert plain.records("info", "-m", model)[0]["methods"] == ["auto"]
    plain("remove", "s6", "-m", model)
    assert "holds nobody" in plain.refuses("identify", PROBES, "-m", model)


NAMES = st.sampled_from("ABCD")
PHOTOS = [GALLERY / person / f"{n}.png" for person in ("s5", "s6", "s10") for n in (1, 2, 3)]
STEPS = st.tuples(
    st.sampled_from(["add", "add", "rename", "remove"]),
    NAMES,
    NAMES,
    st.sets(st.sampled_from(PHOTOS), min_size=1, max_size=3),
)


@settings(max_examples=25)
@given(st.lists(STEPS, min_size=4, max_size=9))
def test_any_history_answers_like_a_fresh_enrolment(detect_once, steps):
    with tempfile.TemporaryDirectory() as folder:
        lived, fresh, owner = Path(folder, "lived"), Path(folder, "fresh"), {}
        for action, name, other, photos in steps:
            if action == "add":
                core.enroll(sorted(photos), lived, ["lrc"], person=name)
                owner |= dict.fromkeys(photos, name)
            elif name in owner.values() and action == "rename":
                core.rename(lived, name, other, merge=True)
                owner = {photo: other if who == name else who for photo, who in owner.items()}
            elif name in owner.values():
                core.remove(lived, [name])
                owner = {photo: who for photo, who in owner.items() if who != name}
        if not owner:
            assert not lived.exists() or core.people(lived) == {}
            return
        for number, (photo, name) in enumerate(owner.items()):
            Path(folder, "g", name).mkdir(parents=True, exist_ok=True)
            shutil.copy(photo, Path(folder, "g", name, f"{number}.png"))
        core.enroll([Path(folder, "g")], fresh)
        for method in ("auto", "lrc"):
            first, second = (
                list(core.identify([PROBES / "s5"], m, method, top=4)) for m in (lived, fresh)
            )
            assert first == second


def test_a_new_model_embeds_each_face_once(with_weights, gallery, tmp_path):
    titles = []

    def watch(results, title, total):
        titles.append((title, total))
        return results

    core.enroll(gallery, tmp_path / "m", workers=core.Workers(progress=watch))
    assert [total for title, total in titles if title == "Embedding faces"] == [12]
