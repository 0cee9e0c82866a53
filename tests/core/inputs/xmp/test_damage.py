"""Damaged metadata costs one photo its tags and its sidecar, and nothing else."""

import shutil
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from facerec_cli import core
from facerec_cli.core.arrays import Size
from facerec_cli.core.errors import UnreadableError
from facerec_cli.core.gallery.tags import locate_tags, read_tags
from tests.helpers import exiftool, mwg

LEFT, RIGHT = (20, 10, 40, 50), (120, 30, 50, 60)
ENTRY = b"[picasa.jpg]\nfaces=rect64(199919994ccc9999),a1\n"
PHOTO_OF = {
    "inside.jpg": "inside.jpg",
    "inside.png": "inside.png",
    "inside.tif": "inside.tif",
    "inside.webp": "inside.webp",
    "beside.jpg.xmp": "beside.jpg",
    ".picasa.ini": "picasa.jpg",
}
PIECES = [b"", b"<", b'"', b"\0", b"\xff\xff", b"\n", b"[", b"nan", b"1e999", b"-", b"&", b" 9"]
DAMAGE = st.tuples(
    st.floats(0, 1), st.sampled_from([0, 1, 2, 4, 40, 10**6]), st.sampled_from(PIECES) | st.binary()
)


def guess(photo, name="Bob"):
    """Write a sidecar in which facerec gives this name to the face on the right."""
    return core.write_sidecar([core.Record(str(photo), "match", name, box=RIGHT, size=(200, 100))])


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    for name in (*PHOTO_OF.values(), "other.jpg"):
        Image.new("1" if "tif" in name else "L", (200, 100)).save(folder / name)
    targets = [folder / name for name in PHOTO_OF if name != ".picasa.ini"]
    exiftool(mwg(("Ada", 0.2, 0.35, 0.2, 0.5)), "-Subject=sea", "-exif:Artist=Me", *targets)
    exiftool("-iptc:City=Oslo", folder / "inside.jpg")
    guess(folder / "beside.jpg")
    (folder / ".picasa.ini").write_bytes(ENTRY)
    return folder


@settings(max_examples=250)
@given(st.sampled_from(sorted(PHOTO_OF)), st.lists(DAMAGE, min_size=1, max_size=3))
def test_damage_is_a_clear_error_for_one_photo_and_changes_no_file(
    library, tmp_path_factory, name, damages
):
    folder = shutil.copytree(library, tmp_path_factory.mktemp("damaged") / "in")
    content = (folder / name).read_bytes()
    for share, length, piece in damages:
        start = int(share * len(content))
        content = content[:start] + piece + content[start + length :]
    (folder / name).write_bytes(content)
    ini = folder / ".picasa.ini"
    others = b"[Contacts2]\na1=Ada;;\n" + ENTRY.replace(b"picasa", b"other") + b"[picasa.jpg]\n"
    ini.write_bytes(others + ini.read_bytes())
    photo, before = folder / PHOTO_OF[name], {path: path.read_bytes() for path in folder.iterdir()}

    with suppress(UnreadableError):
        located = locate_tags(read_tags(str(photo)), [LEFT, RIGHT], Size(100, 200))
        assert not any(tag.name == "Bob" and not tag.skipped for tag in located)
    try:
        guess(photo, "Cy")
        before.pop(folder / f"{photo.name}.xmp", None)
    except UnreadableError as error:
        assert "\n" not in str(error) and (";" in str(error) or "empty" in str(error))
        assert set(folder.iterdir()) == set(before)
    assert {path: path.read_bytes() for path in before} == before
    assert read_tags(str(folder / "other.jpg")).names == ["Ada"]
