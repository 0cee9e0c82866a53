import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from facerec_cli.core.vision import weights
from tests.helpers import PROBES, Command, make_gallery


class Mirror(SimpleHTTPRequestHandler):
    def copyfile(self, source, output):
        self.server.asked.append(self.path)
        content = source.read()
        if self.server.fault == "hangs":
            self.server.released.wait(30)
        else:
            output.write(
                {"breaks off": content[:1000], "wrong": content[::-1]}.get(
                    self.server.fault, content
                )
            )

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mirror(shared, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Mirror, directory=shared / "weights"))
    server.fault, server.asked, server.released = None, [], threading.Event()
    server.command = Command(
        FACEREC_OFFLINE="0",
        FACEREC_WEIGHTS_URL=f"http://127.0.0.1:{server.server_port}",
        XDG_CACHE_HOME=str(tmp_path / "cache"),
        NO_PROXY="127.0.0.1",
    )
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.released.set()
    server.shutdown()


@pytest.mark.parametrize("fault", ["breaks off", "wrong"])
def test_a_failed_download_caches_nothing_and_the_next_upgrades(mirror, tmp_path, fault):
    run, model = mirror.command, tmp_path / "m"
    enroll = ("enroll", make_gallery(tmp_path / "g", photos=1), "-m", model)
    mirror.fault = fault
    (line,) = run(*enroll).stderr.splitlines()
    assert "without the network weights" in line and "failed" in line
    assert not list((tmp_path / "cache").rglob("*.*"))
    assert run.records("info", "-m", model)[0]["weights"] is False

    mirror.fault, mirror.asked = None, []
    assert "upgraded" in run(*enroll).stdout
    assert run.names(model, PROBES / "s6/8.png") == ["s6"]
    assert len(mirror.asked) == 2


def test_a_download_that_hangs_gives_up(mirror, monkeypatch):
    mirror.fault = "hangs"
    for name, value in mirror.command.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(weights, "TIMEOUT_SECONDS", 0.2)
    assert "failed" in weights.why_missing()


def test_offline_asks_for_nothing(mirror, tmp_path):
    gallery = make_gallery(tmp_path / "g", photos=1)
    mirror.command("enroll", gallery, "-m", tmp_path / "m", env={"FACEREC_OFFLINE": "1"})
    assert mirror.asked == []


def test_a_model_is_never_downgraded(plain, crop_model, tmp_path):
    model = shutil.copy(crop_model, tmp_path)
    assert "FACEREC_WEIGHTS" in plain.refuses("enroll", PROBES, "-m", model)
    assert "FACEREC_WEIGHTS" in plain.refuses("identify", PROBES, "-m", model)
    assert crop_model.read_bytes() == (tmp_path / "model").read_bytes()


def test_an_upgrade_covers_photos_that_are_gone(plain, full, tmp_path):
    plain("enroll", make_gallery(tmp_path / "old", ["s5", "s6"]), "-m", tmp_path / "m")
    shutil.rmtree(tmp_path / "old")
    full("enroll", make_gallery(tmp_path / "new", ["s10"]), "-m", tmp_path / "m")
    assert full.names(tmp_path / "m", PROBES / "s6", "--method", "sface") == ["s6"] * 3


def test_a_named_folder_with_the_wrong_bytes(tmp_path):
    (tmp_path / weights.YUNET.file).write_bytes(b"other")
    run = Command(FACEREC_WEIGHTS=str(tmp_path))
    assert "SHA-256" in run.refuses("enroll", PROBES, "-m", tmp_path / "m")
