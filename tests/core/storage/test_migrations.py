"""Models that format 1's release wrote, from five people: s6 renamed to Ada, and s5 removed."""

import shutil
from pathlib import Path

import pytest

from tests.helpers import GALLERY, ROOT, STRANGERS, make_gallery, scene

PEOPLE = {"Ada": 2, "s10": 2, "s11": 2, "s12": 2}


@pytest.mark.parametrize("kind", ["crops", "crops-weights", "photos", "photos-weights"])
def test_format_1_is_searched_as_it_is_and_migrated_by_a_write(request, tmp_path, kind):
    run = request.getfixturevalue("full" if "weights" in kind else "plain")
    model = Path(shutil.copy(ROOT / f"tests/formats/1-{kind}.facerec", tmp_path / "m"))
    probes = [GALLERY / "s6/1.png", STRANGERS / "s40/1.png"]
    if "photos" in kind:
        for number, probe in enumerate(probes):
            probes[number] = tmp_path / f"{number}.png"
            scene((800, 600), (probe, 300, 150, 184)).save(probes[number])

    def check(expected_format):
        assert run.people(model) == PEOPLE
        assert run.names(model, *probes) == ["Ada", None]
        assert run.names(model, probes[0], "--method=lrc", "--closed-set") == ["Ada"]
        (info,) = run.records("info", "-m", model)
        assert (info["format"], len(info["methods"])) == (expected_format, 2 + ("weights" in kind))

    before = model.read_bytes()
    check(1)
    assert model.read_bytes() == before
    run("rename", "s10", "Bob", "-m", model)
    run("rename", "Bob", "s10", "-m", model)
    check(2)
    assert run("identify", probes[0], "-m", model, "--method=lrc", "--closed-set").stderr == ""
    run("enroll", make_gallery(tmp_path / "g", ["s5", "s6", "s16"], photos=2), "-m", model)
    assert set(run.people(model)) == {*PEOPLE, "s16"}
