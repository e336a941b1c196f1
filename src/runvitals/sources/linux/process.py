"""The files of one process under /proc."""

import errno
import os
import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from runvitals.core.patterns import lazy_pattern
from runvitals.core.snapshot import IMPOSSIBLE
from runvitals.core.text import decode
from runvitals.sources.errors import Unavailable
from runvitals.sources.linux.files import OUT_OF_REACH, Files
from runvitals.sources.linux.own_process import cpu_clock
from runvitals.sources.linux.parse import PAGE_BYTES, TICKS_PER_SECOND, field, kib, number, total
from runvitals.sources.processes import Launch, Memory, OwnPeaks, Reading, Share, Usage, Writes

_EXITING, _FORKED_WITHOUT_EXEC, _KERNEL_THREAD = 0x4, 0x40, 0x200000  # task flags
_SMAPS = lazy_pattern(rb"(?m)^(Pss|Pss_Anon|Pss_Shmem|Private_Clean|Private_Dirty): +(\d{1,15}) kB")


class Stat(msgspec.Struct):
    pid: int
    name: str
    parent_pid: int
    started_seconds: float
    fields: list[bytes]  # what follows the name, from the state onwards

    @property
    def state(self) -> bytes:
        return self.fields[0]

    @property
    def is_thread(self) -> bool:
        return self.fields[35:36] == [b"-1"]  # only a process has an exit signal

    @property
    def forked(self) -> bool:
        flags = int(self.fields[6])
        return bool(flags & _FORKED_WITHOUT_EXEC) and not flags & _KERNEL_THREAD

    @property
    def ended(self) -> bool:
        # A process lives on in its other threads after the first has exited.
        return self.state in (b"Z", b"X") and int(self.fields[17]) <= 1


class Limits(NamedTuple):
    """The soft ones. None where there is none."""

    open_files: int | None = None
    file_size_bytes: int | None = None
    vms_bytes: int | None = None
    tasks: int | None = None


def parse_stat(text: bytes) -> Stat:
    if not text:  # reaped while we read
        raise ProcessLookupError
    # The name is not escaped, and may hold anything.
    pid, _, rest = text.partition(b"(")
    name, _, rest = rest.rpartition(b")")
    fields = rest.split()
    if len(fields) < 22:
        raise Unavailable("a process's stat file is cut short")
    own, parent, started = _counts([pid, fields[1], fields[19]])
    return Stat(own, decode(name), parent, started / TICKS_PER_SECOND, fields)


def parse_statm(text: bytes) -> Memory | None:
    """None for a zombie or a kernel thread, which have no address space."""
    if not text:
        raise ProcessLookupError
    vms, rss, shared, code, lib, data, dirty = _counts(text.split(), PAGE_BYTES)
    if not vms:
        return None
    return rss, shared if shared <= rss else None, vms, code, data, lib, dirty


def read_stat(files: Files, folder: str) -> Stat | None:
    """None if the process is gone, or hidden from us."""
    try:
        return parse_stat(files.read(folder + "/stat"))
    except OUT_OF_REACH:
        return None


def read_cpu_clock(pid: int) -> int | None:
    """The nanoseconds for which its threads have run, at a fraction of the cost of any file.

    Anyone may read it. It shows a thread that has just woken by the scheduler's next tick.
    """
    try:
        return time.clock_gettime_ns(cpu_clock(pid)) or None
    except OSError:
        return None


def read_cpu_clocks(pids: list[int]) -> Sequence[int | None]:
    try:
        return list(map(time.clock_gettime_ns, map(cpu_clock, pids)))
    except OSError:  # one has gone
        return list(map(read_cpu_clock, pids))


def exists(pid: int) -> bool:
    """Whether a process, and not just a thread, has this PID. It takes no file to tell."""
    try:
        time.clock_gettime_ns(cpu_clock(pid))
    except OSError as error:
        return error.errno != errno.EINVAL
    return True


def reading_of(stat: Stat) -> Reading:
    """Who a process is, and its CPU time. `read_process` adds what other files hold."""
    fields = stat.fields
    user, system, children_user, children_system = _counts(fields[11:15])
    return Reading(
        pid=stat.pid,
        parent_pid=stat.parent_pid,
        started_seconds=stat.started_seconds,
        name=stat.name,
        cpu_seconds=(user + system) / TICKS_PER_SECOND,
        children_cpu_seconds=(children_user + children_system) / TICKS_PER_SECOND,
        forked=stat.forked,
        image=hash(tuple(fields[23:26])),  # where its code and stack were placed
        ended=stat.ended,
        exiting=bool(int(fields[6]) & _EXITING) and stat.state not in (b"Z", b"X"),
    )


