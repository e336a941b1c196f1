"""The job's torch allocator figures, as they travel with its marks."""

import json
import time

from runvitals.sources.allocators import Allocation, read_allocations

_TEXT_CHARACTERS = 64  # a message must stay short enough to be written at once
_SHARE_OF_TIME, _CREDIT_SECONDS = 0.01, 0.02

_paid_off_at = 0.0


def due_reports() -> list[bytes]:
    """Nothing while marks come so thick that reading would take more than its share of the time."""
    global _paid_off_at
    started, cpu_before = time.monotonic(), time.thread_time()
    if started < _paid_off_at - _CREDIT_SECONDS / _SHARE_OF_TIME:
        return []
    reports = list(map(encode, read_allocations()))
    cost = min(time.thread_time() - cpu_before, _CREDIT_SECONDS / 2)  # the first call is dear
    _paid_off_at = max(_paid_off_at, started) + cost / _SHARE_OF_TIME
    return reports


def encode(allocation: Allocation) -> bytes:
    short = allocation._replace(name=_short(allocation.name), entry=_short(allocation.entry))
    return json.dumps(short, separators=(",", ":")).encode()


def _short(text: str) -> str:
    return text.encode("ascii", "replace")[:_TEXT_CHARACTERS].decode()
