"""Each kind of clip gives the frames that a player shows, at its times.

In the film, the left half grows brighter by 2.5 levels with each tenth of a second, so a frame
tells when it was taken. A white mark at the top right tells which way is up.
"""

import os
import struct
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

from facerec_cli.core.errors import UnreadableError
from facerec_cli.core.inputs.folders import expand
from facerec_cli.core.inputs.images import rgb
from facerec_cli.core.inputs.sources import Source
from facerec_cli.core.inputs.video import sampled_frames
from tests.media import H264, encoded, ffmpeg

REORDERED = "-c:v libx264 -preset veryfast -bf 3 -b_strategy 0 -pix_fmt yuv420p"
HALVES = [n / 2 for n in range(16)]


def film_frame(number):
    pixels = np.zeros((96, 128, 3), np.uint8)
    pixels[:, :64], pixels[:32, 96:] = 20 + 2.5 * number, 255
    return pixels


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    film = b"".join(film_frame(number).tobytes() for number in range(80))
    raw = "-f rawvideo -pix_fmt rgb24 -s 128x96 -r 10 -i -"
    ffmpeg(f"{raw} -c:v ffv1 film.mkv {REORDERED} film.mp4", folder, film)
    return folder


def made(folder, options, name, source="-i film.mkv"):
    """Convert the film with these ffmpeg options, and return the path of the new clip."""
    ffmpeg(f"{source} {options} {name}", folder)
    return folder / name


def seen(path, every=0.5):
    """Sample a clip, and return each frame's reported time and the time that its pixels show."""
    shown, taken = [], []
    for frame in sampled_frames(Source(str(path)), every):
        picture = frame.picture()
        assert picture.size.width / picture.size.height == pytest.approx(4 / 3, abs=0.02)
        pixels = rgb(picture.view(128 / picture.size.width))
        assert pixels[4:28, 100:124].mean() > 230 and pixels[68:92, 100:124].mean() < 25
        shown.append(frame.time)
        taken.append((pixels[8:88, 8:56].mean() - 20) / 25)
    return shown, taken


def near(times, within=0.13):
    return pytest.approx(times, abs=within)


WHOLE = {
    "reordered.mp4": REORDERED,
    "fragments.mp4": f"{REORDERED} -g 10 -movflags frag_keyframe+empty_moov",
    "late.ts": f"{REORDERED} -output_ts_offset 5000",
    "late.mkv": f"{H264} -output_ts_offset 100",
    "wraps.ts": f"{H264} -output_ts_offset 95439",
    "avchd.m2ts": H264,
    "dvd.vob": "-r 25 -c:v mpeg2video -q:v 2 -bf 2",
    "bare.h264": REORDERED,
    "bare.hevc": "-c:v libx265 -preset ultrafast -x265-params log-level=none -pix_fmt yuv420p",
    "hdr.mov": "-c:v libx265 -preset ultrafast -x265-params log-level=none -pix_fmt yuv420p10le "
    "-color_trc arib-std-b67 -color_primaries bt2020 -colorspace bt2020nc",
    "stills.avi": "-c:v mjpeg -q:v 2",
    "reordered.avi": "-c:v mpeg4 -q:v 2 -bf 2",
    "old.wmv": "-q:v 2",
    "old.flv": "-q:v 2",
    "sound.mkv": f"-f lavfi -i sine=d=20:r=8000 {H264} -c:a pcm_u8",
    "sound.avi": "-f lavfi -i sine=d=20:r=8000 -c:v mjpeg -q:v 2 -c:a pcm_u8",
    "narrow.mp4": f"-vf scale=64:96,setsar=2 {H264}",
    "narrow.mkv": f"-vf scale=256:96,setsar=1/2 {H264}",
    "odd-colours.mp4": f"{H264} -colorspace bt2020c -color_trc log100",
    "unfinished.avi": "-q:v 2 -seekable 0",
    "fields.ts": f"{H264} -flags +ildct+ilme",
    "animation.gif": "",
    "animation.webp": "-lossless 1",
}


@pytest.fixture(scope="module")
def whole(folder):
    """Encode every clip of `WHOLE`, in few runs, as ffmpeg is slower to start than to encode."""
    silent = " ".join(f"{WHOLE[name]} {name}" for name in WHOLE if "sine" not in WHOLE[name])
    ffmpeg(f"-i film.mkv {silent}", folder)
    for name in ("sound.mkv", "sound.avi"):
        made(folder, WHOLE[name], name)
    return folder


