import json
import os
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from facerec_cli import core
from facerec_cli.core.errors import UnreadableError
from facerec_cli.core.gallery.tags import read_tags
from facerec_cli.core.inputs.xmp.files import read_sidecar
from facerec_cli.core.inputs.xmp.keywords import as_level
from facerec_cli.core.inputs.xmp.packet import EMPTY
from facerec_cli.core.inputs.xmp.regions import named_regions
from tests.helpers import PROBES, ROOT, exiftool, mwg, scene, write_video

LEFT, RIGHT = (20, 10, 40, 50), (120, 30, 50, 60)  # in a photo of 200 x 100
ON_LEFT = (0.2, 0.35, 0.2, 0.5)  # the same as a centre and a size


@pytest.fixture
def photo(tmp_path):
    Image.new("RGB", (200, 100)).save(tmp_path / "a.jpg")
    return tmp_path / "a.jpg"


def write(photo, left=None, right=None):
    """Write a sidecar for a photo with two faces, which have these names or are unknown."""
    return core.write_sidecar(
        [
            core.Record(str(photo), "match" if name else "unknown", name, box=box, size=(200, 100))
            for name, box in ((left, LEFT), (right, RIGHT))
        ]
    )


def tags(*paths):
    """Return all that exiftool reads in each sidecar, and check that it gives no warning."""
    found = json.loads(exiftool("-json", "-struct", "-xmp:all", "-warning", *paths))
    assert not any("Warning" in each for each in found)
    return found if len(paths) > 1 else found[0]


def regions(found):
    return [region.get("Name") for region in found.get("RegionInfo", {}).get("RegionList", [])]


def taught(photo):
    """Return the names that enrolling from the photo's tags would use."""
    return read_tags(str(photo)).names


def test_the_command_writes_sidecars_and_nothing_else(plain, plain_model, tmp_path):
    model, folder = shutil.copy(plain_model, tmp_path), tmp_path / "in"
    name = "李 <b>&amp;</b> ]]>"
    plain("rename", "s6", name, "-m", model)
    folder.mkdir()
    for stem in ("bad", "good"):
        shutil.copy(PROBES / "s6/8.png", folder / f"{stem}.png")
    scene((300, 200)).save(folder / "nobody.png")
    (folder / "bad.png.xmp").write_text("<x:xmpmeta")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    done = plain("identify", folder, "-m", model, "--xmp", status=1)
    assert "bad.png.xmp is not well-formed" in done.stderr and done.stdout.count(name) == 2
    assert {path: path.read_bytes() for path in before} == before
    assert set(folder.iterdir()) - set(before) == {folder / "good.png.xmp"}
    found = tags(folder / "good.png.xmp")
    assert regions(found) == found["Subject"] == [name]
    assert found["HierarchicalSubject"] == [f"People|{name}"]
    assert "--closed-set" in plain.refuses("identify", folder, "-m", model, "--xmp", "--closed-set")


def test_regions_are_in_the_stored_image_in_every_orientation(tmp_path):
    upright = Image.new("L", (200, 100))
    upright.paste(255, (20, 10, 60, 60))
    turns = Image.Transpose
    to_stored = [None, turns.FLIP_LEFT_RIGHT, turns.ROTATE_180, turns.FLIP_TOP_BOTTOM]
    to_stored += [turns.TRANSPOSE, turns.ROTATE_90, turns.TRANSVERSE, turns.ROTATE_270]
    images = [upright if turn is None else upright.transpose(turn) for turn in to_stored]
    for number, image in enumerate(images, 1):
        exif = Image.Exif()
        exif[0x0112] = number
        image.save(tmp_path / f"{number}.jpg", exif=exif)
        write(tmp_path / f"{number}.jpg", "Ada")
    for image, found in zip(images, tags(*sorted(tmp_path.glob("*.xmp"))), strict=True):
        size, (region,) = found["RegionInfo"].values()
        x, y, w, h = (region["Area"][key] for key in "XYWH")
        assert (size["W"], size["H"]) == image.size
        corners = np.array([x - w / 2, y - h / 2, x + w / 2, y + h / 2]) * np.tile(image.size, 2)
        assert np.allclose(corners, image.getbbox(), atol=0.1)


