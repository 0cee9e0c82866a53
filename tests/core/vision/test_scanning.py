"""Faces that are hard to find, and things that are no faces."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFilter

from facerec_cli.core.gallery.networks import open_network
from facerec_cli.core.inputs.images import Picture
from facerec_cli.core.parallel.threads import Workers
from facerec_cli.core.vision.embedder import sface
from facerec_cli.core.vision.extractor import FaceExtractor
from facerec_cli.core.vision.geometry import TEMPLATE, angle_between, roll_of
from facerec_cli.core.vision.lighting import brightened_face, brightened_scene
from facerec_cli.core.vision.views import embed_views, sharpness_weight
from tests.helpers import write_video


@pytest.fixture
def extractor(monkeypatch, shared):
    monkeypatch.setenv("FACEREC_WEIGHTS", str(shared / "weights"))
    return FaceExtractor.named("auto", sface())


@pytest.fixture(scope="module")
def compose(shared):
    """Return a function that pastes photos on a landscape.

    Each is given as (photo, side, fraction of the width, degrees clockwise).
    """
    backdrop = Image.open(shared / "formats/exif/Landscape_1.jpg").reduce(2)

    def make(size, *placed):
        image = backdrop.resize(size, Image.Resampling.BILINEAR)
        for photo, side, across, roll in placed:
            part = Image.open(photo).resize((side, side)).convert("RGBA")
            part = part.rotate(-roll, Image.Resampling.BICUBIC, expand=True)
            corner = (int(across * size[0]) - part.width // 2, (size[1] - part.height) // 2)
            image.paste(part, corner, part)
        return image

    return make


def darkened(image, lamp=False):
    noise = np.random.default_rng(0).normal(0, 1, (image.height, image.width, 3))
    pixels = (0.06 * np.asarray(image) + noise).round().clip(0).astype(np.uint8)
    if lamp:
        pixels[:100, :150] = 255
    return Image.fromarray(pixels)


def hard_scenes(compose, photo, stranger):
    """Return scenes in which the photo's face is rotated, small or dark, by kind."""
    upright = compose((640, 480), (photo, 250, 0.5, 0))
    return {
        "tilted": compose((640, 480), (photo, 250, 0.5, 35)),
        "turned": compose((640, 480), (photo, 250, 0.5, -125)),
        "inverted": compose((640, 480), (photo, 250, 0.5, 180)),
        "lying": compose((800, 480), (stranger, 250, 0.25, 0), (photo, 250, 0.7, 80)),
        "small": compose((4000, 3000), (stranger, 1600, 0.35, 0), (photo, 180, 0.8, 0)),
        "dark": darkened(upright),
        "lamp": darkened(upright, lamp=True),
    }


def test_hard_faces_are_named(full, photo_model, albums, compose, tmp_path):
    names, expected = list(albums), {}
    for name in names[:3]:
        for kind, image in hard_scenes(compose, albums[name][3], albums[names[-1]][0]).items():
            image.save(file := tmp_path / f"{kind}-{name}.jpg", quality=92)
            expected[str(file)] = name
    records = full.records("identify", tmp_path, "-m", photo_model)
    assert [(r["image"], r["person"]) for r in records if r["person"]] == sorted(expected.items())


def test_enroll_group_and_video_see_them_too(full, albums, subject, compose, tmp_path):
    name, photo = subject
    scenes = hard_scenes(compose, photo, photo)
    kinds = ("tilted", "turned", "inverted", "dark")
    (folder := tmp_path / "gallery" / name).mkdir(parents=True)
    for kind, other in zip(kinds, albums[name][4:], strict=False):  # `group` counts copies once.
        hard_scenes(compose, other, other)[kind].save(folder / f"{kind}.png", compress_level=1)
    full("enroll", folder.parent, "-m", model := tmp_path / "model")
    assert full.people(model) == {name: len(kinds)}
    clip = write_video(tmp_path / "lying.mp4", [scenes["turned"]] * 10)
    assert full.names(model, photo, clip, "--faces", "main") == [name, name]
    full("group", folder, "-o", tmp_path / "groups")
    assert len(list((tmp_path / "groups").glob("*/*.jpg"))) == len(kinds)


def test_each_face_of_a_picture_is_set_upright(extractor, albums, compose):
    photos = [album[0] for album in albums.values()][:4]
    places = (0.125, 0.375, 0.625, 0.875)

    def found(rolls):
        placed = zip(photos, [250] * 4, places, rolls, strict=True)
        faces = extractor.extract(Picture(np.asarray(compose((1440, 400), *placed))))
        centres = np.array([face.image_landmarks.mean(axis=0) for face in faces])
        nearest = (np.linalg.norm(centres - (1440 * x, 200), axis=1).argmin() for x in places)
        return np.array([roll_of(faces[number].landmarks) for number in nearest])

    upright = found([0] * 4)
    trials = np.random.default_rng(0).uniform(-180, 180, (5, 4))
    errors = np.abs([angle_between(upright + rolls, found(rolls)) for rolls in trials])
    assert np.median(errors) < 7 and errors.max() < 25  # YuNet cannot always tell less


def test_a_profile_beside_a_frontal_face(extractor, shared):
    for name in ("portrait.jpg", "portrait-orientation-6.jpg"):
        found = extractor.detect(Picture((shared / "samples/xmp" / name).read_bytes()))
        assert [round(face.box[0], -2) for face in found.detected] == [300, 500]


def test_a_face_half_behind_another_is_not_taken_for_it(extractor, shared):
    picture = Picture((shared / "data/lfw/Roy_Moore/Roy_Moore_0003.jpg").read_bytes())
    assert [face.box[0] < 30 for face in extractor.detect(picture).detected] == [False, True]


