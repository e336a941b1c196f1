"""`runvitals run`: start the job, pass signals on, reap, and end as the job did.

Everything that could be slow or go wrong is left to the recorder, in a process of its own.
"""

import contextlib
import gc
import os
import resource
import signal
import sys
import time

from runvitals.core.errors import reason_for
from runvitals.core.text import signal_name
from runvitals.core.warn import warn_once
from runvitals.injob.channel import VARIABLE, Channel
from runvitals.recorder import control, signals, supervised
from runvitals.recorder.options import EXPORT_SECONDS, RecorderOptions
from runvitals.sources.linux import own_process
from runvitals.supervisor import launch
from runvitals.supervisor.signal_listener import SignalListener
from runvitals.supervisor.terminal import Terminal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_AWAITED = signals.FORWARDED | {signal.SIGCHLD}
_RECORDED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)  # as signs that the job was stopped
_STOPS = (*_RECORDED, signal.SIGQUIT, signal.SIGXCPU)  # for these, the job's stacks are taken
_TERMINAL_POLL_SECONDS, _RECORDER_POLL_SECONDS = 0.05, 0.004
_FINISH_SECONDS = 1.5  # for the recorder, once the job has ended
# A job that ran out of memory has pushed the recorder's code out too, and that must be read back.
_FINISH_SECONDS_AFTER_A_FAILURE = 10
_STILL_WORKING_SECONDS = 0.5  # it gets this much more each time its CPU time has grown
_LONGEST_FINISH_SECONDS, _REAP_SECONDS = 30, 0.2
_HANGS = "the recorder hangs, so the record may lack its ending"
_CUT_SHORT = "not waiting any longer for the recorder and its exports"


def run(command: list[str], options: RecorderOptions, *, quiet: bool) -> "NoReturn":
    """Exits with the job's code, or dies by the signal that killed it."""
    launch.hold_closed_streams()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    # Were SIGCHLD ignored, the kernel would discard the job's status.
    ignore_children = signal.signal(signal.SIGCHLD, lambda *_: None) is signal.SIG_IGN
    own_process.adopt_orphans()
    environment = own_process.start_environment()
    if channel := Channel.create(probe=options.probe):
        environment[VARIABLE.encode()] = os.fsencode(channel.announced(os.environ.get(VARIABLE)))
    try:
        options.command, options.reaper = command, os.getpid()
        options.parent = os.getppid()
        options.outsiders = set(own_process.children())
        options.host_oom_kills = own_process.host_oom_kills()
        options.time, options.monotonic = time.time(), time.monotonic()
        options.pid, rss_floor = launch.start_job(command, environment, mask, ignore_children)
        status = _Supervisor(options, rss_floor).supervise(channel, quiet)
    finally:
        if channel:
            channel.close()
    _exit_as_the_job_did(status)


