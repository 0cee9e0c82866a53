"""Everything else that users wait for: video, pictures, reports, formats and upkeep.

python -m benchmarks.commands SUITES
"""

import shutil
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from .timing import facerec, header, row


def write_video(path, photos, seconds):
    """720p at 30 frames a second: two faces that drift, and change every five seconds."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, (1280, 720))
    blobs = np.random.default_rng(0).integers(256, size=(18, 32, 3), dtype=np.uint8)
    backdrop, faces = cv2.resize(blobs, (1280, 720)), [cv2.imread(str(photo)) for photo in photos]
    for number in range(30 * seconds):
        frame, (turn, drift) = backdrop.copy(), divmod(number, 150)
        for side, left in enumerate((100 + drift, 850 - drift)):
            frame[200:450, left : left + 250] = faces[(2 * turn + side) % len(faces)]
        writer.write(frame)
    writer.release()
    return path


def main(suites, scratch):
    def time(title, *arguments, **options):
        seconds, megabytes = facerec(*arguments, **options)
        row(title, f"{seconds:.2f} s", f"{megabytes} MB")

    lfw, model, copy = suites / "lfw", scratch / "model", scratch / "copy"
    photos = sorted(lfw.glob("masked/*/*"))
    header("command", "time", "peak")
    time("`enroll` lfw/gallery: 888 photos", "enroll", lfw / "gallery", "-m", model)
    for command in ("people", "info"):
        time(f"`{command}`", command, "-m", model, times=3)
    name, fresh = photos[0].parent.name, {"before": lambda: shutil.copy(model, copy), "times": 3}
    time("`rename`", "rename", name, "other", "-m", copy, **fresh)
    time("`remove`", "remove", name, "-m", copy, **fresh)

    search = ("identify", *photos[:100], "-m", model)
    for form in ("tsv", "jsonl", "csv", "table"):
        time(f"`identify`, 100 photos, as {form}", *search, "--format", form)
    for option in ("--annotate", "--explain"):
        time(f"`identify`, 100 photos, with `{option}`", *search, option, scratch / "pictures")

    clear = [min(person.iterdir()) for person in sorted(lfw.glob("probes/*"))[:50]]
    for seconds in (15, 150):
        video = write_video(scratch / "video.mp4", clear, seconds)
        time(f"`identify`, {seconds} s of 720p with two faces", "identify", video, "-m", model)

    evaluate = ("evaluate", lfw / "gallery", lfw / "probes", "--strangers", lfw / "strangers")
    time("`evaluate` lfw: 3,937 photos", *evaluate)
    time("The same with `--report`", *evaluate, "--report", scratch / "report.html")
    print(f"\nThe report has {(scratch / 'report.html').stat().st_size >> 10} kB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
