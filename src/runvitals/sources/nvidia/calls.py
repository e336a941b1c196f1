"""Calls into NVML, whose names change from one driver and binding to the next."""

import contextlib
from collections.abc import Iterator
from typing import Any

import pynvml as nvml

from runvitals.core.codes import Reason
from runvitals.sources.devices import Card
from runvitals.sources.errors import Unavailable

Handle = Any

_CODES = {
    nvml.NVML_ERROR_NO_PERMISSION: Reason.DENIED,
    nvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: Reason.VERSION_MISMATCH,
}


class Refused(Unavailable):
    def __init__(self, error: Exception) -> None:
        self.status = getattr(error, "value", nvml.NVML_ERROR_FUNCTION_NOT_FOUND)
        super().__init__(f"NVML: {error}", _CODES.get(self.status))


def call(name: str, *arguments: object, older: str | None = None) -> Any:
    """Where the function `name` is refused, the `older` one gives the answer or the reason."""
    try:
        return getattr(nvml, name)(*arguments)
    except (nvml.NVMLError, AttributeError) as error:
        if older is None:
            raise Refused(error) from None
    return call(older, *arguments)


@contextlib.contextmanager
def failing_alone(card: Card, statuses: set[int], *names: str) -> Iterator[None]:
    """Keep why these metrics are absent, and NVML's status, unless it has to be started again."""
    try:
        yield
    except Unavailable as error:
        if isinstance(error, Refused):
            if error.status == nvml.NVML_ERROR_UNINITIALIZED:
                raise
            statuses.add(error.status)
        card.reasons |= dict.fromkeys(names, str(error))
