import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter

from facerec_cli import core
from facerec_cli.core.inputs.images import Picture
from facerec_cli.core.vision.extractor import FaceExtractor
from tests.helpers import GALLERY, PROBES, STRANGERS, make_gallery, scene


@pytest.fixture
def gallery(photo_gallery, tmp_path):
    return shutil.copytree(photo_gallery, tmp_path / "g")


@pytest.fixture
def couple(albums):
    """Return a photo of the seventh (left) and eighth person, equally large, and their albums."""
    *_, left, right = albums.values()
    return scene((600, 250), (left[0], 25, 0, 250), (right[0], 325, 0, 250)), left, right


def test_of_several_faces_the_one_that_matches_is_taken(full, couple, tmp_path):
    photo, left, right = couple
    (tmp_path / "g/Ada").mkdir(parents=True)
    (tmp_path / "g/Bob").mkdir()
    photo.save(tmp_path / "g/Ada/both.png")
    shutil.copy(left[1], tmp_path / "g/Bob")
    summary = full("enroll", tmp_path / "g", "-m", tmp_path / "m").stdout
    assert "none is plainly this person" in summary and "Ada has no usable photo" in summary

    shutil.copy(right[1], tmp_path / "g/Ada")
    summary = full("enroll", tmp_path / "g", "-m", tmp_path / "m").stdout
    assert core.people(tmp_path / "m") == {"Ada": 2, "Bob": 1} and "misfiled" not in summary
    assert full.names(tmp_path / "m", left[0], right[0], "--faces=main") == ["Bob", "Ada"]


def test_one_photo_gives_two_people_their_own_faces_and_the_choice_lasts(full, couple, tmp_path):
    (photo, left, right), model, gallery = couple, tmp_path / "m", tmp_path / "g"
    (gallery / "Ada").mkdir(parents=True)
    photo.save(both := gallery / "Ada/both.png")
    full("enroll", "--person", "Cy", GALLERY / "s5/1.png", "-m", model)
    assert "--face" in full("enroll", "--person", "Bob", both, "-m", model, status=3).stdout
    assert "no face 9" in full.refuses("enroll", "--person", "Bob", both, "--face=9", "-m", model)
    rightmost = max(full.records("identify", both, "-m", model), key=lambda r: r["box"][0])
    full("enroll", "--person", "Bob", both, "--face", rightmost["face"], "-m", model)
    full("enroll", gallery, "-m", model)
    assert "1 unchanged" in full("enroll", "--person", "Bob", both, "-m", model).stdout
    assert full.names(model, left[0], right[0], "--faces=main") == ["Ada", "Bob"]


def test_a_corrected_portrait_corrects_the_photos_of_a_couple(full, couple, tmp_path):
    (_, ada, bob), model, gallery = couple, tmp_path / "m", tmp_path / "g"
    (gallery / "Ada").mkdir(parents=True)
    for n in range(3):
        scene((600, 250), (ada[n], 25, 0, 250), (bob[n], 325, 0, 250)).save(
            gallery / f"Ada/{n}.png"
        )
    shutil.copy(bob[3], gallery / "Ada/portrait.jpg")
    full("enroll", gallery, "-m", model)
    (gallery / "Ada/0.png").unlink()  # the choice is made again without the photo
    shutil.copy(ada[3], gallery / "Ada/portrait.jpg")
    full("enroll", gallery, "-m", model)
    assert core.people(model) == {"Ada": 4}
    assert full.names(model, ada[4], bob[4], "--faces=main") == ["Ada", None]

    def spare_faces():
        with closing(sqlite3.connect(model)) as database:
            sql = "SELECT image FROM thumbnails WHERE face NOT IN (SELECT face FROM labels)"
            return [blob[-2000:-1900] for (blob,) in database.execute(sql)]

    before = spare_faces()
    full("enroll", "--person", "Bob", *bob[3:6], "-m", model)
    full("remove", "Bob", "-m", model)
    erased = set(before) - set(spare_faces())
    assert len(erased) == 3 and not any(piece in model.read_bytes() for piece in erased)
    assert core.people(model) == {"Ada": 4}


def test_force_makes_a_photo_count(full, photo_model, albums, subject, tmp_path):
    model, (name, photo) = shutil.copy(photo_model, tmp_path), subject
    unlike = list(albums.values())[-1][0]
    for _ in range(2):
        summary = full("enroll", "--person", name, unlike, "-m", model, status=3).stdout
        assert "(0 added, 0 unchanged, 0 skipped, 1 set aside)" in summary and "--force" in summary
    Image.open(photo).filter(ImageFilter.GaussianBlur(4)).save(blurred := tmp_path / "blurred.png")
    assert (
        "(2 added"
        in full("enroll", "--person", name, unlike, blurred, "--force", "-m", model).stdout
    )
    assert "2 unchanged" in full("enroll", "--person", name, unlike, blurred, "-m", model).stdout
    assert full.names(model, unlike, "--faces=main") == [name]


