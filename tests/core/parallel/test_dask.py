"""The commands run on a real Dask scheduler and two workers, on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import distributed
import pytest

from facerec_cli import core
from tests import networks
from tests.helpers import GALLERY, PROBES, SAMPLE, STRANGERS, make_gallery


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture
def cluster(tmp_path):
    """Start a cluster in another folder, with no weights. Yield its address and processes."""
    address, dask = free_address(), Path(sys.executable).with_name("dask")
    local = ("--no-dashboard", "--dashboard-address=127.0.0.1:0")
    worker = ("worker", address, "--host=127.0.0.1", "--nthreads=1", "--no-nanny", *local)
    with ExitStack() as stack:
        processes = []
        for arguments in (("scheduler", "--host", address, *local), worker, worker):
            process = subprocess.Popen([dask, *arguments], cwd=tmp_path, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            processes.append(process)
        with distributed.Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, processes


def test_a_cluster_answers_as_this_machine_does(full, crop_model, cluster, tmp_path):
    address, (_, worker, _) = cluster
    remote, gallery = ("--scheduler", address), make_gallery(tmp_path / "g", photos=2)

    search = ("identify", "probes/s5", "absent.jpg", "--top=3", "-m")
    full("enroll", "../g", "-m", tmp_path / "far", *remote, cwd=gallery)
    full("enroll", gallery, "-m", tmp_path / "near")
    near = full.records(*search, tmp_path / "near", status=1, cwd=SAMPLE)
    assert full.records(*search, tmp_path / "far", *remote, status=1, cwd=SAMPLE) == near
    indexed = (*search, tmp_path / "far", "--index", tmp_path / "index")
    assert full.records(*indexed, *remote, status=1, cwd=SAMPLE) == near
    assert "3 files" in full("index", tmp_path / "index").stdout
    assert full.records(*indexed, status=1, cwd=SAMPLE) == near

    evaluate = ("evaluate", gallery, "probes", "--method=auto", "--method=lrc")
    far, near = (full.records(*evaluate, *flags, cwd=SAMPLE) for flags in (remote, ()))
    assert [r | {"ms_per_probe": 0} for r in far] == [r | {"ms_per_probe": 0} for r in near]

    own = ("--network", networks.projection(tmp_path / "g/n.onnx", [1, 3, 112, 96]))
    full("enroll", gallery, "-m", tmp_path / "own", *own, *remote)
    for command in ("embed", *own), ("identify", "--closed-set", "-m", tmp_path / "own"):
        assert full.records(*command, PROBES / "s5", *remote) == full.records(
            *command, PROBES / "s5"
        )

    search = ("identify", PROBES, STRANGERS, "-m", crop_model)
    with full.start(*search, *remote, "--format=jsonl") as process:
        lines = [process.stdout.readline() for _ in range(5)]
        worker.kill()
        lines += process.stdout.readlines()
        assert process.wait() == 0
    assert list(map(json.loads, lines)) == full.records(*search)


def test_a_cluster_follows_the_model_and_keeps_none(plain, plain_model, cluster, tmp_path):
    address, (_, *workers) = cluster
    model = shutil.copy(plain_model, tmp_path)
    search = ("identify", "-m", model, "--scheduler", address)

    def jobs():
        held = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
        kept = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.worker_plugins))
        return [name for names in (kept, *held) for name in names if "facerec" in name]

    with distributed.Client(address) as client:
        for stop, status in ((None, 141), (signal.SIGTERM, 143), (signal.SIGKILL, -9)):
            with plain.start(*search, *[PROBES] * 500) as process:
                process.stdout.readline()
                assert jobs()
                process.send_signal(stop) if stop else process.stdout.close()
                assert (process.wait(), process.stderr.read()) == (status, b"")
            deadline = time.monotonic() + (30 if stop == signal.SIGKILL else 0)
            while jobs():
                assert time.monotonic() < deadline
                time.sleep(0.1)

    with plain.start(*search, "--from-file", "-") as watcher:

        def ask():
            os.write(watcher.stdin.fileno(), f"{PROBES}/s6/8.png\n".encode())
            return watcher.stdout.readline()

        assert b"\ts6\t" in ask()
        core.rename(model, "s6", "Ada")
        assert b"\tAda\t" in ask()
        os.replace(shutil.copy(plain_model, tmp_path / "backup"), model)
        assert b"\ts6\t" in ask()
        for worker in workers:
            worker.kill()
        assert (ask(), watcher.wait(60)) == (b"", 2)
        assert b"last worker" in watcher.stderr.read()


def test_an_unreachable_scheduler(plain, tmp_path):
    arguments = ("enroll", GALLERY, "-m", tmp_path / "m", "--scheduler", free_address())
    assert "cannot reach the scheduler" in plain.refuses(*arguments)
