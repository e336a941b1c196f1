"""A node's recent figures, for its charts and for the forecast of when its memory runs out."""

from typing import NamedTuple

from runvitals.core.snapshot import Metrics
from runvitals.sampling.low_memory import seconds_left

HistoryPoint = tuple[float, Metrics]  # a time, and a node's figures then
HISTORY_LENGTH = 300
# Each pair is the seconds to look back, and how far ahead a steady fall in them is trusted.
_FORECASTS = ((10, 600), (240, 86400))
_MOST_SPANS = 400  # a forecast reaches at most this many times the span of its readings


class RecentHistory(NamedTuple):
    step_seconds: float  # the intended time between points
    points: tuple[HistoryPoint, ...] = ()

    def extended(self, t: float, figures: Metrics, length: int = HISTORY_LENGTH) -> "RecentHistory":
        return self._replace(points=(*self.points[1 - length :], (t, figures)))

    def span_in_steps(self) -> int:
        seconds = self.points[-1][0] - self.points[0][0] if self.points else 0
        return max(0, round(seconds / self.step_seconds)) + 1

    def series(self, name: str, width: int) -> list[float | None]:
        """A value for each of the last `width` steps, and None for those without a reading."""
        values: list[float | None] = []
        later = None
        for t, figures in reversed(self.points[-width:]):
            if later is not None:
                values += [None] * min(width, round((later - t) / self.step_seconds) - 1)
            values.append(figures.get(name))
            later = t
        return [*values, *[None] * width][:width][::-1]

    def time_left(self) -> float | None:
        """Seconds until the headroom is gone, if it is falling steadily."""
        rooms = [(t, figures["room"]) for t, figures in self.points if "room" in figures]
        if not rooms or "room" not in self.points[-1][1]:
            return None
        forecasts = []
        for back, ahead in _FORECASTS:
            since = rooms[-1][0] - max(back, 4.5 * self.step_seconds)
            readings = [each for each in rooms if each[0] >= since]
            span, left = readings[-1][0] - readings[0][0], seconds_left(readings)
            if left is not None and span >= back / 3 and left <= min(ahead, span * _MOST_SPANS):
                forecasts.append(left)
        return min(forecasts, default=None)
