"""What the record shows of each filesystem: how full it was, and whether the job filled it."""

import re
from itertools import pairwise
from typing import Literal, NamedTuple

from runvitals.analysis.depletion import low_at
from runvitals.core.units import size
from runvitals.recording.rollup import DiskLife
from runvitals.recording.series import Trace

Resource = Literal["bytes", "inodes"]
# The job wrote about what the disk gained; too little for that; or it cannot be told.
Filler = Literal["job", "others", "unknown"]

# The filesystems whose writes the kernel counts in a process's `stored_bytes`.
_COUNTED_AS_STORED = ("btrfs", "ext2", "ext3", "ext4", "f2fs", "xfs")
_FULL = {"bytes": (64 << 20, 0.1), "inodes": (100, 0.02)}  # under both this and this share
_EXHAUSTED = {"bytes": (1 << 20, 0.005), "inodes": (2, 0.005)}
_MATCH = 2  # the job's writes match a gain if within this factor
_CLOSE_MATCH = 1.25
_BEFORE_SECONDS = 10
_BLOCK_BYTES = 4096
_PATH = re.compile(r"""(?:: |\bfile )['"](/[^'"\n]{0,1000})['"]""")


class Room(NamedTuple):
    """The bytes or the inodes that are left on one filesystem."""

    life: DiskLife
    resource: Resource

    @property
    def trace(self) -> Trace:
        return self.life.traces[f"free_{self.resource}"]

    @property
    def total(self) -> int:
        disk = self.life.disk
        return disk.total_bytes if self.resource == "bytes" else disk.total_inodes or 0

    def words(self, amount: float) -> str:
        return size(amount) if self.resource == "bytes" else f"{amount:,.0f} inodes"

    def out_of_total(self, amount: float) -> str:
        """Such as "3.0 MiB of 10.0 GiB"."""
        part = size(amount) if self.resource == "bytes" else f"{amount:,.0f}"
        return f"{part} of {self.words(self.total)}"

    def least(self, t: float, until: float) -> tuple[float, float]:
        """The least that was free, and when.

        It looks from shortly before `t`, since a job may remove its files as it fails.
        """
        start = t - _BEFORE_SECONDS
        lows = [(point.low, point.t) for point in self.trace.points if start < point.t <= until]
        return min([(low_at(self.trace, start), start), *lows])

    def is_full(self, free: float) -> bool:
        return is_full(free, self.total, self.resource)

    def is_exhausted(self, free: float) -> bool:
        most, share = _EXHAUSTED[self.resource]
        return free < min(most, self.total * share)

    def was_outgrown(self, t: float, until: float) -> bool:
        """Whether a file that was removed again before any reading may not have fitted."""
        free, _ = self.least(t, until)
        recent = [p for p in self.trace.points if p.t <= until][-16:]
        if any(before.low - after.low > free for before, after in pairwise(recent)):
            return True
        bursts = (self._written(a.t, b.t) for a, b in pairwise(recent) if b.t > t - _BEFORE_SECONDS)
        return self.resource == "bytes" and any(
            free / _CLOSE_MATCH <= each <= free * _CLOSE_MATCH for b in bursts for each in b
        )

    def start_of_fall(self, until: float) -> float:
        """When the fall began that led to its state at `until`."""
        points = [point for point in self.trace.points if point.t <= until] or self.trace.points
        near_the_top = points[-1].low + (max(p.low for p in points) - points[-1].low) * 0.95
        return next(point.t for point in reversed(points) if point.low >= int(near_the_top))

    def gain(self, start: float, end: float) -> float:
        return low_at(self.trace, start) - low_at(self.trace, end)

    def filler(self, start: float, end: float) -> tuple[Filler, float | None]:
        """Who filled it, and what the job wrote meanwhile: bytes, or for inodes its write calls."""
        gain, written = self.gain(start, end), self._written(start, end)
        if not written or gain <= 0:
            return "unknown", None
        closest = min(written, key=lambda each: max(each / gain, gain / max(each, 1)))
        rounding = 0.0
        if self.resource == "bytes" and "free_inodes" in self.life.traces:  # of small files
            files = Room(self.life, "inodes").gain(start, end)
            rounding = max(0, min(files, self._rise("write_calls", start, end))) * _BLOCK_BYTES
        if (closest + rounding) * _MATCH < gain:
            return "others", closest
        # With no other sign that the job uses this disk, a loose match may well be chance.
        disk = self.life.disk
        is_loose = disk.file or disk.is_named or self.resource == "inodes"
        match = _MATCH if is_loose else _CLOSE_MATCH
        is_a_match = closest / match <= gain <= (closest + rounding) * match
        return "job" if is_a_match else "unknown", closest

    def _written(self, start: float, end: float) -> list[float]:
        """What the job wrote, by each counter that may apply. Only `stored_bytes` omits pipes."""
        names = ["stored_bytes", "passed_bytes"]
        if self.resource == "inodes":
            names = ["write_calls"]
        elif self.life.disk.type == "tmpfs":
            names = ["passed_bytes"]
        elif self.life.disk.type in _COUNTED_AS_STORED:
            names = ["stored_bytes"]
        return [self._rise(name, start, end) for name in names if name in self.life.traces]

    def _rise(self, counter: str, start: float, end: float) -> float:
        trace = self.life.traces.get(counter)
        return low_at(trace, end) - low_at(trace, start) if trace and trace.points else 0


def is_full(free: float, total: float, resource: Resource) -> bool:
    most, share = _FULL[resource]
    return free < min(most, total * share)


def rooms_of(disks: dict[str, DiskLife]) -> list[Room]:
    resources: tuple[Resource, ...] = "bytes", "inodes"
    return [
        Room(life, resource)
        for life in disks.values()
        for resource in resources
        if life.traces.get(f"free_{resource}", Trace()).points
    ]


def disk_named_in(message: str, disks: dict[str, DiskLife]) -> DiskLife | None:
    """The disk of the last path in an error's message, which for a copy is the target."""
    path = "".join(_PATH.findall(message.replace("' -> '", "': '"))[-1:])
    above = (d for d in disks.values() if f"{path}/".startswith(d.disk.mount.rstrip("/") + "/"))
    return max(above, key=lambda life: len(life.disk.mount), default=None) if path else None


def is_written_by_the_job(room: Room, start: float, end: float) -> bool:
    """Whether the job wrote enough for the disk's filling to concern it, whoever is to blame."""
    filler, written = room.filler(start, end)
    return filler == "job" or (room.life.disk.file is not None and bool(written))
