"""Runs what asks the job or reads its output, and so may wait, beside the sampling."""

import contextlib
import threading
from collections.abc import Callable

from runvitals.core.threads import start_thread
from runvitals.core.warn import warn_on_error


def in_background(what: str, work: Callable[[], object]) -> threading.Thread | None:
    """`what` is that which `work` takes from the job, such as "stacks"."""
    with contextlib.suppress(RuntimeError):  # the job has used up the threads that we share
        return start_thread(what, warn_on_error(f"taking the job's {what} failed")(work))
    return None


def try_reading(work: Callable[[], None]) -> threading.Thread:
    """The job's output may be unreadable, or on a filesystem that does not answer."""

    def run() -> None:
        with contextlib.suppress(OSError):
            work()

    return start_thread("runvitals-output", run)
