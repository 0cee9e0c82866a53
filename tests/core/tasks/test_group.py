import shutil

from tests.helpers import PROBES, scene


def test_groups_are_people_and_can_be_enrolled(full, albums, tmp_path):
    photos = [
        p for count, album in zip((2, 5, 3), albums.values(), strict=False) for p in album[:count]
    ]
    full("group", *photos, "-o", tmp_path / "out", "--faces=main")
    groups = {
        folder.name: [crop.stem[4:-5] for crop in folder.iterdir()]
        for folder in (tmp_path / "out").iterdir()
    }
    a, b, c, *_ = albums
    assert groups == {"person-001": [b] * 5, "person-002": [c] * 3, "person-003": [a] * 2}

    assert "overwritten" in full.refuses("group", *photos, "-o", tmp_path / "out")
    shutil.move(tmp_path / "out/person-001", tmp_path / "out/Ada")
    full("enroll", tmp_path / "out", "-m", tmp_path / "m")
    assert full.records("info", "-m", tmp_path / "m")[0]["gallery"] == "photos"
    assert full.names(tmp_path / "m", albums[b][6], "--faces=main") == ["Ada"]


def test_two_faces_of_one_photo_are_never_grouped(full, tmp_path):
    face = PROBES / "s6/8.png"
    scene((600, 300), (face, 50, 50, 150), (face, 350, 50, 150)).save(tmp_path / "twins.png")
    done = full("group", tmp_path / "twins.png", face, "absent", "-o", tmp_path / "out", status=1)
    assert "3 faces in 2 groups" in done.stdout
    assert all(len(list(group.glob("*twins*"))) == 1 for group in (tmp_path / "out").iterdir())
