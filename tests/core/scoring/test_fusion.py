import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facerec_cli import core
from facerec_cli.core.scoring.fusion import BIAS, ComponentScores, shipped_fusion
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
