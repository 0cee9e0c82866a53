import re
import shutil

from rich.cells import cell_len

from facerec_cli import core
from facerec_cli.cli.identify import Table
from facerec_cli.core import Record
from facerec_cli.core.scoring.decision import Candidate
from tests.helpers import PROBES, STRANGERS, scene


def test_a_path_is_shown_once_with_its_faces_in_80_columns(
    full, with_weights, crop_model, tmp_path
):
    model = shutil.copy(crop_model, tmp_path)
    for old in ("s5", "s6", "s10", "s11"):
        core.rename(model, old, f"Maximiliane Wolfeschlegel 李小龍 {old}")
    faces = (PROBES / "s6/8.png", 50, 50, 150), (STRANGERS / "s34/1.png", 450, 50, 150)
    scene((800, 300), *faces).save(tmp_path / "two.png")
    scene((800, 300)).save(tmp_path / "none.png")
    (tmp_path / "bad.png").write_text("no image")
    arguments = ("identify", "two.png", "none.png", "bad.png", "-m", model, "--top=3")
    shown = full(*arguments, "--format=table", cwd=tmp_path, env={"COLUMNS": "80"}, status=1).stdout

    lines = shown.splitlines()
    assert max(map(cell_len, lines)) <= 80
    assert [line for line in lines if ".png" in line] == ["two.png", "none.png", "bad.png"]
    assert re.findall(r"^ +(\d)  (?:match|unknown)", shown, re.M) == ["1", "2"]
    assert lines[-1] == "3 files, 2 faces: 1 named, 1 unknown; 1 with no face; 1 unreadable"
    for record in full.records(*arguments, cwd=tmp_path, status=1):
        assert all(f"{each['score']:.2f}" in shown for each in record["candidates"])

    piped = full(*arguments, cwd=tmp_path, status=1)
    assert "tsv has no field" in piped.stderr
    assert {line.count("\t") for line in piped.stdout.splitlines()} == {3}


def test_the_table_says_who_decided_and_why_a_face_is_unknown(capfd, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    table, candidates = Table(["Ada", "Bob"]), [Candidate("Bob", 9), Candidate("Ada", 2)]
    reason = "too close to call between Ada Lovelace and Bob"
    table.write(Record("a", "match", "Ada", 2, candidates=candidates, face=1, source="user"))
    table.write(Record("a", "match", "Bob", face=2, source="tag"))
    table.write(Record("a", "match", "Bob", 12, face=3, source="model"))
    table.write(Record("a", "unknown", None, 9, face=4, source="model", reason=reason))
    assert capfd.readouterr().out.splitlines()[1:] == [
        "  1  match    Ada       2.00  your label, Bob 9.00",
        "  2  match    Bob             from a tag",
        "  3  match    Bob      12.00",
        "  4  unknown            9.00  too close to call between Ada",
        "              Lovelace and Bob",
    ]
