import shutil

import pytest
from PIL import Image, ImageFilter

from tests.helpers import GALLERY, PROBES, STRANGERS, make_gallery, scene


@pytest.fixture
def gallery(photo_gallery, tmp_path):
    return shutil.copytree(photo_gallery, tmp_path / "g")


@pytest.fixture
def couple(albums):
    """The seventh person on the left and the eighth on the right, equally large."""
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
    assert full.people(tmp_path / "m") == {"Ada": 2, "Bob": 1} and "misfiled" not in summary
    assert full.names(tmp_path / "m", left[0], right[0], "--faces=main") == ["Bob", "Ada"]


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
    assert full.people(tmp_path / "m")[name] == 3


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
    probes = (*albums[outsider][:3], albums[third][4], "--faces=main")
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


@pytest.mark.parametrize(("people", "photos"), [(["s6"], 1), (["s6"], 7), (["s6", "s5", "s10"], 1)])
def test_the_smallest_galleries(full, tmp_path, people, photos):
    full("enroll", make_gallery(tmp_path / "g", people, photos), "-m", tmp_path / "m")
    assert full.names(tmp_path / "m", PROBES / "s6", STRANGERS) == ["s6"] * 3 + [None] * 30


def test_hundreds_of_photos_of_one_person_attract_nobody(plain, tmp_path):
    gallery = make_gallery(tmp_path / "g", ["s5", "s10", "s11", "s12", "s6"], photos=1)
    for number in range(500):
        photo = Image.open(GALLERY / "s6" / f"{number % 7 + 1}.png")
        photo.rotate(number / 50 - 5, Image.Resampling.BILINEAR).save(gallery / f"s6/{number}.bmp")
    plain("enroll", gallery, "-m", tmp_path / "m", "--detector=none")
    for method in ("auto", "lrc"):
        others = (STRANGERS, *(GALLERY / name for name in ("s5", "s10", "s16")))
        assert "s6" not in plain.names(tmp_path / "m", *others, "--method", method)
    assert plain.names(tmp_path / "m", PROBES / "s6", "--closed-set") == ["s6"] * 3
