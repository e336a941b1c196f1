"""Tells a signal that was sent to us alone from one that the job has received too.

A terminal's Ctrl-C, `kill -- -PGID` and a scheduler's sweep of a cgroup reach the job directly,
and forwarding them would deliver them twice. The kernel does not say whom else a signal went to,
so an idle shell stands beside the job and reports what reaches it. Being a shell, it is not hit
by `pkill runvitals`, which would otherwise be mistaken for such a signal and never forwarded.
"""

import contextlib
import os
import signal
import time

from runvitals.supervise.control import is_readable

_SWEEP_SECONDS = 0.03  # schedulers signal a job's processes one after another
_ANSWER_SECONDS = 1.0
_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)


class Witness:
    def __init__(self, signals: list[signal.Signals]) -> None:
        # It prints each signal's number, and a full stop for each line that it reads.
        traps = "".join(f"trap 'echo {signum:d}; again=1' {signum:d}; " for signum in signals)
        script = traps + 'while again=; read line && echo . || [ "$again" ]; do :; done'
        its_input, self._questions = os.pipe()
        self._answers, its_output = os.pipe()
        self._seen: set[int] = set()
        self.pid: int | None = None
        with contextlib.suppress(OSError):
            self.pid = os.posix_spawn(
                "/bin/sh",
                ["sh", "-c", script],
                {},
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

    def also_received(self, signum: int) -> bool:
        time.sleep(_SWEEP_SECONDS)
        if not self._ask():
            return signum in _FROM_THE_KEYBOARD  # the best guess without a witness
        received = signum in self._seen
        self._seen.discard(signum)
        return received

    def close_pipes(self) -> None:
        """It leaves once nobody holds them."""
        os.close(self._questions)
        os.close(self._answers)

    def _ask(self) -> bool:
        answer = b""
        with contextlib.suppress(OSError):
            os.write(self._questions, b"\n")
            while b"." not in answer and is_readable(self._answers, _ANSWER_SECONDS):
                if not (received := os.read(self._answers, 4096)):
                    break
                answer += received
        self._seen.update(int(word) for word in answer.split() if word.isdigit())
        return b"." in answer
