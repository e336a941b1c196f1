"""Keeps the terminal with a job that makes itself the leader of a process group.

`timeout` and others call `setpgid`. Under a shell that changes nothing, since each command leads a
group already. Under us it puts the job in the background, where it cannot read and misses Ctrl-Z.
"""

import contextlib
import os
import signal
import stat


class Terminal:
    def __init__(self, descriptor: int, job: int) -> None:
        self._descriptor = descriptor
        self._job = job
        self._has_handed_over = False

    @classmethod
    def find(cls, job: int) -> "Terminal | None":
        """None unless the job would have had a terminal's foreground to itself."""
        with contextlib.suppress(OSError):
            if os.getpgrp() == os.getpid() and not stat.S_ISFIFO(os.fstat(1).st_mode):
                return cls(os.open("/dev/tty", os.O_RDONLY), job)
        return None

    def follow_job(self) -> None:
        """If the job now leads a group of its own, put that group in the foreground."""
        with contextlib.suppress(OSError):
            has_left = os.getpgid(self._job) == self._job and os.getsid(self._job) == os.getsid(0)
            if has_left and os.tcgetpgrp(self._descriptor) == os.getpgrp():
                self._give_to(self._job)
                self._has_handed_over = True
                os.killpg(self._job, signal.SIGCONT)  # it may have tried to read already

    def job_stopped(self, signum: int) -> None:
        """Stop with it, since the shell waits on us, and wake it when we are woken."""
        if self._has_handed_over and signum == signal.SIGTSTP:
            os.kill(os.getpid(), signal.SIGTSTP)
            if signal.SIGCONT in signal.sigpending():  # or it would be forwarded as well
                signal.sigwait([signal.SIGCONT])
            self.follow_job()
            with contextlib.suppress(OSError):
                os.killpg(self._job, signal.SIGCONT)

    def take_back(self) -> None:
        with contextlib.suppress(OSError):
            if self._has_handed_over and os.tcgetpgrp(self._descriptor) == self._job:
                self._give_to(os.getpgrp())

    def _give_to(self, group: int) -> None:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
        try:
            os.tcsetpgrp(self._descriptor, group)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
