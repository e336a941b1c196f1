"""The recorder's end of the channel."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from runvitals.injob.channel import (
    ALLOCATION,
    CLEARED_PEAK,
    PHASE,
    RAISED,
    RANK,
    STEP,
    WAITED,
    Channel,
)
from runvitals.sources.allocators import Allocation, Report

_PHASE_CHANGES_OF_ONE, _PHASE_CHANGES_OF_ALL = 200, 2000  # that are kept between two samples
# What a recording can hold. A figure beyond it would spoil every roll-up from then on.
_MOST, _MOST_SECONDS = 2**63 - 1, 9e9
_LONGEST_MESSAGE_BYTES = 4096  # only something other than a mark can go on for longer


class Mark(NamedTuple):
    monotonic: float
    pid: int
    step: int | None = None
    phase: str | None = None  # empty on leaving the outermost
    raised: bool = False  # an exception has left `phase`
    waited: tuple[float, float] | None = None  # seconds for data, and out of how many


class Marks(NamedTuple):
    marks: list[Mark]  # in order of time
    cleared_peaks: list[tuple[int, int]]  # PID and bytes
    dropped: int


class Inbox:
    """Collects marks between samples, keeping each process's latest step and phase at least."""

    def __init__(self, channel: Channel | None, before: Iterable[Report] = ()) -> None:
        """`before` has the allocators' figures from when the recording began."""
        self._channel = channel
        self._unfinished = b""
        self._before = {(pid, each.kind, each.ordinal): each for pid, each in before}
        self._allocations: dict[tuple[int, str, int], Allocation] = {}
        self._ranks: dict[int, int] = {}
        self._start_afresh()

    def drain(self) -> None:
        if self._channel is None:
            return
        with contextlib.suppress(BlockingIOError):
            # One read takes all that the FIFO holds, so a job cannot keep us here.
            received = self._unfinished + os.read(self._channel.descriptor, 1 << 20)
            *messages, rest = received.split(b"\0")
            self._unfinished = rest[:_LONGEST_MESSAGE_BYTES]
            for message in messages:
                with contextlib.suppress(ValueError, msgspec.DecodeError):
                    self._accept(message)

    def take(self) -> Marks:
        self.drain()
        marks = sorted({*self._latest.values(), *self._phase_changes}, key=lambda mark: mark[:2])
        taken = Marks(marks, self._cleared_peaks, self._dropped)
        self._start_afresh()
        return taken

    def take_allocations(self) -> list[Report]:
        """Each process's latest for each device, with the highest peaks of those before it."""
        self.drain()
        taken, self._allocations = self._allocations, {}
        return [(pid, allocation) for (pid, _, _), allocation in taken.items()]

    def take_ranks(self) -> dict[int, int]:
        """By PID, those that processes have declared since the last call."""
        self.drain()
        taken, self._ranks = self._ranks, {}
        return taken

    def _start_afresh(self) -> None:
        self._latest: dict[tuple[int, bytes], Mark] = {}
        self._phase_changes: list[Mark] = []
        self._phase_counts: Counter[int] = Counter()
        self._cleared_peaks: list[tuple[int, int]] = []
        self._dropped = 0

    def _accept(self, message: bytes) -> None:
        kind, sender, sent, dropped, value = message.split(b" ", 4)
        pid, monotonic = _whole(sender), _seconds(sent)
        self._dropped += _whole(dropped)
        if kind == STEP:
            self._latest[pid, kind] = Mark(monotonic, pid, step=_whole(value, least=-_MOST))
        elif kind == PHASE:
            mark = self._latest[pid, kind] = Mark(
                monotonic, pid, phase=value.decode(errors="ignore")
            )
            self._phase_counts[pid] += 1
            has_room = len(self._phase_changes) < _PHASE_CHANGES_OF_ALL
            if has_room and self._phase_counts[pid] <= _PHASE_CHANGES_OF_ONE:
                self._phase_changes.append(mark)
        elif kind == RAISED:
            name = value.decode(errors="ignore")
            self._latest[pid, kind] = Mark(monotonic, pid, phase=name, raised=True)
        elif kind == WAITED:
            seconds, of_seconds = map(_seconds, value.split())
            self._latest[pid, kind] = Mark(monotonic, pid, waited=(seconds, of_seconds))
        elif kind == RANK:
            self._ranks[pid] = _whole(value)
        elif kind == CLEARED_PEAK:
            self._cleared_peaks.append((pid, _whole(value)))
        elif kind == ALLOCATION:
            self._accept_allocation(pid, msgspec.json.decode(value, type=Allocation))

    def _accept_allocation(self, pid: int, new: Allocation) -> None:
        if not all(0 <= each <= _MOST for each in new if isinstance(each, int)):
            return
        key = pid, new.kind, new.ordinal
        if before := self._before.get(key):
            new = _since(before, new)
        both = new, self._allocations.get(key, new)
        self._allocations[key] = new._replace(
            peak_active_bytes=max(each.peak_active_bytes or each.active_bytes for each in both),
            peak_reserved_bytes=max(
                each.peak_reserved_bytes or each.reserved_bytes for each in both
            ),
        )


def _whole(word: bytes, least: int = 0) -> int:
    if not least <= (number := int(word)) <= _MOST:
        raise ValueError
    return number


def _seconds(word: bytes) -> float:
    if not 0 <= (seconds := float(word)) <= _MOST_SECONDS:
        raise ValueError
    return seconds


def _since(before: Allocation, now: Allocation) -> Allocation:
    """A peak that has not moved was reached before the recording began."""
    peaks = ("peak_active_bytes", "peak_reserved_bytes")
    changes: dict[str, Any] = {
        name: None for name in peaks if getattr(now, name) == getattr(before, name)
    }
    for name in ("retries", "ooms"):
        count, earlier = getattr(now, name), getattr(before, name)
        if count and earlier and count >= earlier:
            changes[name] = count - earlier
    return now._replace(**changes)
