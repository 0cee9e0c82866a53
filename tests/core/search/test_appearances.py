"""Live streams, through the command."""

import json
import os
import shutil
import signal
import threading
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice

import pytest
from PIL import Image, ImageFilter

from facerec_cli.core.search.appearances import VERDICT_SHARE, attempt_share
from tests.helpers import PROBES, STRANGERS, scene
from tests.media import H264, encoded, ffmpeg

SIZE = (320, 240)
ADA, STRANGER = (
    scene(SIZE, (path, 80, 30, 150)) for path in (PROBES / "s6/8.png", STRANGERS / "s40/1.png")
)
FORMATS = {
    "mpegts": f"{H264} -f mpegts",
    "matroska": f"{H264} -live 1 -cluster_time_limit 100 -f matroska",
    "mjpeg": "-q:v 3 -f mjpeg",
    "mpjpeg": "-q:v 3 -f mpjpeg",
}


@pytest.fixture(scope="module")
def streams(tmp_path_factory):
    """Write a 25 fps film in each format: Ada for 4 seconds, a stranger for 2, nobody for 4."""
    folder = tmp_path_factory.mktemp("streams")
    film = ADA.tobytes() * 100 + STRANGER.tobytes() * 50 + scene(SIZE).tobytes() * 100
    outputs = " ".join(f"{options} {name}" for name, options in FORMATS.items())
    ffmpeg(f"-f rawvideo -pix_fmt rgb24 -s 320x240 -i - {outputs}", folder, film)
    return folder


def camera(process, content):
    """Write `content` to a process's input, leave the pipe open, and kill it after a minute."""

    def send():
        with suppress(OSError, ValueError):
            process.stdin.write(content)
            process.stdin.flush()

    for thread in (threading.Thread(target=send), threading.Timer(60, process.kill)):
        thread.daemon = True  # the timer fails a test that would wait for ever
        thread.start()


@pytest.mark.parametrize("kind", FORMATS)
def test_each_person_is_reported_once_early_and_before_the_stream_ends(
    full, crop_model, streams, kind, tmp_path
):
    flags = ("--format=jsonl", *["--annotate", tmp_path] * (kind == "mpegts"))
    with full.start("identify", "-", "-m", crop_model, *flags) as process:
        camera(process, (streams / kind).read_bytes())
        records = [json.loads(line) for line in islice(process.stdout, 2)]
        drawn = [Image.open(path).size for path in tmp_path.iterdir()]
        assert drawn == [SIZE] * 2 * (kind == "mpegts")
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stdout.read(), process.stderr.read()) == (130, b"", b"")
    assert [(r["person"], r["face"], r["faces"]) for r in records] == [
        ("s6", 1, None),
        (None, 2, None),
    ]
    assert records[0]["end"] < 0.5  # Ada is named at once, and the stranger on leaving
    assert records[1]["end"] - records[1]["time"] > 1.5
    for record in records:
        assert abs(datetime.now(UTC) - datetime.fromisoformat(record["seen_at"])).seconds < 300
    snapshots = {record["snapshot"] for record in records}
    assert snapshots == ({str(path) for path in tmp_path.iterdir()} or {None})


def test_expect_ends_a_stream_from_a_fifo_at_the_first_match(full, crop_model, streams, tmp_path):
    os.mkfifo(fifo := tmp_path / "door")
    with (
        full.start("identify", fifo, "-m", crop_model, "--expect", "s6") as process,
        open(fifo, "wb", buffering=0) as door,
    ):
        door.write(encoded(ADA) * 3)
        with suppress(BrokenPipeError):
            door.write(encoded(ADA) * 20)
        assert process.wait(60) == 0


def test_a_stream_follows_the_model_and_may_name_someone_later(full, crop_model, tmp_path):
    model = shutil.copy(crop_model, tmp_path / "model")
    full("remove", "s6", "-m", model)
    with full.start("identify", "-", "-m", model, "--format=jsonl", "--every=1") as process:
        camera(process, encoded(ADA) * 200)
        first = json.loads(process.stdout.readline())
        os.replace(shutil.copy(crop_model, tmp_path / "next"), model)
        (later,) = map(json.loads, process.communicate(encoded(ADA) * 150)[0].splitlines())
    assert (first["status"], later["person"]) == ("unknown", "s6")
    assert (first["face"], first["time"]) == (later["face"], later["time"])
    assert later["threshold"] > first["threshold"] + 1


def test_all_decisions_on_one_visitor_together_keep_the_rate():
    assert 0.99 < VERDICT_SHARE + sum(map(attempt_share, range(10_000))) < 1


def test_someone_who_is_blurred_at_first_is_not_announced_as_a_stranger(full, crop_model):
    far = scene(SIZE, (PROBES / "s6/8.png", 140, 90, 40)).filter(ImageFilter.GaussianBlur(1))
    nearing = [scene(SIZE, (PROBES / "s6/8.png", 140 - n, 90 - n, 40 + 2 * n)) for n in range(50)]
    film = encoded(far) * 100 + b"".join(map(encoded, nearing))
    (record,) = full.records("identify", "-", "-m", crop_model, input=film)
    assert (record["person"], record["time"]) == ("s6", 0)


def test_a_stranger_who_stays_is_reported_once_after_a_few_seconds(full, crop_model):
    film = encoded(STRANGER) * 300
    (record,) = full.records("identify", "-", "-m", crop_model, "--every=0.5", input=film)
    assert record["status"] == "unknown" and 2 <= record["end"] <= 6


@pytest.mark.parametrize("piped", [True, False])
@pytest.mark.parametrize("sizes", [[SIZE] * 3, [(400, 300), SIZE, (260, 330)]])
def test_each_of_several_jpegs_in_a_row_is_searched(full, crop_model, tmp_path, sizes, piped):
    people = PROBES / "s6/8.png", STRANGERS / "s40/1.png", PROBES / "s5/8.png"
    photos = [scene(size, (path, 80, 30, 150)) for size, path in zip(sizes, people, strict=True)]
    (run := tmp_path / "run").write_bytes(b"".join(map(encoded, photos)))
    with open(run, "rb") as file:
        given = {"input": file.read()} if piped else {"stdin": file}
        records = full.records("identify", "-", "-m", crop_model, **given)
    found = [(r["person"], tuple(r["size"])) for r in sorted(records, key=lambda r: r["time"])]
    assert found == list(zip(["s6", None, "s5"], sizes, strict=True))


def test_what_is_whole_on_standard_input_is_searched_as_a_file(full, crop_model, streams, tmp_path):
    stereo = encoded(ADA, "MPO", save_all=True, append_images=[STRANGER])
    (record,) = full.records("identify", "-", "-m", crop_model, input=stereo)
    assert record["person"] == "s6" and "time" not in record

    ffmpeg(f"-i {streams}/mpegts -c copy index-last.mp4", tmp_path)
    with open(tmp_path / "index-last.mp4", "rb") as file:
        records = full.records("identify", "-", "-m", crop_model, stdin=file)
    assert [(r["person"], r["end"], r["faces"]) for r in records] == [
        ("s6", 3.52, 2),
        (None, 5.52, 2),
    ]


@pytest.mark.parametrize("arguments", [["-"], ["--from-file", "-"]])
def test_a_closed_standard_input(plain, plain_model, arguments):
    line = plain.refuses("identify", *arguments, "-m", plain_model, preexec_fn=lambda: os.close(0))
    assert "standard input is closed" in line


def test_a_closed_standard_output(plain, plain_model):
    line = plain.refuses("identify", PROBES, "-m", plain_model, preexec_fn=lambda: os.close(1))
    assert "standard output is closed" in line
