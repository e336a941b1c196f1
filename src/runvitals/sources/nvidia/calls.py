"""Calls into NVML, whose names change from one driver and binding to the next."""

from typing import Any

import pynvml as nvml

from runvitals.core.codes import Reason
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
