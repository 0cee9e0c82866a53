import os
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

from facerec_cli.core.arrays import Size
from facerec_cli.core.errors import UnreadableError
from facerec_cli.core.inputs.xmp.regions import Region, faces_of, read_regions
from tests.helpers import exiftool, mwg


def names(photo):
    return [region.name for region in read_regions(str(photo))]


def blank(path):
    Image.new("RGB", (80, 40)).save(path)
    return path


def test_a_photo_and_its_turned_copy_have_the_same_regions(shared):
    plain, turned = (
        read_regions(str(shared / "samples/xmp" / name))
        for name in ("portrait.jpg", "portrait-orientation-6.jpg")
    )
    assert [region.name for region in turned] == ["Marie Curie", "Pierre Curie"]
    assert np.allclose([r.box for r in plain], [r.box for r in turned], atol=1e-4)


def test_regions_cover_the_same_pixels_in_every_orientation_and_format(tmp_path):
    image = Image.new("RGB", (80, 40))
    image.paste("white", (8, 8, 24, 20))
    cases = [(n, ".jpg") for n in range(1, 9)] + [(6, s) for s in (".png", ".webp", ".tif")]
    for turn, suffix in cases:
        exif = Image.Exif()
        exif[0x0112] = turn
        for kind in ("mwg", "microsoft"):
            image.save(tmp_path / f"{kind}{turn}{suffix}", exif=exif)
    exiftool(mwg(("李 <b>&", 0.2, 0.35, 0.2, 0.3)), *tmp_path.glob("mwg*"))
    rectangle = "{Regions=[{PersonDisplayName=李 <b>&,Rectangle=0.1|, 0.2|, 0.2|, 0.3}]}"
    exiftool(f"-RegionInfoMP={rectangle}", *tmp_path.glob("microsoft*"))
    for path in tmp_path.iterdir():
        ((name, box, _),) = read_regions(str(path))
        shown = ImageOps.exif_transpose(Image.open(path)).convert("L")
        left, top, right, bottom = shown.point(lambda value: value > 128).getbbox()
        assert name == "李 <b>&"
        assert np.allclose(box * np.tile(shown.size, 2), (left, top, right - left, bottom - top))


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
    assert (names(photo), names(other)) == (["Embedded"], [])
    exiftool("-SidecarForExtension=PNG", tmp_path / "a.xmp")
    assert (names(photo), names(other)) == (["Embedded"], ["Zoë"])
    (tmp_path / "a.jpg.xmp").write_text(text.replace("Zoë", "Own"))
    assert names(photo) == ["Own"]
    (tmp_path / "a.jpg.xmp").write_text(text.replace(">Face<", ">Pet<"))
    assert names(photo) == ["Embedded"]
    other.unlink()
    assert names(photo) == ["Zoë"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<x:xmpmeta", "not well-formed"),
        ("<html/>", "not XMP"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "a.jpg">]><a>&e;</a>', "document type"),
        ("<a>" * 5000 + "</a>" * 5000, "not well-formed"),
        (None, "not a file"),
    ],
    ids=["cut", "other", "entity", "deep", "pipe"],
)
def test_a_bad_sidecar_is_named_with_its_fault(tmp_path, content, cause):
    sidecar = tmp_path / "a.jpg.xmp"
    sidecar.write_text(content) if content else os.mkfifo(sidecar)
    with pytest.raises(UnreadableError, match=rf"a\.jpg\.xmp .*{cause}"):
        names(blank(tmp_path / "a.jpg"))


def test_each_region_gets_its_own_face_or_none():
    faces, size = [(10, 10, 20, 20), (32, 10, 20, 20)], Size(100, 100)
    head, nobody = Region("A", (0.27, 0.05, 0.3, 0.3)), Region("B", (0.7, 0.7, 0.2, 0.2))
    assert faces_of([head, nobody], faces, size) == [1, None]
    assert faces_of([Region("All", (0, 0, 1, 1))], faces, size) == [None]
    given_upright = nobody._replace(other_box=(0.1, 0.1, 0.2, 0.2))
    assert faces_of([given_upright], faces, size) == [0]
    assert faces_of([given_upright._replace(box=head.box)], faces, size) == [1]
