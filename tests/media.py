"""Write the photos and clips that cameras and recorders write."""

import io
import os
import shutil
import struct
import subprocess

import numpy as np
import pytest

from tests.helpers import need

H264 = "-c:v libx264 -preset ultrafast -pix_fmt yuv420p"
needs_posix_files = pytest.mark.skipif(os.name == "nt", reason="needs symbolic links or FIFOs")


def ffmpeg(options, folder, input=None):
    need(shutil.which("ffmpeg"), "ffmpeg")
    command = ["ffmpeg", "-v", "error", "-y", *options.split()]
    return subprocess.run(
        command, cwd=folder, input=input, stdout=subprocess.PIPE, check=True
    ).stdout


def encoded(image, kind="JPEG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def dng(image, orientation=1, preview=1.0, mosaic=True):
    """Write a DNG: a thumbnail, a JPEG preview at that scale, and the sensor's linear data."""
    linear = 4095 * (np.asarray(image) / 255) ** 2.2
    if mosaic:  # red and green rows, then green and blue
        rows, columns = np.indices(linear.shape[:2])
        linear = linear[rows, columns, rows % 2 + columns % 2]
    small = image.resize((round(preview * image.width), round(preview * image.height)))
    sensor = {258: 16, 262: 32803 if mosaic else 34892, 277: 1 if mosaic else 3, 50717: 4095}
    parts = [
        ((32, 24), image.resize((32, 24)).tobytes(), {254: 1, 258: 8, 262: 2, 277: 3}),
        (small.size, encoded(small, quality=90), {254: 1, 258: 8, 259: 7, 262: 6, 277: 3}),
        (image.size, linear.astype("<u2").tobytes(), sensor),
    ]
    head, start = b"II*\0\x08\0\0\0", 1024
    for number, ((width, height), data, own) in enumerate(parts):
        longs = {254: 0, 256: width, 257: height, 273: start, 278: height, 279: len(data)}
        tags = {t: (4 if t in longs else 3, 1, v) for t, v in (longs | {259: 1} | own).items()}
        if number == 0:
            tags |= {274: (3, 1, orientation), 330: (4, 2, 768), 50706: (1, 4, 0x0401)}
            tags |= {50728: (5, 3, 776)}  # the white balance: none
        if number == 2 and mosaic:
            tags |= {33421: (3, 2, 0x20002), 33422: (1, 4, 0x02010100)}
        rows = b"".join(struct.pack("<HHII", tag, *entry) for tag, entry in sorted(tags.items()))
        head = (head + struct.pack("<H", len(tags)) + rows).ljust(256 * (number + 1), b"\0")
        start += len(data)
    head += struct.pack("<8I", 256, 512, *[1] * 6)
    return head.ljust(1024, b"\0") + b"".join(data for _, data, _ in parts)
