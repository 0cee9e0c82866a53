import numpy as np
import pytest
from PIL import Image

from tests.helpers import PROBES, STRANGERS, scene


def test_a_scan_that_lies_on_its_side(full, photo_model, albums, tmp_path):
    names = list(albums)
    for name in (names[0], names[-1]):
        for angle in (90, 180, 270):
            Image.open(albums[name][3]).rotate(angle).save(tmp_path / f"{name}-{angle}.png")
    assert full.names(photo_model, tmp_path, "--faces", "main") == [names[0]] * 3 + [None] * 3


@pytest.mark.parametrize(
    ("command", "model"),
    [("plain", "plain_model"), ("full", "crop_model"), ("full", "photo_model")],
)
def test_images_with_no_face_get_no_name(request, tmp_path, command, model):
    rng = np.random.default_rng(0)
    for size in ((1, 1), (92, 112), (640, 480), (5000, 2)):
        Image.new("L", size).save(tmp_path / f"black{size}.png")
        for detail in (3, 8, 30, 100):
            blobs = Image.fromarray(rng.integers(256, size=(detail, detail), dtype=np.uint8))
            blobs.resize(size).save(tmp_path / f"{detail}{size}.png")
    run, file = map(request.getfixturevalue, (command, model))
    assert {r["status"] for r in run.records("identify", tmp_path, "-m", file)} <= {
        "no_face",
        "unknown",
    }


def test_the_largest_and_smallest_faces_of_a_phone_photo(full, photo_model, subject, tmp_path):
    name, photo = subject
    Image.open(photo).crop((70, 52, 180, 198)).resize((3000, 4000)).save(tmp_path / "fills.jpg")
    scene((4000, 3000), (photo, 3000, 400, 250)).save(tmp_path / "small.jpg", quality=92)
    assert full.names(photo_model, tmp_path, "--faces", "main") == [name, name]


def test_a_crop_against_photos(full, photo_model, subject, tmp_path):
    Image.open(subject[1]).crop((83, 80, 167, 176)).save(tmp_path / "tight.png")
    assert full.names(photo_model, tmp_path) == [subject[0]]


def test_photos_against_crops_whatever_their_shape(full, crop_model, tmp_path):
    face = PROBES / "s6/8.png"
    scene((920, 1120), (face, 100, 200, 300)).save(tmp_path / "large.png")
    scene((184, 224), (face, 10, 20, 80)).save(tmp_path / "small.png")
    scene((92, 112), (face, 40, 50, 46)).save(tmp_path / "same-size.png")
    assert full.names(crop_model, tmp_path) == ["s6"] * 3


def test_the_cascade_finds_a_face_in_a_photo(plain, plain_model, tmp_path):
    scene((800, 600), (PROBES / "s6/8.png", 400, 100, 184)).save(tmp_path / "a.png")
    (record,) = plain.records("identify", tmp_path, "-m", plain_model)
    assert record["candidates"][0]["person"] == "s6" and 380 < record["box"][0] < 450


def test_detector_none_takes_every_image_as_a_crop(plain, plain_model, tmp_path):
    Image.open(PROBES / "s6/8.png").resize((900, 900)).save(tmp_path / "a.png")
    (record,) = plain.records("identify", tmp_path, "-m", plain_model, "--detector", "none")
    assert (record["person"], record["box"]) == ("s6", [0, 0, 900, 900])


def test_a_group_photo(full, crop_model, tmp_path):
    scene(
        (1200, 600),
        (PROBES / "s5/8.png", 50, 200, 140),
        (PROBES / "s6/8.png", 480, 150, 240),
        (STRANGERS / "s40/1.png", 1050, 200, 110),
    ).save(tmp_path / "a.png")
    assert full.names(crop_model, tmp_path) == ["s6", "s5", None]
    assert full.names(crop_model, tmp_path, "--faces", "main") == ["s6"]
