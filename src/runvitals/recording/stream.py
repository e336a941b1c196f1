"""What one recorder has written, folded into a roll-up."""

from typing import NamedTuple

import msgspec

from runvitals.core.codes import LimitSource
from runvitals.core.rates import Rates
from runvitals.recording.fold import (
    deaths,
    devices,
    diagnostics,
    disks,
    job,
    lead,
    marks,
    peak,
    phases,
    processes,
    steps,
    stops,
)
from runvitals.recording.format import Cache, Header
from runvitals.recording.frames import Frame
from runvitals.recording.rollup import VERSION, Life, Rollup


class Damage(NamedTuple):
    path: str
    what: str
    lines: int = 0


class Stream:
    def __init__(self, header: Header) -> None:
        self.header = header
        self.rollup = Rollup()
        self.damage: list[Damage] = []
        self.recorder_alive: bool | None = None  # None where that cannot be told
        self._rates = Rates(interval_seconds=1)  # a frame's own are too noisy at short intervals

    @property
    def duration_seconds(self) -> float:
        return self.rollup.end.t if self.rollup.end else self.rollup.t

    @property
    def end_time(self) -> float:
        return self.header.time + self.duration_seconds

    @property
    def is_being_written(self) -> bool:
        """False where that cannot be told, as on another machine than its recorder's."""
        return self.rollup.end is None and bool(self.recorder_alive)

    @property
    def ended_badly(self) -> bool:
        end = self.rollup.end
        return end is not None and (end.how in ("signalled", "raised") or bool(end.exit_code))

    @property
    def has_left_by_itself(self) -> bool:
        """Whether the job exited without having been told to stop."""
        end = self.rollup.end
        return end is not None and end.exit_code is not None and not self.rollup.stops

    @property
    def page_bytes(self) -> int:
        """The first release did not record it."""
        return self.header.machine.page_bytes if self.header.machine else 4096

    @property
    def trainers(self) -> dict[int, Life]:
        """The process that does the work of each rank, rather than a shell around it."""
        lives = (life for life in self.rollup.lives.values() if life.process.role != "worker")
        by_work = sorted(lives, key=lambda life: life.highest.get("cpu_seconds", 0))
        return {life.process.rank: life for life in by_work if life.process.rank is not None}

    def limit_source(self, topic: str) -> LimitSource | None:
        """What sets `job.memory.limit` or `job.cpu.limit`."""
        if (code := self.rollup.source_codes.get(topic)) in list(LimitSource):
            return LimitSource(code)
        words = self.rollup.sources.get(topic)
        return LimitSource.from_words(words) if words else None

    def cache(self) -> Cache:
        return Cache(VERSION, self.rollup.samples, msgspec.Raw(msgspec.json.encode(self.rollup)))

    def add(self, frame: Frame) -> None:
        # Even a stale cache is taken if it knows of samples that were deleted or never written.
        if frame.cache and frame.cache.samples > self.rollup.samples:
            self.rollup = open_cache(frame.cache) or self.rollup
        rollup = self.rollup
        processes.add_figures(rollup, frame)
        peak.note_phases(rollup, frame)
        for event in frame.events:
            marks.add_event(rollup, frame.context, event)
            deaths.add_event(rollup, event)
            diagnostics.add_event(rollup, event)
            disks.add_event(rollup, event)
            job.add_event(rollup, event)
            stops.add_event(rollup, event)
        devices.add_devices(rollup, frame)
        lead.add_marks(rollup, frame)
        processes.add_exits(rollup, frame)
        job.add_context(rollup, frame.context)
        if frame.time is not None:
            self._rates.last = rollup.carried.reading
            metrics = frame.metrics | self._rates.update(frame.t, frame.metrics)
            rollup.carried.reading = self._rates.last
            deaths.count_oom_kills(rollup, self.header, frame.t, metrics)
            peak.add_sample(rollup, self.header, frame, metrics)
            phases.add_sample(rollup, frame, metrics)
            steps.add_sample(rollup, frame)
            job.add_sample(rollup, self.header, frame, metrics)


def open_cache(cache: Cache) -> Rollup | None:
    try:
        return msgspec.json.decode(cache.state, type=Rollup)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
