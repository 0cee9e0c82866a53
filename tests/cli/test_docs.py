"""The manual's examples run."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from facerec_cli import core
from tests.helpers import FACEREC, PROBES, ROOT, SAMPLE, need
from tests.media import H264, ffmpeg


def examples(page, language):
    """Return a manual page's code blocks in this language, by the heading of their section."""
    sections = (ROOT / "docs" / page).read_text("utf-8").split("\n## ")[1:]
    return {
        section.partition("\n")[0]: "\n".join(re.findall(f"```{language}\n(.*?)```", section, re.S))
        for section in sections
    }


@pytest.fixture
def recipe(plain, plain_model, tmp_path):
    """Return a function that runs the shell recipe under a heading, and returns its output."""
    if os.name == "nt":
        pytest.skip("the recipes are for a POSIX shell")
    need(shutil.which("jq"), "jq")
    model = shutil.copy(plain_model, tmp_path / "family.facerec")
    core.rename(model, "s6", "Ada")
    core.rename(model, "s12", "../x")
    (tmp_path / "photos").mkdir()
    for name, person in (("a b.png", "s6"), ("c.png", "s12")):
        shutil.copy(PROBES / person / "8.png", tmp_path / "photos" / name)
    path = os.pathsep.join([str(tmp_path), str(Path(FACEREC).parent), os.environ["PATH"]])

    def run(heading, **variables):
        script = examples("recipes.md", "sh")[heading]
        env = plain.env(PATH=path, FACEREC_MODEL=str(model), **variables)
        command = ["bash", "-euo", "pipefail", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    return run


def test_sort_a_folder(recipe, tmp_path):
    recipe("Sort a folder by person")
    found = {str(path.relative_to(tmp_path)) for path in (tmp_path / "sorted").rglob("*.png")}
    assert found == {"sorted/Ada/a b.png", "sorted/___x/c.png"}


def test_find_someone(recipe):
    assert recipe("Find every photo of someone") == "photos/a b.png\n"


def test_act_on_one_person(recipe):
    assert recipe("Act when someone is there") == "Hello, Ada\n"


def test_watch_a_folder(recipe, tmp_path):
    watcher = tmp_path / "inotifywait"  # reports one file and ends, where the real one never does
    watcher.write_text("#!/bin/sh\necho 'photos/a b.png'\n")
    watcher.chmod(0o755)
    assert recipe("Watch a folder") == "Ada is in photos/a b.png\n"


def test_watch_a_door_camera(recipe, tmp_path):
    visitors = (PROBES / "s6/8.png", SAMPLE / "strangers/s40/1.png")
    film = b"".join(Image.open(visitor).tobytes() * 20 for visitor in visitors)
    ffmpeg(f"-f rawvideo -pix_fmt gray -s 92x112 -r 10 -i - {H264} door.mp4", tmp_path, film)
    said = recipe("Watch a door camera", CAMERA="door.mp4")
    assert said == "Ada is at the door\nA stranger is at the door\n"


def test_count_with_jq(recipe):
    assert json.loads(recipe("Count with jq")) == {"Ada": 1, "../x": 1}


def test_the_python_examples(with_weights, tmp_path):
    shutil.copytree(SAMPLE, tmp_path / "sample_data")
    script = "\n".join(examples("python.md", "python").values())
    lines = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    for expected in (
        "8.png match s6",
        "before: unknown",
        "after: Ada",
        "one person",
        "similarity 0.",
    ):
        assert expected in lines
    ranks = dict(re.findall(r"^(\S+) (\d+) of 30$", lines, re.M))
    assert ranks.keys() == {"lrc", "edges", "median"} and min(map(int, ranks.values())) > 20


def test_the_reference_is_current():
    generated = subprocess.check_output([sys.executable, ROOT / "docs/make_cli.py"], text=True)
    assert generated == (ROOT / "docs/cli.md").read_text("utf-8"), "run `make docs`"
