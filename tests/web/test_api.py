"""`facerec serve`, as a real process on loopback, with CompreFace's real SDK as its client."""

import base64
import json
import os
import random
import shutil
import signal
import socket
import sys
import types
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import requests

from facerec_cli import core
from tests.helpers import PROBES, STRANGERS, Command, scene
from tests.media import encoded

# The SDK pins an old requests-toolbelt, which imports a module that urllib3 no longer has. Only
# Google App Engine used it.
sys.modules.setdefault("urllib3.contrib.appengine", types.ModuleType("appengine"))
from compreface import CompreFace  # noqa: E402

KEY, V1 = "a-key-for-tests", "/api/v1/recognition"
SIZE = (640, 360)
BLANK = encoded(scene(SIZE))


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


class Server:
    def __init__(self, process, model):
        self.process, self.model = process, model
        self.url = process.stdout.readline().decode().strip()
        assert self.url.startswith("http://127.0.0.1:"), process.stderr.read()

    def __call__(self, method, path, key=KEY, headers=None, **options):
        headers = {"x-api-key": key, **(headers or {})}
        return requests.request(method, self.url + path, headers=headers, timeout=120, **options)

    def names(self, photo):
        response = self("POST", "/api/identify", data=photo.read_bytes())
        assert response.status_code == 200, response.text
        return [record["person"] for record in response.json()]

    def sdk(self, **options):
        domain, _, port = self.url.rpartition(":")
        return CompreFace(domain, port, options).init_face_recognition(KEY)


@contextmanager
def serving(command, model, key=KEY):
    command = Command(**command.environment, FACEREC_API_KEY=key)
    with command.start("serve", "-m", model, "--port=0") as process:
        try:
            yield Server(process, model)
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(30) == (1 if os.name == "nt" else 143)
        assert b"Traceback" not in (errors := process.stderr.read()), errors.decode()


@pytest.fixture(scope="module")
def server(full, photo_model, tmp_path_factory):
    model = tmp_path_factory.mktemp("served") / "model"
    shutil.copy(photo_model, model)
    with serving(full, model) as running:
        yield running


def test_identify_gives_the_records_of_the_command(server, full, subject):
    name, photo = subject
    expected = [
        r | {"image": "<upload>"} for r in full.records("identify", photo, "-m", server.model)
    ]
    assert expected[0]["person"] == name
    for body in ({"data": photo.read_bytes()}, {"files": {"file": photo.read_bytes()}}):
        assert server("POST", "/api/identify", **body).json() == expected
    assert server("POST", "/api/identify", data=BLANK).json()[0]["status"] == "no_face"
    assert server("GET", "/api/health").json()["people"] == 6


@pytest.mark.parametrize("key", [None, "", "wrong", KEY + "x"])
def test_nothing_is_answered_without_the_key(server, key):
    for method, path in (("GET", "/api/health"), ("POST", "/api/identify"), ("GET", "/")):
        assert server(method, path, key).status_code == 401
    refused = server("DELETE", f"{V1}/subjects", key)
    assert (refused.status_code, refused.json()["code"]) == (
        (400, 20) if key is None else (404, 10)
    )
    assert len(core.people(server.model)) == 6


def test_recognition_through_the_sdk(server, albums, subject):
    (name, photo), stranger = subject, list(albums.values())[-1][0]
    options = {"det_prob_threshold": 0.8, "prediction_count": 5, "face_plugins": "age,landmarks"}
    sdk = server.sdk(**options)
    (result, *_) = sdk.recognize(str(photo))["result"]
    (match,) = result["subjects"]
    assert match["subject"] == name and 0.9 <= match["similarity"] <= 1
    box, (x, y) = result["box"], result["landmarks"][2]
    assert box["x_min"] < x < box["x_max"] and box["y_min"] < y < box["y_max"]
    assert sdk.recognize(stranger.read_bytes())["result"][0]["subjects"] == []
    assert sdk.recognize(BLANK)["code"] == 28

    both = encoded(scene(SIZE, (stranger, 0, 0, 360), (photo, 380, 50, 220)))
    assert [bool(face["subjects"]) for face in sdk.recognize(both)["result"]][:2] == [False, True]
    assert [face["subjects"] for face in sdk.recognize(both, {"limit": 1})["result"]] == [[]]
    assert sdk.get_face_collection().add(both, "Ada")["code"] == 31
    as_json = server("POST", f"{V1}/recognize", json={"file": base64.b64encode(both).decode()})
    assert as_json.json()["result"][1]["subjects"][0]["subject"] == name


