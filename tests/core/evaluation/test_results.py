import numpy as np
import pytest
from sklearn.metrics import roc_curve, top_k_accuracy_score
from statsmodels.stats.proportion import proportion_confint

from facerec_cli import core
from facerec_cli.core.evaluation.results import wilson
from tests.helpers import PROBES, STRANGERS


def test_the_curves_agree_with_scikit_learn(small_gallery):
    probes = []
    (result,) = core.evaluate(
        small_gallery,
        [PROBES],
        ["lrc"],
        strangers=STRANGERS,
        degrade=["block:0.4"],
        on_scores=probes.append,
    ).results
    known = [probe for probe in probes if probe.outcome.truth]
    truth = np.array([probe.people.index(probe.outcome.truth) for probe in known])
    scores = np.array([probe.scores for probe in known])
    assert result.cmc(5) == pytest.approx(
        [top_k_accuracy_score(truth, scores, k=k) for k in range(1, 6)]
    )

    # A probe that is ranked wrongly is a miss at every threshold.
    hits = np.where(scores.argmax(axis=1) == truth, scores.max(axis=1), -1)
    false = [probe.scores.max() for probe in probes if not probe.outcome.truth]
    fpr, tpr, _ = roc_curve(
        [1] * 30 + [0] * 30, np.round([*hits, *false], 2), drop_intermediate=False
    )
    fpir, fnir, _ = result.tradeoff()
    assert (hits == -1).any()
    assert (fpir, fnir) == (pytest.approx(fpr[:-1]), pytest.approx(1 - tpr[:-1]))


@pytest.mark.parametrize(("count", "total"), [(0, 30), (7, 9), (1049, 1049)])
def test_intervals_agree_with_statsmodels(count, total):
    assert wilson(count, total) == pytest.approx(
        proportion_confint(count, total, method="wilson"), abs=1e-6
    )
