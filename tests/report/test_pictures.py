import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from facerec_cli import core
from facerec_cli.core.search.explain import explain
from tests.helpers import PROBES, scene

FACE = PROBES / "s6/8.png"


def test_a_copy_has_a_box_and_no_metadata(full, crop_model, tmp_path):
    exif = Image.Exif()
    exif[0x010F] = "SecretMaker"
    exif[0x8825] = {1: "N", 2: (51.0, 30.0, 0.0)}
    scene((800, 600), (FACE, 300, 100, 200)).save(tmp_path / "a.jpg", exif=exif, comment="Secret")
    (record,) = full.records(
        "identify", tmp_path / "a.jpg", "-m", crop_model, "--annotate", tmp_path / "out"
    )
    copy = Image.open(tmp_path / "out/a.jpg")
    assert copy.size == (800, 600) and not copy.getexif()
    assert b"Secret" not in (tmp_path / "out/a.jpg").read_bytes()
    x, y, _, height = record["box"]
    red, green, _ = copy.getpixel((x + 2, y + height + 8))
    assert green > red + 60


def test_nothing_is_overwritten_and_nothing_leaves_the_folder(plain, plain_model, tmp_path):
    model = shutil.copy(plain_model, tmp_path)
    core.rename(model, "s6", "../x")
    folder = tmp_path / "in"
    (folder / "sub").mkdir(parents=True)
    for path in (folder / "a.jpg", folder / "sub/a.jpg"):
        Image.open(FACE).save(path)
    original = (folder / "a.jpg").read_bytes()
    assert plain.names(model, folder, "--annotate", folder, "--explain", folder) == ["../x"] * 2
    assert (folder / "a.jpg").read_bytes() == original
    written = {"a.jpg", "a-2.jpg", "a-face1.png"}
    assert {path.name for path in folder.iterdir()} == written | {"sub"}
    assert {path.name for path in (folder / "sub").iterdir()} == written
    assert {path.name for path in tmp_path.iterdir()} == {"in", "model"}


def test_copies_keep_the_folders_of_their_inputs(plain, plain_model, tmp_path):
    for name in ("all/2019/ski/a.png", "all/2020/a.png", "beside/a.png"):
        (tmp_path / name).parent.mkdir(parents=True)
        shutil.copy(FACE, tmp_path / name)
    options = ("-m", plain_model, "--annotate", tmp_path / "out", "--from-file=-")
    plain(
        "identify", "2019", "2020/a.png", *options, input=b"../beside/a.png", cwd=tmp_path / "all"
    )
    copies = {path.relative_to(tmp_path / "out") for path in (tmp_path / "out").rglob("*.jpg")}
    outside = (tmp_path / "beside/a.jpg").relative_to(tmp_path.anchor)
    assert copies == {Path("2019/ski/a.jpg"), Path("2020/a.jpg"), outside}


def explained(model, probe, person, method="auto"):
    """Return the panels by caption, the components and the record of a probe's explanation."""
    with core.Search(model, method, main_only=True) as search:
        (answer,) = search.answers([probe])
        why = explain(search.searcher, answer.faces[0], search.enrolled_faces(person))
    return {panel.caption: panel for panel in why.panels}, why.components, answer.records[0]


def test_an_explanation_finds_the_cover(plain_model, tmp_path):
    pixels = np.array(Image.open(FACE))
    pixels[84:] = 10
    Image.fromarray(pixels).save(tmp_path / "scarf.png")
    panels, _, _ = explained(plain_model, tmp_path / "scarf.png", "s6", "tlrc")
    covered = panels["set aside as covered"].marked
    assert covered[24:].mean() > 0.6 and covered[:18].mean() < 0.1
    assert panels["reconstruction"].pixels[24:].mean() > 80

    panels, components, _ = explained(plain_model, tmp_path / "scarf.png", "s6")
    poor = panels["blocks that fit poorly"].marked
    assert poor[7].min() > 0.9 and poor[:6].mean() < 0.4
    assert [view.component for view in components] == ["texture", "gradients", "pixels"]


def test_on_photos_only_the_network_is_shown(full, photo_model, subject, tmp_path, monkeypatch):
    monkeypatch.setenv("FACEREC_WEIGHTS", full.environment["FACEREC_WEIGHTS"])
    panels, (view,), record = explained(photo_model, subject[1], subject[0])
    assert all(caption == "probe" or caption.startswith("cosine") for caption in panels)
    assert round(view.nats, 2) == record.score and "relatives" in view.remark
    full("identify", subject[1], "-m", photo_model, "--explain", tmp_path, "--faces=main")
    assert len(list(tmp_path.glob("*.png"))) == 1
