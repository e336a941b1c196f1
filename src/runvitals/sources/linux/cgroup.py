"""Finds the folders of a process's cgroup and of its ancestors, on v1, v2 and hybrid machines."""

import functools
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from runvitals.core.text import decode
from runvitals.sources.errors import Absent
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.mounts import unescape
from runvitals.sources.linux.parse import number

_MOVE_CHECK_SECONDS = 0.5  # `systemd-run` and the like move a process after it starts
_RELOCATE_SECONDS = 60  # a controller can be switched on for a group at any time

# A level has a controller if it has one of these files.
_FILES_OF = {
    ("memory", 1): ("memory.limit_in_bytes", "memory.usage_in_bytes"),
    ("memory", 2): ("memory.max", "memory.current"),
    ("cpu", 1): ("cpu.cfs_quota_us", "cpu.stat"),
    ("cpu", 2): ("cpu.max",),
    ("cpuset", 1): ("cpuset.effective_cpus", "cpuset.cpus"),
    ("cpuset", 2): ("cpuset.cpus.effective",),
    ("pids", 1): ("pids.max",),
    ("pids", 2): ("pids.max",),
    ("pressure", 2): ("cpu.pressure", "memory.pressure"),
}


class Level(NamedTuple):
    version: int
    group: str  # as the kernel names it
    folder: str  # ends in a slash
    is_machine: bool  # the true root, which holds everything and can have no limit
    files: Files

    def text(self, name: str) -> bytes:
        return self.files.optional(self.folder + name, often=True)

    def number(self, name: str) -> int | None:
        return number(self.text(name))


class Cgroups:
    def __init__(self, files: Files, process_folder: str) -> None:
        self.files = files
        self._process_folder = process_folder
        self._membership = ""
        self._levels: dict[str, list[Level]] = {}
        self._check_due = self._relocate_due = -float("inf")

    def levels(self, controller: str) -> list[Level]:
        """The levels that have this controller, from the process's own outwards."""
        if (now := time.monotonic()) >= self._check_due:
            membership = self._read_membership()
            self._check_due = now + _MOVE_CHECK_SECONDS
            if membership != self._membership or now >= self._relocate_due:
                self._membership, self._levels = membership, {}
                self._relocate_due = now + _RELOCATE_SECONDS
        if (levels := self._levels.get(controller)) is None:
            levels = self._levels[controller] = self._locate(controller)
        if not levels:
            raise Absent(f"no {controller} cgroup of this process is visible")
        return levels

    def version(self, controller: str) -> int:
        return _group_of(controller, self._membership)[0]

    def _read_membership(self) -> str:
        files, folder = self.files, self._process_folder
        text = files.optional(folder + "/cgroup", often=True)
        if files.live and files.optional(folder + "/statm", often=True)[:1] in b"0":
            # A process that is exiting claims to be in the root group. One that was never seen
            # alive was started by us, so it was in our group.
            return self._membership or os.fsdecode(files.optional("/proc/self/cgroup"))
        return os.fsdecode(text)

    def _locate(self, controller: str) -> list[Level]:
        version, group = _group_of(controller, self._membership)
        if group is None or "\0" in group:
            return []
        ours, its = "/proc/self/mountinfo", self._process_folder + "/mountinfo"
        mountinfo = self.files.optional(ours) or self.files.optional(its)
        path = _components(group)
        views = [
            self._visible_levels(controller, version, path, root, mount_point)
            for root, mount_point in _mounts(controller, version, os.fsdecode(mountinfo))
            if path[: len(root)] == root and ".." not in path[len(root) :]
            if "\0" not in mount_point
        ]
        return max(views, key=len, default=[])

    def _visible_levels(
        self, controller: str, version: int, path: list[str], root: list[str], mount_point: str
    ) -> list[Level]:
        levels: list[Level] = []
        for depth in range(len(path), len(root) - 1, -1):
            folder = "/".join([mount_point.rstrip("/"), *path[len(root) : depth], ""])
            if not any(self.files.exists(folder + name) for name in _FILES_OF[controller, version]):
                continue
            if levels and self.files.optional(folder + "memory.use_hierarchy").strip() == b"0":
                break  # on old v1 kernels such a group's limit does not cover its children
            is_machine = version == 1 and self.files.exists(folder + "release_agent")
            group = decode("/" + "/".join(path[:depth]))
            levels.append(Level(version, group, folder, is_machine, self.files))
        return levels


@functools.lru_cache(maxsize=16)
def _group_of(controller: str, membership: str) -> tuple[int, str | None]:
    """A controller is on v1 if a v1 line names it. The v2 line alone proves nothing."""
    unified = None
    for line in membership.split("\n"):  # a name may hold what `splitlines` also splits at
        hierarchy, _, rest = line.partition(":")
        controllers, _, group = rest.partition(":")
        if controller in controllers.split(","):
            return 1, group
        if hierarchy == "0" and not controllers:
            unified = group.removesuffix(" (deleted)")
    return 2, unified


def _mounts(controller: str, version: int, mountinfo: str) -> Iterator[tuple[list[str], str]]:
    """The root group and the mount point of each mount of the controller's hierarchy."""
    for line in mountinfo.split("\n"):
        if " - cgroup" not in line:
            continue
        mount, filesystem = (part.split(" ") for part in line.split(" - ", 1))
        has_controller = filesystem[0] == "cgroup" and controller in filesystem[-1].split(",")
        if len(mount) > 4 and (has_controller if version == 1 else filesystem[0] == "cgroup2"):
            yield _components(unescape(mount[3])), unescape(mount[4])


def _components(path: str) -> list[str]:
    return [part for part in path.split("/") if part]
