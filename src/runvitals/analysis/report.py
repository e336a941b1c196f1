"""The summary of one attempt, as `report --json` prints it."""

from collections.abc import Collection

import msgspec

from runvitals.analysis.case import Case
from runvitals.analysis.death_blame import UNWINDING_SECONDS
from runvitals.analysis.events import Stop
from runvitals.analysis.findings import Finding, run_rules, settle
from runvitals.analysis.granted import Granted, summarise_grant
from runvitals.analysis.need import find_need
from runvitals.analysis.node import NodeSummary, summarise_node
from runvitals.analysis.outcome import Outcome
from runvitals.analysis.pace import seconds_left
from runvitals.analysis.phases import PhaseSummary, steps_per_second, summarise_phases
from runvitals.analysis.request import Need, Request, plan_request
from runvitals.analysis.stood_at import stood_at
from runvitals.analysis.timeline import Timeline
from runvitals.analysis.to_see_more import to_see_more
from runvitals.analysis.unmeasured import Unmeasured, withhold_figures
from runvitals.recording.naming import run_name
from runvitals.recording.rollup import Life
from runvitals.recording.stream import Stream

_LATE_START_SECONDS = 2  # or half of this, where that is most of the run


class ProcessSummary(msgspec.Struct, omit_defaults=True):
    node: str
    pid: int
    name: str
    role: str
    rank: int | None = None
    peak_rss_bytes: int | None = None
    peak_pss_bytes: int | None = None
    peak_private_bytes: int | None = None
    peak_footprint_bytes: int | None = None
    peak_device_memory_bytes: int | None = None
    cpu_seconds: float | None = None


class SurvivorSummary(msgspec.Struct):
    node: str
    pid: int
    name: str


class DamagedFile(msgspec.Struct):
    path: str
    what: str


class RunSummary(msgspec.Struct, kw_only=True, omit_defaults=True):
    run: int
    command: list[str]
    outcome: Outcome
    start_time: float | None = None
    duration_seconds: float | None = None
    peak_memory_bytes: int | None = None
    problems: list[str]


class Report(msgspec.Struct, kw_only=True, omit_defaults=True):
    format: int
    outcome: Outcome
    node: str | None = None  # where the outcome was decided
    rank: int | None = None  # whose command failed, where each has a stream of its own
    origin_is_uncertain: bool = False  # that node and rank may only have felt another's failure
    name: str | None = None  # as given, or else from the command
    labels: dict[str, str] = {}
    command: list[str] | None = None
    working_folder: str | None = None
    commit: str | None = None
    attempt: int | None = None
    attempts: int | None = None
    run: int | None = None  # where the attempt has several, as the commands of an allocation
    runs: list[RunSummary] = []
    start_time: float | None = None
    duration_seconds: float | None = None
    seconds_left: float | None = None  # until the scheduler's time limit, while the job runs
    step: int | None = None
    step_node: str | None = None  # that marked the step, if `node` marked none
    phase: str | None = None
    steps_per_second: float | None = None
    phases: list[PhaseSummary] = []
    peak_memory_bytes: int | None = None
    peak_phase: str | None = None
    memory_limit_bytes: int | None = None
    nodes: list[NodeSummary]
    processes: list[ProcessSummary]
    processes_left_out: int = 0
    survivors: list[SurvivorSummary] = []
    dropped_marks: int = 0
    torn_lines: int = 0
    damage: list[DamagedFile] = []
    unsampled_seconds: float | None = None  # at the start, if a recorder began late
    to_see_more: str | None = None  # if the job failed and nothing shows why
    stood_at: str | None = None  # if it was ended from outside, and no finding gives a line
    unmeasured: Unmeasured | None = None  # work that a daemon or another host did for it
    request: Request | None = None
    job_request: Request | None = None  # for all of `runs`
    granted: Granted | None = None
    findings: list[Finding]

    @property
    def tightest_node(self) -> NodeSummary | None:
        return max(self.nodes, key=lambda node: node.share_of_limit, default=None)


def build_report(attempt: list[Stream], now: float, ignored: Collection[str] = ()) -> Report:
    """`ignored` has the kinds of finding to leave out."""
    return report_and_need(attempt, now, ignored)[0]


