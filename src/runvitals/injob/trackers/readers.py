"""What trackers and log items share inside one process: open files, a lock, a background reader."""

import os
import threading

from runvitals.core.snapshot import Metrics
from runvitals.injob.trackers.background import BackgroundReader
from runvitals.sampling.limits import MemoryLimit, memory_limit
from runvitals.sampling.sources import Sources
from runvitals.sources.descriptors import descriptor_allowance
from runvitals.sources.linux.files import Files
from runvitals.sources.processes import Job

_SHARE_OF_DESCRIPTORS = 1 / 16


class Readers:
    """Use it as a context manager, which admits one thread at a time."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        files = Files(keep=descriptor_allowance(_SHARE_OF_DESCRIPTORS), hold_gil=True)
        self.sources = Sources(Job(self.pid), files)
        self.background = BackgroundReader()
        self._lock = threading.RLock()  # a signal handler may call us in the middle of a call

    def __enter__(self) -> None:
        self._lock.acquire()
        self.sources.files.recover()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def memory_limit(self, host: Metrics) -> MemoryLimit | None:
        return memory_limit(self.sources, host, self.background.latest().metrics)


_readers: dict[int, Readers] = {}


def current_readers() -> Readers:
    """This process's readers. A forked child gets its own."""
    pid = os.getpid()
    return _readers.get(pid) or _readers.setdefault(pid, Readers())


def _close_inherited_readers() -> None:
    while _readers:
        _readers.popitem()[1].sources.files.release_all()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_readers)
