"""Notices the errors that end this process or one of its threads, and has them reported."""

import _thread
import atexit
import os
import sys

from runvitals.injob.probe import crashes, logged, reports, workers
from runvitals.injob.probe.observers import (
    observe_calls,
    observe_handler,
    replace,
    restore,
    restore_all,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType

# Pickle looks a function up by its name, and the job may hold `sys.exit` from before the probe.
exit = sys.exit

_main_thread = 0
_reported = 0  # the id of the latest error to end the process, which several hooks may see
_inherited = 0  # the id of the error that the parent was handling as it forked


def install(folder: str) -> None:
    """Add the hooks, as the probe starts."""
    global _main_thread
    threading = sys.modules.get("threading")
    _main_thread = threading.main_thread().ident if threading else _thread.get_ident()
    reports.start(folder)
    atexit.register(_as_python_ends)
    is_default = sys.excepthook is sys.__excepthook__
    for module, name, observer in (
        (sys, "excepthook", _on_excepthook),
        (sys, "exit", _on_exit),
        (os, "_exit", _on_immediate_exit),
    ):
        if type(getattr(module, name)) is type(len):  # one of the job's own might return a value
            observe_calls(module, name, observer)
    if is_default:  # libraries compare the two to see whether the job has a hook of its own
        replace(sys, "__excepthook__", sys.excepthook)
    if getattr(exit, "__self__", None) is sys:
        exit.__module__ = __name__
    if quitters := sys.modules.get("_sitebuiltins"):
        replace(quitters, "SystemExit", _exception_for_quit)
    if hasattr(os, "register_at_fork"):
        observe_calls(os, "register_at_fork", _observe_imported)
    _observe_imported()
    workers.install()
    crashes.start(folder)


def after_fork(folder: str) -> None:
    """Forget the parent's errors, in a forked child."""
    global _main_thread, _reported, _inherited
    _main_thread = _thread.get_ident()
    _reported, _inherited = id(_uncaught_error()), id(sys.exc_info()[1])
    logged.forget()
    reports.after_fork()
    workers.after_fork()
    crashes.after_fork(folder)


def uninstall() -> None:
    """Remove the hooks, as the probe stops."""
    restore_all()
    if getattr(exit, "__self__", None) is sys:
        exit.__module__ = "sys"
    atexit.unregister(_as_python_ends)
    logged.forget()
    reports.stop()
    crashes.stop()


def report_leaving(error: BaseException | None, channel: str) -> None:
    """An error that leaves a `record()` block. For an outer recording, it may yet be handled."""
    how = "unhandled"
    if isinstance(error, SystemExit):
        logged.note_exit(error.code)
        how, error = "exit", _handled(error) if _is_failure(error.code) else None
        if error is None and _is_main_thread():
            logged.report()
        if id(error) == _reported:
            return
    if error is not None and not isinstance(error, GeneratorExit):
        reports.report(how, error, [channel])
        reports.wait_for_stacks([channel])


def _uncaught_error() -> BaseException | None:
    """What has ended the main thread. Debuggers, test runners and prompts set `last_value` too."""
    has_prompt = hasattr(sys, "ps1")
    if sys.flags.interactive or (sys.flags.inspect and os.isatty(0)):
        return None
    entry: TracebackType | None = getattr(sys, "last_traceback", None)
    if entry is None:  # the script itself has a syntax error
        is_uncaught = not has_prompt
    elif has_prompt and sys.argv[:1] in ([""], ["-"]):
        is_uncaught = False
    else:
        frame = entry.tb_frame
        is_outermost = frame.f_code.co_name in ("<module>", "_run_module_as_main")
        is_uncaught = is_outermost and frame.f_back is None
    return getattr(sys, "last_value", None) if is_uncaught else None


def _on_excepthook(_: object, error: BaseException, entry: "TracebackType | None") -> None:
    """The job may call the hook itself, to print an error that it has handled."""
    module = entry and entry.tb_frame.f_globals.get("__name__")
    if error is _uncaught_error() or module == "multiprocessing.forkserver":
        _report_once("unhandled", error)


def _as_python_ends() -> None:
    """The job may have replaced our hook with one that does not call it."""
    try:
        _as_main_thread_ends()
        reports.wait_for_stacks()
    except BaseException:
        pass


def _as_main_thread_ends() -> None:
    _report_once("unhandled", _uncaught_error())
    if _is_main_thread():
        logged.report()


def _on_exit(status: object = None) -> None:
    global _reported
    if _is_in_a_test():
        return
    if _is_failure(status) and (error := _handled(sys.exc_info()[1])) is not None:
        if _is_main_thread():
            _reported = id(error)
            reports.report("exit", error)
        else:
            reports.report("thread", error)
    if _is_main_thread():
        logged.note_exit(status)


def _exception_for_quit(status: object) -> SystemExit:
    """`exit()` and `quit()` raise it."""
    try:  # noqa: SIM105
        _on_exit(status)
    except BaseException:
        pass
    return SystemExit(status)


def _on_immediate_exit(status: int) -> None:
    if status:
        _report_once("exit", _handled(sys.exc_info()[1]))
    if _is_main_thread():
        logged.note_exit(status)
    _as_python_ends()


def _observe_imported(**_: object) -> None:
    """`threading` registers a fork hook as its last act, and `logging` once it has `traceback`."""
    if _observe_threads() & logged.observe(lambda: _is_main_thread() and not _is_in_a_test()):
        restore(os, "register_at_fork")


def _observe_threads() -> bool:
    """Not through `threading.excepthook`, which the job may replace."""
    threading = sys.modules.get("threading")
    if not threading or not hasattr(threading, "_shutdown"):
        return False
    observe_handler(threading.Thread, "_invoke_excepthook", "_bootstrap_inner", _on_thread_error)
    # Python calls it before it waits for threads and `atexit` functions, which may be slow.
    observe_calls(threading, "_shutdown", _as_main_thread_ends)
    return True


def _is_main_thread() -> bool:
    return _thread.get_ident() == _main_thread


def _on_thread_error(error: BaseException | None) -> None:
    if error is not None and not isinstance(error, SystemExit):
        reports.report("thread", error)


def _report_once(how: str, error: BaseException | None) -> None:
    global _reported
    if error is not None and id(error) != _reported:
        _reported = id(error)
        reports.report(how, error)


def _handled(error: BaseException | None) -> BaseException | None:
    """The error that led to an exit, or else the error itself, unless a fork inherited it."""
    for _ in range(10):
        if not isinstance(error, SystemExit):
            return None if id(error) == _inherited else error
        error = error.__context__
    return None


def _is_in_a_test() -> bool:
    """Whether a test runner will catch this exit. It cannot in a `multiprocessing` fork."""
    frame = sys._getframe().f_back
    while frame and frame.f_code.co_name != "_bootstrap":
        if frame.f_globals.get("__name__") in ("unittest.case", "_pytest.runner"):
            return True
        frame = frame.f_back
    return False


def _is_failure(status: object) -> bool:
    return int.__bool__(status) if isinstance(status, int) else status is not None
