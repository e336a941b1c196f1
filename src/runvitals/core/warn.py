"""Warnings that are given once, however often their cause returns."""

import contextlib
import sys

from runvitals.core.errors import reason_for
from runvitals.core.text import printable

_given: set[object] = set()


def warn_once(cause: object, message: str) -> None:
    # Through `logging`, since a filter can turn `warnings.warn` into an exception in the job.
    if cause in _given:
        return
    _given.add(cause)
    try:
        import logging

        logging.getLogger("runvitals").warning("runvitals: %s", printable(message))
    except Exception:  # the import and the job's handlers may need a descriptor when none is left
        with contextlib.suppress(Exception):
            sys.stderr.write(f"runvitals: {printable(message)}\n")


class warn_on_error(contextlib.ContextDecorator):
    """Turns an exception into one warning that begins with `what`.

    It is a class because `contextlib.contextmanager` would cost more at each step.
    """

    def __init__(self, what: str) -> None:
        self._what = what

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if isinstance(error, Exception):
            warn_once(self._what, f"{self._what} ({reason_for(error)}); the job runs on")
        return isinstance(error, Exception)
