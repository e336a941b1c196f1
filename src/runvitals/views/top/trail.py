"""Short histories, and the time left that they foretell."""

from runvitals.cluster.state import free_memory
from runvitals.core.snapshot import Metrics, Snapshot
from runvitals.sampling.low_memory import seconds_left
from runvitals.views.top.scene import Trail, TrailPoint

LENGTH = 300

# Each is how far to look back, and how far ahead a steady fall over that time is believed.
_FORECASTS = ((10, 600), (240, 86400))
_MOST_FORESIGHT = 400  # times the length of the evidence


def memory_limit(metrics: Metrics) -> float | None:
    return metrics.get("job.memory.limit_bytes", metrics.get("host.memory.total_bytes"))


def cpu_use(metrics: Metrics, *, of_a_job: bool) -> tuple[float | None, float | None]:
    """Cores in use, and how many there are for that."""
    if of_a_job:
        return metrics.get("job.cpu.used_cores"), metrics.get("job.cpu.limit_cores")
    return metrics.get("host.cpu.used_cores"), metrics.get("host.cpu.total_cores")


def memory_taken(snapshot: Snapshot) -> float | None:
    """All of the limit that is not headroom, whoever holds it."""
    limit, room = memory_limit(snapshot.metrics), free_memory(snapshot)
    return None if not limit or room is None else max(0, limit - room)


def point(t: float, snapshot: Snapshot, *, of_a_job: bool) -> TrailPoint:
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
    return TrailPoint(t, {name: value for name, value in figures.items() if value is not None})


def extended(trail: Trail, latest: TrailPoint, length: int = LENGTH) -> Trail:
    return trail._replace(points=(*trail.points[1 - length :], latest))


def span_in_steps(trail: Trail) -> int:
    seconds = trail.points[-1].t - trail.points[0].t if trail.points else 0
    return max(0, round(seconds / trail.step_seconds)) + 1


def series(trail: Trail, name: str, width: int) -> list[float | None]:
    """A value for each of the last `width` steps, and None for those without a reading."""
    values: list[float | None] = []
    later = None
    for t, figures in reversed(trail.points[-width:]):
        if later is not None:
            values += [None] * min(width, round((later - t) / trail.step_seconds) - 1)
        values.append(figures.get(name))
        later = t
    return [*values, *[None] * width][:width][::-1]


def time_left(trail: Trail) -> float | None:
    """Until the headroom is gone, if it is falling steadily."""
    rooms = [(t, figures["room"]) for t, figures in trail.points if "room" in figures]
    if not rooms or rooms[-1][0] != trail.points[-1].t:
        return None
    forecasts = []
    for back, ahead in _FORECASTS:
        since = rooms[-1][0] - max(back, 4.5 * trail.step_seconds)
        readings = [each for each in rooms if each[0] >= since]
        span, left = readings[-1][0] - readings[0][0], seconds_left(readings)
        if left is not None and span >= back / 3 and left <= min(ahead, span * _MOST_FORESIGHT):
            forecasts.append(left)
    return min(forecasts, default=None)
