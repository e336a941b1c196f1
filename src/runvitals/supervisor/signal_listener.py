"""Tells a signal that was sent to us alone from one that the job has received too.

A terminal's Ctrl-C, `kill -- -PGID` and a scheduler's sweep of a cgroup reach the job directly,
and forwarding them would deliver them twice. The kernel does not say whom else a signal went to,
so an idle shell runs beside the job and reports the signals that it gets. Being a shell, it is not
hit by `pkill runvitals`, which would otherwise be mistaken for such a signal and never forwarded.
"""

import contextlib
import os
import signal
import time

from runvitals.recorder.control import is_readable
from runvitals.sources.linux.own_process import LISTENER_NAME

_SWEEP_SECONDS = 0.03  # schedulers signal a job's processes one after another
_FRESH_SECONDS = 0.3  # an older report is of a signal that never came to us
_MOST_REPORTS = 256
_ANSWER_SECONDS = 1.0
_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)

# It prints each signal's number and wakes us, and prints a full stop for each line that it reads.
# Its name keeps it out of the job of an outer `run` or a `watch`.
_SCRIPT = (
    'for n in $SIGNALS; do trap "echo $n; kill -s CHLD $PPID; again=1" $n; done; '
    f"printf {LISTENER_NAME} >/proc/self/comm; "
    'while again=; read line && echo . || [ "$again" ]; do :; done'
)


class SignalListener:
    def __init__(self, signals: set[int], command: list[str]) -> None:
        its_input, self._questions = os.pipe()
        self._answers, its_output = os.pipe()
        self._reports: list[tuple[int, float]] = []
        self.pid: int | None = None
        with contextlib.suppress(OSError):
            self.pid = os.posix_spawn(
                "/bin/sh",
                # A `pkill -f` that matches the job's command line, and so ours, matches this too.
                ["sh", "-c", _SCRIPT, *command],
                {"SIGNALS": " ".join(f"{signum:d}" for signum in signals)},
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, its_input, 0),
                    (os.POSIX_SPAWN_DUP2, its_output, 1),
                    (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
                ],
                setsigmask=[],
                setsigdef=signals,
            )
        os.close(its_input)
        os.close(its_output)

    def listen(self, timeout_seconds: float = 0) -> bytes:
        """Note what it has reported, and when."""
        is_ready = is_readable(self._answers, timeout_seconds)
        received = os.read(self._answers, 4096) if is_ready else b""
        now = time.monotonic()
        self._reports += [(int(word), now) for word in received.split() if word.isdigit()]
        del self._reports[:-_MOST_REPORTS]
        return received

    def also_received(self, signum: int) -> bool:
        """Whether the shell got this signal too, and so the rest of our process group did."""
        now = time.monotonic()
        self._reports = [report for report in self._reports if now - report[1] < _FRESH_SECONDS]
        time.sleep(_SWEEP_SECONDS)
        has_answered = self._catch_up()
        # Slurm sends SIGCONT and SIGTERM together, and we handle them in turn. The report of a
        # signal that is still pending must not grow too old meanwhile.
        now, waiting = time.monotonic(), signal.sigpending()
        self._reports = [(each, now if each in waiting else t) for each, t in self._reports]
        if not has_answered:
            return signum in _FROM_THE_KEYBOARD  # the best guess when the shell does not answer
        report = next((report for report in self._reports if report[0] == signum), None)
        if report:
            self._reports.remove(report)
        return report is not None

    def close_pipes(self) -> None:
        """The shell exits once nobody holds them."""
        os.close(self._questions)
        os.close(self._answers)

    def _catch_up(self) -> bool:
        """Whether the shell answers. Once it has, it has reported every earlier signal."""
        with contextlib.suppress(OSError):
            os.write(self._questions, b"\n")
            while received := self.listen(_ANSWER_SECONDS):
                if b"." in received:
                    return True
        return False
