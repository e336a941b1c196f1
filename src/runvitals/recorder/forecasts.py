"""Says when a disk or the limit on threads is about to run out, while there is time to act."""

from collections.abc import Iterator

from runvitals.analysis.depletion import find_imminent
from runvitals.analysis.disks import is_written_by_the_job, rooms_of
from runvitals.core.units import duration
from runvitals.recording.fold.disks import add_readings
from runvitals.recording.rollup import DiskLife
from runvitals.recording.series import Trace
from runvitals.sampling.sample import Sample

_DETAIL = 12
_LEAST_THREADS = 30

Warnings = Iterator[tuple[str, str]]  # the cause of each, and its words


class Forecasts:
    def __init__(self) -> None:
        self._disks: dict[str, DiskLife] = {}
        self._thread_room = Trace()
        self._fewest_threads = self._most_threads = 0.0

    def check(self, sample: Sample) -> Warnings:
        yield from self._of_disks(sample)
        yield from self._of_threads(sample)

    def _of_disks(self, sample: Sample) -> Warnings:
        add_readings(self._disks, sample.monotonic, sample.disks)
        changed = {key: self._disks[key] for d in sample.disks if (key := d.device) in self._disks}
        for room in rooms_of(changed):
            found = find_imminent(room.trace, sample.monotonic)
            if found and found.room and is_written_by_the_job(room, found.start, found.end):
                disk, is_others = room.life.disk, room.filler(found.start, found.end)[0] == "others"
                text = f"only {room.out_of_total(found.room)} are left on {disk.mount}"
                text += f", and at this rate they run out in {duration(found.seconds_left)}"
                # An overlay and the disk beneath it are known by their size, and warned of once.
                cause = f"disk of {disk.total_bytes}"
                yield cause, text + "; others seem to be filling it" * is_others

    def _of_threads(self, sample: Sample) -> Warnings:
        names = (f"job.threads.{name}_tasks" for name in ("used", "headroom", "limit"))
        used, room, limit = map(sample.metrics.get, names)
        if used is None or room is None or limit is None:
            return
        self._thread_room.add(sample.monotonic, room, _DETAIL)
        self._fewest_threads = min(self._fewest_threads or used, used)
        is_a_new_high, self._most_threads = used > self._most_threads, max(self._most_threads, used)
        if not is_a_new_high or used - self._fewest_threads < _LEAST_THREADS:
            return
        if (found := find_imminent(self._thread_room, sample.monotonic)) and room:
            source = sample.sources["job.threads.limit"].source
            text = f"the job has {used:.0f} threads, and {source} ({limit:.0f}) allows {room:.0f}"
            left = duration(found.seconds_left)
            yield "threads", f"{text} more; at this rate they run out in {left}"
