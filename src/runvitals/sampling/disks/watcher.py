"""Chooses the filesystems to follow, and when to read each.

A file that is open for a millisecond is never seen, so every local filesystem is followed, and the
job's writing is compared with what each gains. One on the network is asked only if the job names it
or is seen to write there, since it may hang. The same goes for one that was mounted on demand,
which asking would keep mounted.
"""

import math
from collections.abc import Iterable

import msgspec

from runvitals.core.codes import Reason
from runvitals.core.disks import Disk, WrittenFile
from runvitals.core.snapshot import Origin, Skipped
from runvitals.core.text import decode
from runvitals.sampling.disks.space import Space, SpaceReader
from runvitals.sampling.disks.writers import Writers
from runvitals.sampling.glances import Watcher
from runvitals.sampling.poller import HANG_SECONDS, HANGS
from runvitals.sampling.sample import Sample
from runvitals.sources.linux.files import Files, read_link
from runvitals.sources.linux.mounts import Mount, OpenFile, mount_of, read_mounts

_LOCAL = ("bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs")
_OF_THE_SYSTEM = (
    "/boot/", "/dev/", "/etc/", "/proc/", "/run/", "/snap/", "/sys/", "/usr/", "/var/lib/",
    "/var/run/",
)  # fmt: skip
_MOST_UNNAMED, _MOST_DISKS = 12, 48
_PAUSE_SECONDS, _MOUNTS_SECONDS, _EARLY_MOUNTS_SECONDS = 10, 60, 2
_NOTABLE = 0.001  # of the room that is left
_TIGHT_READINGS = 4  # a disk with room for no more such rises is read at each glance too
_WORDS_OF_A_COMMAND = 200


class _Followed(msgspec.Struct):
    mount: Mount
    path: str  # by which we reach it
    is_named: bool = False
    file: WrittenFile | None = None
    space: Space | None = None
    reported: Disk | None = None
    reported_at: float = 0.0
    written_reported: int = 0
    least: Space | None = None  # since it was last reported
    asked_at: float = -math.inf
    written_then: int = 0
    is_changing: bool = True
    largest_rise: int = 0


