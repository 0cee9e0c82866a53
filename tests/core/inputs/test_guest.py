"""Reading inputs changes nothing in the program that uses the library."""

import json
import subprocess
import sys

from PIL import Image

from tests.helpers import PROBES, scene, write_video
from tests.media import dng, encoded

HOST = """
import json, logging, os, sys, warnings
import cv2
from PIL import Image, ImageFile

Image.init()
ImageFile.LOAD_TRUNCATED_IMAGES = True
warnings.simplefilter("error", UserWarning)
warnings.simplefilter("error", Image.DecompressionBombWarning)


def state():
    pillow = Image.MAX_IMAGE_PIXELS, Image.core.get_block_size(), dict(Image.OPEN)
    return pillow, dict(os.environ), list(warnings.filters), list(logging.root.handlers)


before = state()
from facerec_cli import core

records = list(core.identify("files", sys.argv[1]))
assert state() == before, [pair for pair in zip(before, state()) if pair[0] != pair[1]]
assert cv2.VideoCapture("files/clip.mp4").read()[0]
print(json.dumps({os.path.basename(r.image): r.size for r in records}))
"""


def test_the_host_is_left_alone(plain_model, tmp_path, shared):
    (files := tmp_path / "files").mkdir()
    photo = scene((320, 240), (PROBES / "s6/8.png", 80, 30, 150))
    write_video(files / "clip.mp4", [photo] * 2)
    (shared / "formats/heic/samplefilehub.heif").copy(files / "a.heic")
    (files / "a.dng").write_bytes(dng(photo))
    (files / "half.jpg").write_bytes(encoded(photo)[:2000])
    photo.save(files / "odd-exif.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\x09\0\x12\x01")
    huge = Image.new("L", (16_320, 12_240))
    huge.save(files / "huge.jpg")
    huge.save(files / "huge.png", compress_level=1)
    huge.save(files / "huge.tif", compression="packbits")

    host = [sys.executable, "-c", HOST, plain_model]
    done = subprocess.run(host, cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr == ""
    assert json.loads(done.stdout) == {
        **{name: [320, 240] for name in ("clip.mp4", "a.dng", "odd-exif.jpg")},
        "a.heic": [640, 426],
        "half.jpg": None,
        **{f"huge.{kind}": [16_320, 12_240] for kind in ("jpg", "png", "tif")},
    }


def test_one_photo_loads_none_of_the_rarer_decoders(plain, plain_model, tmp_path):
    Image.open(PROBES / "s6/8.png").save(photo := tmp_path / "a.jpg")
    options = {"input": photo.read_bytes(), "env": {"PYTHONPROFILEIMPORTTIME": "1"}}
    log = plain("identify", photo, "-", "-m", plain_model, **options).stderr
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}
    assert "numpy" in loaded and not loaded & {"av", "rawpy", "onnx", "pillow_heif"}
