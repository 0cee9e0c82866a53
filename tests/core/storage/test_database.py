import itertools
import os
import pickle
import random
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facerec_cli import core
from facerec_cli.core.storage import database
from facerec_cli.core.storage.model import ModelStore
from facerec_cli.core.vision import extractor as extraction
from tests.helpers import GALLERY, PROBES, make_gallery

KILLS = int(os.environ.get("FACEREC_TEST_KILLS", 12))


@pytest.fixture(scope="module")
def small(plain, tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    plain("enroll", make_gallery(folder / "g", photos=2), "-m", folder / "m", "--method", "lrc")
    return folder / "m"


def answers(model):
    probes = [PROBES / name / "8.png" for name in ("s5", "s6", "s16")]
    return [list(core.identify(probes, model, method, top=9)) for method in ("auto", "lrc", "pca")]


@pytest.fixture(scope="module")
def right_answers(small):
    return answers(small)


def execute(path, sql):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(sql)


SPOILERS = {
    "a photo": (lambda path: shutil.copy(PROBES / "s5/8.png", path), "not a facerec model"),
    "a pickle": (lambda path: path.write_bytes(pickle.dumps({})), "not a facerec model"),
    "a database": (lambda path: execute(path, "PRAGMA application_id = 7"), "not a facerec model"),
    "cut in half": (lambda path: os.truncate(path, path.stat().st_size // 2), "damaged"),
    "cut by a byte": (lambda path: os.truncate(path, path.stat().st_size - 1), "cut off"),
    "newer": (lambda path: execute(path, "PRAGMA user_version = 4"), "upgrade facerec"),
    "names swapped": (lambda path: execute(path, "UPDATE people SET id = -id"), "damaged"),
}


@pytest.mark.parametrize("kind", SPOILERS)
def test_a_bad_model_is_refused_and_left_alone(plain, small, tmp_path, kind):
    spoil, cause = SPOILERS[kind]
    model = Path(shutil.copy(small, tmp_path))
    spoil(model)
    before = model.read_bytes()
    for command in (("identify", PROBES), ("enroll", GALLERY), ("remove", "s5")):
        assert cause in plain.refuses(*command, "-m", model)
    assert model.read_bytes() == before and os.listdir(tmp_path) == ["m"]


def test_a_missing_model(plain, tmp_path):
    assert "facerec enroll" in plain.refuses("identify", PROBES, "-m", tmp_path / "m")
    assert "cannot write" in plain.refuses("enroll", GALLERY, "-m", tmp_path / "absent/m")
    assert os.listdir(tmp_path) == []


def test_a_model_must_be_named_as_a_file(plain, tmp_path):
    assert "no file name" in plain.refuses("enroll", GALLERY, "-m", "", cwd=tmp_path)
    assert "a folder" in plain.refuses("enroll", GALLERY, "-m", "models/", cwd=tmp_path)
    assert "a folder" in plain.refuses("people", "-m", tmp_path)
    assert os.listdir(tmp_path) == []


def test_the_write_lock_outlasts_other_calls_in_the_process(small, tmp_path):
    model = shutil.copy(small, tmp_path)
    write = f"import sqlite3; sqlite3.connect({model!r}, timeout=0).execute('BEGIN IMMEDIATE')"
    with closing(ModelStore(model)) as store, store.writing():
        assert core.people(model) and not list(core.identify(tmp_path, model))
        assert b"locked" in subprocess.run([sys.executable, "-c", write], stderr=-1).stderr


def test_the_host_of_a_windows_share_goes_into_the_path(small):
    assert database.uri(PureWindowsPath(r"\\nas\home\a b")) == "file:////nas/home/a%20b"
    assert database.uri(PureWindowsPath(r"C:\m")) == "file:///C:/m"
    with closing(sqlite3.connect(f"file:///{small}?mode=ro", uri=True)) as connection:
        assert connection.execute("SELECT count(*) FROM people").fetchone() == (4,)


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("IOERR_LOCK", "nobrl"),
        ("PROTOCOL", "nobrl"),
        ("BUSY", "try again"),
        ("IOERR_READ", "check its disk"),
        ("NOMEM", "SQLite 3"),
        ("ERROR", "SQLite 3"),
    ],
)
def test_a_healthy_model_is_never_called_damaged(small, monkeypatch, name, remedy):
    class Failing(sqlite3.Connection):
        def execute(self, *arguments):
            error = sqlite3.OperationalError("the cause")
            error.sqlite_errorname = f"SQLITE_{name}"
            raise error

    monkeypatch.setattr(sqlite3, "connect", lambda *_, **__: Failing(":memory:"))
    with pytest.raises(core.FacerecError, match=f"the cause; .*{remedy}") as raised:
        core.people(small)
    assert "damaged" not in str(raised.value)


def test_a_model_works_alone_in_a_read_only_folder(plain, tmp_path):
    model = tmp_path / "a?b#c/m"
    model.parent.mkdir()
    plain("enroll", make_gallery(tmp_path / "g", photos=7), "-m", model)
    shutil.rmtree(tmp_path / "g")
    model.chmod(0o400)
    model.parent.chmod(0o500)
    before = model.stat().st_mtime_ns, model.parent.stat().st_mtime_ns
    assert plain.names(model, PROBES / "s6/8.png") == ["s6"]
    assert (model.stat().st_mtime_ns, model.parent.stat().st_mtime_ns) == before


@settings(max_examples=150)
@given(st.randoms(), st.sampled_from([1, 4, 64, 4096]), st.booleans())
def test_any_damage_gives_an_error_or_the_right_answers(
    small, right_answers, rng, length, in_the_tables
):
    content = bytearray(small.read_bytes())
    # Most bytes are in arrays, so half the blows aim at what the first pages hold.
    used = [n for n in range(14 * 4096) if content[n]]
    start = rng.choice(used) if in_the_tables else rng.randrange(len(content))
    content[start : start + length] = rng.randbytes(length)
    small.with_name("damaged").write_bytes(content)
    try:
        found = answers(small.with_name("damaged"))
    except core.FacerecError as error:
        assert "damaged" in str(error)
    else:
        assert found == right_answers


def test_kills_lose_nothing(plain, small, right_answers, tmp_path):
    rng, more = random.Random(0), make_gallery(tmp_path / "more", ["s12", "s16"], photos=2)
    model, journal = tmp_path / "m", tmp_path / "m-journal"
    commands = [("enroll", more), ("remove", "s5"), ("rename", "s5", "s6", "--merge")]
    outcomes = {}
    for command in commands:
        start = time.monotonic()
        plain(*command, "-m", shutil.copy(small, model))
        outcomes[command] = time.monotonic() - start, answers(model)

    inside_the_write = 0
    for number in range(KILLS):
        duration, new = outcomes[command := commands[number % 3]]
        with plain.start(*command, "-m", shutil.copy(small, model)) as process:
            if number % 4:
                while not journal.exists() and process.poll() is None:
                    pass
            time.sleep(rng.random() ** 2 * (0.03 if number % 4 else duration))
            process.kill()
        inside_the_write += journal.exists()
        assert answers(model) in (right_answers, new)
        journal.unlink(missing_ok=True)  # an empty one, which SQLite ignores
    print(f"{inside_the_write} of {KILLS} kills fell inside the write")
    assert inside_the_write


@pytest.mark.parametrize("room", [1_000, 50_000])
def test_a_full_disk_loses_nothing(plain, small, tmp_path, tmp_path_factory, room):
    resource = pytest.importorskip("resource")  # Windows has none
    model = shutil.copy(small, tmp_path)

    def fill():
        resource.setrlimit(
            resource.RLIMIT_FSIZE, (room + (room > 1000) * small.stat().st_size,) * 2
        )

    more = make_gallery(tmp_path_factory.mktemp("more"), ["s12", "s16", "s18"], photos=4)
    assert "changed" in plain.refuses("enroll", more, "-m", model, preexec_fn=fill)
    assert answers(model) == answers(small) and os.listdir(tmp_path) == ["m"]


def test_an_interrupted_enrolment_resumes(small, tmp_path, monkeypatch):
    model, staging = shutil.copy(small, tmp_path), tmp_path / "m.staging"

    def interrupt(results, title, total):
        yield from itertools.islice(results, 30)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        core.enroll(GALLERY, model, workers=core.Workers(1, interrupt))
    assert answers(model) == answers(small) and staging.stat().st_mode & 0o777 == 0o700

    time.sleep(0.2)  # for the few photos that a worker had begun
    detected, detect = [], extraction.detect
    monkeypatch.setattr(extraction, "detect", lambda *a: detected.append(1) or detect(*a))
    core.enroll(GALLERY, model)
    assert len(detected) == 70 - 30 and not staging.exists()
    assert sum(core.people(model).values()) == 70


@pytest.mark.parametrize("moment", ["m.staging/index", "m.staging/*/model-journal"])
def test_a_terminated_enrolment_leaves_nothing_and_showed_nothing(plain, tmp_path, moment):
    gallery = GALLERY if "index" in moment else PROBES
    with plain.start("enroll", gallery, "-m", tmp_path / "m", "-j", 1, umask=0) as process:
        while not ((tmp_path / "m.staging/index").exists() and list(tmp_path.glob(moment))):
            assert process.poll() is None
        process.send_signal(signal.SIGSTOP)
        modes = {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")}
        process.terminate()
        process.send_signal(signal.SIGCONT)
        assert process.wait() == 143
    assert modes == {0o600, 0o700} and os.listdir(tmp_path) == []


def test_no_statement_needs_a_recent_sqlite():
    recent = re.compile(
        r"RETURNING|\biif\(|ON CONFLICT|OVER \(|FILTER \(|(RENAME|DROP) COLUMN|STRICT"
    )
    sources = Path(database.__file__).parent.parent.rglob("*.py")
    assert [path.name for path in sources if recent.search(path.read_text())] == []


@pytest.mark.parametrize("exists", [True, False])
def test_enrolments_at_once_all_land(plain, small, tmp_path, exists):
    model = shutil.copy(small, tmp_path) if exists else tmp_path / "m"
    names = ["s12", "s16", "s18"]
    processes = [plain.start("enroll", GALLERY / n, "--person", n, "-m", model) for n in names]
    while exists and any(process.poll() is None for process in processes):
        assert next(core.identify([GALLERY / "s5/1.png"], model, closed_set=True)).person == "s5"
    assert [(p.communicate()[1], p.returncode)[1] for p in processes] == [0, 0, 0]
    assert core.people(model).keys() >= set(names)
