"""Runs every rule, and leaves one problem for each cause."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Literal, NamedTuple

import msgspec

from runvitals.analysis.events import JobError, TimelineEvent
from runvitals.analysis.rule import Draft, Evidence, Rule, Scope, Topic
from runvitals.analysis.rules import RULES
from runvitals.analysis.timeline import Timeline
from runvitals.core.errors import reason_for
from runvitals.core.warn import warn_once

_SAME_TIME_SECONDS = 10
_MOMENTARY = Topic.OUT_OF_MEMORY | Topic.SPIKE | Topic.GPU_FAULT
_OF_EVERY_NODE = Topic.SLOWDOWN  # ranks wait for each other


class Finding(msgspec.Struct, omit_defaults=True):
    kind: str
    severity: Literal["problem", "note"]
    node: str
    pids: list[int]  # of the processes at fault, not of their bystanders
    summary: str
    details: list[str]  # the evidence, in words
    evidence: dict[str, object]
    advice: str
    start_time: float | None = None  # neither is given for what held of the whole run
    end_time: float | None = None

    def title(self, *, has_nodes: bool) -> str:
        """The summary, with its node where a job has several."""
        return self.summary + f", on {self.node}" * (has_nodes and "nodes" not in self.evidence)


class Candidate(NamedTuple):
    rule: Rule
    draft: Draft[Evidence]
    finding: Finding

    def is_about(self, topics: Topic) -> bool:
        return bool((self.draft.topic or self.rule.topic) & topics)


def ran_out_of_memory(finding: Finding) -> bool:
    """Whether it says that the job ran out of memory, for certain or probably."""
    return "certain" in finding.evidence


def without_repeats(findings: Iterable[Finding]) -> Iterator[Finding]:
    """The findings without what an earlier one said of the same holder, as of an OOM kill."""
    said: dict[object, list[str]] = {}
    for finding in findings:
        pid = finding.evidence.get("holder_pid")
        earlier = said.setdefault((finding.node, pid), []) if pid else []
        details = [each for each in finding.details if each not in earlier]
        advice = "" if finding.advice in earlier else finding.advice
        earlier += *finding.details, finding.advice
        yield msgspec.structs.replace(finding, details=details, advice=advice)


def run_rules(timeline: Timeline) -> list[Candidate]:
    found = []
    for rule, find in RULES.items():
        for case in [timeline.deciding] if rule.scope is Scope.ATTEMPT else timeline.cases:
            try:
                found += [Candidate(rule, draft, _finding(rule, draft)) for draft in find(case)]
            except Exception as error:
                kind = rule.kind
                warn_once(kind, f"the rule {kind} failed ({reason_for(error)}) and is left out")
    return found


def settle(candidates: list[Candidate], ignored: Collection[str] = ()) -> list[Finding]:
    """Drop what a problem replaces, and make a note of what it explains.

    Problems come first. An ignored kind has no effect on the others.
    """
    wanted = [each for each in candidates if not {each.rule.kind, each.rule.formerly} & {*ignored}]
    better = _problems_by(wanted, lambda rule: rule.replaces)
    kept = [each for each in wanted if not any(_belong_together(x, each) for x in better(each))]
    causes, effects = _problems_by(kept, lambda rule: rule.explains), _aftermaths(kept)
    findings: dict[object, Finding] = {}
    for each in kept:
        rule, draft, finding = each
        if draft.event in effects or any(_explains(other, each) for other in causes(each)):
            finding = msgspec.structs.replace(finding, severity="note")
        # Several streams may have seen the same thing. Of those, the first problem stands.
        subject = () if rule.scope is Scope.NODE else (*finding.pids, draft.evidence.device)
        error = draft.event.fault.identity if isinstance(draft.event, JobError) else None
        key = rule, finding.node, subject, error
        if key not in findings or (findings[key].severity, finding.severity) == ("note", "problem"):
            findings[key] = finding
    return sorted(findings.values(), key=lambda finding: finding.severity != "problem")


def _problems_by(
    candidates: list[Candidate], topics_of: Callable[[Rule], Topic]
) -> Callable[[Candidate], Iterator[Candidate]]:
    """A lookup of the problems whose rules name a candidate's topic.

    They are grouped by topic first, since each of thousands of ranks may have a candidate.
    """
    groups: dict[Topic, list[Candidate]] = {}
    for each in candidates:
        if each.draft.is_problem:
            groups.setdefault(topics_of(each.rule), []).append(each)
    return lambda one: (x for topics, its in groups.items() if one.is_about(topics) for x in its)


def _aftermaths(candidates: list[Candidate]) -> set[TimelineEvent]:
    """The events that came of a problem."""
    events: set[TimelineEvent] = set()
    for draft in (each.draft for each in candidates if each.draft.is_problem):
        incident = draft.case.timeline.incident_of.get(draft.event) if draft.event else None
        if incident and draft.event is incident.cause:
            events.update(incident.aftermath)
    return events


def _explains(one: Candidate, other: Candidate) -> bool:
    """Whether `other`, whose topic the problem `one` can explain, led up to it or came of it."""
    if one.rule.explains_only_its_processes and set(other.finding.pids) - set(one.finding.pids):
        return False
    return _belong_together(one, other)


def _belong_together(one: Candidate, other: Candidate) -> bool:
    """In one incident if both tell of events, or else on one node at the same time."""
    if one.draft.event and other.draft.event:
        incident = one.draft.case.timeline.incident_of.get(one.draft.event)
        return incident is not None and other.draft.event in incident.events
    if one.finding.node != other.finding.node and not other.is_about(_OF_EVERY_NODE):
        return False
    (start, end), (its_start, its_end) = _period(one), _period(other)
    return max(start, its_start) <= min(end, its_end) + _SAME_TIME_SECONDS


def _period(candidate: Candidate) -> tuple[float, float]:
    """When it held. A state such as growth has no end, and what has no time held throughout."""
    start, end = candidate.finding.start_time, candidate.finding.end_time
    is_momentary = candidate.draft.event or candidate.is_about(_MOMENTARY)
    return start or -math.inf, end if end and is_momentary else math.inf


def _finding(rule: Rule, draft: Draft[Evidence]) -> Finding:
    case, figures = draft.case, msgspec.structs.asdict(draft.evidence)
    finding = Finding(
        kind=rule.kind,
        severity="problem" if draft.is_problem else "note",
        node=case.node,
        pids=sorted({life.process.pid for life in draft.at_fault}),
        summary=draft.summary,
        details=list(filter(None, draft.details)),
        evidence={name: _rounded(each) for name, each in figures.items() if each is not None},
        advice=draft.advice,
    )
    at, since = draft.evidence.elapsed_seconds, draft.evidence.since_seconds
    if (start := at if since is None else since) is not None:
        finding.start_time = round(case.start_time + start, 3)
        finding.end_time = round(case.start_time + (case.end_t if at is None else at), 3)
    return finding


def _rounded(value: object) -> object:
    if isinstance(value, float):
        return round(value) if abs(value) >= 1000 else round(value, 3 if abs(value) >= 0.01 else 6)
    return msgspec.json.decode(msgspec.json.encode(value)) if isinstance(value, list) else value
