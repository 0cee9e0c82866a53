import json
import os
import re
import shutil
import zlib
from urllib.parse import quote

import numpy as np
from PIL import Image, ImageFilter

from facerec_cli import core
from tests.helpers import exiftool, scene, write_video


def contents(folder):
    """Return, for each group's folder, the people whose photos its crops come from."""
    eachs = (each for each in folder.iterdir() if each.is_dir())
    return {each.name: [crop.stem[4:-5] for crop in each.iterdir()] for each in eachs}


def test_groups_are_people_and_later_runs_add_to_them(full, albums, tmp_path):
    (a, b, c, d, e, *_), out = albums, tmp_path / "out"

    def group(*photos):
        return full("group", *photos, "-o", out, "--faces=main", "--index", tmp_path / "i").stdout

    first = [*albums[a][:2], *albums[b][:4], *albums[c][:3], albums[d][0]]
    assert "1 face in 1 group below --min-faces 2" in group(*first)
    assert contents(out) == {"person-001": [b] * 4, "person-002": [c] * 3, "person-003": [a] * 2}
    assert os.name == "nt" or {path.stat().st_mode & 0o077 for path in out.rglob("*")} == {0}

    (out / "person-001").rename(out / "Ada")
    shutil.rmtree(out / "person-003")
    moved = [shutil.copy(photo, tmp_path) for photo in albums[a][:2] + albums[b][:4]]
    said = group(*moved, albums[c][3], *albums[e][:2])
    assert "1 added to earlier groups" in said and "6 faces grouped before" in said
    assert contents(out) == {"Ada": [b] * 4, "person-002": [c] * 4, "person-004": [e] * 2}
    page = (out / "index.html").read_text("utf-8")
    assert re.findall("<h2>(.*?) <", page) == ["Ada", "person-002", "person-004"]
    assert all(photo.as_uri() in page for photo in albums[b][:4])

    full("enroll", out, "-m", tmp_path / "m")
    assert full.records("info", "-m", tmp_path / "m")[0]["gallery"] == "photos"
    assert full.names(tmp_path / "m", albums[b][6], "--faces=main") == ["Ada"]


def test_unknown_leaves_out_enrolled_people(full, albums, photo_model, tmp_path):
    enrolled, *_, stranger = albums
    photos = [*albums[enrolled][3:6], *albums[stranger][:2], "-o", tmp_path, "--faces=main"]
    done = full("group", *photos, "--unknown", "-m", photo_model)
    assert contents(tmp_path) == {"person-001": [stranger] * 2}
    assert "3 faces of enrolled people" in done.stdout
    assert "needs a model" in full.refuses("group", *photos, "--unknown")
    assert "for --unknown" in full.refuses("group", *photos, "-m", photo_model)
    (tmp_path / "index.html").write_text("<!doctype html>\nMy holiday")
    assert "something else" in full.refuses("group", *photos)


def test_videos_collages_and_copies_are_grouped_and_names_stay_text(full, albums, tmp_path):
    (ada, bob, passer_by), folder = list(albums.values())[:3], tmp_path / "in"
    folder.mkdir()
    collage = scene((750, 250), *((photo, 250 * n, 0, 250) for n, photo in enumerate(ada[:3])))
    name = "#ada&" if os.name == "nt" else "<b>#ada\x1b"
    collage.save(folder / f"{name}.png")
    shutil.copy(ada[3], folder)
    shutil.copy(bob[0], folder)
    write_video(folder / "clip.mp4", [scene((250, 250), (bob[1], 0, 0, 250))] * 12)
    shutil.copy(passer_by[0], folder / "once.jpg")
    Image.open(passer_by[0]).resize((200, 200)).save(folder / "once-small.jpg")
    (folder / "broken.jpg").write_text("no image")
    done = full("group", folder, "-o", out := folder / "out", status=1)
    assert "broken.jpg" in done.stderr and "in copies of other photos" in done.stdout
    crops = {each.name: [crop.name for crop in each.iterdir()] for each in out.glob("person-*")}
    assert sorted(crops) == ["person-001", "person-002"]
    assert len(crops["person-001"]) == 4 and "002-clip.jpg" in crops["person-002"]
    page = (out / "index.html").read_text("utf-8")
    assert "<b>" not in page and "\x1b" not in page and f"{quote(name)}.jpg" in page