class _Supervisor:
    def __init__(self, options: RecorderOptions, rss_floor: int) -> None:
        self._options = options
        self._rss_floor = rss_floor
        self._cpu_seconds, self._largest_rss = 0.0, 0  # of the job's processes that we have reaped
        self._status: int | None = None
        self._listener: SignalListener | None = None
        self._recorder: int | None = None
        self._control = -1
        self._terminal = Terminal.find(options.pid)

    def supervise(self, channel: Channel | None, quiet: bool) -> int:
        try:
            self._start_helpers(channel, quiet)
        except Exception as error:
            _warn(f"cannot start recording ({reason_for(error)}); the job runs on")
        while self._status is None:
            if (signum := self._next_signal()) != signal.SIGCHLD:
                self._forward(signum)
                continue
            self._reap()
            if self._listener:
                self._listener.listen()
        if self._terminal:
            self._terminal.take_back()
        if self._listener:
            self._listener.close_pipes()  # if we killed it, an outer recording would note a death
        self._wait_for_recorder()
        if self._listener and self._listener.pid in self._options.outsiders:
            _reap_soon(self._listener.pid)
        return self._status

    def _start_helpers(self, channel: Channel | None, quiet: bool) -> None:
        launch.close_inherited_descriptors()
        own_process.take_own_name()
        listener = self._listener = SignalListener(signals.FORWARDED, self._options.command or [])
        if listener.pid:
            self._options.outsiders.add(listener.pid)
        receiving, self._control = control.open_pipe()
        gc.freeze()  # or the recorder's collector copies every page that it shares with us
        self._recorder = os.fork()
        if self._recorder == 0:
            try:
                listener.close_pipes()
                os.close(self._control)
                supervised.main(self._options, receiving, channel, quiet=quiet)
            finally:
                os._exit(0)
        os.close(receiving)

    def _next_signal(self) -> int:
        # Nothing announces that the job has changed its group, so at a terminal we poll.
        while self._terminal and not signal.sigpending() & _AWAITED:
            self._terminal.follow_job()
            time.sleep(_TERMINAL_POLL_SECONDS)
        return signal.sigwait(_AWAITED)

    def _forward(self, signum: int) -> None:
        """Pass a signal on, unless the job has received it directly."""
        if signum in _STOPS:  # the recorder takes the job's stacks while we wait for the listener
            is_a_stop = signum in _RECORDED and signal.getsignal(signum) is not signal.SIG_IGN
            name = signal_name(signum) if is_a_stop else ""  # under nohup, SIGHUP stops nothing
            control.tell(self._control, stop=time.monotonic(), stop_signal=name)
        to_all = self._listener is not None and self._listener.also_received(signum)
        with contextlib.suppress(OSError):
            if not to_all or os.getpgid(self._options.pid) != os.getpgrp():
                os.kill(self._options.pid, signum)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (child := os.wait4(-1, os.WNOHANG | os.WUNTRACED))[0]:
                pid, status, usage = child
                if not os.WIFSTOPPED(status):
                    self._note_exit(pid, status, usage)
                elif self._terminal and pid == self._options.pid:
                    self._terminal.job_stopped(os.WSTOPSIG(status))

    def _note_exit(self, pid: int, status: int, usage: resource.struct_rusage) -> None:
        if pid == self._recorder:
            self._recorder = None
            if status:
                _warn(f"the recorder died ({_describe(status)}); the job runs on")
        elif pid in self._options.outsiders:
            self._options.outsiders.remove(pid)
        else:
            self._cpu_seconds += usage.ru_utime + usage.ru_stime
            if (rss := usage.ru_maxrss * launch.RSS_UNIT) > self._rss_floor:
                self._largest_rss = max(self._largest_rss, rss)
            totals = {"cpu_seconds": self._cpu_seconds, "largest_rss": self._largest_rss}
            control.tell(self._control, **totals)
            if pid == self._options.pid and self._status is None:
                self._status = status
                self._tell_ending(status)

    def _tell_ending(self, status: int) -> None:
        if os.WIFSIGNALED(status):
            signum = os.WTERMSIG(status)
            control.tell_ending(self._control, "signalled", signal=signum, cause=_describe(status))
        else:
            control.tell_ending(self._control, "exited", exit_code=os.WEXITSTATUS(status))

    def _wait_for_recorder(self) -> None:
        """Give it time to write the ending and the summary, and kill it if it hangs."""
        started = time.monotonic()
        # If stderr is a full pipe, the summary cannot be written however long we wait.
        is_worth_waiting = self._status and control.is_writable(2)
        patience = _FINISH_SECONDS_AFTER_A_FAILURE if is_worth_waiting else _FINISH_SECONDS
        deadline, cpu_seconds = started + patience, None
        while self._recorder:
            now, before = time.monotonic(), cpu_seconds
            if (cpu_seconds := own_process.cpu_seconds(self._recorder)) != before:
                deadline = max(deadline, now + _STILL_WORKING_SECONDS)
            is_late = now > min(deadline, started + _LONGEST_FINISH_SECONDS)
            if is_late and not self._may_be_exporting(now - started):
                # One that has closed its pipe has finished, and only a thread of it is stuck.
                if not control.has_no_reader(self._control):
                    _warn(_CUT_SHORT if self._options.exports else _HANGS)
                os.kill(self._recorder, signal.SIGKILL)
                _reap_soon(self._recorder)
                return
            _await_a_child(_RECORDER_POLL_SECONDS)
            self._reap()

    def _may_be_exporting(self, waited_seconds: float) -> bool:
        """Exports get more time than the recorder, unless the user interrupts them."""
        return (
            bool(self._options.exports)
            and waited_seconds < EXPORT_SECONDS + _FINISH_SECONDS
            and not control.has_no_reader(self._control)
            and not signal.sigpending() & {signal.SIGINT, signal.SIGTERM}
        )


def _warn(message: str) -> None:
    if control.is_writable(2):  # blocked on a full pipe, we could not forward signals or exit
        warn_once("recorder", message)


def _await_a_child(seconds: float) -> None:
    if sys.platform == "linux":
        signal.sigtimedwait([signal.SIGCHLD], seconds)
    else:
        time.sleep(seconds)


def _reap_soon(helper: int) -> None:
    """Waits only briefly, since a helper that is stopped or stuck in the kernel may never exit."""
    deadline = time.monotonic() + _REAP_SECONDS
    while not os.waitpid(helper, os.WNOHANG)[0] and time.monotonic() < deadline:
        time.sleep(0.001)


def _describe(status: int) -> str:
    if not os.WIFSIGNALED(status):
        return f"exit code {os.WEXITSTATUS(status)}"
    return signal_name(os.WTERMSIG(status))


def _exit_as_the_job_did(status: int) -> "NoReturn":
    """Without Python's clean-up, which would only keep the caller waiting."""
    if not os.WIFSIGNALED(status):
        os._exit(os.WEXITSTATUS(status))
    signum = os.WTERMSIG(status)
    own_process.forbid_core_dump()  # ours would overwrite the job's
    with contextlib.suppress(OSError, ValueError):  # SIGKILL has no handler to reset
        signal.signal(signum, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signum])
    os.kill(os.getpid(), signum)
    os._exit(128 + signum)  # a container's PID 1 cannot kill itself
