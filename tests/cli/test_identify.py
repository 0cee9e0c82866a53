import csv
import io
import json
import os
import shutil
import signal
import threading
from pathlib import Path

import pytest

from facerec_cli import core
from facerec_cli.cli.identify import _read_paths
from tests.helpers import GALLERY, PROBES, STRANGERS, make_gallery

FACE = PROBES / "s6" / "8.png"


def test_names_the_sample_without_weights(plain, plain_model):
    records = plain.records("identify", PROBES, "-m", plain_model)
    right = sum(r["person"] == Path(r["image"]).parent.name for r in records)
    assert len(records) == 30 and right >= 0.85 * 30
    assert right == sum(r["status"] == "match" for r in records)
    # Without the network, one photo of s40 passes for s5: all three regressions rank s5 first.
    strangers = plain.records("identify", STRANGERS, "-m", plain_model)
    assert {r["image"] for r in strangers if r["person"]} <= {str(STRANGERS / "s40/4.png")}


def test_a_record(plain, plain_model):
    (record,) = plain.records("identify", FACE, "-m", plain_model, "--top", "3")
    score, threshold, candidates = (record.pop(k) for k in ("score", "threshold", "candidates"))
    assert record == {
        "image": str(FACE),
        "status": "match",
        "person": "s6",
        "box": [0, 0, 92, 112],
        "method": "auto",
        "error": None,
        "face": 1,
        "faces": 1,
        "size": [92, 112],
        "landmarks": None,
        "source": "model",
        "reason": None,
    }
    assert candidates[0] == {"person": "s6", "score": score} and score > threshold
    assert score > candidates[1]["score"] >= candidates[2]["score"]


def test_tsv_is_the_default_in_a_pipe(plain, plain_model):
    done = plain("identify", FACE, "absent.jpg", env={"FACEREC_MODEL": str(plain_model)}, status=1)
    first, second = (line.split("\t") for line in done.stdout.splitlines())
    assert first[:3] == [str(FACE).replace("\\", "\\\\"), "match", "s6"] and float(first[3]) > 0
    assert second == ["absent.jpg", "error", "-", "-"]
    assert "absent.jpg: no such file" in done.stderr


def test_csv_has_a_header(plain, plain_model):
    output = plain("identify", FACE, "-m", plain_model, "--format", "csv").stdout
    (row,) = csv.DictReader(io.StringIO(output))
    assert (row["person"], json.loads(row["box"])) == ("s6", [0, 0, 92, 112])


def test_any_number_of_jobs_gives_the_same_output(plain, plain_model):
    outputs = {plain("identify", PROBES, "-m", plain_model, "-j", n).stdout for n in (1, 5)}
    assert len(outputs) == 1


def test_closed_set_names_everyone_and_fpir_moves_the_threshold(plain, plain_model):
    assert None not in plain.names(plain_model, STRANGERS, "--closed-set")
    bars = [
        plain.records("identify", FACE, "-m", plain_model, "--fpir", fpir)[0]["threshold"]
        for fpir in (0.1, 0.01, 0.001)
    ]
    assert bars[0] < bars[1] < bars[2]


def test_a_method_that_the_model_lacks_is_fitted_in_memory(plain, plain_model, tmp_path):
    before = plain_model.read_bytes()
    fitted = plain("identify", PROBES, "-m", plain_model, "--method", "lda")
    assert "fitted in memory" in fitted.stderr and plain_model.read_bytes() == before
    model = shutil.copy(plain_model, tmp_path)
    plain("enroll", GALLERY, "-m", model, "--method", "lda")
    stored = plain("identify", PROBES, "-m", model, "--method", "lda")
    assert (stored.stdout, stored.stderr) == (fitted.stdout, "")


def test_a_method_that_cannot_tell_says_why(plain, tmp_path):
    plain("enroll", make_gallery(tmp_path / "g", ["s5", "s6"]), "-m", tmp_path / "m")
    done = plain("identify", FACE, "-m", tmp_path / "m", "--method", "lrc")
    assert done.stdout.split("\t")[1] == "unknown" and "needs three people" in done.stderr


