"""Memory logs for a trainer and its workers, with nanotron's tags, order and meanings."""

import functools
import itertools
from collections.abc import Iterable

import msgspec

from runvitals.core.snapshot import Metrics, ProcessId
from runvitals.core.warn import warn_on_error
from runvitals.injob.trackers.readers import Readers, current_readers
from runvitals.sources.processes import MEMORY_FIELDS, Memory


class LogItem(msgspec.Struct, frozen=True, gc=False):  # creating these is much of a call's cost
    tag: str
    scalar_value: float
    log_format: str = "human_format"


def log_items(extended: bool = False) -> list[LogItem]:
    """Host memory, swap, and the memory of this process and of each descendant, as they are now.

    `extended` appends each process's PSS and private memory as last read in the background, and
    the job's total, limit and headroom.
    """
    items: list[LogItem] = []
    with warn_on_error("log_items() failed"), (readers := current_readers()):
        host, numbers = readers.sources.memory.read() or {}, _worker_numbers(readers)
        items += _host_items(host)
        if (memory := readers.sources.process_memory.read()) is not None:
            items += numbers.items(memory)
        if extended:
            items += _extended_items(readers, numbers, host)
    return items


class _ProcessItems:
    def __init__(self, index: int) -> None:
        self.index = index
        self.prefix = "process_memory/main/" if index < 0 else f"process_memory/worker_{index}/"
        self.tags = [self.prefix + field for field in MEMORY_FIELDS]
        self.memory: Memory = ()
        self.items: list[LogItem] = []

    def update(self, memory: Memory) -> None:
        self.memory = memory
        if None in memory:
            self.items = _items(zip(self.tags, memory, strict=True))
        else:  # the usual case, and faster
            self.items = list(map(LogItem, self.tags, memory))  # type: ignore[arg-type]


class _WorkerNumbers:
    """A worker keeps its index for life, and a new one takes the lowest that is free."""

    def __init__(self, readers: Readers) -> None:
        self._main_pid = readers.pid
        self.entries: dict[ProcessId, _ProcessItems] = {}  # in order of index

    def items(self, memory: dict[ProcessId, Memory]) -> list[LogItem]:
        if memory.keys() != self.entries.keys():
            self._renumber(memory)
        items = []
        for key, entry in self.entries.items():
            if (now := memory[key]) != entry.memory:
                entry.update(now)
            items += entry.items
        return items

    def _renumber(self, present: dict[ProcessId, Memory]) -> None:
        entries = {key: entry for key, entry in self.entries.items() if key in present}
        taken = {entry.index for entry in entries.values()}
        free = (index for index in itertools.count() if index not in taken)
        for key in present:
            if key not in entries:
                entries[key] = _ProcessItems(-1 if key[0] == self._main_pid else next(free))
        self.entries = dict(sorted(entries.items(), key=lambda pair: pair[1].index))


_worker_numbers = functools.lru_cache(maxsize=1)(_WorkerNumbers)  # a fork has readers of its own


def _host_items(host: Metrics) -> list[LogItem]:
    pairs = []
    if total := host.get("host.memory.total_bytes"):
        available = host["host.memory.available_bytes"]
        pairs += [
            ("cpu_memory/total", total),
            ("cpu_memory/available_bytes", available),
            ("cpu_memory/used_bytes", host["host.memory.used_bytes"]),
            ("cpu_memory/percent", round((total - available) / total * 100, 1)),
        ]
    swap, used = host.get("host.swap.total_bytes"), host.get("host.swap.used_bytes")
    if swap is not None and used is not None:
        pairs += [
            ("swap_memory/total", swap),
            ("swap_memory/free", swap - used),
            ("swap_memory/used", used),
            ("swap_memory/percent", round(used / swap * 100, 1) if swap else 0.0),
        ]
    return _items(pairs)


def _extended_items(readers: Readers, numbers: _WorkerNumbers, host: Metrics) -> list[LogItem]:
    readers.background.start()
    latest = readers.background.latest()
    measured = {process.id: process for process in latest.processes}
    pairs: list[tuple[str, float | None]] = []
    for key, entry in numbers.entries.items():
        if process := measured.get(key):
            pairs.append((entry.prefix + "pss", process.pss_bytes))
            pairs.append((entry.prefix + "private", process.private_bytes))
    pairs.append(("job_memory/used_bytes", latest.metrics.get("job.memory.used_bytes")))
    if limit := readers.memory_limit(host):
        pairs.append(("job_memory/limit_bytes", limit.limit_bytes))
        pairs.append(("job_memory/headroom_bytes", limit.headroom_bytes))
    return _items(pairs)


def _items(pairs: Iterable[tuple[str, float | None]]) -> list[LogItem]:
    return [LogItem(tag, value) for tag, value in pairs if value is not None]
