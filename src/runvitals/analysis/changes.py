"""What else changed on a node between two periods of a run, of the things that slow steps down."""

import statistics
from collections.abc import Iterator
from typing import NamedTuple

from runvitals.analysis.case import Case
from runvitals.analysis.crowding import PERIODS_PER_SECOND
from runvitals.analysis.rule import Topic
from runvitals.analysis.settings import Setting, by_setting
from runvitals.core.units import decimal, percent, size
from runvitals.recording.rollup import Counters

# A wait must rise by the first share of the time. The second is enough for any slowdown.
_LEAST_RISE, _AMPLE_RISE = 0.03, 1 / 3
_NEIGHBOUR_CORES = 0.25
_SWAP_BYTES, _SWAP_BYTES_PER_SECOND = 32 << 20, 1 << 20
_NEAR_LIMIT, _GROWTH, _GROWTH_BYTES = 0.9, 1.25, 64 << 20


class Factor(NamedTuple):
    """Something that rose between the periods, and may be why steps slowed down."""

    name: str
    topic: Topic
    sentence: str
    advice: str


class Period(NamedTuple):
    readings: list[Counters]

    def rate(self, counter: str, per_second: float = 1) -> float | None:
        known = [(each.t, x) for each in self.readings if (x := getattr(each, counter)) is not None]
        if len(known) < 2:
            return None
        (start, first), (end, last) = known[0], known[-1]
        return None if last < first else float((last - first) / (end - start) / per_second)

    @property
    def held_bytes(self) -> float:
        """The median near the period's end, since a job may free memory after its last step."""
        return statistics.median(each.held_bytes or 0 for each in self.readings[-3:])

    @property
    def core_wait_share(self) -> float | None:
        waited, ran = self.rate("core_wait_seconds"), self.rate("ran_seconds")
        return None if waited is None or not ran else waited / (waited + ran)


def period(case: Case, start_time: float, end_time: float) -> Period:
    counters = (milestone.counters for milestone in case.history.loop.milestones)
    return Period([each for each in counters if start_time <= case.start_time + each.t <= end_time])


def find_changes(case: Case, before: Period, after: Period, ratio: float) -> Iterator[Factor]:
    """What may explain steps that took `ratio` times as long. Causes come before effects."""
    least = min(_AMPLE_RISE, (1 - 1 / ratio) / 2)

    def rise(counter: str, per_second: float = 1) -> str | None:
        return _rise(before.rate(counter, per_second), after.rate(counter, per_second), least)

    if shares := rise("gpu_throttled_seconds"):
        sentence = f"Heat or its power supply slowed a GPU {shares}."
        advice = "Check the GPU's cooling and power supply, or move to another node."
        yield Factor("gpu_throttled", Topic.SLOWED_BY_GPU, sentence, advice)
    more_memory = f"Ask for more memory{by_setting(case, Setting.MEMORY)}, or keep less in it."
    old, new = before.rate("swapped_in_bytes"), after.rate("swapped_in_bytes")
    is_in_swap = any(life.highest.get("swap_bytes", 0) >= _SWAP_BYTES for life in case.lives)
    if is_in_swap and old is not None and new and new >= old * 2 + _SWAP_BYTES_PER_SECOND:
        sentence = f"The job was in swap, and the host read back {size(new)}/s, from {size(old)}/s."
        yield Factor("swap", Topic.SLOWED_BY_MEMORY, sentence, more_memory)
    if shares := rise("memory_wait_seconds"):
        sentence = f"Its cgroup waited for memory {shares}."
        yield Factor("memory_wait", Topic.SLOWED_BY_MEMORY, sentence, more_memory)
    # A job that mostly sleeps loses little time in the queue, however crowded the machine is.
    waits_much = (after.rate("core_wait_seconds") or 0) >= least
    if shares := rise("throttled_periods", PERIODS_PER_SECOND):
        advice = f"Ask for more cores{by_setting(case, Setting.CORES)}, or use fewer workers."
        sentence = f"A CPU quota held it back {shares}."
        yield Factor("cpu_throttled", Topic.SLOWED_BY_CPU, sentence, advice)
    elif waits_much and (shares := _rise(before.core_wait_share, after.core_wait_share, least)):
        yield _crowding(f"Its threads waited for a core {shares}.", before, after)
    if shares := rise("disk_wait_seconds"):
        advice = "Look at what else uses that disk, and whether the data still fits in its cache."
        yield Factor("disk_wait", Topic.NONE, f"Its cgroup waited for a disk {shares}.", advice)
    if shares := rise("input_wait_seconds"):
        advice = "Look at the data that it reads from that step on, and at its storage."
        sentence = f"A trainer waited for input {shares}."
        yield Factor("input_wait", Topic.SLOWED_BY_INPUT, sentence, advice)
    old, new = before.held_bytes, after.held_bytes
    sentence, limit = f"Its memory rose from {size(old)} to {size(new)}", case.limit_bytes
    if old and limit and old < limit * _NEAR_LIMIT <= new:
        sentence += f", near its limit of {size(limit)}."
        yield Factor("near_limit", Topic.SLOWED_BY_MEMORY, sentence, more_memory)
    elif old and new >= max(old * _GROWTH, old + _GROWTH_BYTES):
        advice = "Look for a list or a history that grows with each step, and is read in full."
        yield Factor("memory_growth", Topic.SLOWED_BY_MEMORY, sentence + ".", advice)


def measured(before: Period, after: Period) -> list[str]:
    """The names of what was measured in both periods, and so can be ruled out."""
    names = {
        "throttled_periods": "CPU throttling",
        "gpu_throttled_seconds": "thermal throttling of a GPU",
        "swapped_in_bytes": "swap",
        "core_wait_seconds": "waits for a core",
        "input_wait_seconds": "waits for input",
        "disk_wait_seconds": "waits for a disk",
    }
    known = [name for key, name in names.items() if None not in (before.rate(key), after.rate(key))]
    return known + ["memory"] * bool(before.held_bytes and after.held_bytes)


def _crowding(sentence: str, before: Period, after: Period) -> Factor:
    old, new = before.rate("others_cpu_seconds"), after.rate("others_cpu_seconds")
    if old is None or new is None or new - old < _NEIGHBOUR_CORES:
        advice = "Look for threads or processes that were started then."
        return Factor("core_wait", Topic.SLOWED_BY_CPU, sentence, advice)
    sentence += f" Other programs used {decimal(new)} of its cores, up from {decimal(old)}."
    advice = "Give the job cores of its own, or run it when the machine is quieter."
    return Factor("neighbours", Topic.SLOWED_BY_CPU, sentence, advice)


def _rise(old: float | None, new: float | None, least: float) -> str | None:
    """The rise in words, if it takes at least `least` of the time that was spent working."""
    if old is None or new is None or min(1, new) - old < max(_LEAST_RISE, least * (1 - old)):
        return None
    return f"{percent(min(1, new))} of the time, up from {percent(old)}"
