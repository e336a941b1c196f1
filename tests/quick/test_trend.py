"""The shortcuts that make a large job quick to judge change no trend."""

import random

from runvitals.analysis import trend
from runvitals.recording.series import Trace


def series(seed):
    """Noise, with a rise near the least that counts, from any time on."""
    draw, trace = random.Random(seed), Trace()
    seconds, noise = draw.choice([15, 100, 600]), draw.choice([0, 2, 10])
    start, rise = draw.uniform(0, 0.8) * seconds, draw.uniform(0, 60)
    for t in range(seconds):
        trace.add(t, 100 + draw.uniform(0, noise) + rise * max(0, t - start) / (seconds - start), 8)
    return trace


def test_trends_are_those_of_fitting_every_window_of_an_unpacked_series(monkeypatch):
    packed = [series(seed) for seed in range(300)]
    for trace in packed:
        trace.pack()
    found = [trend.find_trend(trace, 20) for trace in packed]
    monkeypatch.setattr(trend, "_LEAST_CLIMB", -1e9)
    assert found == [trend.find_trend(series(seed), 20) for seed in range(300)]
    assert 50 < found.count(None) < 250
