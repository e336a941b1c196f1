"""Words and figures that the rules about growth, and about deaths from it, have in common."""

from typing import NamedTuple

from runvitals.analysis.case import Case
from runvitals.analysis.trend import Trend, rate_between
from runvitals.analysis.wording import describe
from runvitals.core.units import duration, size
from runvitals.recording.rollup import Life
from runvitals.recording.series import Trace

_DAY = 86400
_PAGE_BYTES = 4096
_RUNS_AHEAD, _LATE_RUNS_AHEAD = 50, 1  # growth that began late may be one stage of the job
_NOTABLE_SHARE = 0.1  # of what the job held


class Climb(NamedTuple):
    low: float
    high: float
    seconds: float


def is_urgent(trend: Trend, seconds_left: float | None) -> bool:
    """Growth that leaves far more time than such a run takes is only noted."""
    ahead = trend.end * (_LATE_RUNS_AHEAD if trend.is_late else _RUNS_AHEAD)
    patience = min(max(ahead, 2 * _DAY), 30 * _DAY)
    return not trend.is_late if seconds_left is None else seconds_left < patience


def per_step(case: Case, trend: Trend) -> float | None:
    steps = [point for point in case.trace("step").points if trend.start <= point.t <= trend.end]
    if len(steps) < 2 or steps[-1].t - steps[0].t < trend.seconds / 2:
        return None
    counts = [point.low for point in steps]
    if counts != sorted(counts) or counts[0] == counts[-1]:  # they start anew in each epoch
        return None
    return trend.per_second * (steps[-1].t - steps[0].t) / (counts[-1] - counts[0])


def pace(trend: Trend, each_step: float | None) -> str:
    """Such as "40.0 MiB/s (2.0 MiB a step)"."""
    rate = trend.per_second
    text = f"{size(rate)}/s" if rate >= 2**16 else f"{size(rate * 3600)} an hour"
    return text + (f" ({size(each_step)} a step)" if each_step else "")


def how_it_rose(trend: Trend) -> str:
    rise, seconds = size(trend.rise), duration(trend.seconds)
    return f"It rose by {rise} in the last {seconds}, without levelling off."


def faulted_bytes(life: Life) -> float:
    """The most that it can have filled or copied, since each such page is a fault."""
    return life.highest.get("minor_faults", 0) * _PAGE_BYTES


def process_rate(life: Life, trend: Trend) -> float:
    """Its bytes a second, as a share of the whole window: it may have lived for less."""
    trace = life.traces.get("held_kib") or Trace()
    rate = rate_between(trace, trend.start, trend.end) or 0
    lived = min(life.exit_t or trend.end, trend.end) - max(life.process.t, trend.start)
    return rate * 1024 * max(0, lived) / trend.seconds


def last_climb(trace: Trace, until: float) -> Climb | None:
    """From where it last stood near its lowest to where it was at `until`."""
    if not (points := [point for point in trace.points if point.t <= until]):
        return None
    high, lowest = points[-1].high, min(point.low for point in points)
    foot = next(p for p in reversed(points) if p.low <= lowest + max(0, high - lowest) / 20)
    return Climb(foot.low, high, points[-1].t - foot.t)


def what_grew(case: Case, until: float) -> tuple[str | None, list[Life], dict[str, object]]:
    """What had grown most by then: a sentence, the processes, and the evidence."""
    total = last_climb(case.trace("own"), until)
    least = (total.high if total else 0) * _NOTABLE_SHARE
    found: list[tuple[float, str, str, list[Life]]] = []
    for life in case.lives:
        climb = last_climb(life.traces.get("held_kib") or Trace(), until)
        if climb and (life.exit_t is None or life.exit_t >= until - case.interval_seconds):
            climb = Climb(climb.low * 1024, climb.high * 1024, climb.seconds)
            found.append(
                (climb.high - climb.low, "process", _grew(describe([life]), climb), [life])
            )
    if climb := last_climb(case.trace("shared"), until):
        found.append((climb.high - climb.low, "shared_memory", _grew("Shared memory", climb), []))
    if (climb := last_climb(case.trace("job.memory.copied_bytes"), until)) and climb.high > least:
        text = f"Forked workers had copied {size(climb.high)} that they began by sharing."
        workers = [life for life in case.lives if life.process.role == "worker"]
        found.append((climb.high * 2, "copy_on_write", text, workers))  # start-up is in the others
    rise, kind, text, lives = max(found, key=lambda each: each[0], default=(0, "", "", []))
    if rise <= least:
        return None, [], {}
    grown = lives[0].process.pid if kind == "process" else None
    return text, lives, {"grew": kind, "grew_pid": grown}


def _grew(subject: str, climb: Climb) -> str:
    span = f"from {size(climb.low)} to {size(climb.high)}"
    return f"{subject} had grown {span} in the last {duration(climb.seconds)}."
