"""Calls into NVML, whose names change from one driver and binding to the next."""

from collections.abc import Callable
from typing import Any, TypeVar

import pynvml as nvml

from runvitals.model.text import decode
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


def text(read: Callable[[], Any]) -> str:
    return decode(call(read))  # old bindings give bytes
