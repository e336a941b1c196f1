"""The CPU's stat tracker, in the shape of fairseq2's `DeviceStatTracker`."""

import os
import time
import weakref

from runvitals.core.warn import warn_on_error
from runvitals.injob.peak_rss import keep_peak_rss
from runvitals.injob.trackers.high_water import HighWater
from runvitals.injob.trackers.readers import Readers, current_readers
from runvitals.sources.processes import OwnPeaks

_guard = warn_on_error("the CPU tracker failed")
_LOAD_KEYS = {f"load_average_{span}": f"host.load.average_{span}" for span in ("1m", "5m", "15m")}
_JOB_KEYS = {
    "job_memory_used_bytes": "job.memory.used_bytes",
    "job_memory_limit_bytes": "job.memory.limit_bytes",
    "job_memory_headroom_bytes": "job.memory.headroom_bytes",
    "job_cpu_used_cores": "job.cpu.used_cores",
}

# They share one kernel counter, so each must see it before any of them clears it.
_trackers: "weakref.WeakSet[CpuTracker]" = weakref.WeakSet()


class CpuTracker:
    def __init__(self, *, reset_peaks: bool) -> None:
        self._reset_peaks = reset_peaks
        self._start_in_this_process()
        with (readers := current_readers()):
            _trackers.add(self)
            readers.sources.own_peaks.read()  # psutil's mark counts from its first reading

    def get_stats(self) -> dict[str, float]:
        """Figures for this process and its job. One that is unknown has no key."""
        stats: dict[str, float] = {}
        with _guard, (readers := current_readers()):
            self._prepare(readers)
            self._add_stats(readers, stats)
        return stats

    def reset(self) -> None:
        """Start the peaks and the CPU interval anew."""
        with _guard, (readers := current_readers()):
            self._prepare(readers)
            self._restart_peaks(readers)
            self._clocks = time.perf_counter(), time.process_time()

    def _prepare(self, readers: Readers) -> None:
        if self._pid != readers.pid:  # forked, or unpickled in another process
            self._start_in_this_process()
        _trackers.add(self)
        readers.background.start()

    def _start_in_this_process(self) -> None:
        self._pid = os.getpid()
        self._rss, self._vms = HighWater(), HighWater()
        self._last_read: OwnPeaks | None = None
        self._clocks = time.perf_counter(), time.process_time()

    def _add_stats(self, readers: Readers, stats: dict[str, float]) -> None:
        own = self._last_read = readers.sources.own_peaks.read()
        if own:
            stats["peak_memory_rss_bytes"] = self._rss.observe(own.rss_bytes, own.peak_rss_bytes)
            stats["peak_memory_vms_bytes"] = self._vms.observe(own.vms_bytes, own.peak_vms_bytes)
            stats["num_threads"] = own.threads
        (wall, cpu), self._clocks = self._clocks, (time.perf_counter(), time.process_time())
        if (elapsed := self._clocks[0] - wall) > 0:
            stats["cpu_percent"] = max(0.0, self._clocks[1] - cpu) / elapsed * 100
        self._add_host_and_job(readers, stats, own and own.rss_bytes)

    def _add_host_and_job(self, readers: Readers, stats: dict[str, float], rss: int | None) -> None:
        host = readers.sources.memory.read() or {}
        if rss and (ram := host.get("host.memory.total_bytes")):
            stats["memory_percent"] = rss / ram * 100
        load = readers.sources.load.read() or {}
        stats.update({key: load[name] for key, name in _LOAD_KEYS.items() if name in load})
        if limit := readers.memory_limit(host):
            stats["job_memory_limit_bytes"] = limit.limit_bytes
            if limit.headroom_bytes is not None:
                stats["job_memory_headroom_bytes"] = limit.headroom_bytes
        if used := readers.background.latest().metrics.get("job.memory.used_bytes"):
            stats["job_memory_used_bytes"] = used

    def _restart_peaks(self, readers: Readers) -> None:
        own = readers.sources.own_peaks.read() or OwnPeaks(0, 0, 0, None, None)
        if self._reset_peaks and own.peak_rss_bytes:
            keep_peak_rss(self._pid, own.peak_rss_bytes)
            if readers.sources.clear_own_peak() and (after := readers.sources.own_peaks.read()):
                for tracker in list(_trackers):
                    tracker._rss.observe(own.rss_bytes, own.peak_rss_bytes)
                    tracker._rss.observe(after.rss_bytes, after.peak_rss_bytes)
                own = after
        self._restart_from(own)

    def _restart_from(self, own: OwnPeaks) -> None:
        self._rss.restart(own.rss_bytes, own.peak_rss_bytes)
        self._vms.restart(own.vms_bytes, own.peak_vms_bytes)


class EveryStepTracker(CpuTracker):
    """Cheap enough for each step: it reads one file, and the background thread the rest."""

    def reset(self) -> None:
        """It is called straight after a reading, and so needs no new one."""
        if self._reset_peaks or not (own := self._last_read):
            super().reset()
        else:
            self._restart_from(own)

    def _add_host_and_job(self, readers: Readers, stats: dict[str, float], rss: int | None) -> None:
        latest = readers.background.latest().metrics
        stats.update({key: latest[name] for key, name in _JOB_KEYS.items() if name in latest})
