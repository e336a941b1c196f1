"""How long threads have run and waited for a core, and how busy each core has been."""

from runvitals.sources.linux.files import Files
from runvitals.sources.linux.parse import TICKS_PER_SECOND, number, total


def read_thread_times(files: Files, pid: int, thread: int) -> tuple[float, float] | None:
    """Seconds on a core, and waiting for one. The file of a process is its main thread's alone."""
    words = files.optional(f"/proc/{pid}/task/{thread}/schedstat").split()
    ran, waited = (number(words[0]), number(words[1])) if len(words) > 1 else (None, None)
    # A kernel that does not keep them may give zeros.
    return (ran / 1e9, waited / 1e9) if ran and waited is not None else None


def read_busy_seconds(files: Files, cpus: set[int]) -> dict[int, float]:
    busy = {}
    for line in files.optional("/proc/stat").split(b"\n")[1:]:
        if not line.startswith(b"cpu"):
            break
        name, *ticks = line.split()
        if (cpu := number(name[3:])) in cpus and cpu is not None:
            used = total(*map(number, ticks[:3] + ticks[5:7]))  # all but idle, iowait and steal
            busy[cpu] = (used or 0) / TICKS_PER_SECOND
    return busy
