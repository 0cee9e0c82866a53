"""A user's own network, through the commands."""

import json
import shutil
from contextlib import closing

import numpy as np
import pytest

from facerec_cli import core
from facerec_cli.core.storage.model import ModelStore
from tests import networks
from tests.helpers import PROBES, STRANGERS, make_gallery


def linked(folder, photos):
    """Fill a gallery folder with links to these photos, and return it."""
    for photo in photos:
        (folder / photo.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / photo.parent.name / photo.name).symlink_to(photo)
    return folder


@pytest.fixture(scope="module")
def people(shared):
    """Return the photos of 56 people of LFW who have at least three each."""
    albums = (sorted(person.iterdir()) for person in sorted((shared / "data/lfw").iterdir()))
    return [album for album in albums if len(album) >= 3][:56]


@pytest.fixture(scope="module")
def disguised(shared, tmp_path_factory):
    path = tmp_path_factory.mktemp("network") / "net.onnx"
    return networks.disguised(path, shared / "weights/mobilefacenet.onnx")


def test_a_network_is_found_out_remembered_and_changed(full, people, disguised, tmp_path):
    enrolled, others = people[:24], people[24:44]
    gallery = linked(tmp_path / "g", [photo for album in enrolled for photo in album[:2]])
    model, network = tmp_path / "m", shutil.copy(disguised, tmp_path / "net.onnx")
    full("enroll", gallery, "-m", model)
    shutil.rmtree(gallery)
    full("enroll", "-m", model, "--network", network)
    (info,) = full.records("info", "-m", model)
    assert (info["network"], info["input"]) == (str(network), "bgr,0..255")
    names = full.names(model, "--faces=main", *(album[2] for album in enrolled + others))
    right = [name == album[0].parent.name for name, album in zip(names, enrolled, strict=False)]
    assert sum(right) >= 17 and sum(name is not None for name in names) == sum(right)

    name, probe = names[right.index(True)], enrolled[right.index(True)][2]
    network.rename(tmp_path / "moved.onnx")
    assert "is missing" in full.refuses("identify", probe, "-m", model)
    network.write_bytes(b"another")
    assert "has changed" in full.refuses("identify", probe, "-m", model)
    full("remove", "-m", model, *(n for n in list(core.people(model))[-3:] if n != name))
    full("enroll", "-m", model, "--network", tmp_path / "moved.onnx")
    assert full.names(model, probe, "--faces=main") == [name]

    full("enroll", "-m", model, "--network", "sface")
    (tmp_path / "moved.onnx").unlink()
    assert full.names(model, probe, "--faces=main") == [name]


def test_a_small_gallery_answers_unknown_and_says_why(full, tmp_path):
    network = networks.projection(tmp_path / "net.onnx", [1, 3, 112, 96])
    model, probe = tmp_path / "m", PROBES / "s6/8.png"
    own = ("--network", network, "--network-input", "bgr,0..1")
    assert "calibrate" in full("enroll", make_gallery(tmp_path / "g"), "-m", model, *own).stderr
    assert full.records("info", "-m", model)[0]["input"] == "bgr,0..1"
    done = full("identify", probe, STRANGERS / "s40/1.png", "-m", model)
    assert "only 4 people" in done.stderr and done.stdout.count("\tunknown\t") == 2
    assert "use the method auto" not in done.stderr
    assert "calibrate" in full.refuses("verify", probe, probe, "--network", network)
    done = full("group", probe, "-o", tmp_path / "o", "--unknown", "-m", model, status=2)
    assert "can name nobody" in done.stderr and not (tmp_path / "o").exists()
    assert "name a gallery" in full.refuses("enroll", "-m", tmp_path / "new", *own)

    with closing(ModelStore(str(model))) as store:
        learned = store.embedder().profile.usual_length
        core.remove(model, list(core.people(model)))
        assert store.embedder().profile.usual_length != learned


def test_a_calibrated_network_serves_any_gallery(full, people, disguised, tmp_path):
    (tmp_path / "kit").mkdir()
    network, profile = shutil.copy(disguised, tmp_path / "kit"), tmp_path / "kit/profile.json"
    calibrate = ("calibrate", "--network", network, "-o", profile)
    few = linked(tmp_path / "few", [photo for album in people[:20] for photo in album])
    assert "20 people" in full.refuses(*calibrate, few) and not profile.exists()
    assert "something else" in full.refuses("calibrate", few, "-o", network)

    known = linked(tmp_path / "known", [photo for album in people[8:] for photo in album[:2]])
    (report,) = full.records(*calibrate, known)
    assert (report["people"], report["input"]) == (48, "bgr,0..255")
    assert report["named_rightly"] > 0.6 * report["probes"] > 10
    assert report["different_accepted"] <= 3 and report["different_pairs"] > 900

    profile = (tmp_path / "kit").rename(tmp_path / "moved") / profile.name
    gallery = linked(tmp_path / "g", [photo for album in people[:3] for photo in album[:2]])
    probes = linked(tmp_path / "p", [album[2] for album in people[:8]])
    (result,) = full.records("evaluate", gallery, probes, "--network", profile)
    assert (result["named_right"], result["strangers_named"], result["strangers"]) == (3, 0, 5)
    full("verify", *people[0][:2], "--network", profile)
    (face,) = full.records("embed", people[0][0], "--faces=main", "--network", profile)
    assert len(face["embedding"]) == 512 and np.linalg.norm(face["embedding"]) == pytest.approx(1)

    fields = json.loads(profile.read_text())
    fields["profile"]["impostors"]["deviation"] = 0
    profile.write_text(json.dumps(fields))
    assert "damaged" in full.refuses("verify", *people[0][:2], "--network", profile)


def test_toddlers_among_adults_are_not_taken_for_each_other(full, shared, people, tmp_path):
    """Two toddlers are no evidence of how alike toddlers are."""
    albums = (sorted(person.glob("*A0[0-4]*")) for person in sorted(shared.glob("data/fgnet/*")))
    toddlers = [album for album in albums if len(album) >= 2]
    enrolled = [photo for album in people[:20] + toddlers[:2] for photo in album[:2]]
    gallery = linked(tmp_path / "g", enrolled)
    probes = linked(tmp_path / "p", [a[2] for a in people[:10]] + [a[0] for a in toddlers[2:]])
    own = ("--network", shared / "weights/mobilefacenet.onnx", "--network-input=rgb,imagenet")
    (result,) = full.records("evaluate", gallery, probes, *own)
    assert result["strangers"] > 25 and result["strangers_named"] == 0
    assert result["named_right"] >= 8
