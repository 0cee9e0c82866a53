"""The user's word about a face is final, in every command and wherever the photo goes."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from facerec_cli import core
from facerec_cli.core.arrays import Size
from facerec_cli.core.gallery.labelling import Decision, extractor_for, write_labels
from facerec_cli.core.inputs.rasters import Turn
from facerec_cli.core.inputs.sources import Source
from facerec_cli.core.storage.database import Database
from facerec_cli.core.vision.extractor import extract_photo
from facerec_cli.core.vision.origins import Origin, PictureId, encode_crop
from tests.helpers import GALLERY, exiftool, make_gallery, mwg, scene, write_video


@pytest.fixture
def model(photo_model, with_weights, tmp_path):
    return shutil.copy(photo_model, tmp_path / "m")


@pytest.fixture
def pair(albums, tmp_path):
    """Write a photo in which face 1 is the first enrolled person, and face 2 is a stranger."""
    first, *_, stranger = albums.values()
    photo = scene((700, 330), (first[4], 20, 0, 330), (stranger[0], 420, 50, 230))
    photo.save(tmp_path / "pair.jpg", quality=95)
    return tmp_path / "pair.jpg"


def answers(photo, model, **options):
    return [(r.person, r.source) for r in core.identify(photo, model, **options)]


def test_each_verdict_is_obeyed_and_can_be_taken_back(full, model, pair, subject):
    name, index = subject[0], ("--index", pair.with_name("index"))

    def said(*arguments):
        full("label", pair, *arguments, "-m", model, *index)
        records = full.records("identify", pair, "-m", model, *index)
        assert list(records[0])[-2:] == ["source", "reason"]
        return [(r["person"], r["source"], r["reason"]) for r in records]

    assert said("--face=2", "--as", "Eva") == [(name, "model", None), ("Eva", "user", None)]
    assert full("find", "eva", "--in", pair.parent, "-m", model, *index).stdout == f"{pair}\n"
    denied = (None, "user", f"you said that this is not {name}")
    assert said("--face=1", "--not", name.lower())[0] == denied
    assert answers(pair, model, closed_set=True)[0][0] != name
    full("find", name, "--in", pair, "-m", model, *index, status=3)
    assert said("--face=2", "--ignore")[1] == (None, "user", "you said to ignore this face")
    assert "Eva" not in core.people(model)
    assert said("--face=1", "--clear")[0] == (name, "model", None)


def test_bad_requests_change_nothing(full, model, pair):
    before = model.read_bytes()
    for arguments, cause in [
        (("--as", "Eva"), "shows 2 faces; say which with --face"),
        (("--face=3", "--as", "Eva"), "no face 3"),
        (("--face=1", "--not", "Eva"), "'Eva' is not in"),
        (("--face=1", "--as", " "), "cannot be empty"),
        (("--face=1", "--as", "Eva", "--ignore"), "one of --as"),
    ]:
        assert cause in full.refuses("label", pair, *arguments, "-m", model)
    assert "no such file" in full.refuses("label", "absent.jpg", "--ignore", "-m", model)
    assert model.read_bytes() == before


def test_a_label_survives_a_move_and_edits_of_the_metadata(model, pair, subject):
    core.label(pair, model, 1, person="Eva")
    moved = pair.rename(pair.with_name("moved.jpg"))
    for edit in ("-Rating=4", "-Keywords=holiday", "-Orientation#=2", "-Orientation#=3"):
        exiftool(edit, moved)
        assert ("Eva", "user") in answers(moved, model), edit
        assert subject[0] not in [person for person, _ in answers(moved, model)]


@given(st.integers(1, 8), st.integers(1, 8), st.lists(st.integers(1, 40), min_size=4, max_size=4))
def test_a_face_keeps_its_id_in_every_orientation(first, second, box):
    def picture(tag):
        turn = Turn.of_exif(tag)
        return PictureId(bytes([tag]) * 32, b"p" * 16, Size(*(90, 120)[:: 1 - 2 * turn[0]]), turn)

    origin = Origin(picture(first), tuple(box))
    turned = Origin(picture(second), origin.box_in(picture(second)))
    assert turned.id == origin.id and turned.box_in(origin.picture) == origin.box
    assert Origin.from_bytes(turned.to_bytes()) == turned
    assert origin.box_in(picture(second)._replace(file_hash=b"", pixel_hash=b"q" * 16)) is None


def test_the_user_outranks_a_tag_and_a_tag_a_folder(model, albums, tmp_path):
    (folder := tmp_path / "g/Bea").mkdir(parents=True)
    photo = shutil.copy(list(albums.values())[-1][1], folder)
    core.enroll(folder.parent, model)
    assert answers(photo, model, main_only=True) == [("Bea", "user")]
    exiftool(mwg(("Cy", 0.5, 0.5, 0.4, 0.5)), f"{photo}.xmp")
    core.enroll(photo, model, from_tags=True)
    assert answers(photo, model, main_only=True) == [("Cy", "tag")]
    core.label(photo, model, 1, person="Dee")
    core.enroll(folder.parent, model)
    core.enroll(photo, model, from_tags=True)
    assert answers(photo, model, main_only=True) == [("Dee", "user")]
    assert core.people(model).keys() & {"Bea", "Cy", "Dee"} == {"Dee"}
    core.label(photo, model, 1, not_person="Dee")
    core.label(photo, model, 1, not_person="Cy")
    assert answers(photo, model, main_only=True) == [("Bea", "user")]


def test_a_crop_is_the_same_face_as_the_one_in_its_photo(model, pair, tmp_path):
    stranger = extract_photo(Source(str(pair)), extractor_for(model)).pages[0].faces[1]
    (tmp_path / "g/Bea").mkdir(parents=True)
    (tmp_path / "g/Bea/crop.jpg").write_bytes(encode_crop(stranger.pixels, stranger.origin))
    core.enroll(tmp_path / "g", model)
    assert answers(pair, model)[1] == ("Bea", "user")
    core.enroll(pair, model, person="Eva", face=2)
    assert answers(pair, model)[1] == ("Eva", "user") and "Bea" not in core.people(model)

    # A removed person does not come back when `group` writes their faces under a number.
    core.remove(model, ["Eva", "Bea"])
    (tmp_path / "g/Bea").rename(tmp_path / "g/person-007")
    assert core.enroll(tmp_path / "g", model).kept_out == ["person-007"]


def test_find_follows_a_tag_at_which_no_face_is_detected(model, pair):
    exiftool(mwg(("Cy", 0.55, 0.15, 0.06, 0.14)), f"{pair}.xmp")
    assert core.enroll(pair, model, from_tags=True).skipped
    for _ in range(2):
        found = core.find("Cy", pair.parent, model, index=pair.with_name("index"))
        assert [each.path for each in found] == [str(pair)]
    assert answers(pair, model)[2] == ("Cy", "tag")
    core.label(pair, model, 3, ignore=True)
    assert len(answers(pair, model)) == 2


def test_two_faces_under_the_wrong_person_cost_nobody_their_photos(full, albums, tmp_path):
    dad, gran, *_ = albums.values()
    for name, photos in {"Dad": dad[:3], "Gran": gran[:2] + dad[3:5]}.items():
        (tmp_path / "g" / name).mkdir(parents=True)
        for photo in photos:
            shutil.copy(photo, tmp_path / "g" / name)
    summary = full("enroll", tmp_path / "g", "-m", tmp_path / "m").stdout
    assert [summary.count(f"{photo.name} looks like Dad, not Gran") for photo in dad[3:5]] == [1, 1]
    assert summary.count("misfiled?") == 2 and "same person?" not in summary
    names = full.names(tmp_path / "m", *dad[5:8], *gran[2:4], dad[3], "--faces=main")
    assert names == ["Dad"] * 3 + ["Gran"] * 3


def test_an_appearance_in_a_video_can_be_labelled(model, albums, tmp_path):
    frames = [scene((400, 300), (list(albums.values())[-1][0], 60 + n, 20, 250)) for n in range(15)]
    video = write_video(tmp_path / "door.mp4", frames)
    core.label(video, model, 1, person="Eva")
    assert answers(video, model)[0] == ("Eva", "user") and core.people(model)["Eva"] == 1


def test_undo_brings_back_what_was_said_before(model, pair):
    core.label(pair, model, 2, person="Eva")
    (page,) = extract_photo(Source(str(pair)), extractor_for(model)).pages
    before = answers(pair, model), core.people(model)
    written = write_labels(
        model, [Decision("", page.detections, f, "is", "Bea") for f in page.faces]
    )
    assert answers(pair, model) == [("Bea", "user")] * 2
    write_labels(model, written.undo)
    assert (answers(pair, model), core.people(model)) == before


def test_a_name_in_another_spelling_is_the_enrolled_person(plain, tmp_path):
    model = tmp_path / "m"
    gallery = make_gallery(tmp_path / "g", {"José Luis": "s5", "201905 Ada Lovelace": "s6"})
    plain("enroll", gallery, "-m", model)
    done = plain("enroll", "--person", "jose_luis", GALLERY / "s5/7.png", "-m", model)
    assert "for José Luis" in done.stderr
    assert plain.people(model) == {"201905 Ada Lovelace": 3, "José Luis": 4}


def test_enroll_takes_its_faces_from_the_index(model, pair, tmp_path, monkeypatch):
    index = tmp_path / "index"
    Image.open(pair).crop((350, 0, 700, 330)).save(portrait := tmp_path / "portrait.jpg")
    list(core.identify([pair, portrait], model, index=index))
    without_index = shutil.copy(model, tmp_path / "other")
    core.enroll(portrait, without_index, person="Eva")
    with monkeypatch.context() as patch:
        patch.delattr("facerec_cli.core.vision.extractor.open_pages")  # nothing can be decoded
        assert core.enroll(portrait, model, person="Eva", index=index).added == 1
    assert list(core.identify(pair, model)) == list(core.identify(pair, without_index))


def test_a_damaged_label_is_an_error_and_never_another_name(model, subject):
    with closing(sqlite3.connect(model)) as database, database:
        database.execute("UPDATE labels SET person = person + 1 WHERE id = 1")
    with pytest.raises(core.FacerecError, match="damaged"):
        answers(subject[1], model)


def test_remove_says_what_else_holds_a_person_and_why_it_could_not_finish(full, model, monkeypatch):
    first, second, *_ = core.people(model)
    said = full("remove", first, "-m", model).stderr
    assert all(place in said for place in ("an index", "sidecars", "facerec group"))

    def execute(database, sql, values, original=Database._execute):
        if sql == "VACUUM":
            raise sqlite3.OperationalError("database is locked")
        return original(database, sql, values)

    monkeypatch.setattr(Database, "_execute", execute)
    with pytest.raises(core.FacerecError, match=r"they are removed.*\(database is locked\)"):
        core.remove(model, second)
