import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from facerec_cli.core.inputs.images import Picture
from tests.helpers import PROBES, scene
from tests.media import needs_posix_files

pillow_heif.register_heif_opener()

SAVED = {
    "baseline.JPG": ("RGB", {}),
    "progressive.jpeg": ("RGB", {"progressive": True}),
    "cmyk.jfif": ("CMYK", {}),
    "palette.png": ("P", {}),
    "alpha.png": ("RGBA", {}),
    "grey-alpha.png": ("LA", {}),
    "png-named.jpg": ("RGB", {"format": "PNG"}),
    "odd.dat": ("RGB", {"format": "JPEG"}),
    "no-extension": ("RGB", {"format": "WEBP"}),
    "a.pgm": ("L", {}),
    **{f"a.{kind}": ("RGB", {}) for kind in ("webp", "avif", "heic", "tiff", "bmp", "gif", "ppm")},
}


def tagged(image, orientation):
    """Return the stored pixels and the EXIF block that together show `image` upright."""
    exif = Image.Exif()
    exif[0x0112] = {6: 8, 8: 6}.get(orientation, orientation)
    image = image.copy()
    image.info["exif"] = exif.tobytes()
    stored = ImageOps.exif_transpose(image)
    exif[0x0112] = orientation
    return stored, exif


def test_every_format_gives_the_same_person(full, photo_model, subject, tmp_path):
    name, photo = subject
    for file, (mode, options) in SAVED.items():
        Image.open(photo).convert(mode).save(tmp_path / file, **options)
    grey = np.asarray(Image.open(photo).convert("L")).astype(np.uint16)
    deep = {"16.png": grey * 257, "16.tiff": grey * 257, "12-bit.pgm": grey * 16}
    for file, pixels in deep.items():
        Image.fromarray(pixels).save(tmp_path / file)
    (tmp_path / "notes.txt").write_text("not an image")
    assert full.names(photo_model, tmp_path, "--faces", "main") == [name] * (len(SAVED) + len(deep))


def test_the_format_samples_all_open(full, photo_model, shared):
    files = [f for f in (shared / "formats").rglob("*.*") if "LICENSE" not in f.name]
    records = full.records("identify", shared / "formats", "-m", photo_model, "--faces", "main")
    assert {r["image"] for r in records} == set(map(str, files))
    assert {r["status"] for r in records} <= {"no_face", "unknown"}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
@pytest.mark.parametrize("size", [(300, 200), (1400, 800)])
def test_all_orientations_give_the_upright_picture(kind, size):
    upright = scene(size, (PROBES / "s6/8.png", 20, 30, 100))
    expected = np.asarray(upright.crop((10, 20, 150, 180))).astype(int)
    for orientation in range(1, 9) if size[0] < 1000 or kind in ("JPEG", "TIFF") else [6]:
        stored, exif = tagged(upright, orientation)
        options = {} if kind == "TIFF" else {"quality": 90}
        stored.save(file := io.BytesIO(), kind, exif=exif.tobytes(), **options)
        picture = Picture(file.getvalue())
        assert picture.size == size[::-1]
        assert np.abs(picture.view(1, (10, 20, 140, 160)) - expected).mean() < 4


def test_boxes_are_in_the_upright_image(full, photo_model, subject, tmp_path):
    upright = scene((1600, 1000), (subject[1], 900, 100, 500))
    for orientation in range(1, 9):
        stored, exif = tagged(upright, orientation)
        stored.save(tmp_path / f"{orientation}.jpg", exif=exif)
    records = full.records("identify", tmp_path, "-m", photo_model, "--faces", "main")
    assert [r["person"] for r in records] == [subject[0]] * 8
    for x, y, width, height in (r["box"] for r in records):
        assert (x + width / 2, y + height / 2) == pytest.approx((1150, 350), abs=30)


@needs_posix_files
def test_unreadable_files_are_errors_and_the_rest_go_on(plain, plain_model, tmp_path):
    Image.open(PROBES / "s6/8.png").save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:900])
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.jpg").write_text("hello")
    (tmp_path / "dangling.jpg").symlink_to("nowhere")
    probes = (tmp_path, "absent.jpg", "http://127.0.0.1:9/a.jpg", "http://127.0.0.1:9/a.mp4")
    records = plain.records("identify", *probes, "-m", plain_model, status=1)
    causes = ["cut off", "no such", "empty", "not an image", None, "no such", "local", "local"]
    for record, cause in zip(records, causes, strict=True):
        assert record["status"] == ("error" if cause else "match")
        assert cause is None or cause in record["error"]


def test_too_many_pixels_are_refused_from_the_header(plain, plain_model, tmp_path):
    Image.new("L", (1, 1)).save(tmp_path / "a.png")
    content = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 17_000, 16_000) + content[24:29]
    forged = content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
    (record,) = plain.records("identify", "-", "-m", plain_model, input=forged, status=1)
    assert "limit of 256 megapixels" in record["error"]


def test_200_megapixels_under_a_memory_cap(full, photo_model, subject, tmp_path):
    resource = pytest.importorskip("resource")
    scene((16_320, 12_240), (subject[1], 7000, 5000, 2500)).save(tmp_path / "a.jpg", quality=70)

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)

    probes = [tmp_path / "a.jpg"] * 3
    assert full.names(photo_model, *probes, "--faces", "main", preexec_fn=cap) == [subject[0]] * 3
