"""What high-water marks show of the memory that a job held between two samples."""

from collections.abc import Iterable, Iterator

import msgspec

from runvitals.core.snapshot import ProcessId
from runvitals.sampling.changes import Changes
from runvitals.sources.processes import Reading

_EXIT_SLACK = 1.02  # the kernel's counters are approximate, and exiting touches a little more


class _Seen(msgspec.Struct):
    reading: Reading  # whose own mark has been replaced by `peak`
    rss: int
    high_water: int
    peak: int  # the highest RSS while we watched


class Peaks:
    def __init__(self, *, from_start: bool) -> None:
        """Unless we watch from the job's start, the first marks predate us and do not count."""
        self._uses_marks = from_start
        self._seen: dict[ProcessId, _Seen] = {}
        self._changes = Changes()
        self._total: float | None = None
        self._largest = 0  # the highest mark of any process
        self._overlap = 0.0  # what the largest RSS held beyond the total: others' share of files

    def update(
        self, processes: list[Reading], total: float | None, cleared: Iterable[tuple[int, int]]
    ) -> float | None:
        """The highest total since the last update. Sets each process's `peak_rss_bytes`.

        `cleared` has the PID and the old value of each mark that the job has reset meanwhile.
        """
        marks: dict[int, list[int]] = {}
        for pid, old_mark in cleared:
            marks.setdefault(pid, []).append(old_mark)
        totals = [] if total is None else [total]
        changed = self._changes.among(processes)
        if is_whole := changed is None or bool(marks) or None in (total, self._total):
            changed = processes
        seen, spikes = {}, []
        for process in changed or ():
            before, rss = self._seen.get(key := process.id), process.rss_bytes
            if rss is not None and total is not None:
                same = before if before and before.reading.image == process.image else None
                is_idle = same and same.reading is process
                mark = same.high_water if same and is_idle else process.peak_rss_bytes or rss
                if not same or (rss, mark) != (same.rss, same.high_water) or process.pid in marks:
                    high = self._new_mark([*marks.pop(process.pid, []), mark], same)
                    if high > rss:
                        spikes.append((process, high))
                    peak = max(rss, high, before.peak if before else 0)
                    before = _Seen(process, rss, mark, peak)
            if before:
                seen[key], before.reading, process.peak_rss_bytes = before, process, before.peak
        if spikes and total is not None:
            totals += self._totals_at(spikes, processes, total)
        by_pid = self._seen_by_pid() if marks else {}
        for pid, left_behind in marks.items():  # by a process that has ended since
            if high := self._new_mark(left_behind, by_pid.get(pid)):
                totals.append(high - self._overlap)

        if is_whole:
            self._seen = seen
        else:
            self._seen |= seen
        if total is not None:
            self._total, self._uses_marks = total, True
            self._overlap = max(0, max([each.rss for each in self._seen.values()]) - total)
        return max(totals, default=None)

    def unseen(self, largest_rss: int) -> float | None:
        """A total from the kernel's peak RSS at the job's exit, if no sample saw that much."""
        return largest_rss - self._overlap if largest_rss > self._largest * _EXIT_SLACK else None

    def _totals_at(
        self, spikes: list[tuple[Reading, int]], processes: list[Reading], total: float
    ) -> Iterator[float]:
        """Only what the others held both before and after a spike is added to it."""
        known = (process for process in processes if process.id in self._seen)
        lasting = {p.id: min(p.rss_bytes or 0, self._seen[p.id].rss) for p in known}
        all_lasting, most_mapped = sum(lasting.values()), max(map(_mapped_data, processes))
        by_pid = self._seen_by_pid()
        for process, high in spikes:
            parent = by_pid.get(process.parent_pid) if process.forked else None
            origin = self._seen.get(process.id, parent)
            others = all_lasting - lasting.get(process.id, 0)
            rest = self._rest(min(total - (process.rss_bytes or 0), others), origin)
            # The spike may be of shared data that another process maps already.
            borrowed = max(0, most_mapped - _mapped_data(process))
            yield high + max(rest - borrowed, min(rest, 0))

    def _seen_by_pid(self) -> dict[int, _Seen]:
        return {pid: seen for (pid, _), seen in self._seen.items()}

    def _new_mark(self, marks: list[int], before: _Seen | None) -> int:
        """The highest of a process's successive marks that was set since the last update."""
        self._largest = max(self._largest, *marks)
        if not self._uses_marks:
            return 0
        return max(marks[1:] if before and marks[0] <= before.high_water else marks, default=0)

    def _rest(self, rest_now: float, origin: _Seen | None) -> float:
        """What the rest of the job held during a spike: the lesser of before and after."""
        if self._total is None:
            return min(rest_now, 0)
        return min(rest_now, self._total - (origin.rss if origin else 0))


def _mapped_data(process: Reading) -> int:
    """Shared memory, and the files beyond its libraries, which nobody maps for just a moment."""
    shmem = process.shmem_bytes or 0
    return shmem + max(0, (process.shared_bytes or 0) - shmem - process.library_bytes)
