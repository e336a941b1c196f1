"""Starts and stops the probe, and carries it across forks. None of its failures reach the job."""

import _signal  # type: ignore[import-not-found]
import atexit
import os
import sys

from runvitals.injob.probe import errors, ptrace, thread
from runvitals.injob.probe.deferred import call_after
from runvitals.injob.probe.folder import folders_of, is_private
from runvitals.injob.probe.server import Server

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

_folder: str | None = None
_server: Server | None = None
_first_thread: int | None = None  # the one that will shut Python down; set with the hooks


def start() -> None:
    """Start the probe as Python starts, if a recording wants one."""
    if not _folder and _is_main_interpreter() and (folder := update(thread.current())):
        _quietly(ptrace.admit_tracer, folder)


def update(main_thread: tuple[int, int]) -> str | None:
    """Run for the outermost recording that wants a probe, if any does, and return its folder."""
    global _folder
    folders = folders_of(os.environ.get("RUNVITALS_MARKS", ""))
    if (folder := next(filter(is_private, folders), None)) != _folder:
        stop()
        if folder:
            _folder = folder
            _add_hooks(main_thread[0])
            _quietly(errors.install, folder)
            _quietly(_serve, folder, main_thread)
    return folder


def stop() -> None:
    global _folder
    if _folder:
        _folder = None
        _quietly(errors.uninstall)
        _stop_serving()


def _is_main_interpreter() -> bool:
    """Python aborts if a subinterpreter ends with a thread left in it."""
    try:
        _signal.signal(_signal.SIGKILL, _signal.SIG_DFL)
    except OSError:  # the kernel's refusal, for which only the main interpreter gets far enough
        return True
    except ValueError:
        pass
    return False


def _add_hooks(first_thread: int) -> None:
    global _first_thread
    if _first_thread is None:
        _first_thread = first_thread
        atexit.register(_stop_serving)  # a thread that wakes while Python shuts down can crash it
        os.register_at_fork(after_in_child=_after_fork_in_child)
        if sys.version_info >= (3, 12):
            os.register_at_fork(before=_before_fork)


def _serve(folder: str, main_thread: tuple[int, int]) -> None:
    global _server
    if thread.is_harmless():
        _server = Server(folder, main_thread)
        thread.hide()
        _resume()


def _stop_serving() -> None:
    global _server
    server, _server = _server, None
    if server:
        _quietly(server.stop)
        thread.unhide()


def _before_fork() -> None:
    """From 3.12, Python warns when a process with threads forks. Ours must not be the reason."""
    _in_fork_hook(_pause, sys._getframe().f_back)


def _pause(caller: "FrameType | None") -> None:
    if _server and caller and thread.job_has_one_thread() and call_after(caller, _resume):
        _server.pause()


def _resume() -> None:
    thread.without_signals(_resume_or_stop)


def _resume_or_stop() -> None:
    try:
        if _server:
            _server.resume()
    except Exception:  # a socket that never answers would pass for a held GIL
        _stop_serving()


def _after_fork_in_child() -> None:
    _in_fork_hook(_begin_anew, sys._getframe().f_back)


def _begin_anew(_: "FrameType | None") -> None:
    thread.forget()
    _stop_serving()
    if thread.current()[0] != _first_thread:
        # This child ends without `atexit`, when its last thread does. That must not be ours.
        thread.at_thread_exit(_stop_serving)
    if _folder and is_private(_folder):
        _quietly(errors.after_fork, _folder)
        _quietly(ptrace.admit_tracer, _folder)
        _quietly(_serve, _folder, thread.current())
    else:
        stop()


def _in_fork_hook(action: "Callable[[FrameType | None], None]", caller: "FrameType | None") -> None:
    """What a signal's handler raises in here is raised again when the fork has returned."""
    if not _folder or (caller and caller.f_code.co_name == "_execute_child"):
        return  # `subprocess` is about to run a `preexec_fn`, and then to exec
    try:
        thread.without_signals(lambda: _quietly(action, caller))
    except BaseException as error:
        if caller:
            call_after(caller, _raiser(error))


def _raiser(error: BaseException) -> "Callable[[], None]":
    pid = os.getpid()

    def resume_and_raise() -> None:
        _resume()
        if os.getpid() == pid:
            raise error

    return resume_and_raise


def _quietly(action: "Callable[..., object]", *arguments: object) -> None:
    try:  # noqa: SIM105  # contextlib takes too long to import
        action(*arguments)
    except Exception:
        pass
