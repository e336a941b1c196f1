"""Says when a job is about to run out of memory, while there is still time to save."""

from collections import deque
from itertools import pairwise

from runvitals.core.units import duration, size

_LOW_SHARE, _LOW_BYTES = 0.1, 8 << 30  # the lesser of the two
_FORECAST_SHARE = 0.3  # loading a model is as steep as any leak, so a forecast needs this too
_FORECAST_SECONDS = 60
_WINDOW_SECONDS, _LEAST_READINGS = 10, 4


class LowMemory:
    def __init__(self) -> None:
        self._readings: deque[tuple[float, float]] = deque()

    def check(self, monotonic: float, headroom: float, limit: float) -> str | None:
        """The shortage in words, if there is one."""
        readings = self._readings
        readings.append((monotonic, headroom))
        while len(readings) > _LEAST_READINGS and monotonic - readings[0][0] > _WINDOW_SECONDS:
            readings.popleft()
        if headroom >= limit * _FORECAST_SHARE:
            return None
        left = seconds_left(list(readings))
        is_soon = left is not None and left < _FORECAST_SECONDS
        if not is_soon and headroom >= min(limit * _LOW_SHARE, _LOW_BYTES):
            return None
        text = f"only {size(headroom)} of {size(limit)} of memory is left"
        return text if left is None else f"{text}, which at this rate lasts {duration(left)}"


def seconds_left(readings: list[tuple[float, float]]) -> float | None:
    """Only while the room has shrunk in each third of these readings, and never grown."""
    if len(readings) < _LEAST_READINGS:
        return None
    rooms = [readings[(len(readings) - 1) * third // 3][1] for third in range(4)]
    falls = [before - after for before, after in pairwise(rooms)]
    (first, most), (last, room) = readings[0], readings[-1]
    is_steady = min(falls) > sum(falls) / 10 and most >= max(each for _, each in readings) * 0.95
    return room * (last - first) / (most - room) if is_steady and most > room else None
