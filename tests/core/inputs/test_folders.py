"""What a walk through a folder leaves out."""

from pathlib import Path

import pytest

from facerec_cli.core.inputs.folders import expand
from tests.helpers import PROBES


def make(root, names):
    """Write a face image under `root` at each of these relative paths."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes((PROBES / "s6/8.png").read_bytes())


def found(root, **options):
    """Return the relative paths of the images that `expand` finds under `root`."""
    return {Path(source.path).relative_to(root).as_posix() for source in expand([root], **options)}


def test_backups_snapshots_and_previews_are_skipped(plain, plain_model, tmp_path):
    wanted = {"a.png", "a_original.png", "my_original/a.png", "snapshots/a.png"}
    wanted |= {"P.photoslibrary/originals/0/a.png", "Old.aplibrary/Masters/a.png"}
    make(tmp_path, wanted | {"a.png_original", "a.png~", "a.png.bak"})
    folders = ["#snapshot", "@Recently-Snapshot", "~snapshot", "@GMT-2024.01.02-03.04.05"]
    folders += ["P.photoslibrary/resources/derivatives", "Old.aplibrary/Previews", "C.lrdata/0"]
    make(tmp_path, [f"{folder}/a.png" for folder in folders])
    records = plain.records("identify", tmp_path, "-m", plain_model)
    assert {Path(r["image"]).relative_to(tmp_path).as_posix() for r in records} == wanted


@pytest.mark.parametrize(
    ("pattern", "excluded"),
    [
        ("*.jpg", {"x/b.JPG"}),
        ("y", {"x/y/c.png", "y/d.png"}),
        ("./x/y/", {"x/y/c.png"}),
        ("*/y/*", {"x/y/c.png", "y/d.png"}),
        ("x/*.png", set()),
        ("x/**/*.png", {"x/y/c.png"}),
        ("{root}/y", {"y/d.png"}),
        ("Trip [2019]", {"Trip [2019]/e.png"}),
        ("Jos\xe9", {"Jose\u0301/f.png"}),
        ("", set()),
    ],
)
def test_a_glob_excludes_the_paths_that_end_in_it(tmp_path, pattern, excluded):
    names = {"a.png", "x/b.JPG", "x/y/c.png", "y/d.png", "Trip [2019]/e.png", "Jose\u0301/f.png"}
    make(tmp_path, names)
    assert found(tmp_path, exclude=[pattern.format(root=tmp_path)]) == names - excluded


def test_a_file_that_is_named_is_never_excluded(tmp_path):
    make(tmp_path, ["a.png"])
    assert len(list(expand([tmp_path / "a.png"], exclude=["*.png"]))) == 1
