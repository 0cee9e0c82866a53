import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchmarks.corpus import EVERYDAY_SETS, crop_by_eyes
from facerec_cli import core
from facerec_cli.core.linalg import unit
from facerec_cli.core.scoring.cosines import Centroids
from facerec_cli.core.scoring.fusion import BIAS, ComponentScores, gallery_risks, shipped_fusion
from facerec_cli.core.vision.profile import Profile
from tests.helpers import PROBES, STRANGERS


@pytest.mark.parametrize("network", [True, False])
def test_a_fusion_is_a_few_named_terms_none_against_its_evidence(network):
    terms = shipped_fusion(network).terms
    assert len(terms) <= 30
    assert all(term.weight >= 0 for term in terms if term.evidence != BIAS)


@given(st.integers(0, 2**32 - 1), st.booleans(), st.sampled_from([1, 2, 3, 10, 50]))
def test_a_better_score_from_any_component_never_lowers_the_result(seed, network, people):
    fusion, rng = shipped_fusion(network), np.random.default_rng(seed)
    scores = {
        name: mean + deviation * rng.standard_t(3, (20, people))
        for name, (mean, deviation, _) in fusion.impostors.items()
    }
    conditions = {term.condition: rng.random((20, people)) for term in fusion.terms}
    photos = rng.integers(1, 13, people)
    before = fusion.fuse(ComponentScores(scores, conditions, photos))
    for name, table in scores.items():
        better = table + rng.exponential(1, (20, 1)) * (np.arange(people) == 0)
        after = fusion.fuse(ComponentScores({**scores, name: better}, conditions, photos))
        assert (after[:, 0] >= before[:, 0] - 1e-9).all()


@pytest.mark.parametrize(("command", "model"), [("plain", "plain_model"), ("full", "crop_model")])
def test_so_it_is_on_the_samples_probes(request, monkeypatch, command, model):
    for name, value in request.getfixturevalue(command).environment.items():
        monkeypatch.setenv(name, value)
    with core.Search(request.getfixturevalue(model)) as search:
        faces = [a.faces[0] for a in search.answers([PROBES, STRANGERS / "s40"])]
        fitted = search.searcher.fitted
        for raw in fitted.compare(faces):
            (before,) = fitted.calibrate([raw])
            for table in raw.scores.scores.values():
                table[0, before.argmax()] += 0.3
                assert fitted.calibrate([raw])[0].max() >= before.max() - 1e-9
                table[0, before.argmax()] -= 0.3


def test_on_crops_of_everyday_photos_auto_names_whom_its_network_names(full, shared, tmp_path):
    lives = [sorted(person.iterdir())[:8] for person in sorted((shared / "data/fgnet").iterdir())]
    part_of = {
        p: "probes" if n % 3 else "gallery" for life in lives[:10] for n, p in enumerate(life)
    }
    found = full.records("embed", *part_of, "--faces=main")
    for (photo, part), record in zip(part_of.items(), found, strict=True):
        crop = crop_by_eyes(photo, np.array(record["landmarks"]), EVERYDAY_SETS["fgnet-crops"])
        (folder := tmp_path / part / photo.parent.name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(crop).save(folder / f"{photo.stem}.png")
    full("enroll", tmp_path / "gallery", "-m", tmp_path / "m")
    auto, sface = (
        full.records("identify", tmp_path / "probes", "-m", tmp_path / "m", f"--method={method}")
        for method in ("auto", "sface")
    )
    assert all(record["box"] == [0, 0, 128, 128] for record in auto)  # they are taken as crops
    named = [(a["person"], s["person"]) for a, s in zip(auto, sface, strict=True) if s["person"]]
    assert len(named) >= 30 and all(by_auto == by_sface for by_auto, by_sface in named)


@pytest.mark.parametrize("count", [10, 5000])
def test_only_a_resemblance_that_the_impostor_model_does_not_expect_is_discounted(count):
    profile, rng = Profile.shipped("sface"), np.random.default_rng(0)
    vectors = unit(rng.normal(size=(count, 128)) + 0.5)  # two people have a cosine of about 0.2
    people = {"photos": np.ones(count), "uniformity": np.zeros(count), "unclear": np.zeros(count)}
    no_shared_flaw = dict.fromkeys(("both blurred", "both noisy", "both unclear"), 0)

    def discount(typicality):
        means = Centroids(vectors, np.full(count, profile.usual_length), np.full(count, typicality))
        risks = gallery_risks(means, people, profile)
        return shipped_fusion(True).network_discount(risks | no_shared_flaw)

    assert discount(0.2) > 3 and discount(0.4) == 0
