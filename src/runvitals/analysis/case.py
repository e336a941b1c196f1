"""One stream of an attempt, as the timeline and the rules read it."""

from typing import TYPE_CHECKING

from runvitals.analysis.outcome import FAILURES, outcome_of
from runvitals.recording.rollup import Life
from runvitals.recording.series import Trace
from runvitals.recording.stream import Stream

if TYPE_CHECKING:
    from runvitals.analysis.timeline import Timeline

_STEPS_IN_FLIGHT_SECONDS = 10  # prefetched batches carry a trainer on for a while


class Case:
    def __init__(self, stream: Stream, timeline: "Timeline", now: float) -> None:
        self.stream = stream
        self.timeline = timeline
        self.node = stream.header.node
        self.rollup = stream.rollup
        self.history = stream.rollup.history
        self.span, self.last, self.rise = self.rollup.spans.get, self.rollup.last, self.rollup.rise
        self.limit_bytes = self.last("job.memory.limit_bytes")
        self.headroom_bytes = self.last("job.memory.headroom_bytes")
        self.lives = list(stream.rollup.lives.values())
        self.workers = [life for life in self.lives if life.process.role == "worker"]
        self.outcome = outcome_of(stream, now)
        self.has_failed = self.outcome.kind in FAILURES
        self.start_time = stream.header.time
        self.end_t = stream.duration_seconds
        self.interval_seconds = stream.header.interval_seconds

    def trace(self, name: str) -> Trace:
        return self.history.traces.get(name) or Trace()

    def value_at(self, trace: str, t: float) -> float:
        """By the last sample up to then. Before the first, nothing has been used."""
        return next((point.high for point in reversed(self.trace(trace).points) if point.t <= t), 0)

    def faulted_bytes(self, *lives: Life) -> float:
        """The most that they can have filled or copied, since each such page is a fault."""
        return sum(life.highest.get("minor_faults", 0) for life in lives) * self.stream.page_bytes

    def made_steps_after(self, t: float) -> bool:
        return (self.history.last_step_t or 0) > t + _STEPS_IN_FLIGHT_SECONDS

    def held_by_other_ranks(self, t: float) -> float:
        """What the node's other streams held at `t`, where each rank has a `run` of its own."""
        total = 0.0
        for other in self.timeline.cases:
            its_t = self.start_time + t - other.start_time
            if other is not self and other.node == self.node and its_t <= other.end_t:
                total += other.value_at("job.memory.used_bytes", its_t)
        return total
