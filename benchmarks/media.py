"""The speed of video, streams and RAW files. Needs ffmpeg.

python -m benchmarks.media SUITES
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from tests.media import H264, dng, ffmpeg

from .timing import ENVIRONMENT, FACEREC, SHARED, facerec, header, row

BACKDROP = SHARED / "formats/exif/Landscape_1.jpg"


def recorded(model, scratch):
    """A minute as a phone records it: a moving, grainy picture, with B-frames, at 12 Mbit/s."""
    moving = "[0]crop=1600:900:t*40:t*30,scale=1920:1080[b];[b][1]overlay=300+t*150:300"
    ffmpeg(
        f"-loop 1 -r 30 -t 4 -i {BACKDROP} -i face.png -filter_complex {moving},"
        "noise=alls=6:allf=t -c:v libx264 -preset veryfast -b:v 12M -g 30 -pix_fmt yuv420p "
        "part.mp4",
        scratch,
    )
    ffmpeg("-stream_loop 14 -i part.mp4 -c copy minute.mp4", scratch)
    seconds, megabytes = facerec("identify", scratch / "minute.mp4", "-m", model, times=3)
    row("1080p H.264, 30 frames a second", f"{60 / seconds:.1f}× real time", f"{megabytes} MB")


def live(model, scratch):
    """The face comes 3 seconds into a stream that is sent at the speed of play."""
    film = "-f lavfi -i color=gray:1280x720:15:d=6 -i face.png -filter_complex"
    ffmpeg(f"{film} overlay=enable=gte(t\\,3) {H264} -g 15 door.mkv", scratch)
    for form, codec in (("mpegts", "copy"), ("matroska", "copy"), ("mjpeg", "mjpeg")):
        send = f"ffmpeg -v error -re -i door.mkv -c:v {codec} -f {form} -".split()
        search = [FACEREC, "identify", "-", "-m", model, "--format=jsonl"]
        start, piped = time.perf_counter(), {"stdout": subprocess.PIPE}
        with (
            subprocess.Popen(send, cwd=scratch, **piped) as camera,
            subprocess.Popen(search, stdin=camera.stdout, env=ENVIRONMENT, **piped) as process,
        ):
            (delay,) = [
                time.perf_counter() - start - 3
                for line in process.stdout
                if json.loads(line)["person"]
            ]
        row(f"A live 720p stream as {form}", f"named after {delay:.1f} s", "")


def raw(model, scratch):
    photo = Image.open(BACKDROP).resize((6000, 4000))
    photo.paste(Image.open(scratch / "face.png").resize((1500, 1500)), (2000, 1000))
    for title, preview in (("with a full-size JPEG", 1), ("developed", 0.25)):
        (path := scratch / "photo.dng").write_bytes(dng(photo, preview=preview))
        seconds, _ = facerec("identify", *[path] * 20, "-m", model)
        row(f"An uncompressed 24 MP DNG, {title}", f"{50 * seconds:.0f} ms", "")


def main(suites, scratch):
    model = scratch / "model"
    facerec("enroll", suites / "phone/gallery", "-m", model)
    Image.open(min(suites.glob("phone/gallery/*/*"))).resize((500, 500)).save(scratch / "face.png")
    header("input", "speed", "peak")
    for measure in (recorded, live, raw):
        measure(model, scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
