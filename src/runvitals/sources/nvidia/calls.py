"""Calls into NVML, whose names change from one driver and binding to the next."""

from collections.abc import Callable
from typing import TypeVar

import pynvml as nvml

from runvitals.sources.errors import Unavailable

T = TypeVar("T")


class Refused(Unavailable):
    def __init__(self, error: Exception) -> None:
        self.code = getattr(error, "value", nvml.NVML_ERROR_FUNCTION_NOT_FOUND)
        super().__init__(f"NVML: {error}")


def call(*spellings: Callable[[], T]) -> T:
    """The answer of the first spelling that works. The last, and oldest, gives the reason."""
    for spelling in spellings:
        try:
            return spelling()
        except (nvml.NVMLError, AttributeError) as error:
            refusal = Refused(error)
    raise refusal
