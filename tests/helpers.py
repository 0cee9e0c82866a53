"""Run the installed command, and make the files that it is given."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
SAMPLE = ROOT / "sample_data"
GALLERY, PROBES, STRANGERS = (SAMPLE / name for name in ("gallery", "probes", "strangers"))
FACEREC = str(Path(sys.executable).with_name("facerec"))
SHARED = Path(os.environ["FACEREC_TEST_DATA"]) if os.environ.get("FACEREC_TEST_DATA") else None


def need(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


class Command:
    def __init__(self, **environment):
        self.environment = environment

    def env(self, **more):
        return {**os.environ, **self.environment, **more}

    def __call__(self, *arguments, status=0, input=None, env=None, **options):
        done = subprocess.run(
            [FACEREC, *map(str, arguments)],
            input=input,
            capture_output=True,
            env=self.env(**env or {}),
            timeout=300,
            **options,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr and "unexpected" not in done.stderr, done.stderr
        assert status is None or done.returncode == status, done.stderr
        return done

    def start(self, *arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([FACEREC, *map(str, arguments)], env=self.env(), **pipes | options)

    def records(self, *arguments, **options):
        output = self(*arguments, "--format", "jsonl", **options).stdout
        return [json.loads(line) for line in output.splitlines()]

    def names(self, model, *probes, **options):
        return [r["person"] for r in self.records("identify", "-m", model, *probes, **options)]

    def people(self, model):
        return {r["person"]: r["photos"] for r in self.records("people", "-m", model)}

    def refuses(self, *arguments, **options):
        """Exit 2 and one line, which is returned."""
        done = self(*arguments, status=2, **options)
        assert done.stdout == ""
        (line,) = done.stderr.splitlines()
        return line


def make_gallery(folder, people=("s5", "s6", "s10", "s11"), photos=3):
    """`people` may map names to sample people."""
    for name in people:
        source = GALLERY / (people[name] if isinstance(people, dict) else name)
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(1, photos + 1):
            shutil.copyfile(source / f"{number}.png", folder / name / f"{number}.png")
    return folder


def scene(size, *placed):
    """A plain backdrop with (image, x, y, width) pasted on it."""
    canvas = Image.new("RGB", size, (70, 80, 90))
    for path, x, y, width in placed:
        face = Image.open(path)
        canvas.paste(face.resize((width, round(width * face.height / face.width))), (x, y))
    return canvas


def write_video(path, frames, rate=10, codec="mp4v"):
    writer = None
    for frame in frames:
        writer = writer or cv2.VideoWriter(
            str(path), cv2.VideoWriter.fourcc(*codec), rate, frame.size
        )
        writer.write(np.asarray(frame)[..., ::-1].copy())
    writer.release()
    return path


def exiftool(*arguments):
    need(shutil.which("exiftool"), "exiftool")
    command = ["exiftool", "-q", "-overwrite_original", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def mwg(*faces):
    """The argument with which exiftool tags faces: each a name, a centre, a width and a height."""
    area = "{{Type=Face,Name={},Area={{X={},Y={},W={},H={},Unit=normalized}}}}"
    return f"-RegionInfo={{RegionList=[{','.join(area.format(*face) for face in faces)}]}}"
