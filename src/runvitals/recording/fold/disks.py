"""Folds the readings of each filesystem."""

from runvitals.core.disks import Disk
from runvitals.recording.format import Disks, Record
from runvitals.recording.rollup import DiskLife, Rollup
from runvitals.recording.series import add_point

_TRACED = ("free_bytes", "free_inodes", "passed_bytes", "stored_bytes", "write_calls")
_DISKS_KEPT = 48
_DETAIL = 12


def add_event(rollup: Rollup, event: Record) -> None:
    if isinstance(event, Disks):
        add_readings(rollup.history.disks, event.t, event.disks)


def add_readings(lives: dict[str, DiskLife], t: float, disks: list[Disk]) -> None:
    for disk in disks:
        if disk.device in lives or len(lives) < _DISKS_KEPT:
            life = lives.setdefault(disk.device, DiskLife(disk))
            life.disk = disk
            for name in _TRACED:
                add_point(life.traces, name, t, getattr(disk, name), _DETAIL)
