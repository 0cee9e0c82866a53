import numpy as np
import pytest

from facerec_cli import core
from facerec_cli.core.methods import auto
from facerec_cli.core.scoring.decision import Policy, Record, withdraw_repeated_names
from tests.helpers import PROBES, STRANGERS


def decide(*scores):
    return Policy().decide(Record("a", "unknown"), np.array(scores), ["A", "B", "C"], 8.0)


@pytest.mark.parametrize(
    ("scores", "person", "candidates"),
    [
        ((7.9, 0, 0), None, "A"),
        ((0, 8, 7), "B", "B"),
        ((12, 0, 13), None, "CA"),
        ((9, 0, 20), "C", "C"),
    ],
)
def test_the_threshold_and_close_calls(scores, person, candidates):
    record = decide(*scores)
    assert (record.person, "".join(each.person for each in record.candidates)) == (
        person,
        candidates,
    )


def test_a_second_sighting_needs_strong_evidence():
    records = [decide(9, 0, 0), decide(20, 0, 0), decide(18, 0, 0), decide(0, 9, 0)]
    withdraw_repeated_names(records)
    assert [record.person for record in records] == [None, "A", "A", "B"]


def test_a_shortlist_gives_the_same_names(plain_model, monkeypatch):
    def search():
        return list(core.identify([PROBES, STRANGERS], plain_model, top=10))

    everyone = search()
    for name, value in {"MOST_SCORED_IN_FULL": 5, "SHORTLIST": 4, "BACKGROUND": 10}.items():
        monkeypatch.setattr(auto, name, value)
    shortlisted = search()
    assert [r.candidates[0].person for r in shortlisted[:30]] == [
        r.candidates[0].person for r in everyone[:30]
    ]
    assert sum(r.person is not None for r in shortlisted[:30]) >= 20
    assert {r.person for r in shortlisted[30:]} == {None}
    assert all(len(record.candidates) == 10 for record in shortlisted)
