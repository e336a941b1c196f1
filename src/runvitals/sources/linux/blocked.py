"""What a thread is blocked on: its system call, and the file, lock, pipe or child behind that.

No file of the job is opened or examined, since its filesystem may be what hangs.
"""

import contextlib
import functools
import os
import re
import stat
import struct
import time
from collections.abc import Mapping

from runvitals.core.stacks import Wait
from runvitals.core.text import decode
from runvitals.sources.linux.files import Files, read_link
from runvitals.sources.linux.parse import field
from runvitals.sources.linux.process import read_stat

# Each kind of call with its numbers, from the kernel's unistd headers.
_X86_64 = {
    "read": (0, 17, 19, 217), "write": (1, 18, 20, 74, 75), "open": (2, 4, 6),
    "openat": (257, 262, 332), "poll": (7, 232, 271, 281, 441), "select": (23, 270),
    "socket": (42, 44, 45, 46, 47), "accept": (43, 288), "wait4": (61,), "waitid": (247,),
    "file_lock": (72, 73), "futex": (202,), "nanosleep": (35,), "clock_nanosleep": (230,),
    "signal": (34, 128, 130),
}  # fmt: skip
_AARCH64 = {
    "read": (61, 63, 65, 67), "write": (64, 66, 68, 82, 83), "openat": (56, 79, 291),
    "poll": (22, 73, 441), "select": (72,), "socket": (203, 206, 207, 211, 212),
    "accept": (202, 242), "wait4": (260,), "waitid": (95,), "file_lock": (25, 32), "futex": (98,),
    "nanosleep": (101,), "clock_nanosleep": (115,), "signal": (133, 137),
}  # fmt: skip
# The system call is shown only to those who may trace the process. The kernel function that it
# waits in is shown to any process of the same user.
_FUNCTIONS = {
    b"futex": "futex", b"pipe_read": "pipe_read", b"pipe_write": "pipe_write", b"do_wait": "child",
    b"nanosleep": "sleep", b"accept": "accept", b"poll": "poll", b"select": "poll",
    b"sk_wait": "socket", b"unix_stream": "socket", b"tty_read": "input", b"pause": "signal",
    b"sigsuspend": "signal", b"sigtimedwait": "signal", b"wait_for_partner": "open",
    b"locks_lock": "file_lock", b"setlk": "file_lock", b"flock": "file_lock",
}  # fmt: skip
_LOCK = re.compile(rb"(?m)^(\d+): +(-> )?\S+ +\S+ +\S+ +(-?\d+) \w+:\w+:(\d+) ")
_TERMINAL = re.compile(r"/dev/(pts/|tty|console)")
_ABSOLUTE_TIME, _ONE_PID = 1, 1
_DESCRIPTORS_EXAMINED, _PATH_BYTES = 1024, 1024


