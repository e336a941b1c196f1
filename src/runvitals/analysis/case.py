"""What a rule is given, and what it gives."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from runvitals.analysis.outcome import FAILURES, Outcome
from runvitals.core.snapshot import HOST_RAM
from runvitals.recording.rollup import Life, Span
from runvitals.recording.series import Trace
from runvitals.recording.stream import Stream

Severity = Literal["problem", "note"]


class Finding(msgspec.Struct, omit_defaults=True):
    kind: str
    severity: Severity
    node: str
    pids: list[int]  # of the processes at fault, not of their bystanders
    summary: str
    details: list[str]  # the evidence, in words
    evidence: dict[str, object]
    advice: str
    start_time: float | None = None  # neither is given for what held of the whole run
    end_time: float | None = None


class Case:
    def __init__(self, stream: Stream, outcome: Outcome, attempt: "list[Case]") -> None:
        """`attempt` has every stream's case. That which decides the outcome comes first."""
        self.stream = stream
        self.rollup = stream.rollup
        self.history = stream.rollup.history
        self.lives = list(stream.rollup.lives.values())
        self.outcome = outcome
        self.attempt = attempt
        self.has_failed = outcome.kind in FAILURES
        self.end_t = stream.duration_seconds
        self.interval_seconds = stream.header.interval_seconds

    @property
    def is_first_to_end(self) -> bool:
        """What ends in another stream is taken to follow from this one's failure."""
        return self is self.attempt[0]

    @property
    def limit_name(self) -> str:
        source = self.rollup.sources.get("job.memory.limit", "")
        if source.startswith("cgroup"):
            return "the cgroup limit"
        if source == HOST_RAM:
            return "the host's RAM"
        return "Slurm's grant" if source else "its limit"

    def span(self, metric: str) -> Span | None:
        return self.rollup.spans.get(metric)

    def last(self, metric: str) -> float | None:
        return span.last if (span := self.span(metric)) else None

    def trace(self, name: str) -> Trace:
        return self.history.traces.get(name) or Trace()

    def finding(
        self,
        kind: str,
        is_problem: bool,
        summary: str,
        details: Iterable[str | None],
        advice: str,
        pids: Iterable[int] = (),
        **evidence: object,
    ) -> Finding:
        """Details and evidence that are unknown are left out. It happened at `elapsed_seconds`,
        or from `since_seconds` to that or to the end."""
        finding = Finding(
            kind=kind,
            severity="problem" if is_problem else "note",
            node=self.stream.header.node,
            pids=sorted(set(pids)),
            summary=summary,
            details=list(filter(None, details)),
            evidence={name: _rounded(each) for name, each in evidence.items() if each is not None},
            advice=advice,
        )
        at, since = evidence.get("elapsed_seconds"), evidence.get("since_seconds")
        times = [t for t in (since, self.end_t if at is None else at) if isinstance(t, float | int)]
        if at is not None or since is not None:
            start, end = (round(self.stream.header.time + t, 3) for t in (times[0], times[-1]))
            finding.start_time, finding.end_time = start, end
        return finding


def ran_out_of_memory(finding: Finding) -> bool:
    """For certain, or probably."""
    return "certain" in finding.evidence


def pids_of(lives: Iterable[Life]) -> list[int]:
    return [life.process.pid for life in lives]


def _rounded(value: object) -> object:
    if isinstance(value, float):
        return round(value) if abs(value) >= 1000 else round(value, 3)
    return value
