import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchmarks import door
from facerec_cli import core
from facerec_cli.core.arrays import Size
from facerec_cli.core.search import track
from facerec_cli.core.vision.embedder import sface
from facerec_cli.core.vision.extractor import Extraction, FaceExtractor
from facerec_cli.core.vision.sample import Extracted, FaceSample
from tests.helpers import PROBES, STRANGERS, scene, write_video

SIZE = (640, 360)


def walking(path, frames, start=40):
    """Make frames in which a face moves to the right by two pixels each time."""
    return [scene(SIZE, (path, start + 2 * n, 80, 150)) for n in range(frames)]


def appearances(run, model, video, *flags, **options):
    records = run.records("identify", video, "-m", model, *flags, **options)
    return [(r["person"] or r["status"], r.get("time"), r.get("end")) for r in records]


def test_one_appearance_is_one_record(full, crop_model, tmp_path):
    ada, other = PROBES / "s6/8.png", STRANGERS / "s40/1.png"
    frames = [scene(SIZE, (ada, 40 + n, 80, 150), (other, 440, 100, 120)) for n in range(30)]
    video = write_video(tmp_path / "a.mp4", frames + [scene(SIZE)] * 30 + walking(ada, 10))
    assert appearances(full, crop_model, video) == [
        ("s6", 0, 2.5),
        ("unknown", 0, 2.5),
        ("s6", 6, 6.5),
    ]
    assert appearances(full, crop_model, video, "--every=2", "--faces=main")[0] == ("s6", 0, 2)


def test_a_change_of_person_at_the_same_spot(full, crop_model, tmp_path):
    people = [
        PROBES / "s6/8.png",
        PROBES / "s5/8.png",
        STRANGERS / "s40/1.png",
        STRANGERS / "s35/1.png",
    ]
    video = write_video(tmp_path / "a.mp4", [f for path in people for f in walking(path, 10)])
    expected = [("s6", 0, 0.5), ("s5", 1, 1.5), ("unknown", 2, 2.5), ("unknown", 3, 3.5)]
    assert appearances(full, crop_model, video) == expected

    full("identify", video, "-m", crop_model, "--annotate", tmp_path / "out")
    assert [Image.open(p).size for p in (tmp_path / "out").iterdir()] == [SIZE] * 4


def test_a_stranger_does_not_inherit_a_name_without_weights(plain, plain_model, tmp_path):
    frames = walking(PROBES / "s6/8.png", 20) + walking(STRANGERS / "s40/1.png", 10)
    found = appearances(plain, plain_model, write_video(tmp_path / "a.mp4", frames))
    assert [each[1:] for each in found] == [(0, 1.5), (2, 2.5)] and found[1][0] == "unknown"


def test_a_video_with_no_face(plain, plain_model, tmp_path):
    write_video(tmp_path / "a.mp4", [scene(SIZE)] * 3).rename(tmp_path / "caf\udce9.mp4")
    assert appearances(plain, plain_model, tmp_path) == [("no_face", None, None)]


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "mp4v"), ("a.avi", "MJPG")])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_damaged_video_is_an_error(plain, plain_model, tmp_path, name, codec, share):
    video = write_video(tmp_path / name, walking(PROBES / "s6/8.png", 20), codec=codec)
    video.write_bytes(video.read_bytes()[: int(share * video.stat().st_size)])
    assert appearances(plain, plain_model, video, status=1)[-1] == ("error", None, None)


def test_a_playlist_opens_nothing_else(plain, plain_model, tmp_path):
    write_video(tmp_path / "real.mp4", [scene(SIZE)] * 3)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    assert appearances(plain, plain_model, "list.mp4", status=1, cwd=tmp_path)[0][0] == "error"


EXTRACTOR = FaceExtractor(None, sface())
PEOPLE = np.linalg.qr(np.random.default_rng(0).normal(size=(128, 128)))[0]


def made_up_frames(*frames, every=0.5):
    """Make frames from lists of (person, x, width). People are orthogonal embeddings."""

    def face(person, x, width):
        embedding = EXTRACTOR.profile.usual_length * PEOPLE[person]
        return FaceSample.of(np.zeros((1, 1)), None, (x, 50, width, width), embedding=embedding)

    return [
        Extracted(Size(600, 800), [face(*each) for each in faces], number * every)
        for number, faces in enumerate(frames)
    ]


