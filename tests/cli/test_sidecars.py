"""`identify --xmp` and `enroll --from-tags` on one library of awkward files, judged by exiftool."""

import json
import shutil
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from tests import networks
from tests.helpers import ROOT, exiftool, make_gallery, mwg, scene, write_video
from tests.media import dng

LEFT, RIGHT = (0.25, 0.5, 0.2, 0.5), (0.75, 0.5, 0.2, 0.5)
IN_IPTC = {"Caption-Abstract": "Picknick på ön", "ObjectName": "Summer", "City": "Oslo"}
IN_IPTC |= {"By-line": "Eva", "CopyrightNotice": "(c) Eva", "Keywords": "beach"}
WITH_OWN_XMP = ("own.dng", "own.jxl", "own.heic", "own.gif", "own.jp2", "own.mp4")
CATEGORIES = '<Categories><Category Assigned="0">People<Category Assigned="1">{}</Category>'
CATEGORIES += '</Category><Category Assigned="1">beach</Category></Categories>'


def read_sidecars(folder):
    """Return what exiftool reads in each sidecar, by the name of its photo."""
    found = json.loads(exiftool("-json", "-struct", "-xmp:all", "-warning", "-ext", "xmp", folder))
    assert not any("Warning" in each for each in found)
    return {Path(each["SourceFile"]).stem: each for each in found}


def is_photo(path):
    return path.is_file() and path.suffix != ".xmp"


def regions(found):
    """Return the area of each region in exiftool's reading of a sidecar, by name."""
    listed = found.get("RegionInfo", {}).get("RegionList", [])
    return {region["Name"]: region["Area"] for region in listed}


@pytest.fixture(scope="module")
def first_run(full, photo_model, subject, albums, tmp_path_factory):
    """Make the library, in which the subject stands on the left, and write its sidecars."""
    folder = tmp_path_factory.mktemp("sidecars") / "library"
    (folder / "P.photoslibrary/originals").mkdir(parents=True)
    stranger = list(albums.values())[-1][0]
    picture = scene((600, 250), (subject[1], 25, 0, 250), (stranger, 325, 0, 250))
    for name in [
        "exif",
        "iptc",
        "date",
        "xmp-date",
        "pair",
        "corrected",
        "withdrawn",
        "deleted",
        "rotated",
        "old",
    ]:
        picture.save(folder / f"{name}.jpg")
    for name in ("own.gif", "own.jp2", "unknown.jpg", "P.photoslibrary/originals/a.jpg"):
        picture.save(folder / name)
    for name in ("own.dng", "pair.dng"):
        (folder / name).write_bytes(dng(picture))
    (folder / "own.jxl").write_bytes(imagecodecs.jpegxl_encode(np.asarray(picture), effort=1))
    write_video(folder / "own.mp4", [picture] * 12)
    exif = Image.Exif()
    exif[0x0112] = 6
    stored = pillow_heif.from_pillow(picture.transpose(Image.Transpose.ROTATE_90))
    stored.save(folder / "own.heic", exif=exif.tobytes(), enc_params={"preset": "ultrafast"})

    dates = ["-xmp:DateTimeOriginal=2015:01:01 00:00:00", "-xmp:CreateDate=2015:01:01 00:00:00"]
    in_exif = ["-exif:ImageDescription=Picnic", "-exif:Copyright=(c) Eva", "-exif:Artist=Eva"]
    edits = {
        WITH_OWN_XMP: ["-xmp:Rating=4", "-xmp:Subject=beach"],
        ("own.heic",): ["-exif:Artist=Eva"],
        ("exif.jpg", "old.jpg"): in_exif,
        ("iptc.jpg",): [f"-iptc:{name}={value}" for name, value in IN_IPTC.items()],
        ("date.jpg", "old.jpg"): ["-exif:DateTimeOriginal=2001:02:03 04:05:06", *dates],
        ("xmp-date.jpg",): dates,
        ("pair.xmp", "corrected.jpg"): ["-xmp:Rating=2", mwg(("Bob", *RIGHT))],
        ("withdrawn.jpg",): ["-xmp:Subject=beach"],
        ("deleted.jpg",): [f"-xmp:Subject={subject[0]}"],
        ("unknown.jpg",): [mwg(("Ignored", *LEFT), ("Unknown", *RIGHT))],
    }
    for names, options in edits.items():
        exiftool("-m", *options, *(folder / name for name in names))
    shutil.copy(ROOT / "tests/formats/sidecar-0.2.0.xmp", folder / "old.jpg.xmp")

    photos = {path: path.read_bytes() for path in folder.glob("*.*") if is_photo(path)}
    index = ("--index", folder.with_name("index"))
    done = full("identify", folder, "-m", photo_model, "--xmp", *index)
    assert {path: path.read_bytes() for path in photos} == photos
    return folder, index, done, read_sidecars(folder)


@pytest.fixture(scope="module")
def found(first_run):
    """Return what exiftool read in each sidecar after the first run."""
    return first_run[3]


