import os
import shutil
import socket
import ssl
import threading
import time
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from facerec_cli.core.vision import weights
from tests.helpers import PROBES, Command, make_gallery


class Mirror(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.path = os.path.basename(self.path)
        if isinstance(self.server.fault, int):
            self.send_error(self.server.fault)
        else:
            super().do_GET()

    def copyfile(self, source, output):
        content = source.read()
        if self.server.fault == "hangs":
            self.server.released.wait(30)
        elif self.server.fault == "slow":
            output.write(content[:200_000])
            time.sleep(0.7)
            output.write(content[200_000:])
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
    """Serve the weights on loopback. Setting the server's `fault` makes downloads misbehave."""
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


def test_a_search_says_when_its_model_could_use_the_weights(plain, full, plain_model):
    search = ("identify", PROBES / "s6/8.png", "-m", plain_model)
    assert "enroll again" in full(*search).stderr
    assert "enroll again" not in plain(*search).stderr


@pytest.fixture
def online(mirror, monkeypatch):
    """Allow this process to download, point every source at the mirror, and return its address."""
    address = mirror.command.environment["FACEREC_WEIGHTS_URL"]
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name in "FACEREC_OFFLINE", "XDG_CACHE_HOME":
        monkeypatch.setenv(name, mirror.command.environment[name])
    for name in "HF_ENDPOINT", "HF_HUB_OFFLINE":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(weights, "HUGGING_FACE", address)
    monkeypatch.setattr(weights, "MODEL_ZOO", address.replace("127.0.0.1", "localhost"))
    monkeypatch.setattr(weights, "loaded", {})
    return address


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (404, "HTTP 404"),
        (429, "HTTP 429"),
        ("hangs", "no answer"),
        ("breaks off", "the connection broke off"),
        ("wrong", "the file has the wrong SHA-256"),
    ],
)
def test_each_source_is_named_with_its_true_cause(mirror, online, monkeypatch, fault, cause):
    mirror.fault = fault
    if fault == "hangs":
        monkeypatch.setattr(weights, "TIMEOUT_SECONDS", 0.2)
    why = weights.why_missing()
    assert all(f"{host}:{mirror.server_port}: {cause}" in why for host in ("0.0.1", "localhost"))


def test_a_bad_address_or_proxy_is_named_and_no_password(online, monkeypatch):
    monkeypatch.setenv("FACEREC_WEIGHTS_URL", "localhost/weights")
    assert "is not an address" in weights.why_missing()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("FACEREC_WEIGHTS_URL", online.replace("//", "//me:secret@"))
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        why = weights.why_missing()
    assert "the proxy failed: Connection refused" in why and "secret" not in why


def test_a_hub_mirror_with_a_private_authority(mirror, online, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    mirror.socket = context.wrap_socket(mirror.socket, server_side=True)
    monkeypatch.setenv("HF_ENDPOINT", online.replace("http:", "https:") + "/hub/")
    assert "SSL_CERT_FILE" in weights.why_missing()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    assert weights.why_missing() is None
    assert mirror.asked[-1].startswith("/hub/opencv/face_recognition_sface/resolve/main/")


@pytest.mark.parametrize("switch", ["FACEREC_OFFLINE", "HF_HUB_OFFLINE"])
def test_offline_asks_for_nothing(mirror, online, monkeypatch, switch):
    monkeypatch.setenv(switch, "1")
    assert switch in weights.why_missing() and mirror.asked == []


def test_a_slow_download_shows_its_progress(mirror, tmp_path):
    pty = pytest.importorskip("pty", exc_type=ImportError)
    mirror.fault, (screen, terminal) = "slow", pty.openpty()
    gallery = make_gallery(tmp_path / "g", ["s5"], photos=1)
    mirror.command.environment["TERM"] = "xterm"
    run = mirror.command.start("enroll", gallery, "-m", tmp_path / "m", stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(screen, 4096):
            shown += chunk
    assert run.wait() == 0 and b"Downloading 10.7 MB from 127.0.0.1" in shown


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