def test_the_main_face_is_the_first_of_all(extractor, albums):
    main_only, crowded = replace(extractor, main_only=True), 0
    for photo in (photo for album in albums.values() for photo in album):
        picture = Picture(photo.read_bytes())
        (main,), everyone = main_only.detect(picture).detected, extractor.detect(picture).detected
        assert np.array_equal(main.landmarks, everyone[0].landmarks)
        crowded += len(everyone) > 1
    assert crowded > 5


def test_landscapes_animals_and_test_cards_show_no_face(full, photo_model, shared):
    records = full.records("identify", shared / "formats", "-m", photo_model)
    assert len(records) > 170 and {record["status"] for record in records} == {"no_face"}


def test_copper_pots_and_flowers_are_no_faces(full, photo_model, shared):
    records = full.records("identify", shared / "samples/phone", "-m", photo_model)
    assert [record["status"] for record in records] == ["no_face"] * 2


def test_sideways_prints_on_an_album_page(full, photo_model, albums, compose, tmp_path):
    names = list(albums)[:4]
    photos = [albums[name][3] for name in names]
    placed = zip(photos, [220] * 4, (0.2, 0.4, 0.6, 0.8), (0, 90, -90, 180), strict=True)
    compose((2400, 1700), *placed).save(tmp_path / "page.jpg", quality=92)
    assert sorted(filter(None, full.names(photo_model, tmp_path))) == names


def test_blurred_strangers_are_not_grouped(full, shared, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for number, person in enumerate(sorted((shared / "data/lfw").iterdir())[:60]):
        image = Image.open(min(person.iterdir())).rotate(180 * (number % 5 == 0))
        image.filter(ImageFilter.GaussianBlur(6 + number % 4)).save(photos / f"{number}.jpg")
    full("group", photos, "-o", tmp_path / "groups", status=None)
    assert all(len(list(group.glob("*.jpg"))) < 2 for group in tmp_path.glob("groups/*/"))


def test_a_blurred_face_loses_weight_but_a_small_face_does_not(extractor, subject):
    face = extractor.detect(Picture(subject[1].read_bytes())).detected[0]
    photo = Image.open(subject[1])
    small = photo.resize((50, 50), Image.Resampling.BOX).resize(photo.size)
    images = (photo, small, photo.filter(ImageFilter.GaussianBlur(8)))
    found = [sharpness_weight(np.asarray(image), face.image_landmarks) for image in images]
    assert found[:2] == [1, 1] and found[2] < 0.4


def test_only_a_doubtful_face_costs_a_second_pass(extractor, subject):
    def views(image):
        face = extractor.detect(Picture(np.asarray(image))).detected[0]
        return len(embed_views(face, extractor.alignment, extractor.embedder))

    clear = Image.open(subject[1])
    blurred = clear.filter(ImageFilter.GaussianBlur(5))
    assert (views(clear), views(blurred), views(blurred.reduce(3))) == (1, 2, 1)


def test_any_network_gets_the_second_view_and_the_blur_guard(extractor, shared, subject):
    embedder = open_network(shared / "weights/mobilefacenet.onnx", "rgb,imagenet")

    def views(image):
        face = extractor.detect(Picture(np.asarray(image))).detected[0]
        plain = embedder.embed([embedder.align_face(face.pixels, face.landmarks)])
        embedded = embed_views(face, extractor.alignment, embedder)
        return len(embedded), np.linalg.norm(embedded[0]) / np.linalg.norm(plain)

    clear = Image.open(subject[1])
    assert views(clear) == (1, pytest.approx(1))
    count, weight = views(clear.filter(ImageFilter.GaussianBlur(6)))
    assert count == 2 and weight < 0.8


def test_faces_do_not_depend_on_threads_or_on_earlier_pictures(extractor, shared):
    def landmarks(photo):
        faces = extractor.detect(Picture(photo.read_bytes())).detected
        return [face.image_landmarks.tolist() for face in faces]

    photos = sorted((shared / "data/wider/photos").iterdir())[:4]
    found = list(map(landmarks, photos))
    assert all(found) and list(Workers(3).map(landmarks, photos[::-1])) == found[::-1]


@settings(max_examples=15)
@given(st.integers(1, 1500), st.integers(1, 40), st.booleans(), st.sampled_from(["yunet", "haar"]))
def test_a_flat_strip_of_any_shape_has_no_face(extractor, length, breadth, tall, detector):
    pixels = np.full((length, breadth) if tall else (breadth, length), 90, np.uint8)
    assert replace(extractor, detector=detector).detect(Picture(pixels)).detected == []


@given(st.floats(-179, 179), st.floats(0.1, 20))
def test_the_roll_of_turned_landmarks(roll, scale):
    turned = TEMPLATE @ (1, 1j) * scale * np.exp(1j * np.radians(roll)) + (300 - 20j)
    assert roll_of(np.column_stack([turned.real, turned.imag])) == pytest.approx(roll, abs=1e-6)


@settings(max_examples=60)
@given(st.integers(1, 90), st.integers(1, 90), st.booleans(), st.integers(1, 20))
def test_only_dark_pixels_are_brightened(height, width, colour, level):
    dark = np.full((height, width, 3)[: 2 + colour], level, np.uint8)
    for brightened in (brightened_face, brightened_scene):
        raised = brightened(dark)
        assert raised.shape == dark.shape and raised.min() > 3 * level
        assert np.array_equal(brightened(dark + 100), dark + 100)