def test_a_renamed_folder_keeps_its_person_and_an_edit_changes_no_face(full, albums, tmp_path):
    (ada, bob), folder, out = list(albums.values())[:2], tmp_path / "in", tmp_path / "out"
    folder.mkdir()
    photos = [shutil.copy(photo, folder) for photo in (*ada[:3], *bob[:2])]
    full("group", folder, "-o", out, "--faces=main")
    (out / "person-001").rename(out / "Ada")
    exiftool("-Rating=5", *photos)
    for photo in ada[3:6]:
        shutil.copy(photo, folder)
    said = full("group", folder, "-o", out, "--faces=main").stdout
    assert "5 faces grouped before; 3 faces of people whose folders you have named" in said
    assert {name: len(crops) for name, crops in contents(out).items()} == {
        "Ada": 3,
        "person-002": 2,
    }


def test_runs_at_once_and_after_a_kill_write_no_face_twice(full, albums, tmp_path):
    photos, out = (
        [photo for each in list(albums.values())[:2] for photo in each[:3]],
        tmp_path / "o",
    )
    command = "group", *photos, "-o", out, "--faces=main"
    assert [run.wait() for run in [full.start(*command) for _ in range(2)]] == [0, 0]
    whole = contents(out)
    assert list(map(len, whole.values())) == [3, 3]

    # A kill may leave a crop that is not logged, a draft, and a folder with nothing else in it.
    log = out / "groups.jsonl"
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:4]) + '{"group": "pers')
    (last,) = (out / "person-002").glob("003-*")
    (out / "person-003").mkdir()
    last.rename(out / "person-003/.facerec-draft")
    assert "1 added to earlier groups" in full(*command).stdout
    assert contents(out) == whole


def test_a_folder_from_the_last_release_keeps_working(full, with_weights, albums, tmp_path):
    ada, out = next(iter(albums.values())), tmp_path / "out"
    full("group", *ada[:3], "-o", out, "--faces=main")
    rows = list(map(json.loads, (out / "groups.jsonl").read_text().splitlines()))
    for row in rows:  # its crops had no comment, and its log no origin
        crop = out / row["group"] / row["crop"]
        Image.fromarray(np.asarray(Image.open(crop))).save(crop)
        row |= {"crc32": zlib.crc32(crop.read_bytes()), "modified": 1, "length": 1}
        del row["face"]
    (out / "groups.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    old_crops = {crop: crop.read_bytes() for crop in out.glob("*/*.jpg")}
    said = full("group", *ada[:4], "-o", out, "--faces=main").stdout
    assert "1 added to earlier groups" in said and "3 faces grouped before" in said
    # A model of that release knows its crops only by their bytes.
    assert old_crops == {crop: crop.read_bytes() for crop in old_crops}

    (out / "person-001").rename(out / "Ada")
    core.enroll(out, model := tmp_path / "model")
    records = core.identify(ada[:4], model, main_only=True)
    assert [(record.person, record.source) for record in records] == [("Ada", "user")] * 4
    core.label(ada[0], model, face=1, person="Eva")
    assert core.people(model) == {"Ada": 3, "Eva": 1}


def test_poor_faces_are_not_grouped_for_their_flaw(full, albums, tmp_path):
    for name, photos in albums.items():
        image = Image.open(photos[0])
        image.filter(ImageFilter.GaussianBlur(7)).save(tmp_path / f"{name}_blur.png")
        Image.open(photos[1]).resize((28, 28)).resize(image.size).save(
            tmp_path / f"{name}_tiny.png"
        )
    full("group", tmp_path, "-o", tmp_path / "out", "--faces=main", "--min-faces=1")
    groups = contents(tmp_path / "out").values()
    assert len(groups) >= 8 and all(len(set(people)) == 1 for people in groups)
