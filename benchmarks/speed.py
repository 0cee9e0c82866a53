"""Time facerec beside its peers, in one run on the same cores.

    python -m benchmarks.speed SUITES [--dlib PYTHON] [--rows NAME...] [--photos FOLDER...]
                                    [--cpu] [--memory]

facerec is timed as the whole command on each runtime, and as `core.identify` in a new Python
process. A peer that is a script is timed without its start-up and its enrolment.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from .timing import SHARED, facerec, header, output, row, run

RUNTIMES = ("opencv", "openvino")
FROM_PYTHON = """
import sys
from facerec_cli import core
for record in core.identify(sys.argv[1], sys.argv[2]):
    pass
"""


def copies(folder, photos, count=1):
    """Copy each photo `count` times. The copies end in different bytes, so no cache serves them."""
    folder.mkdir()
    for number, photo in enumerate(sorted(photos) * count):
        padding = b"\0\0\0\x10free" + number.to_bytes(8)  # HEIC takes it for an empty box.
        (folder / f"{number}{photo.suffix}").write_bytes(photo.read_bytes() + padding)
    return folder


class Benchmark:
    """The rows of the table. With `cpu`, they show processor time, which suits a busy machine."""

    def __init__(self, suites, scratch, dlib, cpu):
        self.suites, self.scratch, self.dlib, self.cpu = suites, scratch, dlib, cpu
        self.model = scratch / "model"
        facerec("enroll", suites / "phone/gallery", "-m", self.model)
        for runtime in RUNTIMES:  # The first use of OpenVINO compiles the networks.
            probe = min(suites.glob("phone/probes/*/*"))
            facerec("identify", probe, "-m", self.model, FACEREC_RUNTIME=runtime)

    def compare(self, work, peer, peer_seconds, *arguments, times=1, python=False):
        """Print one row: the peer's time, and ours with the peer's divided by it."""
        options = {"times": times, "cpu": self.cpu}
        costs = [facerec("identify", *arguments, FACEREC_RUNTIME=r, **options) for r in RUNTIMES]
        if python:
            costs.append(run(sys.executable, "-c", FROM_PYTHON, arguments[0], self.model))
        cells = [f"{cost.seconds:.3g} s: **{peer_seconds / cost.seconds:.2f}×**" for cost in costs]
        peak = max(cost.megabytes for cost in costs)
        row(work, peer, f"{peer_seconds:.3g} s", *cells, *[""] * (not python), f"{peak} MB")

    def beside_script(self, work, folder):
        script = sys.executable, "-m", "benchmarks.library_peer"
        if self.cpu:  # Subtract a run on two photos, which has the same start-up.
            few = copies(self.scratch / f"{folder.name}-few", sorted(folder.iterdir())[:2])
            count = len(list(folder.iterdir()))
            theirs = run(*script, folder, cpu=True).seconds - run(*script, few, cpu=True).seconds
            theirs *= count / (count - 2)
        else:
            theirs = float(output(*script, folder).split()[1])
        self.compare(work, "the script", theirs, folder, "-m", self.model, python=not self.cpu)

    def groups(self):
        self.beside_script("100 group photos", SHARED / "data/wider/photos")

    def portraits(self):
        folder = copies(self.scratch / "portraits", self.suites.glob("phone/probes/*/*"), 4)
        self.beside_script("96 portraits of 12 megapixels", folder)

    def faceless(self):
        folder = copies(self.scratch / "faceless", SHARED.glob("samples/phone/*.jpg"), 60)
        self.beside_script("60 photos with no face", folder)

    def heic(self):
        folder = copies(self.scratch / "heic", SHARED.glob("samples/phone/*.HEIC"), 24)
        self.beside_script("24 iPhone HEICs", folder)

    def lfw(self):
        if not self.dlib:
            return
        photos = sorted(self.suites.glob("lfw/probes/*/*"))
        known, folder = copies(self.scratch / "known", photos[:1]), self.scratch / "lfw"
        command = self.dlib.with_name("face_recognition"), "--cpus=2", known, copies(folder, photos)
        theirs = run(*command, cpu=self.cpu, OPENBLAS_NUM_THREADS="1").seconds
        self.compare("lfw/probes, all faces", "face_recognition", theirs, folder, "-m", self.model)

    def crops(self):
        suite, model = self.suites / "yaleb", self.scratch / "yaleb"
        facerec("enroll", suite / "gallery", "-m", model, "--method=lrc")
        folders = sorted(set(suite.iterdir()) - {suite / "gallery"})
        report = output(sys.executable, "-m", "benchmarks.peers", "fisher", suite)
        milliseconds = zip(re.findall(r"(\S+) ms", report), folders, strict=True)
        theirs = sum(float(each) * len(list(folder.glob("*/*"))) for each, folder in milliseconds)
        arguments = *folders, "-m", model, "--method=lrc"
        self.compare("`lrc` on all yaleb probes", "Fisherfaces", theirs / 1000, *arguments)

    def probe(self):
        theirs = run(sys.executable, "-c", "import cv2", times=9, cpu=self.cpu).seconds
        arguments = min(self.suites.glob("lfw/probes/*/*")), "-m", self.model
        self.compare("One probe, in a new process", "`import cv2`", theirs, *arguments, times=9)

    def memory(self):
        """Print the peak memory for some group photos, and for ten times as many."""
        header("group photos", "peak")
        for count in (1, 10):
            photos = sorted(SHARED.glob("data/wider/photos/*"))[:10]
            search = "identify", copies(self.scratch / f"x{count}", photos, count), "-m", self.model
            row(len(photos) * count, f"{facerec(*search).megabytes} MB")


def main():
    rows = ("groups", "portraits", "faceless", "heic", "lfw", "crops", "probe")
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", type=Path)
    parser.add_argument("--dlib", type=Path, help="a Python that has face_recognition")
    parser.add_argument("--rows", nargs="*", choices=rows, default=rows)
    parser.add_argument("--photos", nargs="*", type=Path, default=(), help="more folders to time")
    parser.add_argument("--cpu", action="store_true", help="show processor time, not elapsed time")
    parser.add_argument("--memory", action="store_true", help="also measure how memory grows")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(options.suites.resolve(), Path(scratch), options.dlib, options.cpu)
        header(
            "work", "beside", "its time", "facerec", "with `fast`", "from Python, `fast`", "peak"
        )
        for name in options.rows:
            getattr(benchmark, name)()
        for folder in options.photos:
            benchmark.beside_script(folder.name, folder)
        if options.memory:
            benchmark.memory()


if __name__ == "__main__":
    main()