def report_and_need(
    attempt: list[Stream], now: float, ignored: Collection[str]
) -> tuple[Report, Need | None]:
    """The report, and the need behind its request, which is None if it was not measured."""
    if not attempt:  # cut off within its first line
        empty = Report(format=1, outcome=Outcome("cut_off"), nodes=[], processes=[], findings=[])
        return empty, None
    streams = without_nested(attempt)
    timeline = Timeline(streams, now)
    by_node = {node: [case.stream for case in cases] for node, cases in timeline.by_node.items()}
    deciding, candidates = timeline.deciding, run_rules(timeline)
    end = max(each.end_time for each in ([deciding.stream] if deciding.has_failed else streams))
    start = min(stream.header.time for stream in streams)
    nearest = [deciding, *sorted(timeline.cases, key=lambda case: case.node != deciding.node)]
    stepper = next((case for case in nearest if case.rollup.step is not None), deciding)
    cause = timeline.cause
    is_a_victim = cause is not None and (cause.is_secondary or isinstance(cause, Stop))
    mains = (life for life in deciding.lives if life.process.role == "main" and not is_a_victim)
    ranks = (life.process.rank for life in mains)
    header = deciding.stream.header
    nodes = [summarise_node(by_node[name]) for name in sorted(by_node)]
    report = Report(
        format=1,
        outcome=deciding.outcome,
        node=deciding.node,
        rank=next(ranks, None) if deciding.has_failed and len(streams) > 1 else None,
        origin_is_uncertain=len(streams) > 1 and _may_be_a_victim(deciding),
        name=run_name(header.name, header.command),
        labels=header.labels,
        command=header.command,
        working_folder=header.working_folder,
        commit=header.commit,
        start_time=start,
        duration_seconds=round(end - start, 3),
        step=stepper.rollup.step,
        step_node=None if stepper.node == deciding.node else stepper.node,
        phase=_phase(deciding),
        steps_per_second=steps_per_second(timeline.cases),
        phases=summarise_phases(timeline.cases, nodes, end),
        nodes=nodes,
        processes=[_process(case.node, life) for case in timeline.cases for life in case.lives],
        processes_left_out=sum(stream.rollup.lives_left_out for stream in streams),
        survivors=[
            SurvivorSummary(stream.header.node, survivor.pid, survivor.name)
            for stream in streams
            for survivor in (stream.rollup.end.survivors if stream.rollup.end else [])
        ],
        dropped_marks=sum(stream.rollup.dropped_marks for stream in streams),
        torn_lines=sum(each.lines for stream in attempt for each in stream.damage),
        damage=[DamagedFile(*each[:2]) for stream in attempt for each in stream.damage],
        unsampled_seconds=max(map(_unsampled_seconds, streams)) or None,
        to_see_more=to_see_more(deciding),
        findings=settle(candidates, ignored),
    )
    if report.outcome.kind == "running":
        report.seconds_left = seconds_left((stream.rollup for stream in streams), now)
    telling = (f for f in report.findings if f.severity == "problem" or f.kind == "stalled")
    if not any("line" in each.evidence for each in telling):
        report.stood_at = stood_at(timeline.cases)
    # Ignoring a finding does not change what the job needs.
    need = find_need(report.nodes, timeline.cases, settle(candidates))
    if node := report.tightest_node:
        report.peak_memory_bytes = node.peak_memory_bytes
        report.memory_limit_bytes = node.memory_limit_bytes
        peaks = [stream.rollup.peak for stream in by_node[node.node] if stream.rollup.peak]
        report.peak_phase = max(peaks, key=lambda peak: peak.bytes).phase if peaks else None
        report.request = plan_request([need])
        report.granted = summarise_grant(node, by_node[node.node], timeline.deadline)
    withhold_figures(report, streams)
    return report, None if report.unmeasured and not report.request else need


def _may_be_a_victim(case: Case) -> bool:
    failure = case.timeline.failure
    return failure is not None and not (failure.is_certain and failure.cause.case is case)


def _unsampled_seconds(stream: Stream) -> float:
    seconds = min(stream.rollup.first_t or 0, stream.duration_seconds)
    least = _LATE_START_SECONDS / (2 if seconds > stream.duration_seconds / 2 else 1)
    return seconds if stream.header.mode == "run" and seconds >= least else 0


def _phase(case: Case) -> str | None:
    """The phase that the job was in, or that the exception it failed of came from."""
    raised = case.rollup.raised
    if raised and case.has_failed and case.end_t - raised.t < UNWINDING_SECONDS:
        return raised.phase
    return None if case.outcome.kind == "ok" else case.rollup.phase


def without_nested(streams: list[Stream]) -> list[Stream]:
    """Of streams that recorded the same processes at once, as `record()` under `run` does, keep
    the longest. `run` knows most, so it wins a near tie."""

    def worth(stream: Stream) -> float:
        is_run = stream.header.mode == "run"
        return stream.duration_seconds + is_run * (stream.header.interval_seconds + 1)

    kept: list[Stream] = []
    recorded_by: dict[object, list[Stream]] = {}
    for stream in sorted(streams, key=worth, reverse=True):
        header = stream.header
        machine = header.node, header.recorder and header.recorder.machine
        processes = (life.process for life in stream.rollup.lives.values())
        keys = [(machine, process.pid, process.started_seconds) for process in processes]
        rivals = (rival for key in keys for rival in recorded_by.get(key, []))
        if not any(r.header.time <= stream.end_time and header.time <= r.end_time for r in rivals):
            kept.append(stream)
            for key in keys:
                recorded_by.setdefault(key, []).append(stream)
    return sorted(kept, key=lambda stream: stream.header.time)


def _process(node: str, life: Life) -> ProcessSummary:
    process = life.process
    peaks = {name: int(value) for name, value in life.highest.items()}
    return ProcessSummary(
        node=node,
        pid=process.pid,
        name=process.name,
        role=process.role,
        rank=process.rank,
        peak_rss_bytes=peaks.get("peak_rss_bytes"),
        peak_pss_bytes=peaks.get("pss_bytes"),
        peak_private_bytes=peaks.get("private_bytes"),
        peak_footprint_bytes=peaks.get("footprint_bytes"),
        peak_device_memory_bytes=peaks.get("device_memory_bytes"),
        cpu_seconds=life.highest.get("cpu_seconds"),
    )
