"""Runs what asks the job, and so may wait, beside the sampling."""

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