@pytest.fixture(scope="module")
def later_runs(first_run, full, photo_model, subject):
    """Edit as a person and their manager would. Then rename the subject, and run again."""
    (folder, index, _, found), name = first_run, subject[0]
    model = shutil.copy(photo_model, folder.parent)
    exiftool("-xmp:Rating=5", mwg(("Cy", *RIGHT)), folder / "corrected.jpg")
    exiftool("-RegionInfo=", folder / "deleted.jpg.xmp")
    copies = [f"-LastKeywordXMP=People/{name}", f"-CatalogSets=People|{name}"]
    copies += [f"-xmp-acdsee:Categories={CATEGORIES.format(name)}"]
    copies += [f"-RegionInfoMP={{Regions=[{{PersonDisplayName={name}}}]}}"]
    exiftool(*copies, folder / "withdrawn.jpg.xmp")
    Image.open(folder / "rotated.jpg").rotate(180).save(folder / "rotated.jpg")
    x, y, w, h = (regions(found["rotated.jpg"])[name][key] for key in "XYWH")
    exiftool(mwg((name, 1 - x, 1 - y, w, h)), folder / "rotated.jpg.xmp")
    full("rename", name, "Ada", "-m", model)
    full("identify", folder, "-m", model, "--xmp", *index)
    renamed = read_sidecars(folder)
    exiftool(mwg((name, x, y, w, h)), folder / "exif.jpg.xmp")  # the manager writes it back
    full("enroll", "--from-tags", folder, "-m", folder.with_name("learned"))
    return renamed, set(full.people(folder.with_name("learned")))


def test_fields_in_exif_or_iptc_only_are_repeated(found):
    wanted = {"Description": "Picnic", "Rights": "(c) Eva", "Creator": ["Eva"]}
    assert wanted.items() <= found["exif.jpg"].items()
    wanted |= {"Description": "Picknick på ön", "Title": "Summer", "City": "Oslo"}
    assert wanted.items() <= found["iptc.jpg"].items() and "beach" in found["iptc.jpg"]["TagsList"]


def test_a_date_is_repeated_only_if_exif_has_none(found):
    assert not [key for key in found["date.jpg"] if "Date" in key]
    assert found["xmp-date.jpg"]["DateTimeOriginal"] == "2015:01:01 00:00:00"


@pytest.mark.parametrize("name", WITH_OWN_XMP)
def test_the_xmp_of_any_format_is_not_hidden(found, subject, name):
    assert (found[name]["Rating"], found[name]["Subject"]) == (4, ["beach", subject[0]])


def test_a_heic_that_is_turned_by_irot_gets_its_region_in_the_stored_image(found, subject):
    size, area = found["own.heic"]["RegionInfo"]["AppliedToDimensions"], regions(found["own.heic"])
    assert (size["W"], size["H"], found["own.heic"]["Creator"]) == (250, 600, ["Eva"])
    assert np.allclose([area[subject[0]][key] for key in "XY"], (0.5, 0.75), atol=0.05)


def test_one_sidecar_serves_a_raw_and_jpeg_pair(found, subject):
    assert [name for name in found if name.startswith("pair")] == ["pair"]
    assert (found["pair"]["Rating"], list(regions(found["pair"]))) == (2, ["Bob", subject[0]])


def test_an_ignored_face_and_another_programs_library_get_no_sidecar(first_run):
    folder, _, done, found = first_run
    assert "unknown.jpg" not in found and not list(folder.glob("P.*/**/*.xmp"))
    assert "P.photoslibrary belongs to another program" in done.stderr
    assert "docs/managers.md" in done.stderr


def test_a_sidecar_of_the_last_release_is_repaired(found, subject):
    repaired = found["old.jpg"]
    assert (repaired["Description"], repaired["Rights"]) == ("Picnic", "(c) Eva")
    assert list(regions(repaired)) == repaired["Subject"] == [subject[0]]
    assert not [key for key in repaired if "Date" in key or "Guessed" in key]


def test_a_correction_inside_the_photo_reaches_the_sidecar(later_runs):
    corrected = later_runs[0]["corrected.jpg"]
    assert (corrected["Rating"], set(regions(corrected))) == (5, {"Cy", "Ada"})


def test_a_withdrawn_name_leaves_every_field_but_the_users_own_keyword(later_runs, subject):
    withdrawn = later_runs[0]["withdrawn.jpg"]
    assert subject[0] not in str(withdrawn) and "beach" in withdrawn["Categories"]
    assert later_runs[0]["deleted.jpg"]["Subject"] == [subject[0]]


def test_a_deleted_guess_stays_deleted_after_a_rename(later_runs):
    assert "Ada" not in str(later_runs[0]["deleted.jpg"])


def test_guesses_that_are_rotated_or_written_back_and_placeholders_are_not_learned(
    later_runs, subject
):
    renamed, learned = later_runs
    assert subject[0] not in str(renamed["rotated.jpg"]) and learned == {"Bob", "Cy"}


def test_a_model_that_can_name_nobody_is_refused(full, tmp_path):
    gallery, model = make_gallery(tmp_path / "gallery", ["s5", "s6"], photos=1), tmp_path / "m"
    network = networks.projection(tmp_path / "net.onnx", [1, 3, 112, 96])  # it has no profile
    full("enroll", gallery, "-m", model, "--network", network, "--network-input", "bgr,0..1")
    done = full("identify", gallery, "-m", model, "--xmp", status=2)
    assert "can name nobody" in done.stderr and not list(gallery.glob("*/*.xmp"))