def test_a_gallery_is_built_and_emptied_through_the_sdk(full, tmp_path):
    def photo(path):
        return encoded(scene(SIZE, (path, 200, 60, 150)))

    def name_of(path):
        (result,) = sdk.recognize(photo(path))["result"]
        return result["subjects"] and result["subjects"][0]["subject"]

    ada, bob = PROBES / "s6", PROBES / "s5"
    with serving(full, model := tmp_path / "new") as server:
        sdk = server.sdk()
        faces, subjects = sdk.get_face_collection(), sdk.get_subjects()
        assert not name_of(ada / "10.png") and faces.list()["faces"] == []
        assert subjects.add("Ada") == {"subject": "Ada"} and subjects.add("ada")["code"] == 43
        assert faces.add(BLANK, "Ada")["code"] == 28 and not model.exists()

        first, second = (faces.add(photo(ada / f"{n}.png"), "ada") for n in (8, 9))
        third = faces.add(photo(bob / "8.png"), "José/2")
        assert uuid.UUID(first["image_id"]) and first["subject"] == "Ada"
        assert faces.list()["faces"] == [first, second, third]
        page = server("GET", f"{V1}/faces?subject=Ada&size=1&page=1").json()
        assert (page["faces"], page["total_pages"], page["total_elements"]) == ([second], 2, 2)
        assert (name_of(ada / "10.png"), name_of(bob / "9.png")) == ("Ada", "José/2")
        assert not name_of(STRANGERS / "s40/1.png")

        assert subjects.update("José/2", "Bob") == {"updated": True}
        assert subjects.list() == {"subjects": ["Ada", "Bob"]}
        assert faces.delete(third["image_id"]) == third | {"subject": "Bob"}
        assert faces.delete(third["image_id"])["code"] == 44 and not name_of(bob / "9.png")
        assert subjects.delete("Bob")["code"] == subjects.update("Bob", "Cy")["code"] == 42

        # Double Take retrains somebody by deleting all of their faces and adding them again.
        assert [faces.delete_all("Ada")["deleted"] for _ in range(2)] == [2, 0]
        assert not name_of(ada / "10.png")
        faces.add(photo(ada / "8.png"), "Ada")
        faces.add(photo(ada / "9.png"), "Double")
        subjects.update("Double", "Ada")
        assert core.people(model) == {"Ada": 2} and name_of(ada / "10.png") == "Ada"
        assert subjects.delete_all() == {"deleted": 1} and core.people(model) == {}


def test_the_server_follows_its_model_while_it_answers(plain, plain_model, tmp_path):
    model, face = shutil.copy(plain_model, tmp_path), PROBES / "s6/8.png"
    with serving(plain, model) as server, ThreadPoolExecutor(8) as clients:
        answers = clients.map(server.names, [face] * 40)
        core.rename(model, "s6", "Ada")
        assert {name for (name,) in answers} <= {"s6", "Ada"} and server.names(face) == ["Ada"]
        if os.name == "nt":  # An open model cannot be deleted there.
            return
        os.remove(model)
        assert server("GET", "/api/health").status_code == 503
        assert server("POST", "/api/identify", data=face.read_bytes()).status_code == 503
        shutil.copy(plain_model, tmp_path)
        assert server.names(face) == ["s6"]


