"""A node's recent readings, for charts and for forecasting when its memory runs out."""

from typing import NamedTuple

from runvitals.cluster.state import free_memory, memory_limit
from runvitals.core.snapshot import Metrics, Snapshot
from runvitals.sampling.low_memory import seconds_left

LENGTH = 300

# Each pair is the seconds to look back, and how far ahead a steady fall in them is trusted.
_FORECASTS = ((10, 600), (240, 86400))
_MOST_FORESIGHT = 400  # a forecast reaches at most this many times the span of its readings


class HistoryPoint(NamedTuple):
    t: float
    figures: Metrics


class RecentHistory(NamedTuple):
    step_seconds: float  # the intended time between points
    points: tuple[HistoryPoint, ...] = ()

    def extended(self, latest: HistoryPoint, length: int = LENGTH) -> "RecentHistory":
        return self._replace(points=(*self.points[1 - length :], latest))

    def span_in_steps(self) -> int:
        seconds = self.points[-1].t - self.points[0].t if self.points else 0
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
        if not rooms or rooms[-1][0] != self.points[-1].t:
            return None
        forecasts = []
        for back, ahead in _FORECASTS:
            since = rooms[-1][0] - max(back, 4.5 * self.step_seconds)
            readings = [each for each in rooms if each[0] >= since]
            span, left = readings[-1][0] - readings[0][0], seconds_left(readings)
            if left is not None and span >= back / 3 and left <= min(ahead, span * _MOST_FORESIGHT):
                forecasts.append(left)
        return min(forecasts, default=None)


def cpu_use(metrics: Metrics, *, of_a_job: bool) -> tuple[float | None, float | None]:
    """Cores in use, and how many there are for that."""
    if of_a_job:
        return metrics.get("job.cpu.used_cores"), metrics.get("job.cpu.limit_cores")
    return metrics.get("host.cpu.used_cores"), metrics.get("host.cpu.total_cores")


def memory_taken(snapshot: Snapshot) -> float | None:
    """All of the limit that is not headroom, whoever holds it."""
    limit, room = memory_limit(snapshot.metrics), free_memory(snapshot)
    return None if not limit or room is None else max(0, limit - room)


def history_point(t: float, snapshot: Snapshot, *, of_a_job: bool) -> HistoryPoint:
    metrics = snapshot.metrics
    used = metrics.get("job.memory.peak_bytes", metrics.get("job.memory.used_bytes"))
    figures = {
        "memory": used if of_a_job else memory_taken(snapshot),
        "limit": memory_limit(metrics),
        "room": free_memory(snapshot),
        "cpu": cpu_use(metrics, of_a_job=of_a_job)[0],
        "shm": metrics.get("host.shm.used_bytes"),
        **{f"device {each.id}": each.metrics.get("utilisation_ratio") for each in snapshot.devices},
    }
    return HistoryPoint(t, {name: value for name, value in figures.items() if value is not None})
