"""The shapes of text that many kernel files share."""

import mmap
import os

from runvitals.core.snapshot import IMPOSSIBLE

PAGE_BYTES = mmap.PAGESIZE
TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK") if hasattr(os, "sysconf") else 100


def number(word: bytes, unit: int = 1) -> int | None:
    try:
        value = int(word) * unit
    except ValueError:
        return None
    return value if 0 <= value < IMPOSSIBLE else None


def field(text: bytes, key: bytes, unit: int = 1) -> int | None:
    """The number after `key` at the start of a line. The key includes its colon or space."""
    start = text.find(b"\n" + key) + 1
    if not start and not text.startswith(key):
        return None
    start += len(key)
    words = text[start : start + 48].split(None, 1)
    return number(words[0], unit) if words else None


def kib(text: bytes, key: bytes) -> int | None:
    return field(text, key, 1024)


def total(*parts: int | None) -> int | None:
    return None if None in parts else sum(filter(None, parts))


def less(whole: int | None, part: int | None) -> int | None:
    """A difference that stops at 0, since the kernel's counters are not read at one instant."""
    return None if whole is None or part is None else max(0, whole - part)


def count_cpus(ranges: bytes) -> int | None:
    """How many CPUs a list such as `0-3,8` names."""
    count = 0
    for part in ranges.split(b","):
        first, _, last = part.partition(b"-")
        low, high = number(first), number(last or first)
        if low is None or high is None or high < low:
            return None
        count += high - low + 1
    return count