@pytest.mark.parametrize("name", WHOLE)
def test_a_whole_clip(whole, name):
    shown, taken = seen(whole / name)
    assert shown[:16] == near(HALVES) and taken[:16] == near(HALVES, 0.25) and len(shown) <= 17


@pytest.mark.parametrize(
    "name", ["reordered.mp4", "fragments.mp4", "sound.mkv", "stills.avi", "old.flv", "late.ts"]
)
def test_half_a_clip_is_an_error(whole, name):
    content = (whole / name).read_bytes()
    with pytest.raises(UnreadableError, match="cut off"):
        list(sampled_frames(Source(name, content[: len(content) // 2 | 1]), 0.5))


@pytest.mark.parametrize("name", ["noisy.mjpeg", "noisy.h264", "noisy.vob"])
def test_a_clip_that_states_no_length_is_cut_off_if_it_ends_inside_a_frame(folder, name):
    path = made(folder, "-t 1 -r 25 -vf noise=alls=80:allf=t -g 1 -q:v 2", name)
    assert list(sampled_frames(Source(str(path)), 0.5))
    content = path.read_bytes()
    with pytest.raises(UnreadableError, match="cut off"):
        list(sampled_frames(Source(name, content[: len(content) // 2]), 0.5))


def test_a_download_that_stopped_in_a_file_of_full_length(folder):
    content = made(folder, "-c copy -movflags faststart", "fast.mp4", "-i film.mp4").read_bytes()
    stopped = content[: len(content) * 4 // 5].ljust(len(content), b"\0")
    with pytest.raises(UnreadableError, match="cut off"):
        list(sampled_frames(Source("a.mp4", stopped), 0.5))


@pytest.mark.parametrize("name", ["reordered.mp4", "stills.avi", "old.wmv", "old.flv"])
def test_a_damaged_header_gives_frames_or_an_error_and_prints_nothing(whole, name, tmp_path, capfd):
    rng, content = np.random.default_rng(0), (whole / name).read_bytes()
    for _ in range(40):
        damaged = bytearray(content)
        for at in rng.integers(-400, 400, 4):
            damaged[at] = 255
        (tmp_path / name).write_bytes(damaged)
        with suppress(UnreadableError):
            assert list(sampled_frames(Source(str(tmp_path / name)), 2))
    assert capfd.readouterr() == ("", "")


GROUPS = {
    "closed.mp4": f"{REORDERED} -g 13",
    "open.ts": f"{REORDERED} -x264-params open-gop=1:keyint=14",
    "open.mkv": f"{REORDERED} -x264-params open-gop=1:keyint=21",
    "refresh.mp4": f"{H264} -x264-params intra-refresh=1:keyint=13",
    "open-hevc.mp4": "-c:v libx265 -preset ultrafast -x265-params log-level=none:keyint=14",
    "open.mpg": "-c:v mpeg2video -bf 2 -g 13 -f mpegts",
    "groups.webm": "-c:v libvpx -deadline realtime -g 13",
}


def test_skipping_frames_changes_no_sample(tmp_path):
    outputs = " ".join(f"{options} {name}" for name, options in GROUPS.items())
    ffmpeg(f"-f lavfi -i testsrc2=160x120:30000/1001:d=6 {outputs}", tmp_path)
    for name in GROUPS:
        source = Source(str(tmp_path / name))
        every_frame = {frame.time: frame for frame in sampled_frames(source, 0.001)}
        samples = list(sampled_frames(source, 0.7, threads=2))
        assert [frame.time for frame in samples] == near([0.7 * n for n in range(9)], 0.034), name
        for frame in samples:
            expected = every_frame[frame.time].picture().view(1)
            assert np.array_equal(frame.picture().view(1), expected), (name, frame.time)


def test_a_trimmed_clip_starts_where_its_edit_list_says(folder):
    shown, taken = seen(made(folder, "-c copy", "trimmed.mp4", "-ss 3 -i film.mp4"))
    assert shown == near(HALVES[:10]) and taken == near(HALVES[6:])


@pytest.mark.parametrize("jump", [0, 3000])
def test_joined_recordings_of_different_sizes_play_on(folder, jump):
    second = f"-ss 4 -vf scale=192:144 {H264} -output_ts_offset {jump} b.ts"
    ffmpeg(f"-i film.mkv -t 4 {H264} a.ts {second}", folder)
    (folder / "ab.ts").write_bytes((folder / "a.ts").read_bytes() + (folder / "b.ts").read_bytes())
    expected = near(sorted(HALVES + [3.9] * bool(jump)))  # before a leap, it may be a still
    assert seen(folder / "ab.ts") == (expected, expected)


def test_no_still_is_missed_where_gaps_pass_for_joins(folder):
    slides = made(folder, f"-frames:v 6 -vf setpts=N*20/TB -vsync vfr {H264}", "slides.ts")
    assert len({round(taken, 2) for taken in seen(slides)[1]}) == 6


@pytest.mark.parametrize(
    ("name", "sound"), [("a.mp4", ""), ("a.mkv", ""), ("a.ts", "-f lavfi -i sine=d=31:r=16000")]
)
def test_a_frame_that_stays_on_screen_is_sampled_and_lasts(folder, name, sound):
    held = "-frames:v 8" * (not sound) + r" -vf trim=end_frame=8,setpts=PTS+gt(N\,2)*30/TB"
    shown, taken = seen(made(folder, f"{sound} {held} -vsync vfr {REORDERED}", name))
    assert shown[:4] == near([0, 0.2, 30, 30.3]) and taken[:4] == near([0, 0.2, 0.2, 0.3], 0.07)


@pytest.mark.parametrize(
    ("stored", "matrix"),
    [
        ("transpose=cclock", (0, 1, -1, 0)),
        ("transpose=clock,scale=96:64,setsar=1/2", (0, -1, 1, 0)),
        ("hflip,vflip", (-1, 0, 0, -1)),
        ("hflip", (-1, 0, 0, 1)),
        ("vflip", (1, 0, 0, -1)),
        ("transpose=cclock_flip", (0, 1, 1, 0)),
        ("transpose=clock_flip", (0, -1, -1, 0)),
    ],
)
def test_turned_and_mirrored(folder, stored, matrix):
    path = made(folder, f"-t 1 -vf {stored} {H264}", "turned.mp4")
    content = bytearray(path.read_bytes())
    a, b, c, d = (65536 * number for number in matrix)
    struct.pack_into(">5i", content, content.rindex(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(content)
    assert seen(path)[0] == [0, 0.5]


def test_of_an_interlaced_frame_one_field_is_taken(folder):
    fields = r"-vf select=not(mod(n\,40)),tinterlace=interleave_top -flags +ildct+ilme"
    (frame, *_) = sampled_frames(Source(str(made(folder, f"{fields} {H264} -qp 4", "i.ts"))), 1)
    assert frame.picture().view(1)[8:88, 8:56].std() < 3


def test_what_a_folder_gives(folder, tmp_path):
    (tmp_path / "cover.jpg").write_bytes(cover := encoded(Image.new("RGB", (640, 480))))
    art = "-i cover.jpg -map 0 -map 1 -c:v copy -disposition:v"
    ffmpeg(f"-f lavfi -i sine=d=1 {art}:0 attached_pic song.m4a", tmp_path)
    ffmpeg(f"-i {folder}/film.mp4 {art}:1 attached_pic -f mp4 with-art.bin", tmp_path)
    ffmpeg(f"-i {folder}/film.mkv -f mjpeg camera {H264} -f mpegts clip.ts", tmp_path)
    for name in ("app.ts", "module.mts", "go.mod", "notes.txt", "BMW.nfo"):
        (tmp_path / name).write_text("BMW: export const a = 1;\n" * 200)
    (tmp_path / "letter.pdf").write_bytes(b"%PDF-1.4\n" + cover * 4)
    (tmp_path / "stereo").write_bytes(
        encoded(
            Image.open(tmp_path / "cover.jpg"),
            "MPO",
            save_all=True,
            append_images=[Image.open(tmp_path / "cover.jpg")],
        )
    )
    Image.new("RGB", (64, 64)).save(tmp_path / "favicon.ico")
    if os.name == "posix":
        os.mkfifo(tmp_path / "idle.mp4")
        (tmp_path / "device.jpg").symlink_to("/dev/zero")

    found = {os.path.basename(s.path): s.video for s in expand([tmp_path], videos=True)}
    videos = {"with-art.bin": True, "camera": True, "clip.ts": True}
    assert found == videos | {"cover.jpg": False, "stereo": False}
    assert seen(tmp_path / "with-art.bin")[0] == HALVES
    with pytest.raises(UnreadableError, match="no video"):
        seen(tmp_path / "song.m4a")
