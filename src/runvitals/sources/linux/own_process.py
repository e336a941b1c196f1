"""What the supervisor learns and sets before a job starts. It imports next to nothing."""

import contextlib
import os
import time

# Processes of these names are ours, and no part of a job. `pkill runvitals` must miss the second.
OWN_NAME, LISTENER_NAME = OWN_NAMES = "runvitals", "rv-signals"

_SET_DUMPABLE, _SET_CHILD_SUBREAPER = 4, 36


def start_environment() -> dict[bytes, bytes]:
    """The environment that we were given. Python adds LC_CTYPE to it under the C locale."""
    try:
        with open("/proc/self/environ", "rb") as file:
            block = file.read()
    except OSError:
        return dict(os.environb)
    return dict(entry.split(b"=", 1) for entry in block.split(b"\0") if entry.find(b"=") > 0)


def children() -> list[int]:
    """Those inherited through exec, such as the `tee` of `> >(tee log)`."""
    return [int(pid) for pid in _read(f"/proc/self/task/{os.getpid()}/children").split()]


def host_oom_kills() -> int | None:
    words = _read("/proc/vmstat").partition(b"\noom_kill ")[2].split(None, 1)
    return int(words[0]) if words else None


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own parent exits. We must then reap them."""
    _prctl(_SET_CHILD_SUBREAPER, 1)


def forbid_core_dump() -> None:
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _prctl(_SET_DUMPABLE, 0)  # a dump that is piped to a program ignores the limit


def take_own_name() -> None:
    with contextlib.suppress(OSError), open("/proc/self/comm", "w") as file:
        file.write(OWN_NAME)


def raise_oom_score() -> None:
    """Make the OOM killer choose this process before any process of the job."""
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")


def cpu_clock(pid: int) -> int:
    """The id of a process's CPU clock, as clock_getcpuclockid() makes it."""
    return ~pid << 3 | 2


def cpu_seconds(pid: int) -> float | None:
    with contextlib.suppress(OSError, OverflowError):
        return time.clock_gettime(cpu_clock(pid))
    return None


def _prctl(option: int, value: int) -> None:
    with contextlib.suppress(ImportError, OSError, AttributeError):
        import ctypes

        unused = ctypes.c_ulong(0)
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), unused, unused, unused)


def _read(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""