def test_a_guess_is_written_once_never_taught_and_withdrawn_without_trace(photo, shared):
    sidecar = photo.with_suffix(".xmp")
    sidecar.write_text((shared / "samples/xmp/2020.xmp").read_text("utf-16"))  # Lightroom's
    exiftool("-Rating=4", "-Subject=Bob", "-Subject=beach", mwg(("Bob", *ON_LEFT)), sidecar)
    sidecar.chmod(0o640)
    theirs, mode = tags(sidecar), sidecar.stat().st_mode
    sidecar.write_text(sidecar.read_text(), "utf-16")

    assert write(photo, "Eve", "Ada") and not write(photo, "Eve", "Ada")
    found = tags(sidecar)
    assert regions(found) == ["Bob", "Ada"] and taught(photo) == ["Bob"]
    assert found["TagsList"] == ["Bob", "beach", "People/Ada"]
    assert write(photo, None, "Zoë") and b"Ada" not in sidecar.read_bytes()
    assert write(photo, None, "Bob")  # who is the other face, says the person
    found = tags(sidecar)
    assert found["RegionInfo"].pop("AppliedToDimensions")["W"] == 200
    assert {key: found[key] for key in theirs} == theirs
    assert sidecar.stat().st_mode == mode and len(list(photo.parent.iterdir())) == 2


def test_a_new_sidecar_hides_nothing_that_the_photo_holds(photo):
    exiftool("-xmp:Rating=5", "-iptc:Keywords=beach", mwg(("Bob", *ON_LEFT)), photo)
    write(photo, "Bob", "Ada")
    found = tags(f"{photo}.xmp")
    assert (found["Rating"], found["TagsList"]) == (5, ["beach", "People/Ada"])
    assert regions(found) == ["Bob", "Ada"] and taught(photo) == ["Bob"]


def test_a_persons_corrections_stand_after_their_manager_rewrites_the_regions(photo):
    sidecar = f"{photo}.xmp"
    write(photo, "Ada", "Bob")
    exiftool(mwg(("Ada", 0.2001, 0.35, 0.2, 0.5)), sidecar)  # Bob is deleted
    assert taught(photo) == []
    write(photo, "Ada", "Bob")
    found = tags(sidecar)
    assert regions(found) == found["Subject"] == ["Ada"]
    exiftool(mwg(("Eve", *ON_LEFT)), sidecar)
    write(photo, "Ada", "Bob")
    assert regions(tags(sidecar)) == taught(photo) == ["Eve"]


def test_a_guess_that_is_copied_into_the_photo_is_still_a_guess(photo):
    write(photo, "Ada")
    exiftool("-tagsFromFile", f"{photo}.xmp", "-xmp:all", photo)
    photo.with_name("a.jpg.xmp").unlink()
    assert regions(tags(photo)) == ["Ada"] and taught(photo) == []


@settings(max_examples=40)
@given(st.lists(st.tuples(*[st.none() | st.text("aé/|\\, <&\n李", max_size=4)] * 2), max_size=4))
def test_after_any_history_a_sidecar_holds_the_last_names(tmp_path_factory, history):
    photo = tmp_path_factory.mktemp("history") / "a.jpg"
    Image.new("RGB", (200, 100)).save(photo)
    for names in history:
        write(photo, *names)
        assert not write(photo, *names) and taught(photo) == []
        if os.path.exists(f"{photo}.xmp"):
            packet = read_sidecar(f"{photo}.xmp")
            expected = {as_level(name.strip()) for name in names if name} - {""}
            assert {as_level(r.name) for r in named_regions(packet)} == expected
            assert set(map(as_level, packet.values("dc:subject"))) == expected


def test_each_photo_among_the_records_gets_its_own_sidecar(photo):
    photos = [photo, shutil.copy(photo, photo.with_name("b.jpg")), photo.with_name("c.jpg")]
    shutil.copy(photo, photos[2])
    photo.with_name("b.jpg.xmp").write_text("<broken")
    records = [
        core.Record(str(path), "match", name, box=LEFT, size=(200, 100))
        for path, name in zip(photos, ("Ada", "Bob", "Cy"), strict=True)
    ]
    with pytest.raises(UnreadableError, match=r"b\.jpg: its sidecar"):
        core.write_sidecar(records)
    assert list(map(regions, tags(f"{photo}.xmp", f"{photos[2]}.xmp"))) == [["Ada"], ["Cy"]]
    assert not core.write_sidecar([])


def test_a_deleted_guess_stays_deleted_until_the_user_labels_the_face(photo):
    def label(name):
        record = core.Record(str(photo), "match", name, box=LEFT, size=(200, 100), source="user")
        core.write_sidecar([record])
        return regions(tags(sidecar))

    sidecar = f"{photo}.xmp"
    write(photo, "Ada")
    exiftool("-RegionInfo=", sidecar)
    for name in (None, "Adele", "Ada"):
        write(photo, name, "Bob")
    found = tags(sidecar)
    assert regions(found) == found["Subject"] == ["Bob"]
    assert label("Ada") == ["Ada"] and taught(photo) == []
    exiftool("-RegionInfo=", sidecar)
    assert label("Ada") == [] and label("Eve") == ["Eve"]


