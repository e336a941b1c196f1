"""Warnings that are given once, however often their cause returns."""

from runvitals.model.text import printable

_given: set[object] = set()


def warn_once(cause: object, message: str) -> None:
    # Through `logging`, since a filter can turn `warnings.warn` into an exception in the job.
    if cause not in _given:
        _given.add(cause)
        import logging

        logging.getLogger("runvitals").warning("runvitals: %s", printable(message))
