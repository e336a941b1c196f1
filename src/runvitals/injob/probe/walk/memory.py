"""Reads this process's memory by address, for the few facts that have no safe getter."""

import sys

from runvitals.injob.probe.originals import open, os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from runvitals.injob.probe.walk.lookup import Lookup

WORD = 8


def copy_words(address: int, count: int) -> "Sequence[int]":
    """Through the kernel, so an address that is not mapped raises OSError, and cannot crash."""
    with open("/proc/self/mem", "rb", buffering=0) as file:
        return memoryview(os.pread(file.fileno(), count * WORD, address)).cast("Q")


def word_index(identity: "Lookup") -> "Lookup":
    """Where an object begins in `words`. Its identity is its address over 16."""
    return identity.then(int.__mul__, 16 // WORD)


def _view_memory() -> "tuple[Any, Any]":
    if sys.byteorder != "little" or object.__basicsize__ != 16 or sys.maxsize < 2**32:
        return None, None
    try:
        from _ctypes import _SimpleCData

        kinds: Any = (type("Word", (_SimpleCData,), {"_type_": code}) for code in "LO")
        numbers, pointers = ((kind * 2**56).from_address(0) for kind in kinds)
    except Exception:
        return None, None
    return numbers, pointers


# All of memory as an array of numbers, and as one of objects; None where that cannot be had.
# A wrong index crashes the job, so use them only inside an object that the same atomic step holds.
words, objects = _view_memory()
