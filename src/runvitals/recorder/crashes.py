"""Turns the dumps in a probe folder into records, and clears away what dead processes left."""

import contextlib
import os
import stat
import time
from collections.abc import Collection

from runvitals.core.fault_dumps import parse_fault_dump
from runvitals.core.patterns import lazy_pattern
from runvitals.injob.probe.crashes import dump_path
from runvitals.recording.diagnostics import Crash

_OF_A_PROCESS = lazy_pattern(r"(\d{1,9})\.\w+")
_DUMP_BYTES = 1 << 20
_WRITING_SECONDS = 1  # a dump that has not grown for this long is whole
_CRASHES_PER_SAMPLE, _THREADS_KEPT = 32, 16


class CrashFiles:
    def __init__(self, folder: str, started_monotonic: float) -> None:
        self._folder, self._started = folder, started_monotonic
        self._state: object = None
        self._clean_listings = 0  # in a row, of that state

    def take(self, living: Collection[int], *, is_last: bool) -> list[Crash]:
        """The earliest, if there are many. A sample does not count a zombie among the `living`."""
        try:
            if (state := (os.stat(self._folder).st_mtime_ns, {*living}, is_last)) != self._state:
                self._state, self._clean_listings = state, 0
            if self._clean_listings >= 2:  # the folder's time is coarse, so one is not enough
                return []
            names = os.listdir(self._folder)
        except OSError:
            return []
        dumps: list[tuple[float, int]] = []
        spared = set() if is_last else set(map(str, living))
        names = [name for name in names if name.partition(".")[0] not in spared]
        left = [*filter(None, map(_OF_A_PROCESS.fullmatch, names))]
        self._clean_listings = 0 if left else self._clean_listings + 1
        for found in left:
            path, pid = f"{self._folder}/{found[0]}", int(found[1])
            is_gone = _is_gone(pid)
            if path == dump_path(self._folder, pid) and (written := self._written_at(pid)):
                if is_gone or is_last or abs(time.time() - written) > _WRITING_SECONDS:
                    dumps.append((written, pid))
            elif is_gone:
                _remove(path)
        crashes = [self._read(*dump) for dump in sorted(dumps)[:_CRASHES_PER_SAMPLE]]
        for _, pid in dumps:
            _remove(dump_path(self._folder, pid))
        return [*filter(None, crashes)]

    def has_dump(self, pid: int) -> bool:
        return self._written_at(pid) is not None

    def _written_at(self, pid: int) -> float | None:
        with contextlib.suppress(OSError):
            status = os.lstat(dump_path(self._folder, pid))
            if status.st_size and stat.S_ISREG(status.st_mode):
                return status.st_mtime
        return None

    def _read(self, written: float, pid: int) -> Crash | None:
        with contextlib.suppress(OSError), open(dump_path(self._folder, pid), "rb") as file:
            if dump := parse_fault_dump(file.read(_DUMP_BYTES).decode(errors="replace")):
                t = max(0, time.monotonic() - max(0, time.time() - written) - self._started)
                threads = dump.threads[:_THREADS_KEPT]
                return Crash(round(t, 3), pid, dump.cause, threads, dump.is_in_python_thread)
        return None


def _is_gone(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)