def test_a_key_is_made_if_none_is_given(plain, plain_model):
    with serving(plain, plain_model, key="") as server:
        key = server.process.stdout.readline().decode().split()[-1]
        assert [server("GET", "/api/health", k).status_code for k in (key, "")] == [200, 401]


def test_a_bad_model_or_a_port_in_use_is_refused(plain, plain_model, tmp_path):
    for model in (PROBES / "s6/8.png", tmp_path, tmp_path / "no/folder", ""):
        plain.refuses("serve", "-m", model, "--port=0")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        line = plain.refuses("serve", "-m", plain_model, "--port", taken.getsockname()[1])
    assert "in use" in line and "--port" in line


def test_no_address_or_path_in_a_request_is_opened(server, subject):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.jpg"
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n"
        for text in (url, playlist, str(subject[1])):
            for path in ("/api/identify", f"{V1}/recognize"):
                for body in ({"data": text}, {"files": {"file": text}}, {"json": {"file": text}}):
                    assert server("POST", path, **body).status_code == 400
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_malformed_requests_never_give_500_or_change_the_model(server, subject):
    rng, (name, photo) = random.Random(0), subject
    jpeg, before = photo.read_bytes(), server.model.read_bytes()
    animation = encoded(
        scene((8, 8)), "GIF", save_all=True, append_images=[scene((8, 8)).point(int.bit_count)]
    )
    images = [b"", b"\xff\xd8\xff", jpeg[:200], jpeg[:3000], rng.randbytes(999), animation]
    bad_names = ["", " ", "\0", "a\nb", "x" * 5000]
    numbers = ["-1", "nan", "1e999", "9" * 5000, "x", "1.5", "\0"]
    values = [*bad_names, "\ud800", None, 7, [], {}, [[name]], True]
    texts = [b"", b"{", b"\xff\xfe", b"[" * 100_000, b"null", b"[7]", b"9" * 5000]

    def broken_body():
        form = {"Content-Type": "multipart/form-data" + rng.choice(["", "; boundary=x"])}
        as_json = {"Content-Type": "application/json"}
        field = json.dumps({rng.choice(["subject", "file"]): rng.choice(values)})
        return rng.choice(
            [
                {"data": rng.choice(images)},
                {"files": {"file": rng.choice(images)}},
                {"files": {"other": jpeg}},
                {"data": b"--x\r\n" + rng.randbytes(50), "headers": form},
                {"data": rng.choice(texts), "headers": as_json},
                {"data": field, "headers": as_json},
            ]
        )

    def broken_request():
        good_image = {"files": {"file": jpeg}}
        number = {rng.choice(["limit", "det_prob_threshold"]): rng.choice(numbers)}
        bad_subject = {"params": {"subject": rng.choice([*bad_names, None])}}
        missing = rng.choice(["", "nobody", "%00", "%ff", "a/b", "x" * 999, "/"])
        return rng.choice(
            [
                ("POST", "/api/identify", broken_body()),
                ("POST", f"{V1}/recognize", broken_body()),
                ("POST", f"{V1}/recognize", good_image | {"params": number}),
                ("POST", f"{V1}/faces?subject=Ada", broken_body()),
                ("POST", f"{V1}/faces", good_image | bad_subject),
                ("POST", f"{V1}/faces/delete", broken_body()),
                ("POST", f"{V1}/subjects", broken_body()),
                ("PUT", f"{V1}/subjects/{name}", broken_body()),
                ("GET", f"{V1}/faces", {"params": {"size": rng.choice(numbers)}}),
                ("DELETE", f"{V1}/faces", bad_subject),
                ("DELETE", f"{V1}/{rng.choice(['faces', 'subjects'])}/{missing}", {}),
                ("PATCH", f"{V1}/subjects", broken_body()),
            ]
        )

    for _ in range(500):
        method, path, options = broken_request()
        response = server(method, path, **options)
        assert 400 <= response.status_code < 500, (method, path, response.text)
        assert response.json().keys() in ({"error"}, {"message", "code"})
    assert server.model.read_bytes() == before and server.names(photo)[0] == name