def test_skipped_crops_count_once_the_gallery_is_one_of_crops(full, shared, albums, tmp_path):
    model, gallery = tmp_path / "m", tmp_path / "g"
    crops = sorted(next(iter(sorted((shared / "data/yaleb").iterdir()))).iterdir())
    for name in ("Ada", "Bob"):
        (gallery / name).mkdir(parents=True)
    for photo in next(iter(albums.values()))[:2]:
        shutil.copy(photo, gallery / "Ada")
    noise = np.random.default_rng(0).integers(0, 256, (192, 168), np.uint8)
    Image.fromarray(noise).save(gallery / "Bob/hard.png")  # as a crop too dark for any detector
    assert "hard.png: no face found" in full("enroll", gallery, "-m", model).stdout
    lit = [shutil.copy(photo, gallery / "Bob") for photo in crops[:3] + crops[4:6]]
    assert "0 skipped" in full("enroll", gallery, "-m", model).stdout
    for photo in lit:
        Path(photo).unlink()
    assert "hard.png: no face found" in full("enroll", gallery, "-m", model, "--prune").stdout


def test_unusable_photos_are_skipped_with_the_reason(full, gallery, subject, tmp_path):
    name, photo = subject
    Image.open(photo).filter(ImageFilter.GaussianBlur(8)).save(gallery / name / "blurred.png")
    Image.new("RGB", (250, 250), "teal").save(gallery / name / "wall.png")
    (gallery / name / "empty.jpg").touch()
    for _ in range(2):
        done = full("enroll", gallery, "-m", tmp_path / "m", status=1)
        assert "blurred.png: the face is too blurred" in done.stdout
        assert "wall.png: no face found" in done.stdout
        assert "empty.jpg: the file is empty" in done.stderr
    assert core.people(tmp_path / "m")[name] == 3


def test_a_gallery_with_no_face_makes_no_model(plain, tmp_path):
    (tmp_path / "g/a").mkdir(parents=True)
    Image.new("RGB", (800, 600)).save(tmp_path / "g/a/1.png")
    assert "no face found" in plain.refuses("enroll", tmp_path / "g", "-m", tmp_path / "m")
    assert [path.name for path in tmp_path.iterdir()] == ["g"]


def test_a_misfiled_photo_is_reported_and_does_no_harm(full, gallery, albums, tmp_path):
    first, second, third, *_, outsider = albums
    shutil.copy(albums[outsider][0], gallery / first / "outsider.jpg")
    shutil.copy(albums[third][4], gallery / second / "neighbour.jpg")
    summary = full("enroll", gallery, "-m", tmp_path / "m").stdout
    assert f"outsider.jpg does not look like the rest of {first}" in summary
    assert f"neighbour.jpg looks like {third}, not {second}" in summary
    probes = (*albums[outsider][1:4], albums[third][5], "--faces=main")
    assert full.names(tmp_path / "m", *probes) == [None, None, None, third]


def test_one_person_under_two_names_is_too_close_to_call(full, gallery, albums, tmp_path):
    name, photos = next(iter(albums.items()))
    (gallery / "Twin").mkdir()
    for photo in photos[4:7]:
        shutil.copy(photo, gallery / "Twin")
    assert f"{name} and Twin look alike" in full("enroll", gallery, "-m", tmp_path / "m").stdout
    (record,) = full.records("identify", photos[3], "-m", tmp_path / "m", "--faces=main")
    assert record["status"] == "unknown"
    assert {candidate["person"] for candidate in record["candidates"]} == {name, "Twin"}


def test_people_who_merely_resemble_each_other_get_no_advice_to_merge(full, shared, tmp_path):
    """The two children, and the two people of RMFD, that are closest by SFace's plain cosine."""
    pairs = {"fgnet": ("A0*", "016", "077"), "rmfd": ("bare*", "handongjun", "wanglihong")}
    for data, (pattern, *people) in pairs.items():
        for person in people:
            (tmp_path / "g" / person).mkdir(parents=True)
            for photo in (shared / "data" / data / person).glob(f"*{pattern}"):
                shutil.copy(photo, tmp_path / "g" / person)
    summary = full("enroll", tmp_path / "g", "-m", tmp_path / "m").stdout
    assert "4 people" in summary and "same person?" not in summary


@pytest.mark.parametrize(("people", "photos"), [(["s6"], 1), (["s6"], 7), (["s6", "s5", "s10"], 1)])
def test_the_smallest_galleries(full, tmp_path, people, photos):
    full("enroll", make_gallery(tmp_path / "g", people, photos), "-m", tmp_path / "m")
    assert full.names(tmp_path / "m", PROBES / "s6", STRANGERS) == ["s6"] * 3 + [None] * 30


def test_hundreds_of_photos_of_one_person_attract_nobody(plain, tmp_path, monkeypatch):
    gallery = make_gallery(tmp_path / "g", ["s5", "s10", "s11", "s12", "s6"], photos=1)
    for number in range(500):
        photo = Image.open(GALLERY / "s6" / f"{number % 7 + 1}.png")
        photo.rotate(number / 50 - 5, Image.Resampling.BILINEAR).save(gallery / f"s6/{number}.bmp")
    # The tilted copies have much the same landmarks, so those are found only once.
    seen = FaceExtractor.named("haar", None).main_detection(
        Picture((gallery / "s6/1.png").read_bytes())
    )
    monkeypatch.setattr(FaceExtractor, "main_detection", lambda *_: seen)
    monkeypatch.setattr("facerec_cli.core.vision.weights.loaded", {})
    core.enroll(gallery, tmp_path / "m", detector="none")
    for method in ("auto", "lrc"):
        others = (STRANGERS, *(GALLERY / name for name in ("s5", "s10", "s16")))
        assert "s6" not in plain.names(tmp_path / "m", *others, "--method", method)
    assert plain.names(tmp_path / "m", PROBES / "s6", "--closed-set") == ["s6"] * 3
