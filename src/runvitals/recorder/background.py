"""Runs what asks the job or reads its output, and so may wait, beside the sampling."""

import contextlib
import threading
from collections.abc import Callable
from typing import TypeVar

from runvitals.core.threads import start_thread
from runvitals.core.warn import warn_on_error

_Result = TypeVar("_Result")
_BRIEF_SECONDS = 0.4


def in_background(what: str, work: Callable[[], object]) -> threading.Thread | None:
    """`what` is that which `work` takes from the job, such as "stacks"."""
    with contextlib.suppress(RuntimeError):  # the job has used up the threads that we share
        return start_thread(what, warn_on_error(f"taking the job's {what} failed")(work))
    return None


def briefly(work: Callable[[], _Result]) -> _Result | None:
    """For what a record can do without. None if it takes long, as on a filesystem that hangs."""
    results: list[_Result] = []

    def run() -> None:
        with contextlib.suppress(Exception):
            results.append(work())

    with contextlib.suppress(RuntimeError):  # the job has used up the threads that we share
        start_thread("runvitals-files", run).join(_BRIEF_SECONDS)
    return next(iter(results), None)


def try_reading(work: Callable[[], None]) -> threading.Thread:
    """The job's output may be unreadable, or on a filesystem that does not answer."""

    def run() -> None:
        with contextlib.suppress(OSError):
            work()

    return start_thread("runvitals-output", run)
