"""Where a photo's regions are found, and in which frame, for every format."""

import os
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from facerec_cli.core.errors import UnreadableError
from facerec_cli.core.gallery.tags import locate_tags, read_tags
from facerec_cli.core.inputs.images import Picture
from facerec_cli.core.inputs.xmp.embedded import date_taken
from tests.helpers import exiftool, mwg
from tests.media import dng, encoded, needs_posix_files


def names(photo):
    return read_tags(str(photo)).names


def blank(path):
    Image.new("RGB", (80, 40)).save(path)
    return path


def test_a_photo_and_its_turned_copy_have_the_same_regions(shared):
    boxes = []
    for name in ("portrait.jpg", "portrait-orientation-6.jpg"):
        path = shared / "samples/xmp" / name
        located = locate_tags(read_tags(str(path)), [], Picture(path.read_bytes()).size)
        assert [tag.name for tag in located if not tag.skipped] == ["Marie Curie", "Pierre Curie"]
        boxes.append([tag.box for tag in located])
    assert np.allclose(*boxes, atol=0.1)


def test_regions_cover_the_same_pixels_in_every_orientation_and_format(tmp_path):
    image = Image.new("RGB", (160, 80))
    image.paste("white", (16, 16, 48, 40))
    for turn in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = turn
        for ending in ("jpg", "png", "webp", "tif", "avif"):
            image.save(tmp_path / f"{turn}.{ending}", exif=exif.tobytes())
        pillow_heif.from_pillow(image).save(tmp_path / f"{turn}.heic", exif=exif.tobytes())
        jpeg = (tmp_path / f"{turn}.jpg").read_bytes()
        (tmp_path / f"{turn}.jxl").write_bytes(imagecodecs.jpegxl_encode_jpeg(jpeg))
        (tmp_path / f"{turn}.dng").write_bytes(dng(image, turn))
    for ending in ("gif", "jp2", "ppm"):
        image.save(tmp_path / f"1.{ending}")
    exiftool("-exif:all=", *tmp_path.glob("*.heic"), *tmp_path.glob("*.jxl"))  # `irot` remains
    microsoft = shutil.copy(tmp_path / "6.jpg", tmp_path / "microsoft.jpeg")
    standard = [path for path in tmp_path.iterdir() if path != microsoft and path.suffix != ".ppm"]
    exiftool("-m", mwg(("李 <b>&", 0.2, 0.35, 0.2, 0.3)), *standard, tmp_path / "1.ppm.xmp")
    rectangle = "{Regions=[{PersonDisplayName=李 <b>&,Rectangle=0.1|, 0.2|, 0.2|, 0.3}]}"
    exiftool(f"-RegionInfoMP={rectangle}", microsoft)
    for path in (*standard, microsoft, tmp_path / "1.ppm"):
        picture = Picture(path.read_bytes())
        shown = Image.fromarray(picture.view(1)).convert("L").point(lambda value: value > 128)
        left, top, right, bottom = shown.getbbox()
        (tag,) = locate_tags(read_tags(str(path)), [], picture.size)
        assert tag.name == "李 <b>&", path
        assert np.allclose(tag.box, (left, top, right - left, bottom - top), atol=2), path


def test_extended_xmp_is_read_even_past_pillows_limit(tmp_path, monkeypatch):
    pupils = [(f"Pupil {chr(0x4E00 + n)}", 0.5, 0.5, 0.1, 0.1) for n in range(250)]
    exiftool(mwg(*pupils), photo := blank(tmp_path / "class.jpg"))
    assert b"xmp/extension" in photo.read_bytes()
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert names(photo) == [pupil[0] for pupil in pupils]


