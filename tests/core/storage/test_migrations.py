"""Models that earlier releases wrote, from five people: s6 renamed to Ada, and s5 removed.

tests/formats/make_models.py shows what else those of format 2 hold.
"""

import os
import random
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from facerec_cli import core
from facerec_cli.core.arrays import nest
from facerec_cli.core.storage.database import pack, unpack
from facerec_cli.core.vision.alignment import Alignment
from tests import networks
from tests.formats.make_models import lay_out
from tests.helpers import GALLERY, ROOT, STRANGERS, exiftool, make_gallery, scene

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

    before = model.read_bytes(), model.stat().st_mtime_ns
    check(1)
    gallery = make_gallery(tmp_path / "g", ["s5", "s6", "s16"], photos=2)
    assert "s5 was removed" in run("enroll", gallery, "-m", model, "--dry-run").stdout
    assert (model.read_bytes(), model.stat().st_mtime_ns) == before
    run("rename", "s10", "Bob", "-m", model)
    run("rename", "Bob", "s10", "-m", model)
    check(3)
    assert run("identify", probes[0], "-m", model, "--method=lrc", "--closed-set").stderr == ""
    run("enroll", gallery, "-m", model)
    assert set(core.people(model)) == {*PEOPLE, "s16"}


def test_format_1_answers_alike_before_and_after_a_change_of_alignment(with_weights, tmp_path):
    model = shutil.copy(ROOT / "tests/formats/1-crops-weights.facerec", tmp_path / "m")
    with closing(sqlite3.connect(model)) as database, database:  # as if it had judged otherwise
        settings = unpack(database.execute("SELECT arrays FROM settings").fetchone()[0], "settings")
        settings |= nest(frame=Alignment().to_arrays())
        database.execute("UPDATE settings SET arrays = ?", [pack(settings, "settings")])
    before = list(core.identify(GALLERY / "s6/5.png", model))
    core.rename(model, "s10", "s10a")
    assert list(core.identify(GALLERY / "s6/5.png", model)) == before


def test_a_former_name_of_format_1_does_not_go_to_a_stranger(full, tmp_path):
    model = shutil.copy(ROOT / "tests/formats/1-crops-weights.facerec", tmp_path / "m")
    full("enroll", make_gallery(tmp_path / "g", {"s6": "s16"}), "-m", model)
    assert core.people(model) == PEOPLE | {"s6": 3}


def test_kills_during_a_migration_lose_nothing(plain, tmp_path):
    model, journal, rng = tmp_path / "m", tmp_path / "m-journal", random.Random(0)
    gallery = make_gallery(tmp_path / "g", ["s16"], photos=2)

    def contents():
        people = core.people(model)  # which first undoes a write that was cut short
        with closing(sqlite3.connect(model)) as database:
            return people, list(database.iterdump())

    def enroll():
        shutil.copy(ROOT / "tests/formats/1-crops.facerec", model)
        return plain.start("enroll", gallery, "-m", model)

    shutil.copy(ROOT / "tests/formats/1-crops.facerec", model)
    old = contents()
    with enroll() as process:
        while not journal.exists():
            assert process.poll() is None
        start = time.monotonic()
        assert process.wait() == 0
    duration, new, inside_the_write = time.monotonic() - start, contents(), 0
    assert (old[0], new[0]) == (PEOPLE, PEOPLE | {"s16": 2})
    for _ in range(int(os.environ.get("FACEREC_TEST_KILLS", 4))):
        with enroll() as process:
            while not journal.exists() and process.poll() is None:
                pass
            time.sleep(rng.random() ** 2 * duration)
            process.kill()
        inside_the_write += journal.exists()
        assert contents() in (old, new)
        journal.unlink(missing_ok=True)  # an empty one, which SQLite ignores
    print(f"{inside_the_write} kills fell inside the write")
    assert inside_the_write


@pytest.mark.parametrize("kind", ["crops", "crops-weights", "photos", "photos-weights"])
def test_format_2_is_searched_as_it_is_and_migrated_whole(request, tmp_path, monkeypatch, kind):
    monkeypatch.setattr("facerec_cli.core.vision.weights.loaded", {})
    if "weights" in kind:
        request.getfixturevalue("with_weights")
    model = Path(shutil.copy(ROOT / f"tests/formats/2-{kind}.facerec", tmp_path / "m"))
    lay_out(tmp_path, kind.removesuffix("-weights"))
    couples = kind == "photos-weights"  # without a network, they were skipped
    people = {"Ada": 2, "Cy": 2, "s10": 3 + couples, "s11": 2, "s12": 2 + couples}

    def labelled(photo):
        records = core.identify(tmp_path / photo, model)
        return [(r.person, r.source) for r in records if r.source != "model"]

    def check(expected_format):
        assert (core.people(model), core.info(model)["format"]) == (people, expected_format)
        assert labelled("gallery/s6/1.png") == [("Ada", "user")]
        assert labelled("forced.png") == [("s10", "user")]
        assert labelled("pointed.png") == [("Cy", "user")]
        assert labelled("tagged.png") == [("Cy", "tag")]
        assert labelled("gallery/s5/1.png") == []
        with core.Search(model) as search:
            assert sum(face.forced for face in search.enrolled_faces("s10").values()) == 1
            return [list(search.identify(STRANGERS / "s40/1.png")), core.info(model)["methods"][:1]]

    before = model.read_bytes(), model.stat().st_mtime_ns
    answers = check(2)
    assert (model.read_bytes(), model.stat().st_mtime_ns) == before
    core.enroll([], model)
    assert check(3) == answers

    summary = core.enroll(tmp_path / "gallery", model)
    assert (summary.kept_out, core.people(model)) == (["s5"], people)
    exiftool("-Rating=5", tmp_path / "gallery/s6/1.png")
    assert labelled("gallery/s6/1.png") == [("Ada", "user")]


def test_format_2_keeps_a_users_network(full, tmp_path):
    model = shutil.copy(ROOT / "tests/formats/2-photos-network.facerec", tmp_path / "m")
    people = core.people(model)
    network = networks.projection(tmp_path / "moved.onnx", [1, 3, 112, 96])
    full("enroll", "-m", model, "--network", network)
    (info,) = full.records("info", "-m", model)
    assert (info["format"], info["input"], core.people(model)) == (3, "bgr,0..1", people)


def test_enroll_without_a_gallery_migrates(plain, tmp_path):
    model = shutil.copy(ROOT / "tests/formats/2-crops.facerec", tmp_path / "m")
    assert "5 people, 11 photos" in plain("enroll", "-m", model).stdout
    assert plain("identify", GALLERY / "s6/5.png", "-m", model).stderr == ""
