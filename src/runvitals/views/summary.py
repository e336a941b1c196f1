"""The summary of a recording. Plain text: it mostly lands in a log, just as the job ends."""

import os
import shlex
import time
from collections.abc import Iterator

import msgspec

from runvitals.analysis.findings import Finding, without_repeats
from runvitals.analysis.outcome import FAILURES
from runvitals.analysis.report import Report
from runvitals.analysis.several import went_wrong
from runvitals.analysis.wording import clipped
from runvitals.core.text import printable
from runvitals.core.units import counted, duration
from runvitals.views.layout import TEXT_WIDTH, labelled, paragraphs, wrap
from runvitals.views.summary_figures import figures
from runvitals.views.summary_tables import node_lines, process_line, process_table

_FINDINGS_SHOWN, _PROCESSES_SHOWN = 6, 10
_SURVIVORS_SHOWN, _FILES_SHOWN = 8, 4
_COMMAND_CHARACTERS, _COMMIT_CHARACTERS = 400, 10
_STOPS = ("stopped", "oom_kill")  # an `oom_kill` has `by` only if Slurm killed the job


def summary(
    report: Report,
    folder: str | None,
    *,
    is_one_node: bool = False,
    is_one_run: bool = False,
    is_later: bool = False,
) -> str:
    """`is_one_node` and `is_one_run` say that the folder has others, which the report leaves out.

    `is_later` is for a reader who did not see the job start, and adds what was run, and when.
    """
    record = record_lines(report, folder)
    if (is_one_node or is_one_run) and report.request and report.request.line:
        pointer = f"for this part of the job; `runvitals report {folder}` has the line to paste"
        request = msgspec.structs.replace(report.request, line=pointer)
        report = msgspec.structs.replace(report, request=request)
    if is_one_node:
        record.append("this is one node's view; `runvitals report` merges those of the folder")
    is_brief = not went_wrong(report)
    table = process_table(report, _PROCESSES_SHOWN, is_folded=True)
    closing = {"Living on": survivor_lines(report)} | (origin(report) if is_later else {})
    details = [
        figures(report, is_brief=is_brief),
        {"Nodes": node_lines(report)},
        {"Processes": process_line(report) if is_brief else table.aligned()},
        closing | {"Record": record},
    ]
    rows = [*map(labelled, details)]
    blocks = [
        [headline(report)],
        *map(labelled, _findings(report)),
        labelled({"Stood at": [*filter(None, [report.stood_at])]}),
        labelled({"Hint": [*filter(None, [report.to_see_more])]}),
        *([[line for block in rows for line in block]] if is_brief else rows),
    ]
    return paragraphs(blocks)


def headline(report: Report) -> str:
    if report.command is None:
        return "The record was cut off before it held anything"
    outcome, took = report.outcome, duration(report.duration_seconds)
    if outcome.kind == "running":
        ending = f"has been running for {took}"
    elif outcome.kind == "cut_off" and any(
        "by" in f.evidence and f.kind in _STOPS for f in report.findings
    ):
        ending = f"was stopped after {took}"
    elif outcome.kind == "cut_off":
        ending = f"has a record that is cut off after {took}"
    elif outcome.detached:
        ending = f"was still running when the recording was stopped after {took}"
    elif outcome.kind == "ended":
        ending = f"ended after {took}, with a status that could not be seen"
    elif outcome.kind == "oom_kill":
        ending = f"ran out of memory and was killed after {took}"
    elif outcome.kind == "signal":
        ending = f"was killed by {outcome.signal_name or f'signal {outcome.signal}'} after {took}"
    elif outcome.exception:
        ending = f"raised {outcome.exception} after {took}"
    elif outcome.exit_code is None:
        ending = f"finished the recorded block after {took}"
    else:
        ending = f"ended with exit code {outcome.exit_code} after {took}"
    clauses = [f"{report.name} {ending}"]
    has_origin = outcome.kind not in ("ok", "running") and not report.origin_is_uncertain
    if has_origin and report.rank is not None:
        clauses.append(f"in rank {report.rank}")
    if has_origin and len(report.nodes) > 1:
        clauses.append(f"on {report.node}")
    if report.step is not None:
        whose = f"with {report.step_node} " if has_origin and report.step_node else ""
        clauses.append(f"{whose}at step {report.step}")
    if report.phase:
        clauses.append(f"in phase {report.phase}")
    if report.seconds_left is not None:
        clauses.append(f"with {duration(report.seconds_left)} left")
    return ", ".join(clauses)


def origin(report: Report) -> dict[str, list[str]]:
    """What was run, when and where. The headline has the name."""
    if report.command is None or report.start_time is None:
        return {}
    started = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(report.start_time))
    started += f", in {report.working_folder}" * bool(report.working_folder)
    if report.commit:
        started += f", at commit {report.commit[:_COMMIT_CHARACTERS]}"
    labels = ", ".join(f"{key}={value}" for key, value in report.labels.items())
    return {
        "Command": [clipped(shlex.join(report.command), _COMMAND_CHARACTERS)],
        "Started": [started],
        "Labels": [labels] * bool(labels),
    }


def survivor_lines(report: Report) -> list[str]:
    names = [f"{each.name} (pid {each.pid})" for each in report.survivors[:_SURVIVORS_SHOWN]]
    more = len(report.survivors) - len(names)
    return [", ".join(names) + (f" and {more} more" if more else "")] if names else []


def record_lines(report: Report, folder: str | None) -> list[str]:
    lines = [folder or "not saved"]
    if (report.attempts or 1) > 1:
        lines[0] += f" (attempt {report.attempt} of {report.attempts})"
    if report.run:
        failed = [str(run.run) for run in report.runs if run.outcome.kind in FAILURES]
        others = f"; run {', '.join(failed)} failed" * (failed not in ([], [str(report.run)]))
        lines.append(f"this is run {report.run} of the job's {len(report.runs)}{others}")
    if late := report.unsampled_seconds:
        lines.append(f"the recorder started late, so the first {duration(late)} have no samples")
    damage = [f"{os.path.basename(each.path)}: {each.what}" for each in report.damage]
    lines += damage[:_FILES_SHOWN] + _rest(len(damage) - _FILES_SHOWN)
    if report.dropped_marks:
        lines.append(f"{counted(report.dropped_marks, 'mark')} dropped, as the channel was full")
    return lines


def _findings(report: Report) -> Iterator[dict[str, list[str]]]:
    for finding in without_repeats(report.findings[:_FINDINGS_SHOWN]):
        yield finding_lines(report, finding)
    yield {"": _rest(len(report.findings) - _FINDINGS_SHOWN)}


def finding_lines(
    report: Report, finding: Finding, width: int = TEXT_WIDTH
) -> dict[str, list[str]]:
    """The cause, the evidence and what to do. The cause stays on one line, for `grep`."""
    cause = finding.title(has_nodes=len(report.nodes) > 1)
    rest = [
        x for each in [*finding.details, finding.advice] for x in _wrapped(printable(each), width)
    ]
    return {finding.severity.capitalize(): [cause, *rest]}


def _wrapped(text: str, width: int) -> list[str]:
    """An indented line, such as one of source or of a table, stays as it is."""
    return [text] if text.startswith(" ") else wrap(text, width=width)


def _rest(count: int) -> list[str]:
    return [f"and {count} more, which `runvitals report --json` has"] * (count > 0)
