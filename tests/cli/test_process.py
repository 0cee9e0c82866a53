import os
import signal
import time
from functools import partial

import pytest

from tests.helpers import GALLERY, PROBES

FACE = PROBES / "s6/8.png"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_quietly_and_leaves_nothing(plain, tmp_path, stop):
    sweep = ("--method=all", "--degrade=noise:0.1,0.2,0.3")
    default = partial(signal.signal, stop, signal.SIG_DFL)
    run = plain.start(
        "evaluate", GALLERY, *sweep, "--scores", tmp_path / "s.csv", preexec_fn=default
    )
    while run.poll() is None and not os.listdir(tmp_path):
        time.sleep(0.01)
    time.sleep(0.1)
    run.send_signal(stop)
    assert run.communicate(timeout=60) == (b"", b"")
    assert run.returncode == 128 + stop and not os.listdir(tmp_path)


def test_a_closed_stream_is_named_only_where_it_matters(plain, plain_model):
    def closing(descriptor):
        return {"preexec_fn": partial(os.close, descriptor)}

    identify = ("identify", "-m", plain_model)
    for reader in ["-"], ["--from-file", "-"]:
        assert "standard input is closed" in plain.refuses(*identify, *reader, **closing(0))
    assert "standard output is closed" in plain.refuses(*identify, FACE, **closing(1))
    assert plain.names(plain_model, FACE, **closing(0)) == ["s6"]
    assert len(plain.names(plain_model, FACE, "--method=rr", **closing(2))) == 1
