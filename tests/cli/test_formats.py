"""The commands read a folder of the formats that cameras, phones and recorders write."""

import shutil
from collections import defaultdict
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from tests.helpers import scene
from tests.media import H264, dng, encoded, ffmpeg

SIZE = (400, 300)


@pytest.fixture(scope="module")
def stills(albums):
    """Return a scene for each of two people, by name: the first on the left, the second right."""
    (ada, hers), (bob, his) = list(albums.items())[:2]
    return {ada: scene(SIZE, (hers[3], 0, 50, 200)), bob: scene(SIZE, (his[3], 200, 50, 200))}


@pytest.fixture(scope="module")
def folder(stills, tmp_path_factory):
    """Write many formats. A file named `both*` shows both people in turn, and others the first."""
    folder, (ada, bob) = tmp_path_factory.mktemp("camera"), stills.values()
    (folder / "no-end-marker.jpg").write_bytes(encoded(ada)[:-2])
    (folder / "raw.NEF").write_bytes(dng(ada.rotate(90, expand=True), 6, preview=0.2))
    (folder / "photo.jxl").write_bytes(imagecodecs.jpegxl_encode(np.asarray(ada), effort=1))
    for kind in ("tiff", "gif", "webp"):
        ada.save(folder / f"both.{kind}", save_all=True, append_images=[scene(SIZE), bob])
    outputs = (
        f"{H264} -g 250 -sc_threshold 0 -f mpegts both-one-keyframe.mts {H264} -f mp4 both.MP "
        f"{H264} -f matroska both-misnamed.jpg -q:v 3 -r 25 -t 0.9 dvd.vob -q:v 3 both.mjpeg"
    )
    film = ada.tobytes() * 20 + bob.tobytes() * 20
    ffmpeg(f"-f rawvideo -pix_fmt rgb24 -s 400x300 -r 20 -i - {outputs}", folder, film)
    return folder


def test_every_file_gives_its_people(full, photo_model, stills, folder, tmp_path):
    found = defaultdict(list)
    flags = ("--faces=main", "--annotate", tmp_path)
    for record in full.records("identify", folder, "-m", photo_model, *flags):
        found[Path(record["image"])].append(record)
    assert found.keys() == set(folder.iterdir())
    for path, records in found.items():
        people = list(stills)[: 2 if path.name.startswith("both") else 1]
        assert [(r["person"], r["face"], r["faces"], r["size"]) for r in records] == [
            (name, number, len(people), list(SIZE)) for number, name in enumerate(people, 1)
        ], path.name
        for record in records:
            x, y, width, height = record["box"]
            left_eye, right_eye, nose, *mouth = record["landmarks"]
            assert x < left_eye[0] < right_eye[0] < x + width
            assert y < left_eye[1] < nose[1] < min(point[1] for point in mouth) < y + height
    assert [record["page"] for record in found[folder / "both.tiff"]] == [1, 3]

    ada, bob = (np.asarray(still, float) for still in stills.values())
    for first, second in [("one-keyframe-0s", "one-keyframe-1s"), ("page1", "page3")]:
        for name, shown, absent in ((first, ada, bob), (second, bob, ada)):
            drawn = np.asarray(Image.open(tmp_path / f"both-{name}.jpg"))
            assert np.abs(drawn - shown).mean() < np.abs(drawn - absent).mean() / 4


def test_nothing_is_passed_over_in_silence(plain, plain_model, folder, tmp_path):
    for name in ("no-end-marker.jpg", "raw.NEF", "photo.jxl", "both.tiff", "both.gif", "both.MP"):
        content = (folder / name).read_bytes()
        (tmp_path / name).write_bytes(content[: len(content) // 2])
    (tmp_path / "render.exr").write_bytes(b"\x76\x2f\x31\x01" + bytes(100))
    records = plain.records("identify", tmp_path, "-m", plain_model, status=1)
    last = {Path(record["image"]): (record["status"], record["faces"]) for record in records}
    assert last == dict.fromkeys(tmp_path.iterdir(), ("error", 0))
    assert all(record["faces"] is None for record in records if record["face"])


def test_enroll_does_not_call_a_video_damaged(plain, plain_model, folder, tmp_path):
    videos = (folder / "both.MP", folder / "both-misnamed.jpg", folder / "dvd.vob")
    model = shutil.copy(plain_model, tmp_path)
    done = plain("enroll", "--person", "Ada", *videos, "-m", model, status=None)
    said = done.stdout + done.stderr
    assert done.returncode and "a video" in said and "damaged" not in said
