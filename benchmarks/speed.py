"""Whole commands beside the peers, in one run on the same cores.

    python -m benchmarks.speed SUITES [DLIB_PYTHON]

A peer that is a script is timed without its start-up and enrolment; facerec never is.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from .timing import SHARED, facerec, header, output, row, run

NETWORK_ALONE = """
import os, time
os.environ.update(OPENCV_FOR_THREADS_NUM="1", OPENCV_LOG_LEVEL="OFF")
import numpy as np
from facerec_cli.core import Workers
from facerec_cli.core.vision.embedder import forward
faces = [np.zeros((112, 112, 3), np.uint8)] * 200
list(Workers().map(forward, faces[:20]))
start = time.perf_counter()
list(Workers().map(forward, faces))
print((time.perf_counter() - start) / len(faces))
"""


def compare(work, ours, count, peer, peer_seconds):
    each = ours.seconds / count
    times = (
        f"{1000 * seconds:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"
        for seconds in (each, peer_seconds)
    )
    row(work, next(times), f"{ours.megabytes} MB", peer, next(times), f"{peer_seconds / each:.2f}×")


def linked(folder, photos, flat=False):
    for photo in photos:
        link = folder / photo.name if flat else folder / photo.parent.name / photo.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(photo)
    return folder


def script_seconds(python, peer, gallery, probes, scratch):
    """For a probe, by peers.py's own clock."""
    suite = Path(tempfile.mkdtemp(dir=scratch), gallery.parent.name)
    suite.mkdir()
    (suite / "gallery").symlink_to(gallery)
    linked(suite / "probes", probes)
    return (
        float(re.findall(r"(\S+) ms", output(python, SHARED / "peers.py", peer, suite))[0]) / 1000
    )


def one_probe(suites, scratch, dlib):
    floor = run(sys.executable, "-c", "import cv2", times=21).seconds
    probe = min(suites.glob("lfw/probes/*/*"))
    for name, people in (("phone", 24), ("lfw", 296)):
        ours = facerec("identify", probe, "-m", scratch / name, times=21)
        compare(f"One probe, {people} people", ours, 1, "`import cv2`, the floor", floor)
        if dlib and people == 24:
            known = linked(scratch / "known", suites.glob("phone/gallery/*/*1.jpg"), flat=True)
            theirs = run(dlib.with_name("face_recognition"), known, probe, times=3).seconds
            compare("One probe, 24 people", ours, 1, "face_recognition", theirs)


def photos(suites, scratch, dlib):
    probes = sorted(suites.glob("lfw/probes/*/*"))
    search = ("identify", suites / "lfw/probes", "-m", scratch / "lfw")
    main, every = facerec(*search, "--faces=main", times=3), facerec(*search)
    script = script_seconds(sys.executable, "sface", suites / "lfw/gallery", probes, scratch)
    compare("lfw/probes, main faces", main, len(probes), "the SFace script", script)
    floor = float(output(sys.executable, "-c", NETWORK_ALONE))
    compare("lfw/probes, main faces", main, len(probes), "the network alone, the floor", floor)
    alone = facerec(*search, "--faces=main", "--method=sface").seconds / len(probes)
    compare("lfw/probes, main faces", main, len(probes), "`--method sface`", alone)
    one_job = facerec(*search, "--faces=main", "--jobs=1").seconds / len(probes)
    compare("lfw/probes, main faces", main, len(probes), "`--jobs 1`", one_job)
    compare("lfw/probes, all faces", every, len(probes), "the SFace script", script)
    if dlib:
        folders = linked(scratch / "one", probes[:1], True), linked(scratch / "flat", probes, True)
        theirs = run(dlib.with_name("face_recognition"), "--cpus=2", *folders).seconds / len(probes)
        compare("lfw/probes, all faces", every, len(probes), "`face_recognition --cpus 2`", theirs)

    probes = sorted(suites.glob("phone/probes/*/*"))
    ours = facerec("identify", suites / "phone/probes", "-m", scratch / "phone", times=5)
    peers = [(sys.executable, "sface", "the SFace script"), (dlib, "dlib", "a dlib script")]
    for python, peer, title in peers[: 2 if dlib else 1]:
        theirs = script_seconds(python, peer, suites / "phone/gallery", probes[:8], scratch)
        compare("phone/probes", ours, len(probes), title, theirs)


def crops(suites, scratch):
    folders = sorted(set((suites / "yaleb").iterdir()) - {suites / "yaleb/gallery"})
    probes = [photo for folder in folders for photo in sorted(folder.glob("*/*"))]
    ours = facerec("identify", *folders, "-m", scratch / "yaleb", "--method=lrc", times=5)
    report = output(sys.executable, SHARED / "peers.py", "fisher", suites / "yaleb")
    each = map(float, re.findall(r"(\S+) ms", report))
    total = sum(ms * len(list(f.glob("*/*"))) for ms, f in zip(each, folders, strict=True))
    compare(
        "`lrc` on all yaleb probes", ours, len(probes), "Fisherfaces", total / len(probes) / 1000
    )


def enrolling(suites, scratch):
    model, gallery = scratch / "grown", suites / "lfw/gallery"
    afresh = facerec("enroll", gallery, "-m", model, before=lambda: model.unlink(missing_ok=True))
    newcomer = linked(scratch / "newcomer", sorted(suites.glob("lfw/strangers/*/*"))[:1])
    added = facerec(
        "enroll",
        gallery,
        newcomer,
        "-m",
        scratch / "copy",
        times=5,
        before=lambda: shutil.copy(model, scratch / "copy"),
    )
    compare("Adding one person to 296", added, 1, "enrolling afresh", afresh.seconds)
    unchanged = facerec("enroll", gallery, "-m", model, times=5)
    compare("An unchanged `enroll`", unchanged, 1, "enrolling afresh", afresh.seconds)


def main(suites, scratch, dlib):
    for name, method in (("lfw", "sface"), ("phone", "auto"), ("yaleb", "lrc")):
        facerec("enroll", suites / name / "gallery", "-m", scratch / name, "--method", method)
    header("work", "facerec", "peak", "beside", "its time", "its time ÷ ours")
    one_probe(suites, scratch, dlib)
    photos(suites, scratch, dlib)
    crops(suites, scratch)
    enrolling(suites, scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder), Path(sys.argv[2]) if sys.argv[2:] else None)