@pytest.mark.parametrize(
    ("probes", "status"),
    [([FACE], 0), ([FACE, "absent"], 1), ([STRANGERS / "s35", "absent"], 3)],
)
def test_expect(plain, plain_model, probes, status):
    arguments = ("-m", plain_model, "--expect", "s6", "--expect", "s5", "-q")
    assert plain("identify", *probes, *arguments, status=status).stdout == ""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Name an image"),
        ([FACE, "--expect", "s6", "--closed-set"], "refuses --closed-set"),
        ([FACE, "--expect", "s66"], "did you mean 's6'"),
        ([FACE, "--fpir", "nan"], "between 0 and 1"),
        ([FACE, "--top", "0"], "--top"),
        ([FACE, "--method", "lcr"], "is not known"),
        ([FACE, "--method", "all"], "one method"),
        ([FACE, "--method", "sface"], "FACEREC_WEIGHTS"),
        ([FACE, "--detector", "yunet"], "FACEREC_WEIGHTS"),
        ([FACE, "--bogus"], "--help"),
    ],
)
def test_bad_usage(plain, plain_model, arguments, cause):
    assert cause in plain.refuses("identify", "-m", plain_model, *arguments)


def test_an_image_on_standard_input(plain, plain_model):
    (record,) = plain.records("identify", "-", "-m", plain_model, input=FACE.read_bytes())
    assert (record["image"], record["person"]) == ("-", "s6")


@pytest.mark.parametrize(
    ("text", "flags"),
    [("{0}\n{0}\n", []), ("\ufeff{0}\r\n\r\n  \r\n{0}", []), ("{0}\0{0}\0", ["-0"])],
)
def test_path_lists(plain, plain_model, tmp_path, text, flags):
    (tmp_path / "list").write_bytes(text.format(FACE).encode())
    assert plain.names(plain_model, "--from-file", tmp_path / "list", *flags) == ["s6", "s6"]


def test_a_watcher_gets_each_answer_at_once_and_sees_changes(plain, plain_model, tmp_path):
    model = shutil.copy(plain_model, tmp_path)
    with plain.start("identify", "--from-file", "-", "-m", model) as watcher:

        def ask():
            os.write(watcher.stdin.fileno(), f"{FACE}\n".encode())
            return watcher.stdout.readline().split(b"\t")[2]

        assert ask() == b"s6"
        core.rename(model, "s6", "Ada")
        assert ask() == b"Ada"
        if os.name == "posix":  # Windows cannot send Ctrl-C to one process.
            watcher.send_signal(signal.SIGINT)
            assert (watcher.wait(), watcher.stderr.read()) == (130, b"")


@pytest.mark.skipif(os.name == "nt", reason="it signals one thread")
def test_a_watcher_stops_at_a_signal_that_does_not_interrupt_its_wait():
    reading, writing = os.pipe()
    interrupt = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])  # on its own thread
    rescue = threading.Timer(20, os.write, [writing, b"too late\n"])
    with open(reading, "rb") as pipe, open(writing, "wb"):
        with pytest.raises(KeyboardInterrupt):
            interrupt.start()
            rescue.start()
            next(_read_paths(pipe, null=False))
        was_rescued = rescue.finished.is_set()
        rescue.cancel()
    assert not was_rescued


def test_a_closed_pipe_is_a_quiet_stop(plain, plain_model):
    with plain.start("identify", *[PROBES] * 500, "-m", plain_model) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (141, b"")


@pytest.mark.skipif(os.name == "nt", reason="it measures with wait4")
def test_memory_is_flat_in_the_number_of_probes(plain, tmp_path):
    plain("enroll", make_gallery(tmp_path / "g"), "-m", tmp_path / "m", "--method", "lrc")

    def peak(count):
        (tmp_path / "list").write_text(f"{FACE}\n" * count)
        arguments = ("--from-file", tmp_path / "list", "--method", "lrc", "-q", "-j", 2)
        with plain.start("identify", "-m", tmp_path / "m", *arguments) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return usage.ru_maxrss

    assert peak(10_000) < 1.1 * peak(1_000)


def test_completion(plain, plain_model):
    words = f"facerec identify -m '{plain_model}' --expect s1"
    asking = {"_FACEREC_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": "5"}
    assert "plain,s10" in plain(env=asking).stdout.split()
    assert "complete -o" in plain(env={"_FACEREC_COMPLETE": "bash_source"}).stdout
