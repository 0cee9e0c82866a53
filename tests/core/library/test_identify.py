"""Joint naming through the command, on real photos."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from facerec_cli import core
from facerec_cli.core.library import collection
from facerec_cli.core.library.identify import overrules_stream
from facerec_cli.core.library.library import Library, list_files
from facerec_cli.core.library.naming import NOBODY, Obstacle, Verdict
from tests.helpers import scene
from tests.media import encoded, ffmpeg


@pytest.fixture(scope="module")
def lifetime(shared, full, tmp_path_factory):
    """Enroll one photo each of four people of FG-NET, and index later ones and a stranger's."""
    folder = tmp_path_factory.mktemp("lifetime")
    people = sorted((shared / "data/fgnet").iterdir())[:5]
    for person in people:
        first, *others = sorted(person.iterdir())[2:]
        shutil.copytree(person, folder / "photos" / person.name, copy_function=_copy_if_in(others))
        if person != people[-1]:
            (folder / "gallery" / person.name).mkdir(parents=True)
            shutil.copy(first, folder / "gallery" / person.name)
    full("enroll", "gallery", "-m", "model", cwd=folder)
    full("identify", "photos", "-m", "model", "--index", "index", "-q", cwd=folder)
    return folder


def _copy_if_in(photos):
    return lambda source, target: source in map(str, photos) and shutil.copy(source, target)


@pytest.fixture
def folder(lifetime, with_weights, tmp_path, monkeypatch):
    """Work in a copy of that library."""
    shutil.copytree(lifetime, tmp_path / "copy")
    monkeypatch.chdir(tmp_path / "copy")
    with closing(sqlite3.connect("index")) as index, index:
        index.execute("DELETE FROM files")  # which are the originals' paths
    return tmp_path / "copy"


def search(probes="photos", **options):
    """Return the record of each photo's main face."""
    records = core.identify(probes, "model", **{"index": "index"} | options)
    return {record.image: record for record in records if record.face == 1}


def named_by_groups():
    """Return the records of the photos that get a name only through joint naming."""
    alone, together = search(alone=True), search()
    return {path: r for path, r in together.items() if r.person and not alone[path].person}


def test_groups_name_more_photos_and_say_so(folder, full):
    gained = named_by_groups()
    assert len(gained) >= 4
    for path, record in gained.items():
        assert record.person == path.split("/")[1] and record.reason is None
        assert record.score >= record.threshold and record.candidates[0] == (
            record.person,
            record.score,
        )
    assert not any(record.person for record in search(max((folder / "photos").iterdir())).values())

    path = next(iter(gained))
    with core.Search("model", index="index") as opened:
        (answer,) = opened.answers(path)
    assert gained[path].person in answer.group_notes[0] and "by itself" in answer.group_notes[0]
    full("identify", path, "-m", "model", "--index", "index", "--explain", "why")
    assert len(list((folder / "why").glob("*.png"))) == 1


def test_no_answer_depends_on_order_threads_or_the_index(folder):
    expected = search()
    assert search(sorted(expected, reverse=True), index=None, workers=core.Workers(3)) == expected
    with closing(sqlite3.connect("index")) as index, index:
        index.execute("UPDATE groups SET arrays = zeroblob(100)")
    assert search() == expected


@pytest.mark.parametrize("alone", [False, True])
def test_find_agrees_with_identify(folder, alone):
    core.label(next(max((folder / "photos").iterdir()).iterdir()), "model", 1, person="Labelled")
    records = search(alone=alone)
    for name in {record.person for record in records.values()} - {None}:
        found = core.find(name, "photos", "model", index="index", alone=alone)
        assert [each.path for each in found] == [p for p, r in records.items() if r.person == name]