class Waits:
    """For one look at a job, since it remembers the descriptors and locks that it has read."""

    def __init__(self, files: Files, parents: Mapping[int, int]) -> None:
        """`parents` has the parent of each of the job's processes."""
        self._files, self._parents = files, parents
        self.descriptors = functools.cache(self._read_descriptors)
        self._locks = functools.cache(lambda: _LOCK.findall(files.optional("/proc/locks")))
        calls = {"x86_64": _X86_64, "aarch64": _AARCH64}.get(os.uname().machine, {})
        self._calls = {b"%d" % number: kind for kind in calls for number in calls[kind]}

    def read(self, pid: int, thread: int) -> Wait | None:
        folder = f"/proc/{pid}/task/{thread}"
        if (status := read_stat(self._files, folder)) is None:
            return None
        if status.state in (b"T", b"t"):
            return Wait("stopped")
        call = self._files.optional(folder + "/syscall").split()
        if status.state == b"R" or call == [b"running"]:
            return Wait("running")
        if len(call) > 6 and (kind := self._calls.get(call[0])):
            return self._from_call(pid, kind, [int(word, 16) for word in call[1:7]])
        if status.state == b"D":
            return Wait("disk")
        function = self._files.optional(folder + "/wchan")
        kind = next((kind for name, kind in _FUNCTIONS.items() if name in function), None)
        if kind == "file_lock":
            return self._file_lock(pid, None)
        return Wait(kind) if kind else None

    def _from_call(self, pid: int, kind: str, arguments: list[int]) -> Wait:
        first, second, third, _, fifth, _ = arguments
        match kind:
            case "read" | "write":
                return self._transfer(pid, kind, first)
            case "open" | "openat":
                path = _read_memory(pid, first if kind == "open" else second, _PATH_BYTES)
                return Wait("open", decode(path.partition(b"\0")[0]) or None)
            case "file_lock":
                return self._file_lock(pid, first)
            case "wait4" | "waitid":
                child = first if kind == "wait4" else second * (first == _ONE_PID)
                return Wait("child", pids=(child,) * (self._parents.get(child) == pid))
            case "nanosleep":
                return _sleep(pid, first)
            case "clock_nanosleep":
                return _sleep(pid, third, first if second & _ABSOLUTE_TIME else None)
            case "select" if first == 0:  # which is how Python slept before 3.11
                return _sleep(pid, fifth)
            case "select":  # of descriptor 0 alone, as readline does
                return Wait("input" if first == 1 else "poll")
        return Wait(kind)

    def _transfer(self, pid: int, kind: str, descriptor: int) -> Wait:
        target = _link(f"/proc/{pid}/fd/{descriptor}")
        if target.startswith("pipe:"):
            others = self._other_ends(pid, target, stat.S_IWUSR if kind == "read" else stat.S_IRUSR)
            is_input = kind == "read" and descriptor == 0 and not others
            return Wait("input") if is_input else Wait(f"pipe_{kind}", pids=others)
        if kind == "read" and ((descriptor == 0 and target[:1] != "/") or _TERMINAL.match(target)):
            return Wait("input")
        if target.startswith("socket:"):
            return Wait("socket")
        return Wait(kind, target) if target.startswith("/") else Wait("poll")

    def _other_ends(self, pid: int, pipe: str, access: int) -> tuple[int, ...]:
        """The mode of a descriptor's link says whether it is open for reading or for writing."""
        found = set()
        for other in self._parents.keys() - {pid}:
            for number in self.descriptors(other).get(pipe, []):
                with contextlib.suppress(OSError):
                    if os.lstat(f"/proc/{other}/fd/{number}").st_mode & access:
                        found.add(other)
        return tuple(sorted(found))

    def _file_lock(self, pid: int, descriptor: int | None) -> Wait:
        """/proc/locks lists each waiter under the number of the lock that is in its way."""
        locks, own = self._locks(), b"%d" % pid
        awaited = {
            number: int(inode) for number, waits, who, inode in locks if waits and who == own
        }
        holders = {int(who) for number, waits, who, _ in locks if number in awaited and not waits}
        path = None if descriptor is None else _link(f"/proc/{pid}/fd/{descriptor}")
        path = path or self._path_of(pid, set(awaited.values()))
        return Wait("file_lock", path, tuple(sorted(each for each in holders if each > 0)))

    def _path_of(self, pid: int, inodes: set[int]) -> str | None:
        for target, (number, *_) in self.descriptors(pid).items():
            if field(self._files.optional(f"/proc/{pid}/fdinfo/{number}"), b"ino:") in inodes:
                return target
        return None

    def _read_descriptors(self, pid: int) -> dict[str, list[int]]:
        """By what they refer to."""
        found: dict[str, list[int]] = {}
        for number in self._files.numbered(f"/proc/{pid}/fd")[:_DESCRIPTORS_EXAMINED]:
            found.setdefault(_link(f"/proc/{pid}/fd/{number}"), []).append(number)
        return found


def _sleep(pid: int, address: int, until_clock: int | None = None) -> Wait:
    """Of a sleep that is not until a time, only the whole length is known."""
    with contextlib.suppress(struct.error, OSError, OverflowError):
        seconds, _ = struct.unpack("qq", _read_memory(pid, address, 16))
        now = 0 if until_clock is None else time.clock_gettime(until_clock)
        return Wait("sleep", seconds_left=float(max(0, round(seconds - now))))
    return Wait("sleep")


def _read_memory(pid: int, address: int, size: int) -> bytes:
    with contextlib.suppress(OSError, OverflowError), open(f"/proc/{pid}/mem", "rb", 0) as memory:
        return os.pread(memory.fileno(), size, address)
    return b""


def _link(path: str) -> str:
    return decode(read_link(path))
