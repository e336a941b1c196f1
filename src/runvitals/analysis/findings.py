"""Runs every rule, and leaves one problem for each cause."""

from runvitals.analysis.case import Case, Finding, ran_out_of_memory
from runvitals.analysis.rules import (
    copy_on_write,
    cpu_throttled,
    fd_growth,
    gpu_memory_growth,
    gpu_throttled,
    input_starved,
    killed,
    memory_growth,
    memory_spike,
    near_limit,
    oom_kill,
    shm_full,
    stalled,
    straggler,
    swapping,
)
from runvitals.core.errors import reason_for
from runvitals.core.warn import warn_once

# In the order in which they are shown.
RULES = [
    oom_kill, shm_full, killed, stalled, fd_growth, copy_on_write, memory_growth, gpu_memory_growth,
    swapping, memory_spike, near_limit, cpu_throttled, gpu_throttled, straggler, input_starved,
]  # fmt: skip

_OF_THE_WHOLE_NODE = ("shm_full", "swapping", "near_limit", "cpu_throttled")
_AFTERMATH_SECONDS = _START_UP_SECONDS = 60
_OF_MEMORY = ("copy_on_write", "memory_growth", "swapping")


def diagnose(cases: list[Case]) -> list[Finding]:
    findings: list[Finding] = []
    for case in cases:
        for rule in RULES:
            try:
                findings += rule.find(case)
            except Exception as error:
                name = rule.__name__.rpartition(".")[2]
                warn_once(name, f"the rule {name} failed ({reason_for(error)}) and is left out")
    order = [rule.__name__.rpartition(".")[2] for rule in RULES]
    kept = _one_problem_for_each_cause(_without_repeats(findings))
    return sorted(kept, key=lambda each: (each.severity != "problem", order.index(each.kind)))


def _without_repeats(findings: list[Finding]) -> list[Finding]:
    """With a stream for each rank, each sees what is true of the node, or of the whole job."""
    kept: dict[object, Finding] = {}
    for finding in findings:
        key: object = finding.kind, finding.node, *finding.pids, finding.evidence.get("device")
        if finding.kind in _OF_THE_WHOLE_NODE:
            key = finding.kind, finding.node
        elif finding.kind == "stalled":
            key = finding.kind
        if key not in kept or (kept[key].severity, finding.severity) == ("note", "problem"):
            kept[key] = finding
    return list(kept.values())


def _one_problem_for_each_cause(findings: list[Finding]) -> list[Finding]:
    problems = [finding for finding in findings if finding.severity == "problem"]
    kept = [f for f in findings if not any(_retells(f, problem) for problem in problems)]
    problems = [finding for finding in kept if finding.severity == "problem"]
    for finding in kept:
        if any(_is_part_of(finding, problem) for problem in problems):
            finding.severity = "note"
    return kept


def _retells(finding: Finding, problem: Finding) -> bool:
    """Whether it is the same event under a poorer name."""
    if finding.node != problem.node:
        return False
    if (problem.kind, finding.kind) == ("oom_kill", "killed"):
        return _when(finding) - _when(problem) < _AFTERMATH_SECONDS
    if problem.kind == "oom_kill":
        return finding.kind in ("near_limit", "memory_spike")
    if problem.kind == "fd_growth" and finding.kind == "memory_growth":
        return finding.evidence["grew"] == "shared_memory"  # of the tensors that hold the files
    if (problem.kind, finding.kind) == ("memory_spike", "near_limit"):
        return not ran_out_of_memory(finding)
    return (problem.kind, finding.kind) == ("shm_full", "killed")


def _is_part_of(finding: Finding, problem: Finding) -> bool:
    """Whether it led up to that problem, or came of it."""
    pair = problem.kind, finding.kind
    if finding.kind == "stalled":
        is_of_a_child = problem.kind == "killed" and problem.evidence.get("role") != "main"
        return is_of_a_child or problem.kind in ("oom_kill", "shm_full")
    if pair == ("killed", "memory_growth"):  # ranks that had only just loaded, on any node
        is_early = problem.evidence.get("role") == "rank" and _when(problem) < _START_UP_SECONDS
        had_room = "out_of_memory" in problem.evidence or "exit_code" in problem.evidence
        return is_early and had_room
    if pair == ("stalled", "killed"):
        return finding.evidence.get("role") == "main"  # by whoever lost patience
    if finding.node != problem.node:
        return False
    if ran_out_of_memory(problem):
        return finding.kind in (*_OF_MEMORY, "memory_spike") or "silent" in finding.evidence
    if pair == ("straggler", "input_starved"):
        return set(finding.pids) <= set(problem.pids)
    if finding.kind == "near_limit":
        return problem.kind in _OF_MEMORY and not ran_out_of_memory(finding)
    if pair == ("shm_full", "memory_growth"):
        return finding.evidence["grew"] == "shared_memory"
    return pair in [
        ("memory_growth", "swapping"),
        ("copy_on_write", "swapping"),
        ("swapping", "input_starved"),
        ("cpu_throttled", "input_starved"),
    ]


def _when(finding: Finding) -> float:
    seconds = finding.evidence.get("elapsed_seconds")
    return seconds if isinstance(seconds, float | int) else 0
