"""Folds the time and the peak of each phase. Time in a nested phase counts for it alone."""

from collections import Counter
from itertools import pairwise

from runvitals.core.snapshot import Metrics
from runvitals.recording.events import FULL_SERIES, Phase
from runvitals.recording.frames import Frame
from runvitals.recording.rollup import Loop, PhaseTotal, Rollup

_NAMES_KEPT = 64
_RECURRING = 3  # a phase recurs if it is entered this often between two samples


def add_changes(loop: Loop, everyones: list[Phase]) -> None:
    """Of very many changes between two samples, the recorder has kept the first and the latest."""
    changes = [each for each in everyones if each.pid == loop.pid]
    is_thinned = len(changes) > Phase.first_kept or len(everyones) > Phase.first_kept * FULL_SERIES
    unbroken = changes[:-1][: Phase.first_kept] if is_thinned else changes
    for change in unbroken:
        enter(loop, change.name, change.t)
    if changes and is_thinned:
        _share_out(loop, unbroken, changes[-1].t)
        enter(loop, changes[-1].name, changes[-1].t)


def enter(loop: Loop, name: str | None, t: float) -> None:
    if loop.phase in loop.phases:
        loop.phases[loop.phase].seconds += max(0, t - loop.since)
    loop.phase, loop.since = name or None, max(t, loop.since)
    if name and name not in loop.phases:
        if len(loop.phases) >= _NAMES_KEPT:  # a name may hold a number, as "epoch 7" does
            del loop.phases[min(loop.phases, key=lambda each: loop.phases[each].seconds)]
        loop.phases[name] = PhaseTotal(t)


def add_sample(rollup: Rollup, frame: Frame, metrics: Metrics) -> None:
    """After the job's own peak has been folded, and before the roll-up's time moves on."""
    loop, peak = rollup.history.loop, rollup.peak
    loop.samples += 1
    if loop.since <= rollup.t:  # it has been in this phase since the sample before
        _raise_peak(loop, loop.phase, frame.t, metrics.get("job.memory.peak_bytes"))
    elif loop.since <= frame.t:
        _raise_peak(loop, loop.phase, frame.t, metrics.get("job.memory.used_bytes"))
    if peak and peak.t == frame.t and peak.basis == "high_water_mark":
        _raise_peak(loop, peak.phase, peak.t, peak.bytes)


def _raise_peak(loop: Loop, name: str | None, t: float, size: float | None) -> None:
    if size and (total := loop.phases.get(name or "")) and size > (total.peak_bytes or 0):
        total.peak_t, total.peak_bytes = t, size


def _share_out(loop: Loop, seen: list[Phase], until: float) -> None:
    """Divides the unrecorded time up to `until` among the recurring phases, as they were `seen`."""
    entries = Counter(each.name for each in seen)
    spans = [(a.name, b.t - a.t) for a, b in pairwise(seen) if entries[a.name] >= _RECURRING]
    loop.is_estimate = True
    if (whole := sum(seconds for _, seconds in spans)) > 0 and until > loop.since:
        for name, seconds in spans:
            if name in loop.phases:
                loop.phases[name].seconds += (until - loop.since) * max(0, seconds) / whole
        loop.since = until