def spans(frames):
    return [(a.number, a.start, a.end) for a in track.find_appearances(frames, EXTRACTOR)]


def test_people_who_pass_and_hide_each_other_keep_their_appearances():
    steps = [[(0, 100 + 40 * n, 80), (1, 500 - 40 * n, 80)] for n in range(11)]
    steps[4:7] = [faces[:1] for faces in steps[4:7]]
    first, second = track.find_appearances(made_up_frames(*steps), EXTRACTOR)
    assert [box[0] for _, box in first.boxes] == list(range(100, 501, 40))
    assert (second.start, second.end, len(second.boxes)) == (0, 5, 8)


def test_motion_tells_twins_apart():
    steps = [[(0, 100 + 90 * n, 80), (0, 600 - 90 * n, 80)][:: (-1) ** n] for n in range(6)]
    first, _ = track.find_appearances(made_up_frames(*steps), EXTRACTOR)
    assert [box[0] for _, box in first.boxes] == list(range(100, 551, 90))


def test_a_speck_seen_once_is_no_visitor_unless_samples_are_sparse():
    steps = [[], [(0, 100, 20)], [(1, 300, 80)], [], []]
    assert spans(made_up_frames(*steps)) == [(1, 1, 1)]
    assert spans(made_up_frames(*steps, every=2)) == [(1, 2, 2), (2, 4, 4)]


@given(st.lists(st.dictionaries(st.integers(0, 5), st.sampled_from([20, 80])), max_size=40))
def test_appearances_are_numbered_by_their_start_and_lose_no_clear_face(steps):
    frames = made_up_frames(*([(p, 100 * p, w) for p, w in step.items()] for step in steps))
    found = list(track.find_appearances(frames, EXTRACTOR))
    assert [(a.number, a.total) for a in found] == [(n + 1, len(found)) for n in range(len(found))]
    assert [a.start for a in found] == sorted(a.start for a in found)
    clear = [(f.time, face.box) for f in frames for face in f.faces if face.box[2] == 80]
    assert sorted(clear) == sorted(each for a in found for each in a.boxes if each[1][2] == 80)


def test_somebody_who_stays_does_not_hold_up_all_later_appearances():
    steps = [[(0, 0, 80), (1 + n % 100, 400, 80)] for n in range(300)]
    numbers = [number for number, *_ in spans(made_up_frames(*steps))]
    assert sorted(numbers) == list(range(1, 302)) and numbers[0] == 2 and numbers[-1] == 301


def test_no_evidence_is_lost_when_the_model_is_written(
    with_weights, crop_model, tmp_path, monkeypatch
):
    model = shutil.copy(crop_model, tmp_path / "model")
    frames = [frame for n in (8, 9, 10) for frame in walking(PROBES / f"s6/{n}.png", 5)]
    video = write_video(tmp_path / "a.mp4", frames)
    (expected,) = core.identify(video, model)
    extract = Extraction.video

    def renaming_midway(*arguments):
        for frame in extract(*arguments):
            if frame.time == 1:
                core.rename(model, "s6", "Ada")
            yield frame

    monkeypatch.setattr(Extraction, "video", renaming_midway)
    (record,) = core.identify(video, model)
    assert record.person == "Ada"
    assert replace(record, person="s6", candidates=expected.candidates) == expected


def test_a_label_on_any_sighting_holds_for_the_appearance(with_weights, crop_model, tmp_path):
    model = shutil.copy(crop_model, tmp_path / "model")
    video = write_video(tmp_path / "a.mp4", walking(PROBES / "s6/8.png", 10))
    core.label(video, model, 1, not_person="s6")
    with core.Search(model) as search, pytest.MonkeyPatch.context() as patch:
        patch.setattr(track, "KEPT_FACES", 1)  # the last frame, which the label's search skipped
        patch.setattr(track.Tracker, "_clarity", lambda self, face, _: 1 + face.origin.picture.time)
        (answer,) = search.answers(video, every=0.1)
    assert answer.faces[0].origin.picture not in search.searcher.labels
    assert (answer.records[0].person, answer.records[0].source) == (None, "user")


def test_each_of_24_real_visitors_gets_about_one_record(full, crop_model, shared):
    records = full.records("identify", shared / "data/door/door.mp4", "-m", crop_model)
    counts = door.count_outcomes(records, [], door.read_tracks(shared / "data/door"))
    assert counts["records"] <= 30 and counts["visitors with no record"] <= 1
