"""Turns the dumps in the probes' folder into records, and clears away what dead processes left."""

import contextlib
import os
import re
import stat
import time
from collections import deque
from collections.abc import Collection

from runvitals.core.fault_dumps import parse_fault_dump
from runvitals.injob.probe.crashes import SUFFIX
from runvitals.recording.diagnostics import Crash

_OF_A_PROCESS = re.compile(r"(\d{1,9})(\.\w+)")
_DUMP_BYTES = 1 << 20
_WRITING_SECONDS = 1  # a dump that has not grown for this long is whole
_DUMPS_LEFT = 32  # for inner recordings, which may read the folder later than its owner
_CRASHES_PER_SAMPLE, _THREADS_KEPT = 32, 16


class CrashFiles:
    def __init__(self, folder: str, started_monotonic: float, *, is_owner: bool) -> None:
        self._folder, self._started, self._is_owner = folder, started_monotonic, is_owner
        self._read: dict[str, int] = {}  # how many bytes, of each dump that is still there
        self._left: deque[str] = deque()
        self._seen: set[int] = set()

    def take(self, living: Collection[int], *, is_last: bool) -> list[Crash]:
        """Another recording's folder also has the files of processes that are not of our job."""
        try:
            names = os.listdir(self._folder)
        except OSError:
            return []
        files = [(name, int(m[1]), m[2]) for name in names if (m := _OF_A_PROCESS.fullmatch(name))]
        self._seen = {pid for _, pid, _ in files if pid in living or pid in self._seen}
        self._read = {name: self._read[name] for name in self._read.keys() & names}
        crashes = []
        for name, pid, suffix in files:
            if (pid in living and not is_last) or not (self._is_owner or pid in self._seen):
                continue
            is_gone = _is_gone(pid)
            with contextlib.suppress(OSError):
                if suffix == SUFFIX and (crash := self._read_dump(name, pid, is_gone or is_last)):
                    crashes.append(crash)
                if is_gone and self._is_owner and name not in self._read:
                    os.unlink(f"{self._folder}/{name}")
        while len(self._left) > _DUMPS_LEFT:
            name = self._left.popleft()
            with contextlib.suppress(OSError):
                if self._is_owner:
                    os.unlink(f"{self._folder}/{name}")
        return sorted(crashes, key=lambda crash: crash.t)[:_CRASHES_PER_SAMPLE]

    def has_dump(self, pid: int) -> bool:
        with contextlib.suppress(OSError):
            return os.path.getsize(f"{self._folder}/{pid}{SUFFIX}") > 0
        return False

    def _read_dump(self, name: str, pid: int, is_whole: bool) -> Crash | None:
        path, start = f"{self._folder}/{name}", self._read.get(name, 0)  # a PID may be used again
        status = os.lstat(path)
        age = max(0, time.time() - status.st_mtime)
        if status.st_size <= start or not stat.S_ISREG(status.st_mode):
            return None
        if not is_whole and age < _WRITING_SECONDS:
            return None
        t = round(time.monotonic() - age - self._started, 3)
        self._read[name] = status.st_size
        self._left.append(name)
        with open(path, "rb") as file:
            file.seek(start)
            dump = parse_fault_dump(file.read(_DUMP_BYTES).decode(errors="replace"))
        if dump is None:
            return None
        return Crash(
            max(0, t), pid, dump.cause, dump.threads[:_THREADS_KEPT], dump.is_in_python_thread
        )


def _is_gone(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
