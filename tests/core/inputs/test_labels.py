"""Who is in a gallery, by the names of its folders and files."""

import shutil

import pytest

from facerec_cli import core
from tests.helpers import GALLERY, make_gallery
from tests.media import needs_posix_files


def loose(folder, names):
    """Copy a different person's photo into `folder` under each name, and return the folder."""
    folder.mkdir(exist_ok=True)
    for name, photo in zip(names, sorted(GALLERY.glob("*/1.png")), strict=False):
        shutil.copy(photo, folder / name)
    return folder


def test_clutter_is_neither_a_person_nor_an_error(plain, tmp_path):
    gallery = make_gallery(tmp_path / "g", ["s5", "s6"])
    for folder in ("@eaDir", "__MACOSX", "s5/@eaDir", ".git"):
        loose(gallery / folder, ["a.png"])
    for file in (".DS_Store", "s5/._a.jpg", "s5/Thumbs.db", "README.md", "s6/README"):
        (gallery / file).write_text("clutter")
    (gallery / "nobody").mkdir()
    assert "0 skipped" in plain("enroll", gallery, "-m", tmp_path / "m").stdout
    assert core.people(tmp_path / "m") == {"s5": 3, "s6": 3}


@needs_posix_files
def test_subfolders_and_links_are_followed_once(plain, tmp_path):
    gallery = make_gallery(tmp_path / "g", ["s5", "s6"])
    (gallery / "s5/2020/june").mkdir(parents=True)
    shutil.copy(GALLERY / "s5/4.png", gallery / "s5/2020/june")
    links = {"s5/loop": ".", "s5/up": "..", "s5/friend": "../s6", "alias": "s6", "knot": "knot"}
    for link, target in {**links, "s10": GALLERY / "s10"}.items():
        (gallery / link).symlink_to(target)
    plain("enroll", gallery, "-m", tmp_path / "m")
    assert core.people(tmp_path / "m") == {"s5": 4, "s6": 3, "s10": 7}
    assert len(plain.records("identify", gallery, "-m", tmp_path / "m")) == 14


@pytest.mark.parametrize(
    ("files", "people"),
    [
        (["Ada Lovelace.jpg", "Ada King.jpg"], {"Ada Lovelace": 1, "Ada King": 1}),
        (["J. R. Hart.jpg", "007.png"], {"J. R. Hart": 1, "007": 1}),
        (["ada_01.jpg", "ada_02.jpg", "bob-1.jpg"], {"ada": 2, "bob": 1}),
        (["Ada.jpg", "Ada (2).jpg", "Ada copy.jpg"], {"Ada": 3}),
        (["ada.smiling", "ada.sad", "ada.glasses.gif", "bob.sad"], {"ada": 3, "bob": 1}),
        (["s01.sad.gif", "s01.wink.gif", "s02.sad.gif", "s02.wink.gif"], {"s01": 2, "s02": 2}),
        (["subject01.sad", "subject01.wink", "subject02.sad"], {"subject01": 2, "subject02": 1}),
        (["john.smith.jpg", "mary.smith.jpg"], {"john.smith": 1, "mary.smith": 1}),
        (["ada1.jpg", "ada2.jpg", "bob1.jpg", "bob2.jpg"], {"ada": 2, "bob": 2}),
    ],
)
def test_loose_images(tmp_path, files, people):
    core.enroll(loose(tmp_path / "g", files), tmp_path / "m")
    assert core.people(tmp_path / "m") == people


@pytest.mark.parametrize(
    "files",
    [
        ["IMG_0001.jpg", "IMG_0002.jpg"],
        ["1.jpg", "2.jpg"],
        ["a_sad.jpg", "a_glad.jpg"],
        ["john.smith.jpg", "john.miller.jpg", "mary.smith.jpg", "anna.miller.jpg"],
        ["s1.jpg", "s2.jpg"],
    ],
)
def test_unclear_loose_images_are_refused(plain, tmp_path, files):
    assert "--person" in plain.refuses("enroll", loose(tmp_path / "g", files), "-m", tmp_path / "m")
    assert [path.name for path in tmp_path.iterdir()] == ["g"]
