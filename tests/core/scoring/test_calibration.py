import numpy as np
import pytest

from facerec_cli.core.scoring import calibration


@pytest.mark.parametrize("people", [4, 10, 300])
@pytest.mark.parametrize("fpir", [0.1, 0.01])
def test_normal_strangers_pass_at_the_stated_rate(people, fpir):
    scores = np.random.default_rng(0).normal(3, 0.2, (20_000, people))
    passed = calibration.t_norm(scores).max(axis=1) > np.log(people / fpir)
    assert passed.mean() == pytest.approx(fpir, rel=0.3)


def test_the_gallery_raises_the_threshold_for_a_heavy_tail():
    rng = np.random.default_rng(0)
    gallery, strangers = (calibration.t_norm(rng.standard_t(4, (n, 50))) for n in (128, 20_000))
    best = strangers.max(axis=1)
    assert np.mean(best > calibration.GENERAL_THRESHOLDS.threshold(0.01, 50)) > 0.05
    assert np.mean(best > calibration.fit_thresholds(gallery).threshold(0.01, 50)) < 0.02


def test_more_photos_attract_no_more_strangers():
    rng, photos = np.random.default_rng(0), np.array([16, 1, 1, 1, 1])
    scores = rng.normal(size=(500, 5)) + np.log(photos)
    fair = scores - calibration.sample_count_bias(scores, rng.integers(5, size=500), photos)
    assert np.mean(fair.argmax(axis=1) == 0) == pytest.approx(0.2, abs=0.06)
