"""The highest RSS that this process has had, cheap enough to read at every change of phase."""

import contextlib
import functools
import sys

from runvitals.injob.sender import send

with contextlib.suppress(ImportError):  # Windows has none
    import resource

RUSAGE_UNIT = 1 if sys.platform == "darwin" else 1024
# Linux gives the process's peak for a thread too, without adding up the times of all threads.
_WHO = 1 if sys.platform == "linux" else 0  # RUSAGE_THREAD, RUSAGE_SELF
_COUNTER_ERROR = 1.05  # the kernel's two figures for one peak differ a little

_highest: dict[int, int] = {}  # by PID, since a fork starts a peak of its own


def peak_rss(own_pid: int) -> int | None:
    """This process's peak RSS. It never falls, even when a tracker clears the kernel's mark."""
    try:
        peak = resource.getrusage(_WHO).ru_maxrss * RUSAGE_UNIT
        if peak <= _peak_before_exec():
            peak = _read_status()
    except Exception:
        return None
    peak = _highest[own_pid] = max(peak, _highest.get(own_pid, 0))
    return peak


def keep_peak_rss(own_pid: int, rss_bytes: int) -> None:
    """Call this with the kernel's mark before clearing it."""
    _highest[own_pid] = max(rss_bytes, _highest.get(own_pid, 0))
    send("peak", rss_bytes=rss_bytes)


@functools.cache
def _peak_before_exec() -> int:
    """On Linux `ru_maxrss` outlives an exec, so it may be the peak of whatever started us."""
    peak = resource.getrusage(_WHO).ru_maxrss * RUSAGE_UNIT
    return peak if sys.platform == "linux" and peak > _read_status() * _COUNTER_ERROR else 0


def _read_status() -> int:
    with open("/proc/self/status", "rb", buffering=0) as file:
        return int(file.read().partition(b"\nVmHWM:")[2].partition(b"kB")[0]) * 1024
