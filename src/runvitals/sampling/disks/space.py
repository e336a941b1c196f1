"""Reads the space of many filesystems, any of which may hang."""

import contextlib
import os
from queue import Empty, SimpleQueue
from typing import NamedTuple

from runvitals.core.threads import start_thread

_PATIENCE_SECONDS = 0.1
_MOST_LATE = 32  # each holds a thread


class Space(NamedTuple):
    device: int  # of the path, which is another's once the filesystem is unmounted
    total_bytes: int
    free_bytes: int
    total_inodes: int | None
    free_inodes: int | None


class SpaceReader:
    """One thread serves all. When it is late it is left to that filesystem, and another starts."""

    def __init__(self) -> None:
        self._idle: _Worker | None = None
        self.late: dict[str, _Worker] = {}

    def read(self, paths: dict[str, str]) -> dict[str, Space]:
        """Under the keys of `paths`, and those of earlier calls whose answers have come since."""
        spaces: dict[str, Space | None] = {}
        patience = _PATIENCE_SECONDS
        for key, path in paths.items():
            if key in self.late or len(self.late) >= _MOST_LATE:
                continue
            try:
                worker = self._idle = self._idle or _Worker()
            except RuntimeError:  # the job has used up the threads
                break
            worker.requests.put(path)
            try:
                spaces[key] = worker.replies.get(timeout=patience)
            except Empty:
                worker.requests.put(None)
                self.late[key], self._idle = worker, None
                patience /= 2  # a dead server may have many mounts, and the sum stays bounded
        for key, worker in [*self.late.items()]:
            with contextlib.suppress(Empty):
                spaces[key] = worker.replies.get_nowait()
                del self.late[key]
        return {key: space for key, space in spaces.items() if space}


class _Worker:
    def __init__(self) -> None:
        self.requests: SimpleQueue[str | None] = SimpleQueue()  # None ends it
        self.replies: SimpleQueue[Space | None] = SimpleQueue()
        start_thread("runvitals-disks", self._serve)

    def _serve(self) -> None:
        while (path := self.requests.get()) is not None:
            self.replies.put(_measure(path))


def _measure(path: str) -> Space | None:
    try:
        stats, device = os.statvfs(path), os.stat(path).st_dev
    except (OSError, ValueError):
        return None
    total, free = stats.f_blocks * stats.f_frsize, stats.f_bavail * stats.f_frsize
    if not 0 <= free <= total < 2**63 or not total:
        return None
    # A filesystem that makes inodes as it needs them says that it has none, or no end of them.
    has_inodes = 0 <= stats.f_favail <= stats.f_files < 2**62 and stats.f_files
    inodes = (stats.f_files, stats.f_favail) if has_inodes else (None, None)
    return Space(device, total, free, *inodes)
