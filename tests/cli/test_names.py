"""Names and paths stay text, in every format."""

import csv
import io
import json
import os
import shutil
import subprocess
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from facerec_cli.cli.output import csv_line, json_text, tsv_line
from facerec_cli.report.text import printable
from tests.helpers import GALLERY, make_gallery

AWKWARD = ["007", "unknown", "[red]x", "<b>x<b>", "=1+1", "\x1b[31mx", 'a, "b"\n李', "caf\udce9"]
TEXT = st.text(min_size=1) | st.binary(min_size=1).map(lambda b: b.decode(errors="surrogateescape"))


@pytest.fixture(scope="module")
def awkward(plain, tmp_path_factory):
    """Enroll people with awkward names, and return the arguments that identify them."""
    if os.name == "nt":
        pytest.skip("Windows allows no such file names")
    folder = tmp_path_factory.mktemp("awkward")
    sources = sorted(person.name for person in GALLERY.iterdir())
    gallery = make_gallery(folder / "g", dict(zip(AWKWARD, sources, strict=False)))
    plain("enroll", gallery, "-m", folder / "m")
    return ["identify", *(gallery / name / "1.png" for name in AWKWARD), "-m", folder / "m"]


def test_a_first_name_suggests_the_full_one(plain, tmp_path):
    gallery = make_gallery(tmp_path / "gallery", {"Ada Byron Lovelace": "s5", "Ben": "s6"})
    plain("enroll", gallery, "-m", tmp_path / "model")
    refusal = plain.refuses("remove", "ada", "-m", tmp_path / "model")
    assert "did you mean 'Ada Byron Lovelace'" in refusal


def test_jsonl_is_exact(plain, awkward):
    records = plain.records(*awkward)
    assert [r["person"] for r in records] == AWKWARD
    assert all(os.path.exists(r["image"]) for r in records)


def test_csv_parses_and_holds_no_formula(plain, awkward):
    rows = list(csv.DictReader(io.StringIO(plain(*awkward, "--format", "csv").stdout)))
    expected = [*AWKWARD[:4], "'=1+1", r"\x1b[31mx", 'a, "b"\n李', r"caf\xe9"]
    assert [row["person"] for row in rows] == expected


@pytest.mark.parametrize(("form", "paths_and_count"), [("tsv", 0), ("table", len(AWKWARD) + 2)])
def test_one_line_a_record_with_no_escape(plain, awkward, form, paths_and_count):
    output = plain(*awkward, "--format", form).stdout
    assert len(output.splitlines()) == len(AWKWARD) + paths_and_count
    assert "\x1b" not in output and "[red]x" in output


def test_composed_and_decomposed_are_one_person(plain, tmp_path):
    gallery = make_gallery(tmp_path / "g", {"José": "s5"}, photos=4)
    decomposed = tmp_path / "mac" / unicodedata.normalize("NFD", "José")
    decomposed.mkdir(parents=True)
    shutil.move(gallery / "José/4.png", decomposed)
    plain("enroll", gallery, decomposed.parent, "-m", tmp_path / "m")
    assert plain.people(tmp_path / "m") == {"José": 4}


@given(TEXT)
def test_any_name_survives_every_format(name):
    assert json.loads(json_text([name]).encode()) == [name]
    (cells,) = csv.reader(io.StringIO(csv_line([name, "end"]).encode().decode()))
    assert len(cells) == 2 and (cells[0] == "-" or not cells[0].startswith(tuple("=+-@\t\r")))
    assert all(unicodedata.category(c) not in ("Cc", "Cs") for c in printable(name))
    field, end = tsv_line([name, "end"]).split("\t")
    assert end == "end"
    if os.name == "posix":
        restored = subprocess.run(["bash", "-c", 'printf %b "$1"', "-", field], capture_output=True)
        assert restored.stdout == os.fsencode(name)
