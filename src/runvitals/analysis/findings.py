"""Runs every rule, and leaves one problem for each cause."""

import math
from collections.abc import Collection
from typing import Literal, NamedTuple

import msgspec

from runvitals.analysis.rule import Draft, Rule, Scope, Topic
from runvitals.analysis.rules import RULES
from runvitals.analysis.timeline import Timeline
from runvitals.core.errors import reason_for
from runvitals.core.warn import warn_once

_SAME_TIME_SECONDS = 10
_MOMENTARY = Topic.DEATH | Topic.SILENCE | Topic.OUT_OF_MEMORY | Topic.SPIKE  # the rest last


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


class Candidate(NamedTuple):
    rule: Rule
    draft: Draft
    topic: Topic
    finding: Finding


def ran_out_of_memory(finding: Finding) -> bool:
    """For certain, or probably."""
    return "certain" in finding.evidence


def run_rules(timeline: Timeline) -> list[Candidate]:
    found = []
    for rule in RULES:
        for case in [timeline.deciding] if rule.scope is Scope.ATTEMPT else timeline.cases:
            try:
                for draft in rule.find(case):
                    topic = draft.topic or rule.topic
                    found.append(Candidate(rule, draft, topic, _finding(rule, draft)))
            except Exception as error:
                kind = rule.kind
                warn_once(kind, f"the rule {kind} failed ({reason_for(error)}) and is left out")
    return found


def settle(candidates: list[Candidate], ignored: Collection[str] = ()) -> list[Finding]:
    """Problems first. An ignored kind has no effect on the others."""
    heeded = [each for each in candidates if each.rule.kind not in ignored]
    kept = [each for each in heeded if not any(_replaces(p, each) for p in _problems(heeded))]
    findings: dict[object, Finding] = {}
    for each in kept:
        finding, key = each.finding, _identity(each)
        if any(_explains(problem, each) for problem in _problems(kept)):
            finding = msgspec.structs.replace(finding, severity="note")
        if key not in findings or (findings[key].severity, finding.severity) == ("note", "problem"):
            findings[key] = finding
    return sorted(findings.values(), key=lambda finding: finding.severity != "problem")


def _problems(candidates: list[Candidate]) -> list[Candidate]:
    return [each for each in candidates if each.draft.is_problem]


def _identity(candidate: Candidate) -> object:
    """Findings with the same one are repeats, from streams that saw the same thing."""
    rule, draft, _, finding = candidate
    subject = () if rule.scope is Scope.NODE else (*finding.pids, draft.evidence.device)
    return rule, finding.node, subject


def _replaces(problem: Candidate, other: Candidate) -> bool:
    """Whether the other tells the same under a poorer name."""
    return bool(other.topic & problem.rule.replaces) and _belong_together(problem, other)


def _explains(problem: Candidate, other: Candidate) -> bool:
    """Whether the other led up to the problem, or came of it."""
    incident = other.draft.event and other.draft.case.timeline.incident_of.get(other.draft.event)
    if incident and problem.draft.event is incident.cause is not other.draft.event:
        return True
    its_own = set(other.finding.pids) <= set(problem.finding.pids)
    is_in_reach = its_own or not problem.rule.explains_only_its_processes
    is_declared = bool(other.topic & problem.rule.explains)
    return is_declared and is_in_reach and _belong_together(problem, other)


def _belong_together(one: Candidate, other: Candidate) -> bool:
    """On one node: in one incident if both tell of events, or else at the same time."""
    if one.rule is other.rule or one.finding.node != other.finding.node:
        return False
    if one.draft.event and other.draft.event:
        incident = one.draft.case.timeline.incident_of.get(one.draft.event)
        return incident is not None and other.draft.event in incident.events
    (start, end), (its_start, its_end) = _period(one), _period(other)
    return max(start, its_start) <= min(end, its_end) + _SAME_TIME_SECONDS


def _period(candidate: Candidate) -> tuple[float, float]:
    start, end = candidate.finding.start_time, candidate.finding.end_time
    return start or -math.inf, end if end and candidate.topic & _MOMENTARY else math.inf


def _finding(rule: Rule, draft: Draft) -> Finding:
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
        return round(value) if abs(value) >= 1000 else round(value, 3)
    return value