def read_process(files: Files, folder: str, stat: Stat) -> Reading:
    reading, fields = reading_of(stat), stat.fields
    if reading.ended:
        return reading
    reading.threads = number(fields[17]) or None
    reading.minor_faults, reading.major_faults = number(fields[7]), number(fields[9])
    if stat.state == b"Z":  # the main thread has exited, so only the others show its memory
        threads = set(files.numbered(folder + "/task")) - {stat.pid}
        folder = f"{folder}/task/{min(threads, default=stat.pid)}"
    _add_memory(reading, files, folder, fields)
    io = files.optional(folder + "/io", often=stat.state != b"Z")
    reading.read_bytes = field(io, b"read_bytes:")
    reading.written_bytes = field(io, b"write_bytes:")
    reading.moved_bytes = total(field(io, b"rchar:"), field(io, b"wchar:"))
    reading.writes = read_writes(io)
    reading.open_files = files.count(folder + "/fd")
    return reading


def read_writes(io: bytes) -> Writes | None:
    if (passed := field(io, b"wchar:")) is None:
        return None
    return Writes(passed, field(io, b"write_bytes:") or 0, field(io, b"syscw:") or 0)


def read_limits(files: Files, folder: str) -> Limits:
    text = files.optional(folder + "/limits")
    keys = b"Max open files", b"Max file size", b"Max address space", b"Max processes"
    return Limits(*(field(text, key) for key in keys))


def read_launch(files: Files, folder: str) -> Launch:
    # The command is read last: if there is one, the process was alive for both reads.
    variables = os.fsdecode(files.optional(folder + "/environ")).split("\0")
    command = files.optional(folder + "/cmdline").rstrip(b"\0")
    return Launch(
        [decode(word) for word in command.split(b"\0")] if command else [],
        dict(variable.partition("=")[::2] for variable in variables),
    )


def read_share(files: Files, folder: str) -> Share | None:
    """A process's PSS. The kernel walks every page for it, holding the process's mmap lock."""
    # Never kept open: the descriptor belongs to the address space, which exec replaces.
    text = files.optional(folder + "/smaps_rollup") or files.optional(folder + "/smaps")
    sums: Counter[bytes] = Counter()
    for key, size in _SMAPS.findall(text):
        sums[key] += int(size) * 1024
    if b"Pss" not in sums:
        return None
    status = files.optional(folder + "/status")
    rss = [kib(status, key) for key in (b"RssAnon:", b"RssShmem:", b"RssFile:")]
    return Share(
        pss_bytes=sums[b"Pss"],
        private_bytes=sums[b"Private_Clean"] + sums[b"Private_Dirty"],
        pss_anonymous_bytes=sums.get(b"Pss_Anon"),
        pss_shmem_bytes=sums.get(b"Pss_Shmem"),
        resident=None if None in rss else Usage(*(size or 0 for size in rss)),
    )


def read_own_peaks(files: Files) -> OwnPeaks:
    status = files.reread("/proc/self/status")
    rss, vms, threads = kib(status, b"VmRSS:"), kib(status, b"VmSize:"), field(status, b"Threads:")
    if not rss or not vms or not threads:
        raise Unavailable("/proc/self/status reports no memory")
    return OwnPeaks(rss, vms, threads, kib(status, b"VmHWM:"), kib(status, b"VmPeak:"))


def clear_own_peak() -> bool:
    """Set VmHWM to the present RSS, for every observer. False where the kernel refuses."""
    try:
        with open("/proc/self/clear_refs", "wb", buffering=0) as file:
            file.write(b"5")
    except OSError:
        return False
    return True


def _add_memory(reading: Reading, files: Files, folder: str, fields: list[bytes]) -> None:
    status = files.optional(folder + "/status", often=fields[0] != b"Z")
    reading.rss_bytes = kib(status, b"VmRSS:")
    reading.vms_bytes = kib(status, b"VmSize:")
    if not status and (vms := number(fields[20])):
        reading.rss_bytes, reading.vms_bytes = number(fields[21], PAGE_BYTES), vms
    if reading.rss_bytes is None:
        return
    reading.peak_rss_bytes = kib(status, b"VmHWM:")
    reading.library_bytes = kib(status, b"VmLib:") or 0
    reading.swap_bytes = kib(status, b"VmSwap:")
    reading.shmem_bytes = kib(status, b"RssShmem:")
    reading.shared_bytes = total(kib(status, b"RssFile:"), reading.shmem_bytes)
    if reading.shared_bytes is None and (statm := files.optional(folder + "/statm")):
        memory = parse_statm(statm)  # before Linux 4.5; gVisor always says 0
        reading.shared_bytes = (memory[1] or None) if memory else None
    if reading.shared_bytes is not None:
        reading.anonymous_bytes = max(0, reading.rss_bytes - reading.shared_bytes)


def _counts(words: list[bytes], unit: int = 1) -> list[int]:
    """Numbers that are of no use unless all of them are sound."""
    values = []
    for word in words:
        if not 0 <= (value := int(word) * unit) < IMPOSSIBLE:
            raise Unavailable("the kernel reports an impossible count")
        values.append(value)
    return values