def test_a_keyword_deleted_from_a_video_stays_deleted_under_a_new_name(tmp_path):
    video = write_video(tmp_path / "a.mp4", [Image.new("RGB", (200, 100))] * 3)

    def run(*names):
        records = [
            core.Record(str(video), "match", name, box=box, size=(200, 100), time=0.1)
            for name, box in zip(names, (LEFT, RIGHT), strict=True)
        ]
        core.write_sidecar(records)
        return tags(f"{video}.xmp")["Subject"]

    assert run("Ada", "Bob") == ["Ada", "Bob"]
    exiftool("-TagsList-=People/Ada", f"{video}.xmp")
    assert run("Ada", "Bob") == run("Adele", "Bob") == ["Bob"]


def test_a_correction_to_an_earlier_guess_is_the_users_tag(photo):
    write(photo, "Ada")
    write(photo, "Eve")
    exiftool("-RegionName=Ada", f"{photo}.xmp")
    write(photo, "Eve")
    assert regions(tags(f"{photo}.xmp")) == taught(photo) == ["Ada"]


def test_a_keyword_that_the_user_adds_after_a_withdrawal_stays(photo):
    write(photo, "Ada", "Bob")
    exiftool("-TagsList+=Family/Bob", f"{photo}.xmp")
    write(photo)
    exiftool("-Subject+=Ada", f"{photo}.xmp")
    write(photo)
    found = tags(f"{photo}.xmp")
    assert (found["TagsList"], found["Subject"]) == (["Family/Bob"], ["Bob", "Ada"])


def test_a_photo_that_is_written_back_by_a_manager_can_delete_a_guess(photo):
    write(photo, "Ada", "Bob")
    exiftool(f"-xmp<={photo}.xmp", photo)
    exiftool(mwg(("Ada", *ON_LEFT)), photo)
    write(photo, "Ada", "Bob")
    found = tags(f"{photo}.xmp")
    assert regions(found) == found["Subject"] == ["Ada"] and taught(photo) == []


def test_a_change_in_the_sidecar_outlasts_the_photos_older_value(photo):
    exiftool("-Rating=2", "-Title=Old", "-Subject=beach", "-Subject=sea", photo)
    write(photo, "Ada")
    exiftool("-Rating=5", "-Title=", "-Subject-=sea", "-TagsList-=sea", f"{photo}.xmp")
    exiftool("-HierarchicalSubject-=sea", f"{photo}.xmp")
    exiftool("-Rating=3", "-Subject+=sand", photo)
    write(photo, "Ada")
    found = tags(f"{photo}.xmp")
    assert found["Rating"] == 5 and "Title" not in found
    assert found["TagsList"] == ["beach", "People/Ada", "sand"]


def test_metadata_that_cannot_be_read_gets_no_sidecar(photo):
    exiftool("-Rating=2", "-iptc:City=Oslo", photo)
    whole = photo.read_bytes()
    for old, new in ((b"</rdf:RDF>", b"</rdf:RDX>"), (b"\x1c\x02Z\x00\x04", b"\x1c\x02Z\x7f\x04")):
        photo.write_bytes(whole.replace(old, new))
        with pytest.raises(UnreadableError, match=r"(XMP in it|IPTC is damaged).*exiftool"):
            write(photo, "Ada")
    assert list(photo.parent.iterdir()) == [photo]


def test_somebody_elses_sidecar_does_not_follow_the_photo(photo):
    exiftool("-Rating=4", "-Subject=beach", "-xmp:Title=Summer", photo, f"{photo}.xmp")
    exiftool("-Title=", f"{photo}.xmp")
    assert not write(photo) and write(photo, "Ada")
    exiftool("-all=", photo)
    assert not write(photo, "Ada")
    found = tags(f"{photo}.xmp")
    assert (found["Rating"], found["Subject"], found.get("Title")) == (4, ["beach", "Ada"], None)


def test_an_empty_sidecar_that_the_last_release_left_is_repaired(photo):
    exiftool("-iptc:Caption-Abstract=Picnic", photo)
    photo.with_name("a.jpg.xmp").write_bytes(EMPTY)
    assert write(photo) and tags(f"{photo}.xmp")["Description"] == "Picnic"
    assert not write(photo)


def test_a_shared_sidecar_that_the_last_release_hid_is_repeated(photo):
    exiftool(
        "-Rating=4", "-Subject=beach", mwg(("Bob", 0.7, 0.6, 0.25, 0.6)), photo.parent / "a.xmp"
    )
    shutil.copy(ROOT / "tests/formats/sidecar-0.2.0.xmp", f"{photo}.xmp")
    write(photo, "Ada", "Eve")
    found = tags(f"{photo}.xmp")
    assert (found["Rating"], found["Subject"]) == (4, ["beach", "Ada"])
    assert regions(found) == ["Bob", "Ada"]
