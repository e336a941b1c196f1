"""Calls into NVML, whose names change from one driver and binding to the next."""

from collections.abc import Callable
from typing import TypeVar

import pynvml as nvml

from runvitals.core.codes import Reason
from runvitals.sources.errors import Unavailable

T = TypeVar("T")

_CODES = {
    nvml.NVML_ERROR_NO_PERMISSION: Reason.DENIED,
    nvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: Reason.VERSION_MISMATCH,
}


class Refused(Unavailable):
    def __init__(self, error: Exception) -> None:
        self.status = getattr(error, "value", nvml.NVML_ERROR_FUNCTION_NOT_FOUND)
        super().__init__(f"NVML: {error}", _CODES.get(self.status))


def call(*spellings: Callable[[], T]) -> T:
    """The answer of the first spelling that works. The last, and oldest, gives the reason."""
    for spelling in spellings:
        try:
            return spelling()
        except (nvml.NVMLError, AttributeError) as error:
            refusal = Refused(error)
    raise refusal
