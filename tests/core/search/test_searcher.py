"""A search that is left running follows its model file."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from facerec_cli import core
from tests.helpers import PROBES, scene, write_video

FACE = PROBES / "s6/8.png"


def test_a_watcher_follows_every_change(full, crop_model, tmp_path):
    model = shutil.copy(crop_model, tmp_path / "model")
    video = write_video(tmp_path / "a.mp4", [scene((320, 240), (FACE, 80, 30, 150))] * 3)
    with full.start("identify", "--from-file", "-", "-m", model, "--format=jsonl") as watcher:

        def ask(path):
            os.write(watcher.stdin.fileno(), f"{path}\n".encode())
            record = json.loads(watcher.stdout.readline())
            assert record["face"] == record["faces"] == 1
            return record["person"]

        assert ask(video) == "s6"
        full("rename", "s6", "Ada", "-m", model)
        assert (ask(video), ask(FACE)) == ("Ada", "Ada")
        renamed = shutil.copy(model, tmp_path / "renamed")
        full("remove", "Ada", "-m", model)
        assert (ask(video), ask(FACE)) == (None, None)
        os.replace(renamed, model)
        assert (ask(FACE), ask(video)) == ("Ada", "Ada")
        shutil.copyfile(crop_model, model)
        assert (ask(video), ask(FACE)) == ("s6", "s6")

        os.remove(model)
        output, errors = watcher.communicate(f"{video}\n".encode())
        assert (watcher.returncode, output) == (2, b"") and b"no such model" in errors


def test_a_search_outlives_a_model_that_is_gone_for_a_while(plain_model, tmp_path):
    model = shutil.copy(plain_model, tmp_path)
    with core.Search(model) as search:
        os.remove(model)
        with pytest.raises(core.FacerecError, match="no such model"):
            search.identify(FACE)
        shutil.copy(plain_model, tmp_path)
        assert search.identify(FACE)[0].person == "s6"


def test_threads_search_images_in_memory_while_the_model_changes(plain_model, tmp_path):
    model, image = shutil.copy(plain_model, tmp_path), Image.open(FACE).copy()
    images = [FACE, str(FACE), FACE.read_bytes(), image, np.asarray(image.convert("RGB"))] * 12
    with core.Search(model) as search, ThreadPoolExecutor(4) as threads:
        (expected,) = search.identify(FACE)
        answers = threads.map(search.identify, images)
        core.rename(model, "s5", "Bob")
        assert {(r.person, r.score) for (r,) in answers} == {("s6", expected.score)}
        (unreadable,) = search.identify(b"no image")
    assert (unreadable.image, unreadable.status) == ("<bytes>", "error")
    assert [r.image for r in core.identify(images[4], model)] == ["<array>"]
