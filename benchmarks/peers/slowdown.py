"""How much each monitor slows ranks that fill every core, by stopping and resuming it."""

import itertools
import statistics
import time
from typing import NamedTuple

from scipy import stats
from trial import Trial, cpu_seconds

_PAIRS, _LEAST_PAIRS = 5, 3
_CONTROL_PAIRS = 40
_CREDIT_PAIRS, _LATER_PAIRS = 40, 150  # on this job, our credit for PSS lasts about 50 samples
_ON_SECONDS = 1  # a whole interval, so it holds as many samples as any other second would
_OFF_SECONDS = 0.25  # both before and after, so that a drift in the machine's speed cancels
_STOPPING_SECONDS = 0.03  # a read of /proc that has begun goes on to its end
_RESUMING_SECONDS = 0.25  # a sample that fell due meanwhile is taken at once, and is left out


class Step(NamedTuple):
    end: float
    seconds: float
    cpu_seconds: float  # of the rank that used most


class Pair(NamedTuple):
    wall: float
    waiting: float
    monitor_cores: float


def measure(entrant, count):
    with Trial(entrant, "ranks") as trial:
        time.sleep(1)
        processes = trial.monitors_processes()
        spans = [_switch(processes) for _ in range(count)]
        _tell(processes, "resume", 0)
    steps, pairs = _read_steps(trial.folder), []
    for before, during, after, cores in spans:
        (on, on_cpu), (off, off_cpu) = _mean_step(steps, during), _mean_step(steps, before, after)
        pairs.append(Pair(on / off - 1, (on / on_cpu) / (off / off_cpu) - 1, cores))
    return pairs


def _switch(processes):
    _tell(processes, "suspend", _STOPPING_SECONDS)
    before = _span(_OFF_SECONDS)
    _tell(processes, "resume", _RESUMING_SECONDS)
    cpu_before, during = cpu_seconds(processes), _span(_ON_SECONDS)
    cores = (cpu_seconds(processes) - cpu_before) / _ON_SECONDS
    _tell(processes, "suspend", _STOPPING_SECONDS)
    after = _span(_OFF_SECONDS)
    return before, during, after, cores


def _tell(processes, verb, settle_seconds):
    for process in processes:
        getattr(process, verb)()
    time.sleep(settle_seconds)


def _span(seconds):
    started = time.monotonic()
    time.sleep(seconds)
    return started, time.monotonic()


def _read_steps(folder):
    logs = [
        [tuple(map(float, line.split())) for line in path.read_text().splitlines()]
        for path in folder.glob("rank-*.log")
    ]
    steps = []
    for last, this in itertools.pairwise(zip(*logs, strict=False)):
        (last_ends, last_cpu), (ends, cpu) = zip(*last, strict=True), zip(*this, strict=True)
        used = max(now - then for then, now in zip(last_cpu, cpu, strict=True))
        steps.append(Step(min(ends), min(ends) - min(last_ends), used))
    return steps


def _mean_step(steps, *spans):
    inside = [step for step in steps if any(start < step.end <= end for start, end in spans)]
    _, seconds, cpu = zip(*inside, strict=True)
    return statistics.mean(seconds), statistics.mean(cpu)


def _interval(values):
    """The mean, and its 95% confidence interval."""
    margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{statistics.mean(values):+.2%} ± {margin:.2%}"


def table(entrants, scale):
    yield "| Monitor | Pairs | Its CPU, of a core | Slowdown, by the clock | By waiting alone |"
    yield "|---|---|---|---|---|"
    for entrant in (each for each in entrants if each.seconds <= _ON_SECONDS):
        parts = {"": _PAIRS}
        if entrant.monitor.has_credit:
            parts = {", at first": _CREDIT_PAIRS, ", later": _LATER_PAIRS}
        elif not entrant.monitor.package:
            parts = {" (the control)": _CONTROL_PAIRS}
        counts = {part: max(_LEAST_PAIRS, round(count * scale)) for part, count in parts.items()}
        pairs = iter(measure(entrant, sum(counts.values())))
        for part, count in counts.items():
            wall, waiting, cores = zip(*itertools.islice(pairs, count), strict=True)
            yield (
                f"| {entrant}{part} | {count} | {statistics.mean(cores):.2%} "
                f"| {_interval(wall)} | {_interval(waiting)} |"
            )
