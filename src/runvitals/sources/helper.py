"""A program that we run for its output. It never outlives us, and is never part of a job."""

import atexit
import contextlib
import os
import select
import signal
import threading
import time
from collections.abc import Callable, Sequence

from runvitals.core.codes import Reason
from runvitals.core.text import decode
from runvitals.sources.descriptors import inheritable
from runvitals.sources.errors import Absent, Unavailable
from runvitals.sources.processes import Launch

# It leads the helper's process group, and ends the group when our end of its input closes, which
# SIGKILL of us does too. It is told the helper's PID, as `timeout` and the like start a new group.
_GUARD = """
trap '' HUP INT TERM USR1 USR2
read pid && { read _; kill -s KILL -- "-$pid"; }
kill -s KILL 0
"""
_VARIABLE = "RUNVITALS_HELPER"  # shows other recorders that it is ours
_LINE_BYTES = 1 << 16
_COMPLAINT_BYTES = 200
_EXIT_SECONDS = 0.2

_running: dict[int, "Helper"] = {}  # by process group
_starting = threading.Lock()


class Helper:
    """Use it as a context manager, from one thread."""

    def __init__(self, program: str, *arguments: str, withheld: Sequence[str] = ()) -> None:
        """`withheld` names the variables that it is not to inherit."""
        self._command = [_find(program), *arguments]
        self._withheld = withheld
        self._descriptors: list[int] = []
        self._children: list[int] = []
        self._group = self._pid = 0
        self.was_ended = False  # by us
        self._unfinished = self._complaint = b""

    def __enter__(self) -> "Helper":
        try:
            with _starting:
                self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.end()
        self._close_pipes()
        _running.pop(self._group, None)

    def next_line(self, timeout_seconds: float) -> bytes | None:
        """The newest whole line, or None if there is none in time. Raises once it has ended."""
        deadline = time.monotonic() + timeout_seconds
        while (left := deadline - time.monotonic()) > 0:
            if self._has_output(left) and (line := self._read_output()):
                return line
        return None

    def output(self, timeout_seconds: float, most_bytes: int) -> bytes:
        """All that it prints. Raises if that is nothing, too much, or too late."""
        deadline, output = time.monotonic() + timeout_seconds, bytearray()
        while (left := deadline - time.monotonic()) > 0:
            if self._has_output(left):
                if not (received := os.read(self._output, _LINE_BYTES)):
                    if output:
                        return bytes(output)
                    raise Unavailable(self._ending())
                output += received
                if len(output) > most_bytes:
                    raise Unavailable("it printed too much")
        raise Unavailable("it did not answer in time", Reason.NO_ANSWER)

    def end(self) -> None:
        """May be called from any thread."""
        self.was_ended = True
        for group in filter(None, [self._group, self._pid] if self._children else []):
            with contextlib.suppress(OSError):
                os.killpg(group, signal.SIGKILL)
        for pid in list(self._children):
            self._reap(pid)

    def _start(self) -> None:
        its_input, to_guard = self._pipe()
        self._output, its_output = self._pipe()
        self._errors, its_errors = self._pipe()
        self._poll = select.poll()
        for descriptor in (self._output, self._errors):
            self._poll.register(descriptor, select.POLLIN)
        self._group = self._spawn(["/bin/sh", "-c", _GUARD], [its_input, None, None])
        _running[self._group] = self
        self._pid = self._spawn(self._command, [None, its_output, its_errors])
        os.write(to_guard, b"%d\n" % self._pid)
        for descriptor in (its_input, its_output, its_errors):
            self._descriptors.remove(descriptor)
            os.close(descriptor)

    def _pipe(self) -> tuple[int, int]:
        self._descriptors += (ends := os.pipe())
        return ends

    def _spawn(self, command: list[str], streams: Sequence[int | None]) -> int:
        actions: list[tuple[object, ...]] = [
            (os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0)
            if descriptor is None
            else (os.POSIX_SPAWN_DUP2, descriptor, number)
            for number, descriptor in enumerate(streams)
        ]
        actions += [(os.POSIX_SPAWN_CLOSE, descriptor) for descriptor in inheritable()]
        env = {name: value for name, value in os.environ.items() if name not in self._withheld}
        env |= {_VARIABLE: "1", "RUST_BACKTRACE": "0"}  # it would bury the complaint
        pid = os.posix_spawn(command[0], command, env, file_actions=actions, setpgroup=self._group)
        self._children.append(pid)
        return pid

    def _has_output(self, timeout_seconds: float) -> bool:
        ready = dict(self._poll.poll(timeout_seconds * 1000))
        if self._errors in ready:
            if not (received := os.read(self._errors, _LINE_BYTES)):
                self._poll.unregister(self._errors)
            self._complaint = (self._complaint + received)[-_COMPLAINT_BYTES:]
        return self._output in ready

    def _read_output(self) -> bytes | None:
        received = os.read(self._output, _LINE_BYTES)
        if not received and not self._unfinished:
            raise Unavailable(self._ending())
        *lines, self._unfinished = (self._unfinished + (received or b"\n")).split(b"\n")
        if len(self._unfinished) > _LINE_BYTES:
            raise Unavailable("it printed a line without end")
        return next(filter(bytes.strip, reversed(lines)), None)

    def _ending(self) -> str:
        if (status := self._reap(self._pid)) is None:
            return "it closed its output"
        code = os.waitstatus_to_exitcode(status)
        how = f"exited with status {code}" if code >= 0 else f"killed by signal {-code}"
        complaint = " ".join(decode(self._complaint).split())
        return f"{how}: {complaint}" if complaint else how

    def _reap(self, pid: int) -> int | None:
        """Its status. We wait only briefly, since one that is stuck in the kernel may never go."""
        deadline, status = time.monotonic() + _EXIT_SECONDS, None
        with contextlib.suppress(ChildProcessError):  # the job, or another thread, reaped it
            while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
                if time.monotonic() > deadline:
                    return None
                time.sleep(0.001)
            status = ended[1]
        self._children = [child for child in self._children if child != pid]
        return status

    def _close_pipes(self) -> None:
        while self._descriptors:
            with contextlib.suppress(OSError):
                os.close(self._descriptors.pop())


def is_helper(pid: int, parent_pid: int, read_launch: Callable[[int], Launch]) -> bool:
    """Whether runvitals started it, in this process or another."""
    if _starting.locked() and _starting.acquire(timeout=_EXIT_SECONDS):
        _starting.release()
    try:
        if (group := os.getpgid(pid)) == os.getpgid(parent_pid):
            return False
    except (OSError, AttributeError):
        return False
    # In the middle of an exec it has no variables, but the guard that leads its group does.
    return group in _running or any(_VARIABLE in read_launch(p).environment for p in {pid, group})


def end_all() -> None:
    for helper in list(_running.values()):
        helper.end()


def _find(program: str) -> str:
    if not hasattr(os, "posix_spawn"):
        raise Absent("helper programs need Linux or macOS")
    folders = [""] if os.sep in program else os.get_exec_path()
    for path in (os.path.join(folder, program) for folder in folders):
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    if os.sep not in program:
        raise Absent(f"{decode(program)} was not found on PATH", Reason.NOT_INSTALLED)
    if os.path.exists(program):
        raise Unavailable(f"{decode(program)} is not an executable file", Reason.DENIED)
    raise Absent(f"{decode(program)} was not found")


def _close_pipes_in_fork() -> None:
    """A fork that kept a guard's pipe open would keep its helper alive."""
    global _starting
    _starting = threading.Lock()
    while _running:
        _running.popitem()[1]._close_pipes()


atexit.register(end_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_pipes_in_fork)
