"""The recorder's end of the channel: decodes the job's events, and thins them between samples."""

import contextlib
import itertools
import os
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence
from typing import Any, TypeVar

import msgspec

from runvitals.core.allocation import Allocation
from runvitals.injob.channel import EVENT_BYTES, PLAIN_FIELDS, Channel
from runvitals.recorder.control import poller_of
from runvitals.recording import events
from runvitals.recording.events import Event
from runvitals.recording.format import Dropped, Record
from runvitals.sources.allocators import TorchReports

E = TypeVar("E", bound=Event)

_KINDS = {kind.__struct_config__.tag: kind for kind in events.STORED + events.UNSTORED}
_MESSAGE_BYTES = 4096  # anything longer is not from a sender of ours
_INCOMPLETE_EVENTS = 256
_RISES_KEPT = 20_000
_MALFORMED = (ValueError, TypeError, KeyError, RecursionError, msgspec.DecodeError)


class Inbox:
    """Each `take_` method gives what has come since it was last called."""

    def __init__(
        self,
        channel: Channel | None,
        started_monotonic: float,
        before: TorchReports = (),
    ) -> None:
        """`before` has the allocators' figures from when the recording began."""
        self._channel = channel
        # Finding the FIFO empty by a read costs far more. Only Linux is trusted to poll one.
        is_linux = sys.platform == "linux"
        self._poller = poller_of(channel.descriptor) if channel and is_linux else None
        self._started = started_monotonic
        self._before = {(pid, each.kind, each.ordinal): each for pid, each in before}
        self._unfinished = b""
        self._incomplete: dict[Hashable, bytes] = {}
        self._arrivals = itertools.count()
        self._kept: defaultdict[type[Event], _Thinner] = defaultdict(_Thinner)
        self._dropped, self._latest_t = 0, 0.0

    def drain(self) -> None:
        if self._channel is None or (self._poller and not self._poller.poll(0)):
            return
        with contextlib.suppress(BlockingIOError):
            # One read takes all that the FIFO holds, so a job cannot keep us here.
            received = self._unfinished + os.read(self._channel.descriptor, 1 << 20)
            *messages, rest = received.split(b"\0")
            self._unfinished = rest[:_MESSAGE_BYTES]
            for message in messages:
                with contextlib.suppress(*_MALFORMED):
                    self._accept(message)

    def is_empty(self) -> bool:
        self.drain()
        return not self._kept and not self._dropped

    def take(self, *kinds: type[E]) -> list[E]:
        """In order of time."""
        self.drain()
        if not self._kept:
            return []
        thinners = [self._kept.pop(kind) for kind in kinds if kind in self._kept]
        kept = [each for thinner in thinners for each in thinner.kept().items()]
        return [event for _, event in sorted(kept, key=lambda each: (each[1].t, each[0]))]

    def take_records(self) -> list[Record]:
        stored = self.take(*events.STORED)
        dropped, self._dropped = min(self._dropped, 2**63 - 1), 0
        return [*stored, Dropped(self._latest_t, dropped)] if dropped else [*stored]

    def take_ranks(self) -> dict[int, int]:
        return {event.pid: event.rank for event in self.take(events.OwnRank)}

    def take_cleared_peaks(self) -> list[tuple[int, int]]:
        return [(event.pid, event.rss_bytes) for event in self.take(events.ClearedPeak)]

    def take_allocations(self, answered: Sequence[events.Allocated] = ()) -> TorchReports:
        """Each process's latest for each device, with the highest peaks of those before it.

        `answered` has what the probes gave when they were asked.
        """
        merged: dict[Any, Allocation] = {}
        for event in sorted([*answered, *self.take(events.Allocated)], key=lambda each: each.t):
            key: Any = event.series()
            new = _since(self._before.get(key), event.allocation)
            both = new, merged.get(key, new)
            merged[key] = new._replace(
                peak_active_bytes=max(a.peak_active_bytes or a.active_bytes for a in both),
                peak_reserved_bytes=max(a.peak_reserved_bytes or a.reserved_bytes for a in both),
            )
        return [(key[0], allocation) for key, allocation in merged.items()]

    def _accept(self, message: bytes) -> None:
        label, pid, monotonic, dropped, value = message.split(b" ", 4)
        tag, *framing = label.decode().split(":")
        if framing:
            serial, index, count = map(int, framing)
            value = self._join((pid, monotonic, serial), index, count, value)
            if index < count - 1:
                return
            self._dropped += not value
        self._dropped += max(0, int(dropped))
        fields = msgspec.json.decode(value) if framing else _plain_fields(tag, value)
        t = round(float(monotonic) - self._started, 3)
        event = msgspec.convert({**fields, "t": t, "pid": int(pid)}, _KINDS[tag])
        self._kept[type(event)].add(next(self._arrivals), event)
        self._latest_t = t

    def _join(self, key: Hashable, index: int, count: int, piece: bytes) -> bytes:
        """An event's pieces so far. Empty if they are too many, or the earlier ones are lost."""
        earlier = self._incomplete.pop(key, b"")
        if (index and not earlier) or len(body := earlier + piece) > EVENT_BYTES:
            return b""
        if index < count - 1:
            self._incomplete[key] = body
        if len(self._incomplete) > _INCOMPLETE_EVENTS:  # a sender may be killed midway
            del self._incomplete[next(iter(self._incomplete))]
        return body


class _Thinner:
    """Keeps the events of one kind that `Event` says to keep, each with its number of arrival."""

    def __init__(self) -> None:
        self._first: list[tuple[int, Event]] = []
        self._rises: deque[tuple[int, Event]] = deque(maxlen=2 * _RISES_KEPT)
        self._latest: dict[Hashable, tuple[int, Event]] = {}
        self._counts: Counter[Hashable] = Counter()
        self._highest: dict[Hashable, Sequence[int]] = {}  # among those after the first

    def add(self, arrival: int, event: Event) -> None:
        series, entry = event.series(), (arrival, event)
        self._counts[series] += 1
        has_room = len(self._first) < events.FULL_SERIES * event.first_kept
        if has_room and self._counts[series] <= event.first_kept:
            self._first.append(entry)
        elif peaks := event.peaks():
            highest = self._highest.get(series)
            self._highest[series] = list(map(max, peaks, highest or peaks))
            if self._highest[series] != highest:
                self._rises += self._latest.get(series, entry), entry
        self._latest[series] = entry
        if event.most_series and len(self._latest) > event.most_series:
            del self._latest[next(iter(self._latest))]

    def kept(self) -> dict[int, Any]:
        return dict([*self._first, *self._rises, *self._latest.values()])


def _plain_fields(tag: str, value: bytes) -> dict[str, object]:
    names = PLAIN_FIELDS[tag]
    if tag in ("phase", "raised"):
        return {names[0]: value.decode(errors="ignore")}
    words = value.split(b" ", len(names) - 1)
    return dict(zip(names, map(msgspec.json.decode, words), strict=True))


def _since(before: Allocation | None, now: Allocation) -> Allocation:
    """Without the peaks and counts that were reached before the recording began."""
    if before is None:
        return now
    peaks = ("peak_active_bytes", "peak_reserved_bytes")
    changes: dict[str, Any] = {
        name: None for name in peaks if getattr(now, name) == getattr(before, name)
    }
    for name in ("retries", "ooms"):
        count, earlier = getattr(now, name), getattr(before, name)
        if count and earlier and count >= earlier:
            changes[name] = count - earlier
    return now._replace(**changes)
