"""The figures that are drawn for a node or a process, and a node's recent history of them."""

from collections.abc import Callable
from typing import NamedTuple

from runvitals.cluster.state import free_memory, memory_limit
from runvitals.core.snapshot import Metrics, Snapshot
from runvitals.sampling.low_memory import seconds_left

HistoryPoint = tuple[float, Metrics]  # a time, and a node's figures then

HISTORY_LENGTH = 300

# Each pair is the seconds to look back, and how far ahead a steady fall in them is trusted.
_FORECASTS = ((10, 600), (240, 86400))
_MOST_SPANS = 400  # a forecast reaches at most this many times the span of its readings
_OF_A_PROCESS = (
    "rss_bytes", "pss_bytes", "private_bytes", "footprint_bytes", "device_memory_bytes",
    "cpu_seconds", "threads", "open_files",
)  # fmt: skip


def node_figures(snapshot: Snapshot, *, of_a_job: bool) -> Metrics:
    """Memory and CPU are the job's if there is one, and otherwise the machine's."""
    metrics, limit, room = snapshot.metrics, memory_limit(snapshot.metrics), free_memory(snapshot)
    taken = None if not limit or room is None else max(0, limit - room)  # whoever holds it
    used = metrics.get("job.memory.used_bytes")
    cpu = metrics.get("job.cpu.used_cores" if of_a_job else "host.cpu.used_cores")
    cores = metrics.get("job.cpu.limit_cores" if of_a_job else "host.cpu.total_cores")
    figures = {
        "memory": metrics.get("job.memory.peak_bytes", used) if of_a_job else taken,
        "job": used,
        "limit": limit,
        "room": room,
        "memory ratio": share_of(taken, limit),
        "cpu": cpu,
        "cores": cores,
        "cpu ratio": share_of(cpu, cores),
        "shm": metrics.get("host.shm.used_bytes"),
        "shm size": metrics.get("host.shm.total_bytes"),
        **{f"device {each.id}": each.metrics.get("utilisation_ratio") for each in snapshot.devices},
    }
    return {name: value for name, value in figures.items() if value is not None}


def process_figures(old: Metrics, t: float, read: Callable[[str], float | None]) -> Metrics:
    """`old` is the last result. Adds `t`, `cores`, `common_bytes`, and `pss_t` if PSS is new."""
    new = {name: value for name in _OF_A_PROCESS if (value := read(name)) is not None} | {"t": t}
    if "cpu_seconds" in old and "cpu_seconds" in new and t > old["t"]:
        new["cores"] = max(0, new["cpu_seconds"] - old["cpu_seconds"]) / (t - old["t"])
    if "private_bytes" in new and "rss_bytes" in new:
        is_new = any(old.get(name) != new.get(name) for name in ("pss_bytes", "private_bytes"))
        # RSS is newer than PSS, and what it has gained since must not pass for shared.
        common = max(0, new["rss_bytes"] - new["private_bytes"])
        new["common_bytes"] = common if is_new else old.get("common_bytes", common)
        if is_new and old:
            new["pss_t"] = t
    return new


def share_of(part: float | None, whole: float | None) -> float | None:
    return None if part is None or not whole else part / whole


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
