"""Keeps our faults out of the training loop."""

import math
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec

from runvitals.core.warn import warn_on_error

P = ParamSpec("P")


def guarded(hook: Callable[P, None]) -> Callable[P, None]:
    """Turns an exception into one warning. Not for a collective: other ranks would wait in it."""
    return warn_on_error(f"{hook.__qualname__} failed")(hook)


def numbers_in(pairs: Iterable[tuple[Any, Any]]) -> dict[str, float]:
    """Leaves out what some logger would fail on: None, NaN, text, or a tensor of many values."""
    numbers = {}
    for key, value in pairs:
        try:
            if not isinstance(value, str | bytes) and math.isfinite(number := float(value)):
                numbers[str(key)] = value if type(value) is int else number
        except Exception:
            continue
    return numbers