def test_a_sidecar_outranks_the_photo_under_either_name_and_in_utf_16(tmp_path, shared):
    photo = blank(tmp_path / "a.jpg")
    exiftool(mwg(("Embedded", 0.5, 0.5, 0.2, 0.2)), photo)
    shutil.copy(shared / "samples/xmp/2020.xmp", tmp_path / "a.jpg.xmp")  # it has no regions
    assert names(photo) == ["Embedded"]
    (tmp_path / "a.jpg.xmp").unlink()
    exiftool(mwg(("Zoë", 0.5, 0.5, 0.2, 0.2)), tmp_path / "a.xmp")
    text = (tmp_path / "a.xmp").read_text()
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be"):
        (tmp_path / "a.xmp").write_bytes(text.encode(encoding))
        assert names(photo) == ["Zoë"]
    other = blank(tmp_path / "a.PNG")
    exiftool("-SidecarForExtension=PNG", tmp_path / "a.xmp")
    assert (names(photo), names(other)) == (["Embedded"], ["Zoë"])
    (tmp_path / "a.dng").write_bytes(dng(Image.open(photo)))
    exiftool("-SidecarForExtension=DNG", tmp_path / "a.xmp")
    assert names(photo) == names(tmp_path / "a.dng") == ["Zoë"]
    (tmp_path / "a.jpg.xmp").write_text(text.replace("Zoë", "Own"))
    assert (names(photo), names(blank(tmp_path / "a.jpg.png"))) == (["Own"], [])
    (tmp_path / "a.jpg.xmp").write_text(text.replace(">Face<", ">Pet<"))
    assert names(photo) == ["Zoë"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<x:xmpmeta", "not well-formed"),
        ("<html/>", "not XMP"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "a.jpg">]><a>&e;</a>', "document type"),
        ("<a>" * 5000 + "</a>" * 5000, "not well-formed"),
        pytest.param(None, "not a file", marks=needs_posix_files),
    ],
    ids=["cut", "other", "entity", "deep", "pipe"],
)
def test_a_bad_sidecar_is_named_with_its_fault(tmp_path, content, cause):
    sidecar = tmp_path / "a.jpg.xmp"
    sidecar.write_text(content) if content else os.mkfifo(sidecar)
    with pytest.raises(UnreadableError, match=rf"a\.jpg\.xmp .*{cause}"):
        names(blank(tmp_path / "a.jpg"))


def test_a_damaged_picasa_entry_is_an_error_for_its_photo_alone(tmp_path):
    face = "faces=rect64(200040008000c000),a1"
    (tmp_path / ".picasa.ini").write_text(
        f"[Contacts2]\r\n00a1=Zoë;z@example.org;\r\n[A.JPG]\r\n{face};rect64(1),{'f' * 16}\r\n"
        f"[b.jpg]\r\nfaces=rect64(zz),a1\r\n[c.jpg]\r\nstar=yes\r\n[d.jpg\r\n{face}\r\n"
    )
    assert names(blank(tmp_path / "a.jpg")) == ["Zoë"]
    for name in ("b.jpg", "c.jpg"):
        with pytest.raises(UnreadableError, match=r"\.picasa\.ini .*damaged"):
            names(blank(tmp_path / name))


def test_threads_read_files_with_any_name_and_print_nothing(tmp_path, capfd, caplog):
    exiftool(mwg(("Ada", 0.5, 0.5, 0.2, 0.2)), photo := blank(tmp_path / "a.tif"))
    odd = shutil.copy(photo, tmp_path / "caf\udce9.tif")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x01\0" + struct.pack("<HHII", 0x8769, 4, 1, 9999) + bytes(4)
    (noisy := tmp_path / "b.jpg").write_bytes(encoded(Image.open(photo), exif=exif))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(names, [photo, odd, noisy] * 30)) == [["Ada"], ["Ada"], []] * 30
    assert capfd.readouterr() == ("", "") and not caplog.records


def test_the_date_taken_is_that_in_exif_or_else_in_xmp(tmp_path):
    photo = blank(tmp_path / "a.jpg")
    assert date_taken(str(photo)) is date_taken(str(tmp_path / "absent")) is None
    exiftool("-xmp:DateCreated=2015:01:02 03:04:05+02:00", photo)
    assert date_taken(str(photo)) == datetime(2015, 1, 2, 3, 4, 5)
    exiftool("-exif:DateTimeOriginal=2001:02:03 04:05:06", photo)
    assert date_taken(str(photo)) == datetime(2001, 2, 3, 4, 5, 6)
