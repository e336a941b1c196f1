"""What a rule is given, and what it gives."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from runvitals.diagnosis.outcome import FAILURES, Outcome
from runvitals.model.units import rank_ranges
from runvitals.recording.format import Life, Span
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
        return (
            "the host's RAM" if source == "host RAM" else "Slurm's grant" if source else "its limit"
        )

    def span(self, metric: str) -> Span | None:
        return self.rollup.spans.get(metric)

    def last(self, metric: str) -> float | None:
        return span.last if (span := self.span(metric)) else None

    def rise(self, counter: str) -> float | None:
        span = self.span(counter)
        return None if span is None or span.last < span.first else span.last - span.first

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


def is_loader(life: Life) -> bool:
    return life.process.name == "pt_data_worker"


def describe(lives: list[Life]) -> str:
    """Such as "DataLoader worker (pid 41)" or "4 workers"."""
    process = lives[0].process
    if len(lives) > 1:
        if all(life.process.role == "worker" for life in lives):
            return f"{len(lives)} {'DataLoader ' * all(map(is_loader, lives))}workers"
        are_ranks = all(life.process.role == "rank" for life in lives)
        return f"{len(lives)} {'ranks' if are_ranks else 'processes'}"
    if process.role == "worker":
        kind = "DataLoader worker" if is_loader(lives[0]) else "Worker"
        label = kind if process.rank is None else f"{kind} of rank {process.rank}"
    elif process.role in ("main", "rank") and process.rank is not None:
        label = f"Rank {process.rank}"
    else:
        label = "The main process" if process.role == "main" else f"Process {process.name}"
    return f"{label} (pid {process.pid})"


def describe_ranks(lives: list[Life]) -> str:
    """Such as "Rank 3 (pid 41)" or "Ranks 2-3"."""
    ranks = [life.process.rank or 0 for life in lives]
    if len(lives) > 1:
        return f"Ranks {rank_ranges(ranks)}"
    return f"Rank {ranks[0]} (pid {lives[0].process.pid})"


def describe_device(uuid: str, kind: str, index: int | None) -> str:
    return uuid if index is None else f"{kind}:{index}"


def pids_of(lives: Iterable[Life]) -> list[int]:
    return [life.process.pid for life in lives]


def moment(step: int | None, phase: str | None) -> str:
    """Such as ", at step 12, in phase train"."""
    return f", at step {step}" * (step is not None) + f", in phase {phase}" * bool(phase)


def _rounded(value: object) -> object:
    if isinstance(value, float):
        return round(value) if abs(value) >= 1000 else round(value, 3)
    return value
