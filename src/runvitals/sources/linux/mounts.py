"""A process's mounts, and the files that it has open for writing.

Only /proc is read, never the filesystems themselves, so one that hangs holds none of this up.
"""

import os
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from runvitals.core.patterns import lazy_pattern
from runvitals.core.text import decode
from runvitals.sources.linux.files import Files, read_link
from runvitals.sources.linux.parse import field

_FLAGS = lazy_pattern(rb"flags:\s*([0-7]{1,12})")
_ESCAPE = lazy_pattern(r"\\([0-3][0-7]{2})")
_WITHOUT_SPACE = frozenset({
    "autofs", "binfmt_misc", "bpf", "cgroup", "cgroup2", "configfs", "debugfs", "devpts",
    "devtmpfs", "efivarfs", "fusectl", "hugetlbfs", "mqueue", "nsfs", "proc", "pstore",
    "rpc_pipefs", "securityfs", "selinuxfs", "sysfs", "tracefs",
})  # fmt: skip


class Mount(NamedTuple):
    id: int
    device: str  # as in "8:1". All mounts of one filesystem have the same.
    point: str
    type: str
    is_a_disk: bool  # it can be written to and filled, and is not /dev/shm
    is_automounted: bool


class OpenFile(msgspec.Struct, frozen=True):
    path: str
    mount_id: int
    position: int


def read_mounts(files: Files, folder: str) -> list[Mount]:
    """Without those that another at the same point covers."""
    try:
        text = files.read(folder + "/mountinfo")
    except OSError:  # that of a process that is exiting gives EINVAL
        return []
    mounts, automounters = {}, set()
    for line in os.fsdecode(text).split("\n"):
        mount, _, filesystem = line.partition(" - ")
        words, kind = mount.split(" "), decode(filesystem.partition(" ")[0])
        if len(words) > 5 and words[0].isdecimal() and len(words[0]) < 20:
            is_a_disk = words[5].startswith("rw") and kind not in _WITHOUT_SPACE
            point = unescape(words[4])
            if kind == "autofs":
                automounters.add(words[0])
            is_automounted = words[1] in automounters  # its parent, which is listed before it
            device = decode(words[2])
            mounts[point] = Mount(int(words[0]), device, point, kind, is_a_disk, is_automounted)
    shm = mounts["/dev/shm"].device if "/dev/shm" in mounts else None
    return [m._replace(is_a_disk=False) if m.device == shm else m for m in mounts.values()]


def mount_of(path: str, mounts: Iterable[Mount]) -> Mount | None:
    """By its name alone, since following a link could hang."""
    above = (each for each in mounts if f"{path}/".startswith(each.point.rstrip("/") + "/"))
    return max(above, key=lambda mount: len(mount.point), default=None)


def read_written_file(files: Files, pid: int, descriptor: int) -> OpenFile | None:
    """None for a pipe, a socket, a device, or a file that is only read."""
    path = read_link(f"/proc/{pid}/fd/{descriptor}")
    if not path.startswith("/") or path.startswith(("/dev/", "/memfd:")):
        return None
    info = files.optional(f"/proc/{pid}/fdinfo/{descriptor}")
    flags, mount_id = _FLAGS.search(info), field(info, b"mnt_id:")
    if not flags or mount_id is None or not int(flags[1], 8) & (os.O_WRONLY | os.O_RDWR):
        return None
    return OpenFile(path, mount_id, field(info, b"pos:") or 0)


def unescape(path: str) -> str:
    return _ESCAPE.sub(lambda octal: chr(int(octal[1], 8)), path) if "\\" in path else path
