"""How much a job writes, which of its processes do, and to which files."""

import heapq
from collections.abc import Iterator
from operator import itemgetter

import msgspec

from runvitals.core.snapshot import ProcessId
from runvitals.sampling.changes import Changes
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.mounts import OpenFile, read_written_file
from runvitals.sources.linux.process import read_writes
from runvitals.sources.processes import Reading, Writes

_LEAST_BYTES = 64 << 10  # since a process's files were last listed
_LOOK_AGAIN_SECONDS = 30
_PAUSE_SECONDS, _PAUSE_PER_AGE = 5, 0.1  # between two listings of one process, at most
_LISTED_PER_SAMPLE, _GLANCED_AT = 2, 2
_GLANCE_FROM_BYTES = 1 << 20
_MOST_DESCRIPTORS, _MOST_AT_A_GLANCE = 512, 256


class _Writer(msgspec.Struct):
    pid: int
    writes: Writes
    own_bytes: int = 0  # without those of the children that it has waited for
    unlisted_bytes: int = 0
    first_listed_at: float | None = None
    listing_due: float = 0.0
    all_read_at: float = -_LOOK_AGAIN_SECONDS
    descriptors: set[int] | None = None  # when they were last listed, unless they were too many
    written: set[int] = set()  # those that are files open for writing
    quiet_count: int | None = None  # of descriptors, at a glance that found no new file


class Writers:
    def __init__(self, reaper: int | None, *, from_start: bool) -> None:
        self.total: Writes | None = None
        self._reaper, self._is_baseline = reaper, not from_start
        self._reaped: Writes | None = None
        self._reapers_io = b""
        self._files = Files(keep=1)  # the reaper's
        self._writers: dict[ProcessId, _Writer] = {}
        self._parents: dict[int, int] = {}
        self._changes = Changes("parent_pid")
        self._largest: list[_Writer] = []
        self._glanced_at: list[_Writer] = []

    @property
    def largest_pid(self) -> int | None:
        return self._largest[0].pid if self._largest else None

    def update(self, processes: list[Reading]) -> None:
        changed, known, reaped = self._changes.among(processes), self._writers, dict[int, int]()
        if changed is None or any(not each.writes for each in changed if each.id in known):
            changed, self._writers, pids = processes, {}, {process.pid for process in processes}
            for gone in (each for each in known.values() if each.pid not in pids):
                parent = self._parents[gone.pid]  # the kernel adds its counts to that one's
                reaped[parent] = reaped.get(parent, 0) + gone.writes.passed_bytes
            self._parents = {process.pid: process.parent_pid for process in processes}
        for process in changed:
            if writes := process.writes:
                if (writer := known.get(key := process.id)) is None:
                    writer = _Writer(process.pid, writes if self._is_baseline else Writes())
                rise = writes.passed_bytes - writer.writes.passed_bytes
                rise = max(0, rise - reaped.get(process.pid, 0))
                writer.own_bytes += rise
                writer.unlisted_bytes += rise
                writer.writes, self._writers[key] = writes, writer
        self._is_baseline = False
        io = self._files.optional(f"/proc/{self._reaper}/io", often=True) if self._reaper else b""
        if changed or self._writers is not known or io != self._reapers_io:
            writers = [each for each in self._writers.values() if each.own_bytes]
            self._largest = heapq.nlargest(_GLANCED_AT, writers, key=_weight) or self._largest
            self._glanced_at = [w for w in self._largest if w.own_bytes >= _GLANCE_FROM_BYTES]
            self._reapers_io = io
            self._add_up(read_writes(io))

    def open_files(self, now: float) -> Iterator[tuple[int, OpenFile]]:
        """With their PIDs, of those who have written most since they were last looked at."""
        due = (
            each
            for each in self._writers.values()
            if each.unlisted_bytes
            if (each.unlisted_bytes >= _LEAST_BYTES and now >= each.listing_due)
            or now - each.all_read_at >= _LOOK_AGAIN_SECONDS
        )
        for writer in heapq.nlargest(_LISTED_PER_SAMPLE, due, key=lambda each: each.unlisted_bytes):
            writer.first_listed_at = writer.first_listed_at or now
            age = now - writer.first_listed_at
            writer.listing_due = now + min(age * _PAUSE_PER_AGE, _PAUSE_SECONDS)
            # Numbers are reused, so now and then every one is looked at again.
            if is_afresh := now - writer.all_read_at >= _LOOK_AGAIN_SECONDS:
                writer.all_read_at = now
            known = set() if is_afresh else (writer.descriptors or set()) - writer.written
            writer.unlisted_bytes, present = 0, self._list(writer)
            writer.descriptors = present if len(present) <= _MOST_AT_A_GLANCE else None
            found = self._read(writer, present - known)
            writer.written = set(found)
            yield from ((writer.pid, file) for file in found.values())

    def just_opened(self) -> Iterator[tuple[int, OpenFile]]:
        """For a glance, since a checkpoint's file may be open only between two samples."""
        for writer in self._glanced_at:
            if writer.descriptors is None:
                continue
            count = self._files.count(f"/proc/{writer.pid}/fd")  # far cheaper than a listing
            if count != writer.quiet_count:
                found = self._read(writer, self._list(writer) - writer.descriptors | writer.written)
                writer.descriptors -= writer.written - found.keys()  # closed, so free for the next
                writer.written &= found.keys()
                writer.quiet_count = count if found.keys() <= writer.written else None
                yield from ((writer.pid, file) for file in found.values())

    def _list(self, writer: _Writer) -> set[int]:
        return set(self._files.numbered(f"/proc/{writer.pid}/fd"))

    def _read(self, writer: _Writer, descriptors: set[int]) -> dict[int, OpenFile]:
        latest = heapq.nlargest(_MOST_DESCRIPTORS, descriptors)
        return {n: file for n in latest if (file := read_written_file(self._files, writer.pid, n))}

    def _add_up(self, reaped: Writes | None) -> None:
        """The reaper's counts hold those of the processes that have ended."""
        writers = list(self._writers.values())
        if reaped != self._reaped:
            # One that was reaped since it was read would count twice.
            writers = [each for each in writers if self._files.exists(f"/proc/{each.pid}")]
            self._reaped = reaped
        counts = [*(each.writes for each in writers), *filter(None, [reaped])]
        if counts:  # the sum dips while a process is a zombie
            sums = (sum(map(itemgetter(index), counts)) for index in range(len(Writes._fields)))
            self.total = Writes(*map(max, sums, self.total or Writes()))


def _weight(writer: _Writer) -> int:
    """What reached storage counts for more than what may have gone down a pipe."""
    return writer.own_bytes + 100 * min(writer.writes.stored_bytes, writer.own_bytes)
