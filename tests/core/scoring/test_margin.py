import numpy as np
import pytest

from facerec_cli.core import Workers
from facerec_cli.core.scoring.margin import MarginCalibrator, score_as_strangers, shipped_tail


def calibrator(rng, photos, draw):
    """For a gallery whose faces, three of each person, score as strangers do."""
    own = np.arange(3 * len(photos)) % len(photos)
    searches = draw(rng, len(own))
    searches[range(len(own)), own] = np.nan
    tail = shipped_tail()
    return MarginCalibrator(MarginCalibrator.fit(searches, photos), tail.apart, tail.narrowing)


@pytest.mark.parametrize("people", [3, 5, 10, 100])
@pytest.mark.parametrize(("level", "spread"), [(3, 0.2), (-500, 40)])
def test_strangers_pass_within_the_stated_rate_on_any_scale(people, level, spread):
    def draw(rng, count):
        return rng.normal(level, spread, (count, people))

    rng, rates, passed = np.random.default_rng(0), (0.1, 0.01, 0.001), []
    for _ in range(60):
        fitted = calibrator(rng, np.full(people, 3), draw)
        best = fitted.calibrate(draw(rng, 300)).max(axis=1)
        passed.append([np.mean(best >= fitted.threshold(rate)) for rate in rates])
    assert (np.mean(passed, axis=0) <= rates).all()


def test_scores_keep_their_order_and_a_clear_lead_is_named():
    rng = np.random.default_rng(0)
    fitted = calibrator(rng, np.full(10, 3), lambda rng, count: rng.normal(size=(count, 10)))
    scores = rng.normal(size=(200, 10)) - rng.exponential(3, (200, 1))
    assert np.array_equal(fitted.calibrate(scores).argsort(), scores.argsort())
    scores[:, 0] += 9
    assert (fitted.calibrate(scores)[:, 0] >= fitted.threshold(0.01)).all()


def test_more_photos_attract_no_more_strangers():
    rng, photos = np.random.default_rng(0), np.array([16, *[1] * 19])

    def draw(rng, count):
        return rng.normal(size=(count, 20)) + np.log(photos)

    best = calibrator(rng, photos, draw).calibrate(draw(rng, 2000)).argmax(axis=1)
    assert np.mean(best == 0) < 0.1  # a fair share is 0.05; with the bias left in, 0.8


@pytest.mark.parametrize("people", [1, 2])
def test_with_no_searches_nobody_is_named(people):
    state = MarginCalibrator.fit(np.zeros((0, people)), np.ones(people))
    fitted = MarginCalibrator(state, 1, 1)
    assert fitted.threshold(0.5) == np.inf
    assert np.isfinite(fitted.calibrate(np.eye(people))).all()


def samples_by_person(photos):
    """Make samples that each hold the index of their person."""
    return [np.full((count, 2), person) for person, count in enumerate(photos)]


def test_everyone_is_searched_for_equally_often():
    photos = [500, 1, 2, 1]
    searches = score_as_strangers(
        samples_by_person(photos), photos, lambda _: lambda x: x[:, [0] * 4], False, Workers(1)
    )
    own = np.isnan(searches).argmax(axis=1)
    assert np.array_equal(own, np.nanmax(searches, axis=1))
    assert np.bincount(own).tolist() == [32] * 4


@pytest.mark.parametrize(("people", "fits"), [(3, 3), (10, 10), (40, 5), (1000, 1)])
def test_no_fit_has_seen_the_faces_that_it_is_asked_about(people, fits):
    seen = []

    def refit(enrolled):
        seen.append(enrolled)
        return lambda x: (x[:, :1] == enrolled).astype(float)

    photos = [2] * people
    searches = score_as_strangers(samples_by_person(photos), photos, refit, True, Workers(1))
    assert len(seen) == fits and min(map(len, seen)) >= 0.66 * people
    assert len(searches) >= min(2 * people, 100) and np.nansum(searches) == 0
