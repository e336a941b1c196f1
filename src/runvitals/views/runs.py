"""The summary of an attempt that may have several runs, as the commands of an allocation are."""

import shlex

import msgspec

from runvitals.analysis.report import Report
from runvitals.analysis.several import went_wrong
from runvitals.analysis.wording import clipped
from runvitals.core.units import size
from runvitals.views.attempt import Attempt
from runvitals.views.layout import labelled, paragraphs
from runvitals.views.request import request_text
from runvitals.views.summary import headline, origin, summary
from runvitals.views.summary_of_many import MANY_NODES, summary_of_many

_IN_FULL, _LISTED, _COMMAND_CHARACTERS = 5, 40, 88


def run_summary(report: Report, folder: str | None, *, is_later: bool = False) -> str:
    has_many_nodes = len(report.nodes) >= MANY_NODES
    return (summary_of_many if has_many_nodes else summary)(report, folder, is_later=is_later)


def attempt_summary(attempt: Attempt, *, is_later: bool = True) -> str:
    """Lists the runs, and then shows in full those that went wrong."""
    if len(attempt.reports) == 1:
        return run_summary(attempt.report, attempt.folder, is_later=is_later)
    reports, folder = attempt.reports, attempt.folder
    wrong = list(filter(went_wrong, reports))
    listed = sorted(
        [*wrong, *(r for r in reports if not went_wrong(r))][:_LISTED], key=lambda r: r.run or 0
    )
    rows = {}
    for report in listed:
        peak = f"; peak {size(report.peak_memory_bytes)}" * bool(report.peak_memory_bytes)
        command = clipped(shlex.join(report.command or []), _COMMAND_CHARACTERS)
        rows[f"Run {report.run}"] = [headline(report) + peak, command]
    more = len(reports) - len(listed)
    rows[""] = [f"and {more} more, which `runvitals report --json` has"] * bool(more)
    tries = attempt.report.attempts or 1
    record = folder + f" (attempt {attempt.report.attempt} of {tries})" * (tries > 1)
    widest = max(reports, key=lambda report: len(report.nodes))
    pointer = f"`runvitals report {folder}:N` shows run N alone"
    blocks = [
        [f"The job has {len(reports)} runs" + f", of which {len(wrong)} went wrong" * bool(wrong)],
        labelled(rows),
        labelled({"Request": request_text(attempt.report.job_request, widest)}),
        labelled(origin(reports[0]) | {"Command": [], "Labels": [], "Record": [record, pointer]}),
    ]
    shown = (msgspec.structs.replace(each, job_request=None) for each in wrong[:_IN_FULL])
    in_full = (f"Run {each.run}: {run_summary(each, folder)}" for each in shown)
    return "\n".join([paragraphs(blocks), *in_full])