class DiskWatcher(Watcher):
    def start(self) -> None:
        self._writers = Writers(self.sources.job.reaper, from_start=self.from_start)
        self._reader = SpaceReader()
        self._disks: dict[str, _Followed] = {}  # by device
        self._mounts: dict[int, tuple[Mount, str]] = {}  # with our path to each, by id
        self._unknown_ids: set[int] = set()
        self._started: float | None = None
        self._mounts_due = 0.0
        self._namespace = ""  # of the largest writer, when the mounts were read
        self._tight: list[_Followed] = []

    def glance(self, seconds: float) -> None:
        self._note_files(self._writers.just_opened())
        if self._tight:  # the job may free what it wrote as it fails
            self._read(self._tight)

    def add_to(self, sample: Sample, seconds_since_glance: float) -> None:
        if self.sources.processes.source != "procfs":
            return
        now, job, before = sample.monotonic, self.sources.job.pid, self._written()
        self._writers.update(sample.processes)
        is_writing = self._written() > before
        writer = self._writers.largest_pid or job
        namespace = read_link(f"/proc/{writer}/ns/mnt") if is_writing else ""
        if now >= self._mounts_due or namespace not in ("", self._namespace):
            self._namespace = namespace or self._namespace
            commands = {each.pid: each.command for each in sample.processes}
            self._find_disks({pid: commands.get(pid, []) for pid in (job, writer)}, now)
        self._note_files(self._writers.open_files(now))
        has_failed = bool(sample.endings) and all(each.pid != job for each in sample.processes)
        is_last = has_failed or not sample.processes
        due = [each for each in self._disks.values() if is_last or self._is_due(each, now)]
        for each in due:
            if each.mount.device not in self._reader.late:
                each.asked_at, each.written_then = now, self._written()
        self._read(due)
        tight = list(filter(_is_tight, self._disks.values()))
        self._tight, self.prevents_rest = tight if is_writing else [], bool(tight)
        news = (self._news(each, now, is_last=is_last) for each in self._disks.values())
        sample.disks = list(filter(None, news))
        sample.sources["disks"] = Origin("statvfs", 0.0, self._hung(now))

    def _written(self) -> int:
        total = self._writers.total
        return total.passed_bytes + total.stored_bytes if total else 0

    def _is_due(self, disk: _Followed, now: float) -> bool:
        if now - disk.asked_at >= _PAUSE_SECONDS:
            return True
        written, space = self._written() - disk.written_then, disk.space
        return space is not None and (disk.is_changing or written > space.free_bytes * _NOTABLE)

    def _find_disks(self, commands: dict[int, list[str]], now: float) -> None:
        self._started = self._started or now
        age = now - self._started  # a job mostly mounts and changes folder as it starts
        self._mounts_due = now + min(max(age, _EARLY_MOUNTS_SECONDS), _MOUNTS_SECONDS)
        known, self._mounts, self._unknown_ids = self._mounts, {}, set()
        for pid, command in commands.items():
            mounts = self._read_mounts(pid)
            paths = [read_link(f"/proc/{pid}/cwd"), self.sources.environment.get("TMPDIR", "")]
            paths += (word.rpartition("=")[2] for word in command[1:_WORDS_OF_A_COMMAND])
            for mount in (mount_of(path, mounts) for path in paths if path.startswith("/")):
                if mount and (disk := self._follow(*self._mounts[mount.id])):
                    disk.is_named = True
        self._mounts = self._mounts or known  # the job has ended
        local = [
            (mount, path)
            for mount, path in self._mounts.values()
            if mount.type in _LOCAL and not mount.is_automounted
            if not f"{mount.point}/".startswith(_OF_THE_SYSTEM)
        ]
        for mount, path in sorted(local, key=lambda each: len(each[0].point)):
            if sum(not (d.is_named or d.file) for d in self._disks.values()) < _MOST_UNNAMED:
                self._follow(mount, path)

    def _read_mounts(self, pid: int) -> list[Mount]:
        """A path through the process fails once it has ended, so our own is used if we have one."""
        ours = read_mounts(Files(), "/proc/self")
        paths = {mount.device: mount.point for mount in reversed(ours)}
        mounts = read_mounts(Files(), f"/proc/{pid}") or ([] if self._disks else ours)
        for mount in mounts:
            path = paths.get(mount.device) or f"/proc/{pid}/root{mount.point}"
            self._mounts[mount.id] = mount, path
        return mounts

    def _follow(self, mount: Mount, path: str) -> _Followed | None:
        if disk := self._disks.get(mount.device):
            disk.path = path
        elif mount.is_a_disk and len(self._disks) < _MOST_DISKS:
            disk = self._disks[mount.device] = _Followed(mount, path)
        return disk

    def _note_files(self, files: Iterable[tuple[int, OpenFile]]) -> None:
        for pid, file in files:
            if file.mount_id not in self._mounts and file.mount_id not in self._unknown_ids:
                self._unknown_ids.add(file.mount_id)
                self._read_mounts(pid)
            if (found := self._mounts.get(file.mount_id)) and (disk := self._follow(*found)):
                # A checkpoint that was caught once goes before a log that is always open.
                is_larger = disk.file is None or file.position * 2 >= disk.file.bytes
                if is_larger:
                    disk.mount = found[0]
                    disk.file = WrittenFile(pid, decode(file.path), file.position)

    def _read(self, disks: Iterable[_Followed]) -> None:
        paths = {each.mount.device: each.path for each in disks}
        for device, space in self._reader.read(paths).items():
            disk = self._disks[device]
            if before := disk.space:
                if space.device != before.device:
                    continue
                rise = before.free_bytes - space.free_bytes
                files = (before.free_inodes or 0) - (space.free_inodes or 0)
                disk.largest_rise = max(disk.largest_rise, rise)
                disk.is_changing = abs(rise) > space.free_bytes * _NOTABLE
                disk.is_changing |= abs(files) > (space.free_inodes or 0) * _NOTABLE
            disk.space = space
            if disk.least is None or space.free_bytes <= disk.least.free_bytes:
                disk.least = space

    def _news(self, followed: _Followed, now: float, *, is_last: bool) -> Disk | None:
        """Its fullest reading since the last sample, unless that says nothing new."""
        space, followed.least = followed.least, None
        if space is None:
            return None
        mount, last = followed.mount, followed.reported
        disk = Disk(
            mount.device, decode(mount.point), mount.type, *space[1:],
            is_named=followed.is_named, file=followed.file,
        )  # fmt: skip
        # What the job writes while this disk stays level must not pass for a later gain's cause.
        is_behind = self._written() - followed.written_reported > space.free_bytes * _NOTABLE
        is_due = is_behind and (is_last or now - followed.reported_at >= _PAUSE_SECONDS)
        if disk == last and not is_due:
            return None
        followed.reported, followed.reported_at = disk, now
        followed.written_reported = self._written()
        writes, pid = self._writers.total, self._writers.largest_pid
        return msgspec.structs.replace(disk, writer_pid=pid, **(writes._asdict() if writes else {}))

    def _hung(self, now: float) -> list[Skipped]:
        late = (self._disks[device] for device in self._reader.late)
        hung = (each.mount.point for each in late if now - each.asked_at >= HANG_SECONDS)
        return [Skipped(decode(point), HANGS.reason, Reason.NO_ANSWER) for point in hung]


def _is_tight(disk: _Followed) -> bool:
    return disk.space is not None and disk.space.free_bytes < disk.largest_rise * _TIGHT_READINGS
