"""Folds the job's memory peak: its size, its basis, and the process and phase that it came in."""

import msgspec

from runvitals.core.snapshot import Metrics
from runvitals.recording.events import Phase
from runvitals.recording.fold import estimates
from runvitals.recording.format import Header
from runvitals.recording.frames import Frame
from runvitals.recording.rollup import Carried, MarkRise, Peak, PhaseMarks, Rollup

_BUCKETS = 256
_SPIKE = 1.02  # a peak this far above the sampled total came from a high-water mark


def note_phases(rollup: Rollup, frame: Frame) -> None:
    """Notes the phase in which each process's high-water mark of RSS rose."""
    carried = rollup.carried
    for event in frame.events:
        if isinstance(event, Phase) and frame.context.is_of_the_loop(event):
            carried.entered.append(event.name)
            if mark := event.peak_rss_bytes:
                marks = carried.marks.setdefault(event.pid, PhaseMarks())
                if mark > marks.bytes * _SPIKE:
                    marks.risen_in, marks.risen_to_bytes = marks.phase, mark
                marks.phase, marks.bytes = event.name or None, mark


def add_sample(rollup: Rollup, header: Header, frame: Frame, metrics: Metrics) -> None:
    if (peak := metrics.get("job.memory.peak_bytes")) is not None:
        estimates.confirm(rollup, metrics)
        _add_peak(rollup, frame, _describe(rollup, frame.t, peak, metrics), metrics)
        _add_to_buckets(rollup, frame.t, peak, header.interval_seconds)
    carried = rollup.carried
    carried.rise, carried.entered, carried.sampled_phase = MarkRise(), [], rollup.phase
    if carried.marks:
        living = {process.pid for process in frame.context.processes.values()}
        carried.marks = {pid: marks for pid, marks in carried.marks.items() if pid in living}


def _add_peak(rollup: Rollup, frame: Frame, peak: Peak, metrics: Metrics) -> None:
    if metrics.get("job.memory.estimated") and "job.memory.disproved_bytes" in metrics:
        estimates.add_estimate(rollup, peak)
    if rollup.peak is None or peak.bytes > rollup.peak.bytes:
        rollup.peak = _higher_peak(rollup, peak)
    if (files := _mapped_files(rollup, metrics)) is not None:
        rollup.held_peak_bytes = max(rollup.held_peak_bytes or 0, peak.bytes - files)
    held = peak.bytes - (files or 0)
    estimates.add_bounds(rollup, held, metrics, after_exit=bool(frame.ended))


def _describe(rollup: Rollup, t: float, peak: float, metrics: Metrics) -> Peak:
    used = metrics.get("job.memory.used_bytes", 0)
    held = metrics.get("job.memory.unreclaimable_bytes")
    basis, phase = "estimate" if metrics.get("job.memory.estimated") else "pss", rollup.phase
    if peak > used * _SPIKE:
        basis, phase = "high_water_mark", _phase_of_spike(rollup.carried, peak)
    elif basis == "pss" and rollup.sources.get("job.memory.used") == "footprint":
        basis = "footprint"
    files = None if held is None else used - held
    copied = metrics.get("job.memory.copied_bytes", 0)
    return Peak(t, peak, basis, files, rollup.carried.rise.pid, rollup.step, phase, copied)


def _phase_of_spike(carried: Carried, peak: float) -> str | None:
    """The phase of a peak between two samples. None where it may have been any of several."""
    pid, to_bytes = carried.rise.pid, carried.rise.to_bytes
    if pid is None and carried.marks:  # it has ended since, so only its own marks are known
        pid, to_bytes = max(carried.marks, key=lambda each: carried.marks[each].bytes), peak / 2
    if marks := carried.marks.get(pid or 0):
        return marks.risen_in if marks.risen_to_bytes * _SPIKE >= to_bytes else marks.phase
    others = [name for name in carried.entered if name and name != carried.sampled_phase]
    return None if others[1:] else others[0] if others else carried.sampled_phase


def _higher_peak(rollup: Rollup, new: Peak) -> Peak:
    """A high-water mark just above a sampled peak is that same peak, and no spike."""
    old, sampled = rollup.peak, rollup.spans.get("job.memory.used_bytes")
    if old and sampled and new.basis == "high_water_mark" and new.bytes <= sampled.max * _SPIKE:
        return msgspec.structs.replace(old, bytes=new.bytes)
    return new


def _mapped_files(rollup: Rollup, metrics: Metrics) -> float | None:
    """The bytes of mapped files. Once the job has gone, it is what the job had last."""
    names = "job.memory.used_bytes", "job.memory.unreclaimable_bytes"
    if names[0] not in metrics:
        metrics = {name: span.last for name, span in rollup.spans.items()}
    used, held = map(metrics.get, names)
    return None if used is None or held is None else used - held


def _add_to_buckets(rollup: Rollup, t: float, peak: float, interval_seconds: float) -> None:
    rollup.bucket_seconds = rollup.bucket_seconds or interval_seconds
    _keep_highest(rollup.bucket_peaks, int(t / rollup.bucket_seconds), peak)
    if len(rollup.bucket_peaks) > _BUCKETS:
        narrow, rollup.bucket_peaks = rollup.bucket_peaks, {}
        rollup.bucket_seconds *= 2
        for bucket, highest in narrow.items():
            _keep_highest(rollup.bucket_peaks, bucket // 2, highest)


def _keep_highest(peaks: dict[int, float], bucket: int, value: float) -> None:
    peaks[bucket] = max(value, peaks.get(bucket, value))
