"""Takes the stacks of a job as soon as one of its processes fails.

The cause may be an error that another process is still handling, and that no hook will see,
since the launcher is about to end that process. So a thread waits for the probes' word.
"""

import contextlib
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Sequence

from runvitals.core.threads import start_thread
from runvitals.core.warn import warn_on_error
from runvitals.injob.probe.client import ask_for_stacks
from runvitals.injob.probe.folder import socket_path
from runvitals.injob.probe.reports import ENDING, FAILED, WAIT_SECONDS, failures_path
from runvitals.recorder.peers import PEER_FAILED, Peers
from runvitals.recording.diagnostics import Stacks
from runvitals.sources.descriptors import descriptor_allowance
from runvitals.sources.linux.exits import Exits
from runvitals.sources.processes import Reading

_SHARE_OF_DESCRIPTORS = 1 / 16  # for the processes that are asked, and again for following ranks
_FEWEST_PROCESSES, _MOST_PROCESSES = 8, 256
_SAME_FAILURE_SECONDS = 0.2
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_SURVIVED = (b"thread", b"forwarded")
_CANNOT_ASK = "cannot take the job's stacks"


class _Ration:
    def __init__(self, at_once: int, seconds_each: float) -> None:
        self._at_once, self._seconds_each = at_once, seconds_each
        self._full_at = self.last_done = float("-inf")

    def take(self, now: float) -> bool:
        full_at = max(self._full_at, now) + self._seconds_each
        is_too_many = full_at - now > self._at_once * self._seconds_each
        if is_too_many or now - self.last_done < _SAME_FAILURE_SECONDS:
            return False
        self._full_at = full_at
        return True


class ErrorStacks:
    def __init__(
        self,
        folders: Sequence[str],
        channel: str,
        started_monotonic: float,
        has_crashed: Callable[[int], bool],
    ) -> None:
        self._folders, self._started, self._has_crashed = folders, started_monotonic, has_crashed
        self._is_owner = folders[0].startswith(channel)
        self._most = min(_MOST_PROCESSES, descriptor_allowance(_SHARE_OF_DESCRIPTORS))
        if self._most < _FEWEST_PROCESSES:
            raise OSError("the samples need all the descriptors that we may have")
        self._processes: dict[int, Reading] = {}
        # Helpers that fail all the time must not use up the turns of the job's ranks.
        self._rations = {True: _Ration(4, 30), False: _Ration(3, 900)}
        self._failed: set[int] = set()  # whose death is no news
        self._taken: list[Stacks] = []
        self._asking = threading.Lock()
        self._exits: Exits | None = None
        self._path = failures_path(folders[0], channel)
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(self._path)
        self._peers = Peers(self._path, os.environ)
        start_thread("runvitals-errors", self._listen)

    def follow(self, processes: Sequence[Reading]) -> None:
        """A rank that is killed cannot say so itself."""
        known, self._processes = self._processes, {each.pid: each for each in processes}
        for process in processes:
            before = known.get(process.pid)
            if process.role == "rank" and not (before and before.role == "rank"):
                with contextlib.suppress(OSError, RuntimeError, AttributeError):  # without pidfds
                    self._exits = self._exits or Exits(self._most, self._on_ending)
                    self._exits.follow(process)

    def take(self, *, is_last: bool) -> list[Stacks]:
        if is_last:
            if self._asking.acquire(timeout=WAIT_SECONDS):
                self._asking.release()
            self._peers.leave()
            with contextlib.suppress(OSError):
                os.unlink(self._path)
        return [self._taken.pop(0) for _ in range(len(self._taken))]

    def _listen(self) -> None:
        while True:
            message, sender = self._socket.recvfrom(64)
            words = message.split()
            if len(words) == 3 and words[0] == FAILED and words[1].isdigit():
                self._on_failure(int(words[1]), is_fatal=words[2] not in _SURVIVED)
            elif message == PEER_FAILED:
                with self._asking, warn_on_error(_CANNOT_ASK):
                    self._ask(self._rations[True])
            elif message == ENDING and sender:
                with self._asking, contextlib.suppress(OSError):
                    self._socket.sendto(b".", socket.MSG_DONTWAIT, sender)

    def _on_ending(self) -> None:
        for _, process, status in self._exits.take() if self._exits else ():
            is_failure = status is not None and os.WTERMSIG(status) not in _STOP_SIGNALS
            if process.pid not in self._failed and (is_failure or self._has_crashed(process.pid)):
                self._on_failure(process.pid, is_fatal=True)

    def _on_failure(self, pid: int, *, is_fatal: bool) -> None:
        with self._asking, warn_on_error(_CANNOT_ASK):
            process = self._processes.get(pid)
            is_principal = is_fatal and process is not None and process.role in ("main", "rank")
            if is_principal:
                self._failed = {pid, *self._failed & self._processes.keys()}
                self._peers.tell_of_failure(self._socket)
            self._ask(self._rations[is_principal], but=pid if is_fatal else None)

    def _ask(self, ration: _Ration, but: int | None = None) -> None:
        if not ration.take(now := time.monotonic()):
            return
        pids = [each for each in self._pids() if each != but]
        if answers := ask_for_stacks(pids[: self._most], self._folders, WAIT_SECONDS):
            processes = [*answers.values()]
            self._taken.append(Stacks(round(now - self._started, 3), "error", processes))
        ration.last_done = time.monotonic()

    def _pids(self) -> list[int]:
        """Ranks first. Our own folder also tells of those that began since the last sample."""
        processes, folder = self._processes, self._folders[0]
        pids = dict.fromkeys(sorted(processes, key=lambda pid: processes[pid].role != "rank"))
        with contextlib.suppress(OSError):
            for name in os.listdir(folder) if self._is_owner else ():
                number = name.partition(".")[0]
                if number.isdecimal() and socket_path(folder, int(number)).endswith(name):
                    pids[int(number)] = None
        return [*pids]
