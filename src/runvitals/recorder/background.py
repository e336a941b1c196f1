"""Runs what asks the job or reads its output, and so may wait, beside the sampling."""

import contextlib
import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

from runvitals.core.threads import start_thread
from runvitals.core.warn import warn_on_error

_Key = TypeVar("_Key")
_Result = TypeVar("_Result")
_BRIEF_SECONDS, _SOURCE_SECONDS = 0.4, 0.3


def in_background(what: str, work: Callable[[], object]) -> threading.Thread | None:
    """`what` names what `work` takes from the job, such as "stacks"."""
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


class SourceReader:
    """Reads the job's code on a thread, since its filesystem may hang. At most one gets stuck."""

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None

    def read(self, read: Callable[[_Key], _Result], keys: Iterable[_Key]) -> dict[_Key, _Result]:
        """The results that come in time."""
        results: dict[_Key, _Result] = {}
        distinct = [*dict.fromkeys(keys)]
        if distinct and not (self._thread and self._thread.is_alive()):
            with contextlib.suppress(RuntimeError):
                read_all = ((key, read(key)) for key in distinct)
                self._thread = start_thread("runvitals-sources", results.update, read_all)
                self._thread.join(_SOURCE_SECONDS)
        return results


def try_reading(work: Callable[[], None]) -> threading.Thread:
    """The job's output may be unreadable, or on a filesystem that does not answer."""

    def run() -> None:
        with contextlib.suppress(OSError):
            work()

    return start_thread("runvitals-output", run)
