"""Notices the errors that `multiprocessing` children and DataLoader workers catch themselves.

The probe may not import those packages, so it waits for a call that comes once they are loaded.
"""

import os
import sys

from runvitals.injob.probe import crashes, reports
from runvitals.injob.probe.observers import observe_calls, observe_handler, replace, restore

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PACKAGES = ("multiprocessing", "multiprocess")  # the second is the copy that `datasets` uses


def install() -> None:
    if sys.orig_argv[-1:] != ["--multiprocessing-fork"]:
        return
    duplicate = os.dup

    def duplicate_and_observe(descriptor: int) -> int:
        """A spawned child calls it between importing `multiprocessing` and loading its work."""
        if _await_start():
            restore(os, "dup")
        return duplicate(descriptor)

    replace(os, "dup", duplicate_and_observe)


def after_fork() -> None:
    _await_start()


def _await_start() -> bool:
    """A child closes stdin once it has imported what its work needs, and just before it starts."""
    modules = (sys.modules.get(f"{package}.util") for package in _PACKAGES)
    loaded = [module for module in modules if hasattr(module, "_close_stdin")]
    for module in loaded:
        observe_calls(module, "_close_stdin", _on_start)
    return bool(loaded)


def _on_start() -> None:
    for package in _PACKAGES:
        if module := sys.modules.get(f"{package}.process"):
            observe_handler(module.BaseProcess, "name", "_bootstrap", _on_child_error)
    if signals := sys.modules.get("torch.utils.data._utils.signal_handling"):
        _observe_loader(sys.modules["torch._utils"].ExceptionWrapper, signals)


def _on_child_error(error: BaseException | None) -> None:
    if error is not None:
        reports.report("unhandled", error)


def _observe_loader(wrapper: "Any", signals: "Any") -> None:
    wrap, set_handlers = wrapper.__init__, signals._set_worker_signal_handlers

    def wrap_and_report(self: object, *arguments: object, **options: object) -> None:
        error = sys.exc_info()[1]
        if error is not None and sys._getframe(1).f_code.co_name == "_worker_loop":
            reports.report("forwarded", error)
        wrap(self, *arguments, **options)

    replace(wrapper, "__init__", wrap_and_report)
    replace(signals, "_set_worker_signal_handlers", lambda: crashes.stay_ahead_of(set_handlers))
