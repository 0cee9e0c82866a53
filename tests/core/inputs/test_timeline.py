"""A search of a live stream keeps up with the camera."""

import pytest

from facerec_cli.core.inputs import timeline
from facerec_cli.core.inputs.sources import Pipe


@pytest.mark.parametrize(
    ("search_seconds", "camera_speed", "dropped", "lag"),
    [(0.4, 1, 0, 0.1), (0.4, 100, 0, 0.1), (0.7, 1, 0.3, 2), (2, 1, 0.75, 5)],
)
def test_frames_are_dropped_only_to_keep_up(
    search_seconds, camera_speed, dropped, lag, monkeypatch
):
    now, pipe, drops, lags = 5.0, Pipe(None), [], []
    monkeypatch.setattr(timeline, "monotonic", lambda: now)
    pace = timeline.FrameDropper(pipe)  # 5 seconds late, as after loading a large model
    for moment in (n / 2 for n in range(7200)):
        wait = max(0, moment / camera_speed - now)
        now, pipe.waited = now + wait + 0.01, pipe.waited + wait
        drops.append(pace.should_drop(moment))
        if not drops[-1]:
            lags.append(now - moment)
            now += search_seconds
    assert sum(drops) / len(drops) == pytest.approx(dropped, rel=0.15) and max(lags[100:]) < lag
