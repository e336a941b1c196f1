"""Starts the job as a shell would have: with all that we inherited, and nothing of ours."""

import contextlib
import errno
import os
import resource
import signal
import sys
from collections.abc import Iterable

from runvitals.injob.channel import VARIABLE
from runvitals.injob.probe import ptrace
from runvitals.injob.probe.folder import folders_of
from runvitals.sources.descriptors import inheritable

RSS_UNIT = 1 if sys.platform == "darwin" else 1024  # of `ru_maxrss`
_EXEC_SLACK_BYTES = 4 << 20


class CannotStart(Exception):
    def __init__(self, program: str, code: int) -> None:
        missing = code in (errno.ENOENT, errno.ENOTDIR) and not os.path.lexists(program)
        reason = "command not found" if missing else os.strerror(code)
        if code == errno.ENOENT and not missing:
            reason = "its interpreter was not found" if "/" in program else "not found on the PATH"
        super().__init__(f"cannot run {program!r}: {reason}")
        self.exit_code = 127 if code in (errno.ENOENT, errno.ENOTDIR) else 126


def start_job(
    command: list[str], environment: dict[bytes, bytes], mask: Iterable[int], ignore_children: bool
) -> tuple[int, int]:
    """Returns the job's PID, and the RSS above which its `ru_maxrss` is its own.

    The kernel also counts what the fork held before exec, which was our memory.
    """
    probe_folders = folders_of(os.fsdecode(environment.get(VARIABLE.encode(), b"")))[:1]
    for folder in probe_folders:
        ptrace.become_tracer(folder)  # for the recorder, which will be our child
    reading, writing = os.pipe()
    try:
        pid = os.fork()
    except OSError as error:
        raise CannotStart(command[0], error.errno or errno.EAGAIN) from None
    if pid == 0:
        try:
            _restore_signals(mask, ignore_children)
            for folder in probe_folders:
                ptrace.admit_tracer(folder)  # for a job in an environment without the probe
            os.write(writing, b"%d " % resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
            _execute(command, environment)
        except (OSError, ValueError) as error:
            os.write(writing, b"%d" % (getattr(error, "errno", None) or errno.ENOENT))
        finally:
            os._exit(127)
    os.close(writing)
    with open(reading, "rb") as pipe:  # closed by a successful exec
        rss, _, failure = pipe.read().partition(b" ")
    if failure:
        os.waitpid(pid, 0)
        raise CannotStart(command[0], int(failure))
    return pid, int(rss or 0) * RSS_UNIT + _EXEC_SLACK_BYTES


def hold_closed_streams() -> None:
    """If stdin, stdout or stderr is closed, fill its number, so that no pipe of ours gets it."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # the job will not inherit these
    os.close(descriptor)


def close_inherited_descriptors() -> None:
    """So that when the job closes a pipe, our copy does not keep it open for the other end."""
    for descriptor in inheritable():
        with contextlib.suppress(OSError):
            os.close(descriptor)
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null, 1)
    os.close(null)


def _restore_signals(mask: Iterable[int], ignore_children: bool) -> None:
    # Python ignores these two as it starts, and forgets whether they were ignored before.
    for signum in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(signum, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN if ignore_children else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _execute(command: list[str], environment: dict[bytes, bytes]) -> None:
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        import shutil

        # Like a shell, take a text file without a `#!` line for a shell script.
        with open(path := shutil.which(command[0]) or command[0], "rb") as script:
            if b"\0" in script.readline(256):
                raise
        os.execve("/bin/sh", ["sh", path, *command[1:]], environment)
