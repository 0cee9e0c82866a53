import dataclasses
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from facerec_cli import core
from facerec_cli.core.vision import extractor as extraction
from tests.helpers import GALLERY, PROBES, scene, write_video


@pytest.fixture
def decoded(monkeypatch):
    """Return a list that grows by one for each page or frame that is searched for faces."""
    calls, detect = [], extraction.detect
    monkeypatch.setattr(extraction, "detect", lambda *a, **k: calls.append(1) or detect(*a, **k))
    return calls


@pytest.fixture
def library(tmp_path, subject):
    folder = tmp_path / "library"
    (folder / "sub").mkdir(parents=True)
    crop = shutil.copy(PROBES / "s6/8.png", folder / os.fsdecode(b"sub/caf\xe9.png"))
    pair = scene((420, 220), (subject[1], 0, 0, 220), (crop, 270, 40, 110))
    pair.save(folder / "pair.jpg")
    pair.save(folder / "pages.tif", save_all=True, append_images=[Image.open(crop)])
    scene((60, 60)).save(folder / "nobody.png")
    (folder / "broken.jpg").write_text("no image")
    write_video(folder / "clip.mp4", [pair] * 6)
    return folder


def records(probes, model, **options):
    return list(core.identify(probes, model, top=3, **options))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("photo_model", {}),
        ("photo_model", {"method": "lrc", "main_only": True}),
        ("crop_model", {}),
        ("crop_model", {"method": "glrc", "detector": "none"}),
        ("plain_model", {}),
    ],
)
def test_records_are_the_same_and_nothing_is_decoded_twice(
    request, decoded, library, model, options
):
    model, index = request.getfixturevalue(model), library / "index"
    request.getfixturevalue("with_weights")  # only now: `plain_model` must be enrolled without them
    expected = records(library, model, **options)
    assert any(record.time is not None for record in expected)
    assert records(library, model, index=index, **options) == expected
    decoded.clear()
    assert records(library, model, index=index, **options) == expected
    assert not decoded and index.stat().st_mode & 0o777 == 0o600


def test_a_sample_comes_back_whole(with_weights, library, photo_model):
    def samples(search):
        return [face for each in search.answers(library / "pages.tif") for face in each.faces]

    with core.Search(photo_model, index=library / "index") as search:
        for face, kept in zip(samples(search), samples(search), strict=True):
            for name in {field.name for field in dataclasses.fields(face)[1:]} - {"stored_id"}:
                np.testing.assert_equal(getattr(face, name), getattr(kept, name), name)
            assert kept.stored_id and face.embedding.dtype == kept.embedding.dtype
            assert np.abs(face.pixels - kept.pixels.astype(int)).mean() < 2  # it is a JPEG


def test_answers_follow_the_files_and_the_model(plain_model, decoded, tmp_path, monkeypatch):
    model, index, folder = shutil.copy(plain_model, tmp_path), tmp_path / "index", tmp_path / "a"
    folder.mkdir()
    for name, person in (("1.pgm", "s5"), ("2.pgm", "s6")):
        Image.open(PROBES / person / "8.png").save(folder / name)

    def names(folder, **options):
        decoded.clear()
        return [r.person for r in records(folder, model, index=index, **options)], len(decoded)

    time.sleep(0.05)  # or their signatures would not be trusted yet
    assert names(folder) == (["s5", "s6"], 2)
    core.rename(model, "s5", "Ada")
    moved = folder.rename(tmp_path / "moved")
    with monkeypatch.context() as patch:
        patch.delattr("hashlib.file_digest")  # not a byte of them is read
        assert names(moved) == (["Ada", "s6"], 0)
    copied = shutil.copytree(moved, tmp_path / "copied", copy_function=shutil.copyfile)
    assert names(copied) == (["Ada", "s6"], 0)

    before = (moved / "1.pgm").stat()
    Image.open(PROBES / "s10/8.png").save(moved / "1.pgm")  # the same size, inode and date
    os.utime(moved / "1.pgm", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert names(moved) == (["s10", "s6"], 1)
    assert names(moved, detector="none") == (["s10", "s6"], 2)

    with closing(sqlite3.connect(index)) as database, database:
        database.execute("UPDATE faces SET record = zeroblob(length(record))")
    assert names(moved) == (["s10", "s6"], 2)
    assert names(moved) == (["s10", "s6"], 0)


def test_pruning_leaves_no_byte_of_what_is_gone(plain, plain_model, tmp_path):
    index, folder = tmp_path / "index", shutil.copytree(PROBES / "s6", tmp_path / "photos")
    (folder / "8.png").rename(folder / "secret.png")
    plain("identify", folder, "-m", plain_model, env={"FACEREC_INDEX": str(index)})
    with closing(sqlite3.connect(index)) as database:
        ((pixels,),) = database.execute("SELECT image FROM thumbnails ORDER BY face DESC LIMIT 1")
    assert pixels[300:340] in index.read_bytes()
    (folder / "secret.png").unlink()
    assert "2 files; 1 more gone" in plain("index", index).stdout
    assert "2 files; 1 more forgotten" in plain("index", index, "--prune").stdout
    assert b"secret" not in index.read_bytes() and pixels[300:340] not in index.read_bytes()


def test_another_file_is_never_taken_for_an_index(plain, plain_model, tmp_path):
    photo = shutil.copy(PROBES / "s6/8.png", tmp_path)
    command = ("identify", photo, "-m", plain_model, "--index")
    for other in (photo, plain_model):
        assert "not a facerec index" in plain.refuses(*command, other)
    assert "both" in plain.refuses(*command, tmp_path / "out", "--annotate", tmp_path / "out")
    assert os.listdir(tmp_path) == ["8.png"]


def test_it_survives_a_kill_and_commands_at_once(plain, plain_model, tmp_path):
    command = ("identify", GALLERY, "-m", plain_model, "--index", tmp_path / "index")
    killed, *others = (plain.start(*command) for _ in range(3))
    killed.stdout.readline()
    killed.send_signal(signal.SIGKILL)
    killed.communicate()
    outputs = {run.communicate() for run in others}
    assert outputs == {(plain(*command).stdout.encode(), b"")}
    assert "70 files" in plain("index", tmp_path / "index").stdout


def test_long_runs_keep_their_order(plain_model, tmp_path, monkeypatch):
    monkeypatch.setattr("facerec_cli.core.search.identify.MOST_AT_ONCE", 24)
    assert extraction.MOST_AT_ONCE % core.search.identify.BATCH == 0
    records(sorted(PROBES.glob("*/9.png")), plain_model, index=tmp_path / "index")
    assert records(PROBES, plain_model, index=tmp_path / "index") == records(PROBES, plain_model)


def test_a_search_of_known_photos_loads_no_decoder_or_network(full, photo_model, subject, tmp_path):
    arguments = ["identify", str(subject[1]), "-m", str(photo_model), "--index", f"{tmp_path}/i"]
    first = full(*arguments).stdout
    command = [sys.executable, "-X", "importtime", "-m", "facerec_cli", *arguments]
    again = subprocess.run(command, env=full.env(), capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in again.stderr.splitlines()}
    assert again.stdout == first and "numpy" in imported
    assert not imported & {"cv2", "PIL", "av", "openvino", "scipy", "lxml"}
