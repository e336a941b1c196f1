"""The summary of a recording. Plain text: it mostly lands in a log, just as the job ends."""

import os
import shlex
import time
from collections.abc import Iterator

import msgspec

from runvitals.analysis.findings import Finding, without_repeats
from runvitals.analysis.node import NodeSummary
from runvitals.analysis.outcome import FAILURES
from runvitals.analysis.phases import PhaseSummary
from runvitals.analysis.report import Report
from runvitals.analysis.several import went_wrong
from runvitals.analysis.wording import clipped, moment
from runvitals.core.text import printable
from runvitals.core.units import counted, decimal, duration, percent, short_duration, size
from runvitals.views.device_summary import device_lines
from runvitals.views.layout import TEXT_WIDTH, labelled, paragraphs, wrap
from runvitals.views.limits import limit_label, no_process_seen
from runvitals.views.request import granted_lines, request_lines
from runvitals.views.summary_tables import node_lines, process_line, process_table

_FINDINGS_SHOWN, _PROCESSES_SHOWN = 6, 10
_SURVIVORS_SHOWN, _FILES_SHOWN, _PHASES_SHOWN = 8, 4, 4
_COMMAND_CHARACTERS, _COMMIT_CHARACTERS, _NAME_CHARACTERS = 400, 10, 40
_LARGE_FILE_SHARE, _LARGE_FILE_BYTES = 0.25, 256 << 20
_STOPS = ("stopped", "oom_kill")  # the second has `by` only where Slurm did it


def summary(
    report: Report,
    folder: str | None,
    *,
    is_one_node: bool = False,
    is_one_run: bool = False,
    is_later: bool = False,
) -> str:
    """The first flags say that the folder has other nodes, or runs, which the report leaves out.

    Whoever reads it later is also told what was run, and when.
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


def figures(report: Report, *, is_brief: bool = False) -> dict[str, list[str]]:
    known = {}
    if (missed := report.unmeasured) and not missed.is_partial:
        return {"Memory": [f"not measured: {missed.reason}", missed.advice], "Request": []}
    if node := report.tightest_node:
        where = f", on {node.node}" * (len(report.nodes) > 1)
        known = {"Memory": _memory(node, report.peak_phase, where), "CPU": [_cpu(node) + where]}
    if missed:
        known["Missing"] = [
            f"{missed.reason}, and that work is not in these figures",
            missed.advice,
        ]
    known |= {"GPU": device_lines(report, is_brief=is_brief), "Time": _time(report)}
    return known | {"Granted": granted_lines(report), "Request": request_lines(report)}


def _memory(node: NodeSummary, phase: str | None, where: str) -> list[str]:
    peak, limit = node.peak_memory_bytes, node.memory_limit_bytes
    of_limit = limit_label(limit, node.memory_limit_source, node.memory_limit_code)
    if peak is None:
        return [no_process_seen(of_limit)]
    about = "about " * (node.peak_memory_basis == "estimate")
    share = f" of {of_limit or 'an unknown limit'}"
    flat = ", flat" * (node.memory_is_flat and node.peak_memory_basis != "high_water_mark")
    lines = [f"peak {about}{size(peak)}{share}{flat}{moment(None, phase)}{where}"]
    if node.peak_memory_basis == "high_water_mark":
        lines.append("reached between two samples, as a high-water mark shows")
    if node.peak_memory_is_uncertain:
        below, above = node.peak_margins
        lines.append(
            f"uncertain: between {size(peak - below)} and {size(peak + above)}, as what its "
            "processes share was not measured then"
        )
    if (files := node.peak_file_bytes or 0) > max(_LARGE_FILE_BYTES, peak * _LARGE_FILE_SHARE):
        lines.append(f"{size(files)} of that is mapped files, which the kernel can drop")
    if node.oom_kills:
        lines.append(f"the kernel counted {counted(node.oom_kills, 'OOM kill')} during the run")
    return lines


def _time(report: Report) -> list[str]:
    parts = []
    if rate := report.steps_per_second:
        per_second = f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"
        parts.append(f"{per_second} steps/s" if rate >= 1 else f"{short_duration(1 / rate)} a step")
    for phase in report.phases[:_PHASES_SHOWN]:
        peak = f" (peak {size(phase.peak_memory_bytes)})" * bool(phase.peak_memory_bytes)
        share = phase_share(phase, report)
        parts.append(f"{clipped(printable(phase.name), _NAME_CHARACTERS)} {share}{peak}")
    if (more := len(report.phases) - _PHASES_SHOWN) > 0:
        parts.append(counted(more, "shorter phase"))
    lines = parts[:1]
    for part in parts[1:]:
        fits = len(lines[-1] + part) + 2 <= TEXT_WIDTH
        lines[-1:] = [f"{lines[-1]}, {part}"] if fits else [f"{lines[-1]},", part]
    return lines


def phase_share(phase: PhaseSummary, report: Report) -> str:
    """Of the run, or of all phases where they overlap its end."""
    whole = max(report.duration_seconds or 0, sum(each.seconds for each in report.phases))
    return "about " * phase.is_estimate + percent(phase.seconds / whole if whole else None)


def _cpu(node: NodeSummary) -> str:
    if node.mean_cpu_cores is None:
        return "not measured: it takes two samples"
    mean, limit = node.mean_cpu_cores, node.cpu_limit_cores
    used = f"{decimal(mean)} of {counted(limit, 'core')}" if limit else counted(mean, "core")
    text = f"{used} on average"
    if node.peak_cpu_cores is not None:
        text += f", {decimal(node.peak_cpu_cores)} at most"
    if node.cpu_throttled_ratio:
        text += f"; throttled in {percent(node.cpu_throttled_ratio)} of quota periods"
    return text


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
