"""What can be read of a process in microseconds, and so many times between samples."""

import re
import time
from collections.abc import Iterator, Sequence
from typing import Literal

from runvitals.sources.linux.files import Files
from runvitals.sources.linux.parse import PAGE_BYTES, field, less, number
from runvitals.sources.linux.process import Stat, read_cpu_clocks, read_stat

Wait = Literal["message", "lock"]

_FOR_A_MESSAGE = re.compile(rb"poll|do_select|pipe_read|pipe_wait|unix_stream_(read|data_wait)")
_IN_SELECT = (b"poll_schedule", b"do_select")  # the name depends on how the kernel was compiled
# PyTorch's names for the threads that run backward on a device, and that pin batches.
_AUTOGRAD, _PIN_MEMORY = "pt_autograd", "pt_data_pin"
_SURVEY_SECONDS = 5
_ASLEEP_GLANCES = 3


def read_wait(files: Files, pid: int) -> Wait | None:
    """What a thread is blocked on. None if it runs, sleeps, or waits for a disk or a driver."""
    function = files.optional(f"/proc/{pid}/wchan", often=True)
    if b"futex" in function:
        return "lock"
    if function.startswith(_IN_SELECT):
        descriptors = files.optional(f"/proc/{pid}/syscall", often=True).split()[1:2]
        if descriptors == [b"0x0"]:  # before Python 3.11, `time.sleep` is a `select` of none
            return None
    return "message" if _FOR_A_MESSAGE.search(function) else None


class Sleepers:
    """A process that has not run for some glances still waits where it did, so it is not read."""

    def __init__(self, files: Files, pids: list[int]) -> None:
        self.pids, self._files = pids, files
        self._clocks: Sequence[int | None] = [None] * len(pids)
        self._waits: list[Wait | None] = [None] * len(pids)
        self._reads_left = [0] * len(pids)  # that must find each waiting, before it is skipped

    def read_waits(self) -> Iterator[Wait | None]:
        """In the order of `pids`. Each is read only when it is asked for."""
        clocks = read_cpu_clocks(self.pids)
        if clocks == self._clocks and not any(self._reads_left):
            return iter(self._waits)
        for index, clock in enumerate(clocks):
            if not clock or clock != self._clocks[index]:
                self._reads_left[index] = _ASLEEP_GLANCES
        self._clocks = clocks
        return map(self._read, range(len(clocks)))

    def _read(self, index: int) -> Wait | None:
        if self._reads_left[index]:
            self._waits[index] = wait = read_wait(self._files, self.pids[index])
            self._reads_left[index] -= wait is not None
        return self._waits[index]


def shows_waits(files: Files, pid: int) -> bool:
    """`wchan` is 0 while a thread runs, and always where the kernel cannot or will not tell."""
    return files.optional(f"/proc/{pid}/wchan") not in (b"", b"0")


def read_wakeups(files: Files, pid: int) -> int | None:
    """How often its main thread has slept and woken."""
    return field(files.optional(f"/proc/{pid}/status", often=True), b"voluntary_ctxt_switches:")


def read_anonymous(files: Files, pid: int) -> int | None:
    pages = files.optional(f"/proc/{pid}/statm", often=True).split()
    if len(pages) < 3:
        return None
    return less(number(pages[1], PAGE_BYTES), number(pages[2], PAGE_BYTES)) or None


def has_handler(files: Files, pid: int, signum: int) -> bool:
    caught = re.search(rb"\nSigCgt:\s*([0-9a-f]+)", files.optional(f"/proc/{pid}/status"))
    return bool(caught and int(caught[1], 16) >> signum - 1 & 1)


class Threads:
    """Whether the other threads of a process are at work while its main thread sleeps.

    There may be hundreds. A survey now and then finds the idle ones, which are then skipped.
    """

    def __init__(self, files: Files, pid: int) -> None:
        self._files, self._pid = files, pid
        self._count: int | None = None
        self._surveyed_at: float | None = None
        self._cpu_ticks: dict[int, int] = {}
        self._autograd: list[int] = []
        self._idle: set[int] = set()

    def note_count(self, count: int | None) -> None:
        """A change in the number of threads calls for a new survey."""
        if count != self._count:
            self._count, self._surveyed_at = count, None

    def in_backward(self) -> bool:
        """Between passes an autograd thread sleeps on a lock. Any other wait is part of a pass."""
        if self._surveyed_at is None:
            self._survey()
        return any(read_wait(self._files, thread) != "lock" for thread in self._autograd)

    def any_at_work(self) -> bool:
        """Pinning is left out, since it is part of loading a batch."""
        if self._surveyed_at and time.monotonic() - self._surveyed_at > _SURVEY_SECONDS:
            self._survey()
        return self.in_backward() or any(
            each.state in (b"R", b"D") and each.name != _PIN_MEMORY
            for each in self._read(skipping=self._idle)
        )

    def _survey(self) -> None:
        threads, before = self._read(skipping=set()), self._cpu_ticks
        self._cpu_ticks = {each.pid: sum(map(int, each.fields[11:13])) for each in threads}
        self._idle = {key for key, ticks in self._cpu_ticks.items() if ticks == before.get(key)}
        self._autograd = [each.pid for each in threads if each.name.startswith(_AUTOGRAD)]
        self._surveyed_at = time.monotonic()

    def _read(self, skipping: set[int]) -> list[Stat]:
        tasks = f"/proc/{self._pid}/task"
        threads = set(self._files.numbered(tasks)) - skipping - {self._pid}
        return [stat for each in threads if (stat := read_stat(self._files, f"{tasks}/{each}"))]