def test_a_weak_match_with_a_group_names_a_clip_but_not_a_live_stream(folder, full):
    weak = min(named_by_groups().values(), key=lambda record: record.score)
    frame = Image.open(weak.image).convert("RGB")
    options = "-m", "model", "--index", "index"
    (live,) = full.records("identify", "-", *options, input=encoded(frame) * 30)
    ffmpeg("-f mjpeg -i - -c copy clip.avi", folder, encoded(frame) * 30)
    (clip,) = core.identify("clip.avi", "model", index="index")
    assert (live["person"], clip.person) == (None, weak.person)


@pytest.mark.parametrize(
    ("verdict", "overrules"),
    [
        (Verdict(0, 0, 11, Obstacle.NONE, 9), True),
        (Verdict(NOBODY, 0, 9, Obstacle.BESIDE, 9), True),
        (Verdict(NOBODY, 0, 9, Obstacle.REJECTED, 1), False),
        (Verdict(NOBODY, 0, 3, Obstacle.NONE, 9), False),
    ],
)
def test_only_a_plain_verdict_on_one_frame_overrules_a_stream(verdict, overrules):
    assert overrules_stream(verdict, threshold=6) == overrules


def test_a_probe_that_arrives_alone_is_answered_at_once_by_the_stored_groups(folder, full):
    gained = named_by_groups()
    for number, path in enumerate(gained):  # which makes it a face that the index has never seen
        Image.open(path).save(f"{number}.jpg", quality=98)
    options = "-m", "model", "--index", "index", "--format", "jsonl"
    with full.start("identify", "--from-file", "-", *options, bufsize=0) as process:
        names = []
        for number in range(len(gained)):
            process.stdin.write(f"{number}.jpg\n".encode())
            names.append(json.loads(process.stdout.readline())["person"])
        process.stdin.close()
    assert np.mean(np.equal(names, [record.person for record in gained.values()])) >= 0.7


def test_labels_bind_and_photos_that_are_gone_leave_their_groups(folder, full):
    path, record = next(iter(named_by_groups().items()))
    full("label", path, "--face", 1, "--not", record.person, "-m", "model")
    assert search()[path].person is None
    assert path not in [
        each.path for each in core.find(record.person, "photos", "model", index="index")
    ]

    shutil.rmtree(f"photos/{record.person}")
    core.check_index("index", prune=True)
    with closing(sqlite3.connect("index")) as index:
        assert not index.execute("SELECT 1 FROM vectors").fetchall()
    assert search() == search(index=None)


def test_a_stranger_beside_a_person_is_not_given_that_name(full, albums, photo_model, tmp_path):
    """A forced photo makes the stranger match Ada as well as a sibling would."""
    ada, stranger = (list(albums.values())[number] for number in (0, -1))
    for number in range(5):
        both = scene((500, 250), (ada[3 + number], 0, 0, 250), (stranger[number], 250, 0, 250))
        both.save(tmp_path / f"{number}.jpg")
    shutil.copy(stranger[5], tmp_path / "stranger.jpg")
    model = tmp_path / "model"
    full("enroll", *ada[:3], stranger[7], "--person", "Ada", "--force", "-m", model)
    alone, together = (
        full.records("identify", tmp_path, "-m", model, *option)[-1] for option in (["--alone"], [])
    )
    assert alone["person"] == "Ada" and together["person"] is None
    assert together["score"] == alone["score"] and "appears beside Ada" in together["reason"]


def test_too_many_are_refused_before_any_is_read(folder, monkeypatch):
    monkeypatch.setattr(collection, "MOST_FACES", 10)
    with pytest.raises(core.FacerecError, match=r"limit of 10 files.*`alone`"):
        search()
    assert len(search(alone=True)) > 10


def test_a_library_may_have_no_face_and_no_model(folder):
    Image.new("RGB", (300, 200)).save("blank.png")
    for model in ("model", "no model"):
        with Library(model, "empty.index") as library:
            assert list(library.scan(list_files("blank.png")).photos) == ["blank.png"]
            assert len(library.regroup()) == len(library.name_faces().naming.people) == 0
    with core.Search("model", index="empty.index") as opened:
        assert opened.identify(next((folder / "gallery").glob("*/*")))[0].person
