"""Folds what is uncertain in a job's memory: the peak's bounds, and estimates that prove wrong.

Between PSS readings, what is guessed is how much forks have copied. Copies last as long as the
forks do, so a later sample also says how much there can have been at an earlier one.
"""

from msgspec.structs import replace

from runvitals.core.snapshot import Metrics
from runvitals.recording.rollup import Peak, PeakBounds, Rollup, Unconfirmed
from runvitals.recording.series import Trace

_USED, _COPIED = "job.memory.used_bytes", "job.memory.copied_bytes"
_NEGLIGIBLE = 0.01  # of the total


def add_estimate(rollup: Rollup, peak: Peak) -> None:
    """Call this before the roll-up takes the peak in, so that it can be taken back."""
    old = rollup.unconfirmed = rollup.unconfirmed or Unconfirmed(
        peak, peak.t, rollup.peak, rollup.held_peak_bytes or 0
    )
    if peak.bytes - peak.copied_bytes > old.surest.bytes - old.surest.copied_bytes:
        old.surest = peak


def confirm(rollup: Rollup, metrics: Metrics) -> None:
    """If this sample has read PSS, keep the estimates before it or take their excess back."""
    excess = metrics.get("job.memory.disproved_bytes", 0)
    if rollup.unconfirmed and excess > metrics.get(_USED, 0) * _NEGLIGIBLE:
        _take_back(rollup, rollup.unconfirmed, excess, metrics.get(_COPIED, 0))
    elif metrics.get("job.memory.estimated"):
        return
    rollup.unconfirmed = None


def add_bounds(rollup: Rollup, held: float, metrics: Metrics, *, after_exit: bool) -> None:
    """`held` is the sample's peak without mapped files."""
    if rollup.peak_bounds is None and "job.memory.upper_bound_bytes" not in metrics:
        return
    bounds = rollup.peak_bounds = rollup.peak_bounds or PeakBounds()
    used, copied = metrics.get(_USED, 0), metrics.get(_COPIED, 0)
    below = used - metrics.get("job.memory.lower_bound_bytes", used)
    above = metrics.get("job.memory.upper_bound_bytes", used) - used
    if after_exit:  # the copies of a process that has exited can no longer be measured
        bounds = rollup.peak_bounds = PeakBounds(bounds.lower, bounds.upper, bounds.upper)
    bounds.lower = max(bounds.lower, held - below)
    bounds.open_upper = max(bounds.open_upper, held + above)
    bounds.open_uncopied = max(bounds.open_uncopied, held - copied)
    bounds.upper = max(bounds.final, min(bounds.open_upper, bounds.open_uncopied + copied + above))
    if not metrics.get("job.memory.estimated"):
        rollup.peak_bounds = PeakBounds(bounds.lower, bounds.upper, bounds.upper)


def _take_back(rollup: Rollup, estimates: Unconfirmed, excess: float, copied_now: float) -> None:
    def error(copied: float) -> float:
        return min(max(0, copied - copied_now), excess)

    peaks = [
        replace(peak, bytes=peak.bytes - error(peak.copied_bytes) * (peak.t >= estimates.since))
        for peak in (estimates.peak_before, rollup.peak, estimates.surest)
        if peak
    ]
    rollup.peak = peak = max(peaks, key=lambda each: each.bytes)
    rollup.bucket_peaks = {key: min(each, peak.bytes) for key, each in rollup.bucket_peaks.items()}
    corrected = (rollup.held_peak_bytes or 0) - excess
    held = max(estimates.held_peak_before, corrected, *(each.held_bytes for each in peaks))
    rollup.held_peak_bytes = rollup.held_peak_bytes and held
    if bounds := rollup.peak_bounds:
        bounds.lower = min(bounds.lower, held)
    totals, copies = (rollup.history.traces.get(name, Trace()).points for name in (_USED, _COPIED))
    for total, copied in zip(reversed(totals), reversed(copies), strict=False):
        if total.start < estimates.since:
            break
        low, high = error(copied.low), error(copied.high)
        for point in total, copied:
            point.low, point.high = point.low - low, point.high - high
