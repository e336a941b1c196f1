"""How long threads have run and waited for a core, and how busy each core has been."""

from runvitals.sources.linux.files import Files
from runvitals.sources.linux.parse import TICKS_PER_SECOND, number, total


def read_thread_times(files: Files, pid: int, threads: list[int]) -> dict[int, tuple[float, float]]:
    """Seconds on a core, and waiting for one. The file of a process is its main thread's alone."""
    texts = files.reread_each([f"/proc/{pid}/task/{thread}/schedstat" for thread in threads])
    times = {}
    for thread, words in zip(threads, map(bytes.split, texts), strict=True):
        ran, waited = (number(words[0]), number(words[1])) if len(words) > 1 else (None, None)
        if ran and waited is not None:  # a kernel that does not keep them may give zeros
            times[thread] = ran / 1e9, waited / 1e9
    return times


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
