"""The ways to say who is in a photo, and what is no gallery."""

import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from facerec_cli import core
from tests.helpers import GALLERY, exiftool, make_gallery, mwg, scene, write_video


def test_images_from_memory_are_enrolled_from_several_threads(tmp_path):
    def enroll(name):
        files = [GALLERY / name / f"{number}.png" for number in (1, 2, 3)]
        images = [files[0].read_bytes(), Image.open(files[1]), np.asarray(Image.open(files[2]))]
        return core.enroll(images, tmp_path / "m", person=name)

    with ThreadPoolExecutor(3) as pool:
        assert [s.added for s in pool.map(enroll, ["s5", "s6", "s10"])] == [3, 3, 3]
    assert enroll("s5").unchanged == 3
    assert core.people(tmp_path / "m") == {"s5": 3, "s6": 3, "s10": 3}
    with pytest.raises(core.FacerecError, match="person="):
        core.enroll(np.zeros((9, 9), np.uint8), tmp_path / "m")


def test_copies_that_are_named_together_are_not_read_again(tmp_path):
    copies = [shutil.copy(GALLERY / "s5/1.png", tmp_path / name) for name in ("a.png", "b.png")]
    model = tmp_path / "m"
    assert core.enroll(copies, model, person="Ada").added == 2
    before = model.read_bytes()
    assert core.enroll(copies, model, person="Ada").unchanged == 2
    assert (model.read_bytes(), core.people(model)) == (before, {"Ada": 1})
    core.enroll(copies[0], model, person="Bob")
    assert core.people(model) == {"Bob": 1}


def test_a_video_is_left_out_as_a_video(plain, tmp_path):
    gallery, model = make_gallery(tmp_path / "g", ["s5"], photos=1), tmp_path / "m"
    clip = write_video(gallery / "s5/clip.mp4", [scene((64, 48))] * 3)
    assert "a video" in plain.refuses("enroll", "--person", "Ada", clip, "-m", model)
    assert f"skipped {clip}: a video" in plain("enroll", gallery, "-m", model).stdout
    odd = shutil.copy(clip, tmp_path / "clip.bin")
    assert "a video" in plain("enroll", "--person", "Ada", odd, "-m", model, status=3).stdout


def test_folders_of_events_are_not_people(full, albums, tmp_path):
    def events(root, *names):
        for number, name in enumerate(names):
            (root / name).mkdir(parents=True)
            for album in list(albums.values())[:4]:
                shutil.copy(album[number], root / name)
        return root

    model = tmp_path / "m"
    for names in (["2012-01 Ski", "20120704_party"], ["Ski", "Wedding"]):
        assert "group" in full.refuses("enroll", events(tmp_path / names[0], *names), "-m", model)
    gallery = events(tmp_path / "g", "2012-01 Ski", "Rome 2014")
    for name, album in zip(("Ada 1985", "Bob"), albums.values(), strict=False):
        shutil.copytree(album[0].parent, gallery / name)
    assert full("enroll", gallery, "-m", model).stdout.count("`facerec group`") == 8
    assert set(core.people(model)) == {"Ada 1985", "Bob"}


def test_tags_enroll_everyone_in_a_photo_in_any_orientation(full, shared, tmp_path):
    full("enroll", "--from-tags", shared / "samples/xmp", "-m", tmp_path / "m")
    assert core.people(tmp_path / "m") == {"Marie Curie": 2, "Pierre Curie": 2}


def test_changed_and_withdrawn_tags_are_followed(full, albums, tmp_path, monkeypatch):
    monkeypatch.setenv("FACEREC_WEIGHTS", full.environment["FACEREC_WEIGHTS"])
    model, library = tmp_path / "m", tmp_path / "library"
    *_, left, right = albums.values()
    library.mkdir()
    for n in (0, 1):
        scene((600, 250), (left[n], 25, 0, 250), (right[n], 325, 0, 250)).save(library / f"{n}.png")

    def tag(photo, *names):
        (library / f"{photo}.xmp").unlink(missing_ok=True)
        faces = [(name, x, 0.5, 0.2, 0.5) for name, x in zip(names, (0.25, 0.75), strict=False)]
        exiftool(mwg(*faces), library / f"{photo}.xmp")
        return core.enroll(library, model, from_tags=True)

    assert tag(0, "Bob", "Ada").added == 2
    assert tag(0, "Ada", "Bob").added == 2
    assert full.names(model, left[0], right[0], "--faces=main") == ["Ada", "Bob"]
    core.rename(model, "Ada", "Ada King")
    assert (tag(1, "Ada", "Bob").unchanged, core.people(model)) == (2, {"Ada King": 2, "Bob": 2})
    assert (tag(0, "Ada").withdrawn, core.people(model)) == (1, {"Ada King": 2, "Bob": 1})

    (library / "1.xmp").write_text("<broken")
    assert "1.png" in full("enroll", "--from-tags", library, "-m", model, status=1).stderr
    assert core.people(model) == {"Ada King": 2, "Bob": 1}
    exiftool(mwg(("Cy", 0.25, 0.5, 0.2, 0.5)), cut_off := shutil.copy(library / "0.png", tmp_path))
    assert core.enroll(cut_off, model, from_tags=True).added == 1
    os.truncate(cut_off, 20)
    summary = core.enroll([cut_off, tmp_path / "absent"], model, from_tags=True)
    assert (summary.withdrawn, list(summary.errors)) == (0, [str(tmp_path / "absent")])
    core.remove(model, ["Bob", "Cy"])
    assert (tag(1, "Ada", "Bob").kept_out, core.people(model)) == (["Bob"], {"Ada King": 2})
    with closing(sqlite3.connect(model)) as database:  # nobody's face but those that were tagged
        assert database.execute("SELECT count(*) FROM faces").fetchone() == (2,)
