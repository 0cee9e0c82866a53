"""Whole commands beside the peers, in one run on the same cores, on each runtime.

    python -m benchmarks.speed SUITES [DLIB_PYTHON]

A peer gets the fastest of its settings. One that is a script is timed without its start-up and
enrolment; facerec never is.
"""

import re
import sys
import tempfile
from pathlib import Path

from .timing import SHARED, facerec, header, output, row, run

RUNTIMES = ("opencv", "openvino")
NETWORK_ALONE = """
import time
import numpy as np
from facerec_cli.core import Workers
from facerec_cli.core.vision.embedder import sface
faces = [[np.zeros((112, 112, 3), np.uint8)]] * 300
list(Workers().map(sface().embed, faces[:20]))
start = time.perf_counter()
list(Workers().map(sface().embed, faces))
print((time.perf_counter() - start) / len(faces))
"""


def duration(seconds):
    return f"{1000 * seconds:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def ours(*arguments, count=1, times=3):
    """The seconds for each of `count` images, and the peak, on each runtime."""
    costs = [facerec(*arguments, times=times, FACEREC_RUNTIME=name) for name in RUNTIMES]
    return [(cost.seconds / count, cost.megabytes) for cost in costs]


def compare(work, costs, peer, peer_seconds):
    cells = (
        f"{duration(s)}, {megabytes} MB: **{peer_seconds / s:.2f}×**" for s, megabytes in costs
    )
    row(work, peer, duration(peer_seconds), *cells)


def linked(folder, photos, flat=False):
    for photo in photos:
        link = folder / photo.name if flat else folder / photo.parent.name / photo.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(photo)
    return folder


def script_seconds(gallery, probes, scratch):
    """For a probe, by peers.py's own clock. Its OpenCV has both cores; BLAS is best on one."""
    suite = Path(tempfile.mkdtemp(dir=scratch), gallery.parent.name)
    suite.mkdir()
    (suite / "gallery").symlink_to(gallery)
    linked(suite / "probes", probes)
    report = output(sys.executable, SHARED / "peers.py", "sface", suite, OPENBLAS_NUM_THREADS="1")
    return float(re.findall(r"(\S+) ms", report)[0]) / 1000


def face_recognition(dlib, *arguments, times=1):
    """Its processes fight over BLAS threads unless each is held to one."""
    command = dlib.with_name("face_recognition")
    return run(command, *arguments, times=times, OPENBLAS_NUM_THREADS="1").seconds


def one_probe(suites, scratch, dlib):
    probe = min(suites.glob("lfw/probes/*/*"))
    costs = ours("identify", probe, "-m", scratch / "phone", times=15)
    compare(
        "One probe",
        costs,
        "`import cv2`",
        run(sys.executable, "-c", "import cv2", times=15).seconds,
    )
    if dlib:
        known = linked(scratch / "known", suites.glob("phone/gallery/*/*1.jpg"), flat=True)
        compare(
            "One probe", costs, "face_recognition", face_recognition(dlib, known, probe, times=3)
        )


def photos(suites, scratch, dlib):
    probes = sorted(suites.glob("lfw/probes/*/*"))
    search = ("identify", suites / "lfw/probes", "-m", scratch / "lfw")
    costs = ours(*search, "--faces=main", count=len(probes), times=1)
    compare(
        "lfw/probes, main faces",
        costs,
        "the script",
        script_seconds(suites / "lfw/gallery", probes, scratch),
    )
    alone = (
        float(
            output(
                sys.executable,
                "-c",
                NETWORK_ALONE,
                FACEREC_RUNTIME=name,
                OPENCV_FOR_THREADS_NUM="1",
            )
        )
        for name in RUNTIMES
    )
    row("One pass of the network alone", "", "", *map(duration, alone))
    if dlib:
        folders = linked(scratch / "one", probes[:1], True), linked(scratch / "flat", probes, True)
        theirs = face_recognition(dlib, "--cpus=2", *folders) / len(probes)
        compare(
            "lfw/probes, all faces",
            ours(*search, count=len(probes), times=1),
            "face_recognition",
            theirs,
        )

    probes = sorted(suites.glob("phone/probes/*/*"))
    costs = ours("identify", suites / "phone/probes", "-m", scratch / "phone", count=len(probes))
    compare(
        "phone/probes",
        costs,
        "the script",
        script_seconds(suites / "phone/gallery", probes[:12], scratch),
    )


def crops(suites, scratch):
    folders = sorted(set((suites / "yaleb").iterdir()) - {suites / "yaleb/gallery"})
    counts = [len(list(folder.glob("*/*"))) for folder in folders]
    costs = ours("identify", *folders, "-m", scratch / "yaleb", "--method=lrc", count=sum(counts))
    report = output(sys.executable, SHARED / "peers.py", "fisher", suites / "yaleb")
    each = map(float, re.findall(r"(\S+) ms", report))
    total = sum(ms * count for ms, count in zip(each, counts, strict=True))
    compare("`lrc` on all yaleb probes", costs, "Fisherfaces", total / sum(counts) / 1000)


def main(suites, scratch, dlib):
    for name, method in (("lfw", "auto"), ("phone", "auto"), ("yaleb", "lrc")):
        facerec("enroll", suites / name / "gallery", "-m", scratch / name, "--method", method)
    header("work", "beside", "its time", "facerec", "with `fast`")
    one_probe(suites, scratch, dlib)
    photos(suites, scratch, dlib)
    crops(suites, scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder), Path(sys.argv[2]) if sys.argv[2:] else None)
