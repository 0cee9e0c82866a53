"""Nobody loses a photo unasked."""

import os
import shutil

from PIL import Image

from facerec_cli import core
from tests.helpers import GALLERY, make_gallery


def test_a_camera_may_overwrite_its_snapshot(plain, tmp_path):
    model, snapshot = tmp_path / "m", tmp_path / "snap.jpg"
    for name, photo in [("Ada", "s5/1.png"), ("Bob", "s6/1.png"), ("Ada", "s5/2.png")]:
        shutil.copy(GALLERY / photo, snapshot)
        plain("enroll", "--person", name, snapshot, "-m", model)
    assert core.people(model) == {"Ada": 2, "Bob": 1}
    with core.Search(model) as search:
        assert len(search.enrolled_faces("Ada")) == 2


def test_a_photo_replaced_by_one_with_no_face_is_reported_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    core.enroll(make_gallery(tmp_path / "g", ["s5"], photos=2), "m")
    Image.new("L", (800, 600)).save("g/s5/2.png")
    assert core.enroll("g", "m").skipped == {os.path.join("g", "s5", "2.png"): "no face found"}


def test_nobody_on_an_unmounted_disk_is_dropped(plain, tmp_path, monkeypatch):
    model, gallery = tmp_path / "m", make_gallery(tmp_path / "g", ["s5"], photos=2)
    disk = make_gallery(tmp_path / "disk", ["s6", "s10"], photos=1)
    linked = make_gallery(tmp_path / "linked", ["s11", "s12"], photos=1)
    for name in ("s11", "s12"):
        (gallery / name).symlink_to(linked / name)
    make_gallery(gallery, ["s16"], photos=1)
    monkeypatch.setattr(os.path, "ismount", lambda path: path == str(gallery / "s16"))
    core.enroll([gallery, disk], model)

    for photo in (disk / "s6/1.png", linked / "s11/1.png"):
        shutil.copy(photo, gallery / "s5" / f"{photo.parent.name}.png")
    for gone in (disk, linked / "s11"):
        shutil.rmtree(gone)
    for emptied in (linked / "s12", gallery / "s16", gallery / "s5"):
        (emptied / "1.png").unlink()
    summary = plain("enroll", gallery, "-m", model, "--prune").stdout
    assert "3 photos out of reach" in summary and "1 pruned" in summary
    assert core.people(model) == {"s5": 3, "s6": 1, "s10": 1, "s11": 1, "s12": 1, "s16": 1}


def test_a_gallery_may_move_or_be_reached_through_a_link(tmp_path):
    model, gallery = tmp_path / "m", make_gallery(tmp_path / "g", ["s5", "s6"], photos=2)
    core.enroll(gallery, model)
    core.rename(model, "s5", "Ada")
    gallery = gallery.rename(tmp_path / "moved")
    assert core.enroll(gallery, model).moved == 4
    (tmp_path / "link").symlink_to(gallery)
    (gallery / "s5/1.png").unlink()
    shutil.copy(GALLERY / "s6/7.png", gallery / "s6/1.png")
    summary = core.enroll(tmp_path / "link", model, prune=True)
    assert (summary.added, summary.unchanged, summary.pruned) == (1, 2, 1)
    assert core.people(model) == {"Ada": 1, "s6": 2}


def test_a_decision_follows_its_photo(tmp_path):
    model, gallery = tmp_path / "m", make_gallery(tmp_path / "g", ["s5", "s6"], photos=3)
    core.enroll(gallery, model)
    (why,) = core.enroll(gallery / "s5/1.png", model, person="Cy").skipped.values()
    assert "no longer counts for s5" in why
    core.enroll(gallery / "s5/2.png", model, person="s5", force=True)
    core.enroll(gallery / "s5/3.png", model, person="s5", force=True)
    (gallery / "s5/2.png").rename(gallery / "s6/9.png")
    skipped = core.enroll(gallery, model).skipped
    assert all(
        "given to someone else" in skipped[str(gallery / p)] for p in ("s5/1.png", "s6/9.png")
    )
    (gallery / "s6/9.png").rename(gallery / "s5/2.png")
    core.enroll(gallery, model)
    (gallery / "s5").rename(gallery / "Ada")
    core.enroll(gallery, model)
    assert core.people(model) == {"Ada": 2, "Cy": 1, "s6": 3}
    with core.Search(model) as search:
        assert [face.forced for face in search.enrolled_faces("Ada").values()] == [True, True]
