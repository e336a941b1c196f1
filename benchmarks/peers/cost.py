"""Each monitor's CPU and memory, and how near its peak is, with 16 workers that share 2 GiB."""

import time
from typing import NamedTuple

from monitors import MIB
from trial import Trial, cpu_seconds, pss_bytes

_SETTLE_SECONDS = 2
_SECONDS, _CREDIT_SECONDS, _LEAST_SECONDS = 8, 330, 3
_PLATEAU_SECONDS = 3  # at the peak, so that a monitor with a 1 s interval cannot miss it
_RIGHT = 0.05


class Cost(NamedTuple):
    cores: float
    seconds: float
    sample_seconds: float
    all_bytes: int
    job_bytes: int
    error: float | None


def measure(entrant, scale):
    monitor = entrant.monitor
    seconds = (_CREDIT_SECONDS if monitor.has_credit else _SECONDS) * scale
    seconds = max(round(seconds), _LEAST_SECONDS, entrant.seconds)
    with Trial(entrant, "sharing", _SETTLE_SECONDS + seconds - _PLATEAU_SECONDS) as trial:
        time.sleep(_SETTLE_SECONDS)
        processes, started = trial.monitors_processes(), time.monotonic()
        before = cpu_seconds(processes)
        time.sleep(seconds)
        cores = (cpu_seconds(processes) - before) / (time.monotonic() - started)
        # The job never shrinks, so this is its peak.
        job_bytes = pss_bytes(trial.job)
        all_bytes = job_bytes + pss_bytes(p for p in trial.processes() if p not in trial.job)
    times = sorted(when for when, _ in monitor.samples(trial.folder))
    times = [when for when in times if when >= times[-1] - seconds]
    gap = (times[-1] - times[0]) / (len(times) - 1) if len(times) > 1 else entrant.seconds
    peak = monitor.peak(trial.folder)
    return Cost(cores, seconds, gap, all_bytes, job_bytes, peak and peak / job_bytes - 1)


def table(entrants, scale):
    yield (
        "| Monitor | Its memory figure | CPU a sample | CPU, of a core | Over "
        "| Memory added | Error of its peak |\n|---|---|---|---|---|---|---|"
    )
    bare, ours, right = measure(entrants[0], 0), {}, {}
    for entrant in entrants[1:]:
        cost = measure(entrant, scale)
        error = "No figure" if cost.error is None else f"{cost.error:+.1%}"
        yield (
            f"| {entrant} | {entrant.monitor.reports} "
            f"| {cost.cores * cost.sample_seconds * 1e3:.1f} ms | {cost.cores:.2%} "
            f"| {cost.seconds:.0f} s "
            f"| {(cost.all_bytes - bare.all_bytes) / MIB:.0f} MiB | {error} |"
        )
        if entrant.monitor.has_credit:
            ours[str(entrant)] = cost.cores
        elif cost.error is not None and abs(cost.error) <= _RIGHT:
            right[str(entrant)] = cost.cores
    yield f"\nWith no monitor, the job's summed PSS is {bare.job_bytes / MIB:.0f} MiB."
    if ours and right:
        peer = min(right, key=right.get)
        yield f"The cheapest peer whose peak is within {_RIGHT:.0%}: {peer}.\n"
        yield "| Ours | Of that peer's CPU |\n|---|---|"
        yield from (f"| {label} | {used / right[peer]:.3f}x |" for label, used in ours.items())
