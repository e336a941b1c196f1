"""Sums up many reports: those of an allocation's runs, and those of an array's tasks."""

import re
from collections import Counter
from collections.abc import Iterable

import msgspec

from runvitals.analysis.outcome import FAILURES
from runvitals.analysis.report import Report, RunSummary
from runvitals.analysis.request import Need, Request, plan_request


class Range(msgspec.Struct):
    min: float
    median: float
    max: float


class TaskSummary(msgspec.Struct):
    id: str
    runs: list[RunSummary]


class Failure(msgspec.Struct):
    tasks: list[str]  # all that went wrong in this way
    example: Report  # of the first


class ArrayReport(msgspec.Struct, kw_only=True, omit_defaults=True):
    format: int
    job: str
    outcomes: dict[str, int]  # how many tasks had each kind
    unrecorded: int = 0  # tasks that are waiting, or never reached `runvitals run`
    unreadable: dict[str, str] = {}  # why, by task
    peak_memory_bytes: Range | None = None
    duration_seconds: Range | None = None
    request: Request | None = None
    failures: list[Failure]
    tasks: list[TaskSummary]


def went_wrong(report: Report) -> bool:
    has_problem = any(finding.severity == "problem" for finding in report.findings)
    return has_problem or report.outcome.kind in (*FAILURES, "cut_off")


def leading(reports: list[Report]) -> Report:
    """The run that is shown for all: the first to go wrong, or one that still runs, or the last."""
    failed = (each for each in reports if each.outcome.kind in FAILURES)
    running = (each for each in reports[::-1] if each.outcome.kind == "running")
    return next(iter([*failed, *filter(went_wrong, reports), *running]), reports[-1])


def summarise_run(number: int, report: Report) -> RunSummary:
    return RunSummary(
        run=number,
        command=report.command or [],
        outcome=report.outcome,
        start_time=report.start_time,
        duration_seconds=report.duration_seconds,
        peak_memory_bytes=report.peak_memory_bytes,
        problems=[each.summary for each in report.findings if each.severity == "problem"],
    )


def summarise_array(
    job: str,
    tasks: dict[str, list[Report]],
    needs: list[Need],
    unreadable: dict[str, str],
    size: int | None,
) -> ArrayReport:
    """`tasks` has the reports of each one's runs, and `size` is how many were submitted."""
    leaders = {task: leading(reports) for task, reports in tasks.items()}
    failures: dict[object, Failure] = {}
    for task, reports in tasks.items():
        for cause, report in {_cause(r): r for r in reports[::-1] if went_wrong(r)}.items():
            failures.setdefault(cause, Failure([], report)).tasks.append(task)
    ended = (tasks[task] for task, leader in leaders.items() if leader.outcome.kind != "running")
    return ArrayReport(
        format=1,
        job=job,
        outcomes=dict(Counter(each.outcome.kind for each in leaders.values()).most_common()),
        unrecorded=max(0, (size or 0) - len(tasks) - len(unreadable)),
        unreadable=unreadable,
        peak_memory_bytes=_range(
            max(report.peak_memory_bytes or 0 for report in reports) for reports in tasks.values()
        ),
        duration_seconds=_range(map(_seconds, ended)),
        request=plan_request(needs),
        failures=sorted(failures.values(), key=lambda failure: -len(failure.tasks)),
        tasks=[
            TaskSummary(task, [summarise_run(*each) for each in enumerate(reports, 1)])
            for task, reports in tasks.items()
        ],
    )


def _cause(report: Report) -> object:
    """Equal for runs that went wrong alike, whatever their PIDs, figures and messages."""
    problem = next((each for each in report.findings if each.severity == "problem"), None)
    if problem is None:
        return repr(report.outcome)
    keys = [problem.evidence.get(name) for name in ("type", "file", "line", "by", "cause")]
    return problem.kind, repr(keys) if any(keys) else re.sub(r"[\d.,]+( \w+)?", "", problem.summary)


def _seconds(reports: list[Report]) -> float:
    """From the start of the first run to the end of the last."""
    spans = [(each.start_time, each.duration_seconds or 0) for each in reports if each.start_time]
    if not spans:
        return 0
    return round(max(map(sum, spans)) - min(start for start, _ in spans), 3)


def _range(values: Iterable[float]) -> Range | None:
    known = sorted(filter(None, values))
    return Range(known[0], known[len(known) // 2], known[-1]) if known else None
