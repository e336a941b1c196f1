"""Takes the stacks of a job's processes, from their probes or else with py-spy."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Sequence

from runvitals.core.stacks import ProcessStacks, ThreadStack, Wait
from runvitals.injob.probe.client import ask_for_stacks
from runvitals.injob.probe.folder import SUFFIX, socket_path
from runvitals.recorder.lock_files import polled_lock
from runvitals.sources import launcher, py_spy
from runvitals.sources.errors import Unavailable
from runvitals.sources.linux.blocked import Waits
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.process import read_launch, read_stat
from runvitals.sources.linux.sockets import SocketTables
from runvitals.sources.processes import Reading

_MOST_PROCESSES, _MOST_THREADS = 512, 64
_PROBE_SECONDS, _HURRIED_SECONDS = 2.0, 0.15
_PY_SPY_SECONDS, _ALL_PY_SPY_SECONDS = 5, 20
_PYTHON = re.compile(r"python|pypy", re.IGNORECASE)


def take_stacks(
    processes: Sequence[Reading],
    folders: Sequence[str] = (),
    when_hurried: Callable[[list[ProcessStacks]], None] | None = None,
) -> list[ProcessStacks]:
    """This takes seconds, and may hang on a process that does. `folders` are those of the probes.

    For a job that is about to end, give `when_hurried`. It gets what the probes said, at once.
    """
    chosen = sorted(processes, key=lambda each: each.role not in ("main", "rank"))[:_MOST_PROCESSES]
    look = _Look(chosen, folders)
    if when_hurried:
        look.ask_probes(_HURRIED_SECONDS)
        when_hurried([look.identified(each) for each in chosen if each.pid in look.answers])
        look.read_waits()
    else:
        look.read_waits()  # first, since a probe's answer makes running threads wait for the GIL
        look.find_probes()
        look.ask_probes(_PROBE_SECONDS)
    return look.describe_all()


class _Look:
    def __init__(self, processes: Sequence[Reading], folders: Sequence[str]) -> None:
        self._processes, self._files = processes, Files()
        self._waits = Waits(self._files, {each.pid: each.parent_pid for each in processes})
        self._tables = SocketTables(self._files)
        self._folders = dict.fromkeys((each.pid for each in processes), tuple(folders))
        self._wait_of: dict[int, Wait | None] = {}
        self._silent: set[int] = set()  # their probes had time enough, and did not answer
        self.answers: dict[int, ProcessStacks] = {}

    def read_waits(self) -> None:
        for process in self._processes:
            for thread in self._threads(process.pid)[: 4 * _MOST_THREADS]:
                self._wait_of[thread] = self._waits.read(process.pid, thread)

    def find_probes(self) -> None:
        """By the sockets that they hold, since the same PID may be another's in a container."""
        for pid in (pid for pid, folders in self._folders.items() if not folders):
            for path in self._tables.of(pid, self._waits.descriptors(pid)).paths:
                folder = os.path.dirname(path)
                with contextlib.suppress(OSError):
                    is_probe = folder.endswith(SUFFIX) and path == socket_path(folder, pid)
                    if is_probe and os.path.samefile(path, f"/proc/{pid}/root{path}"):
                        self._folders[pid] = (folder,)

    def ask_probes(self, seconds: float) -> None:
        for folders in set(self._folders.values()):
            pids = [pid for pid in self._folders if self._folders[pid] == folders]
            self.answers |= ask_for_stacks(pids, folders, seconds)
        if seconds >= _PROBE_SECONDS:
            self._silent = set(filter(self._has_probe, self._folders.keys() - self.answers.keys()))

    def identified(self, process: Reading) -> ProcessStacks:
        stacks = self.answers.setdefault(process.pid, ProcessStacks(process.pid, []))
        stacks.name, stacks.parent_pid = process.name, process.parent_pid
        stacks.role, stacks.rank = process.role, process.rank
        stacks.uses_gpu = bool(process.device_memory_bytes)
        return stacks

    def describe_all(self) -> list[ProcessStacks]:
        deadline = time.monotonic() + _ALL_PY_SPY_SECONDS
        described = [self._describe(process, deadline) for process in self._processes]
        for process in self._processes:
            self.answers[process.pid].forked_with_threads = self._was_forked_with_threads(process)
        return described

    def _describe(self, process: Reading, deadline: float) -> ProcessStacks:
        pid, stacks = process.pid, self.identified(process)
        if not stacks.threads and self._is_python(process):
            try:
                stacks.threads = self._from_outside(pid, deadline)
            except Unavailable as error:
                silence = "its probe did not answer, and " if pid in self._silent else ""
                stacks.missing = f"{silence}{error}"
        stacks.threads = stacks.threads[:_MOST_THREADS] or [ThreadStack(process.name, [])]
        stacks.threads[0].native_id = pid  # in a fork, Python may still have its parent's
        for thread in stacks.threads:
            thread.wait = self._wait_of.get(thread.native_id or 0)
            thread.wait = polled_lock(thread) or thread.wait
            thread.holds_gil = thread.holds_gil and self._keeps_the_gil(pid, thread)
        stacks.is_listening = self._tables.of(pid, self._waits.descriptors(pid)).is_listening
        if process.rank is not None:
            environment = read_launch(self._files, f"/proc/{pid}").environment
            stacks.world_size = launcher.world_size(environment)
        return stacks

    def _from_outside(self, pid: int, deadline: float) -> list[ThreadStack]:
        if time.monotonic() > deadline:
            raise Unavailable("there was no time left for py-spy")
        return py_spy.read_stacks(pid, _PY_SPY_SECONDS)

    def _keeps_the_gil(self, pid: int, thread: ThreadStack) -> bool:
        """Python code would have given it to the probe, and gives it up before it waits."""
        kind = thread.wait.kind if thread.wait else "running"
        return pid in self._silent if kind == "running" else kind != "stopped"

    def _is_python(self, process: Reading) -> bool:
        words = process.name, *process.command[:1]
        return (
            any(_PYTHON.match(os.path.basename(word)) for word in words)
            or b"/libpython" in (maps := self._files.optional(f"/proc/{process.pid}/maps"))
            or b"/bin/python" in maps
        )

    def _was_forked_with_threads(self, process: Reading) -> bool:
        """Known only by the parent's threads that are older than it, and are still there."""
        parent = process.parent_pid
        if not (process.forked and (stacks := self.answers.get(parent))):
            return False
        folders = (f"/proc/{parent}/task/{thread}" for thread in self._threads(parent))
        threads = (read_stat(self._files, folder) for folder in folders)
        born = process.started_seconds, process.pid
        older = {each.pid for each in threads if each and (each.started_seconds, each.pid) < born}
        of_python = {thread.native_id for thread in stacks.threads[1:]}
        return bool(older & of_python) or len(older) > 1 + self._has_probe(parent)

    def _has_probe(self, pid: int) -> bool:
        return any(os.path.exists(socket_path(folder, pid)) for folder in self._folders[pid])

    def _threads(self, pid: int) -> list[int]:
        return self._files.numbered(f"/proc/{pid}/task")
