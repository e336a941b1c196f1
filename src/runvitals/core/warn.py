"""Warnings that are given once, however often their cause returns."""

import contextlib
import sys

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
