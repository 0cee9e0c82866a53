"""Against a real scheduler and two workers, on loopback."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import distributed
import pytest

from tests.helpers import GALLERY, PROBES, SAMPLE, STRANGERS, make_gallery


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture
def cluster(tmp_path):
    """The workers run in another folder, with no weights."""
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

    evaluate = ("evaluate", gallery, "probes", "--method=auto", "--method=lrc")
    far, near = (full.records(*evaluate, *flags, cwd=SAMPLE) for flags in (remote, ()))
    assert [r | {"ms_per_probe": 0} for r in far] == [r | {"ms_per_probe": 0} for r in near]

    search = ("identify", PROBES, STRANGERS, "-m", crop_model)
    with full.start(*search, *remote, "--format=jsonl") as process:
        lines = [process.stdout.readline() for _ in range(5)]
        worker.kill()
        lines += process.stdout.readlines()
        assert process.wait() == 0
    assert list(map(json.loads, lines)) == full.records(*search)


def test_an_unreachable_scheduler(plain, tmp_path):
    arguments = ("enroll", GALLERY, "-m", tmp_path / "m", "--scheduler", free_address())
    assert "cannot reach the scheduler" in plain.refuses(*arguments)
