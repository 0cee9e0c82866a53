"""The recipes for a door camera work with a real MQTT broker and with systemd's checker."""

import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from PIL import Image

from tests.cli.test_docs import examples
from tests.helpers import FACEREC, PROBES, STRANGERS, need
from tests.media import H264, ffmpeg

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the recipes are for Linux")
PATH = os.pathsep.join([str(Path(FACEREC).parent), os.environ["PATH"], "/usr/sbin"])


def test_visitors_reach_the_broker_across_a_reconnection(plain, plain_model, tmp_path):
    for program in ("mosquitto", "mosquitto_sub", "jq"):
        need(shutil.which(program, path=PATH), program)
    for name, face in (("first", PROBES / "s6/8.png"), ("second", STRANGERS / "s40/1.png")):
        raw = "-f rawvideo -pix_fmt gray -s 92x112 -r 10 -i -"
        ffmpeg(f"{raw} {H264} -f mpegts {name}", tmp_path, Image.open(face).tobytes() * 20)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    (tmp_path / "broker.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")

    with ExitStack() as stack, socket.create_server(("127.0.0.1", 0)) as camera:
        camera.settimeout(60)
        env = plain.env(PATH=PATH, FACEREC_MODEL=str(plain_model), BROKER="127.0.0.1")
        env |= {"BROKER_PORT": port, "CAMERA": f"tcp://127.0.0.1:{camera.getsockname()[1]}"}

        def start(*command, **pipes):
            options = {"cwd": tmp_path, "env": env, "text": True, "process_group": 0}
            process = stack.enter_context(subprocess.Popen(command, **options, **pipes))
            stack.callback(
                lambda: process.poll() is None and os.killpg(process.pid, signal.SIGTERM)
            )
            return process

        log = start("mosquitto", "-v", "-c", "broker.conf", stderr=subprocess.PIPE).stderr
        assert any("running" in line for line in log)
        subscribe = f"mosquitto_sub -h 127.0.0.1 -p {port} -t facerec/door -C 2 -W 120"
        subscriber = start(*subscribe.split(), stdout=subprocess.PIPE)
        assert any("SUBACK" in line for line in log)
        start("bash", "-c", examples("recipes.md", "sh")["Reconnect, and publish to MQTT"])
        for name in ("first", "second"):
            with camera.accept()[0] as connection:
                connection.sendall((tmp_path / name).read_bytes())
        events = list(map(json.loads, subscriber.communicate()[0].splitlines()))

    assert [(e["event_type"], e["person"]) for e in events] == [("match", "s6"), ("unknown", None)]
    assert len({(tmp_path / event["snapshot"]).read_bytes() for event in events}) == 2


def test_the_systemd_unit_is_valid(tmp_path):
    need(shutil.which("systemd-analyze"), "systemd")
    unit = examples("recipes.md", "ini")["Run as a service"]
    (path := tmp_path / "facerec.service").write_text(
        unit.replace("/opt/facerec/bin/facerec", FACEREC)
    )
    done = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
    assert done.returncode == 0 and "facerec.service" not in done.stderr, done.stderr
