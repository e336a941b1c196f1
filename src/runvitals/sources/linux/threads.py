"""Whether the other threads of a process are at work while its main thread sleeps."""

import time

from runvitals.sources.linux.files import Files
from runvitals.sources.linux.glance import read_wait
from runvitals.sources.linux.process import Stat, read_stat

# PyTorch's names for the threads that run backward on a device, and that pin batches.
_AUTOGRAD, _PIN_MEMORY = "pt_autograd", "pt_data_pin"
_SURVEY_SECONDS = 5


class Threads:
    """There may be hundreds. A survey now and then finds the idle ones, which are then skipped."""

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
