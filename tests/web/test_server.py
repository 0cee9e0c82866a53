"""The web layer, under a small application of its own on loopback."""

import http.client
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from facerec_cli.core.errors import FacerecError
from facerec_cli.web import server

APPLICATION = """
import os
import sys
from facerec_cli.cli import process
from facerec_cli.core import errors
from facerec_cli.web import server

server.MAX_REQUESTS = 2
app = server.create_app("test")

@app.post("/raise/<kind>")
def fail(kind):
    raise getattr(errors, kind)("the cause")

@app.post("/wait")
def wait():
    sys.stdout.write("waiting\\n")
    return os.read(0, 5)

process.handle_stop_signals()
listener = server.listen("127.0.0.1", 0)
print(server.url_of(listener))
try:
    server.serve(app, listener)
except KeyboardInterrupt:
    print("stopped")
"""


@pytest.fixture
def running():
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-uc", APPLICATION], text=True, **pipes) as process:
        yield process, process.stdout.readline().strip()
        process.kill()


def post(url):
    with requests.Session() as session:
        session.trust_env = False
        return session.post(url, timeout=60)


def test_errors_become_statuses_and_a_large_body_is_refused_unread(running):
    _, url = running
    for kind, status in {"NotFoundError": 404, "BusyError": 503, "UnreadableError": 400}.items():
        response = post(f"{url}/raise/{kind}")
        assert (response.status_code, response.json()) == (status, {"error": "the cause"})
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
    connection.request("POST", "/wait", headers={"Content-Length": server.MAX_BODY_BYTES + 1})
    assert connection.getresponse().status == 413


@pytest.mark.skipif(os.name == "nt", reason="SIGTERM cannot be caught there")
def test_a_full_server_refuses_and_a_stop_finishes_what_was_accepted(running):
    process, url = running
    with ThreadPoolExecutor(2) as clients:
        accepted = [clients.submit(post, f"{url}/wait") for _ in range(2)]
        assert [process.stdout.readline() for _ in accepted] == ["waiting\n"] * 2
        refused = post(f"{url}/wait")
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        process.send_signal(signal.SIGTERM)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.3)
        assert process.communicate("done\ndone\n")[0] == "stopped\n"
        assert [each.result().text for each in accepted] == ["done\n"] * 2


def test_a_port_in_use_is_named():
    with server.listen("127.0.0.1", 0) as first, pytest.raises(FacerecError, match="is in use"):
        server.listen(*first.getsockname())


@pytest.mark.parametrize("given", [None, "", "ke", "keys", "kéy", "\udcff"])
def test_only_the_key_matches(given):
    assert server.key_matches("key", "key") and not server.key_matches(given, "key")
