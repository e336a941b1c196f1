"""Summarise a finished, running or cut-off recording, as text, JSON, a page of charts or CSV."""

import argparse
import functools
import os
from typing import TYPE_CHECKING

from runvitals.cli.checks import CHECK_FAILED, conclude
from runvitals.cli.common import print_json, size_argument
from runvitals.cli.output import STDOUT, file_argument, output_file
from runvitals.cli.say import say
from runvitals.core.errors import InputError, missing_extra
from runvitals.core.rare_collections import rare_collections
from runvitals.recording.tables import TABLES

if TYPE_CHECKING:
    from runvitals.analysis.report import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    about = "a folder, a name, or the id of a Slurm job or array; a final :N is one of its runs"
    about += " (default: the latest run)"
    add("folder", nargs="?", metavar="FOLDER", help=about)
    about = "which try of the job, from 1 (default: the last)"
    add("--attempt", type=int, metavar="N", help=about)
    add("--json", action="store_true", help="print JSON")
    for flag, what in [("--html", "a page that needs no network"), ("--csv", "the series")]:
        add(flag, type=file_argument, metavar="FILE", help=f"{what}; - is stdout")
    add("--table", choices=TABLES, help="what --csv has a row for (default: samples)")
    about = "leave out findings of these kinds, from the checks too"
    add("--ignore", action="extend", nargs="+", default=[], metavar="KIND", help=about)
    add = parser.add_argument_group(f"checks (exit {CHECK_FAILED} if one fails)").add_argument
    add("--fail-on-problem", action="store_true", help="no finding is a problem")
    about = "the job never held more on a node; mapped files do not count"
    add("--max-memory", type=size_argument, metavar="SIZE", help=about)


def main(options: argparse.Namespace) -> int:
    from runvitals.recording.jobs import array_tasks

    files = [name for name in (options.html, options.csv) if name is not None]
    places = [os.path.realpath(name) for name in [*files, *[STDOUT] * options.json]]
    if len(set(places)) < len(places):
        raise InputError("two of --html, --csv and --json would write to the same place")
    if options.table and options.csv is None:
        raise InputError("--table says what --csv holds, and there is no --csv")
    folder, ignored = _folder_and_ignored(options.folder, options.ignore)
    with rare_collections():
        if folder and (tasks := array_tasks(folder)):
            return _report_array(folder, tasks, ignored, options)
        return _report_attempt(folder, ignored, options)


def _report_attempt(folder: str | None, ignored: list[str], options: argparse.Namespace) -> int:
    from runvitals.recording.load import load
    from runvitals.views.attempt import Attempt
    from runvitals.views.progress import read_each
    from runvitals.views.runs import attempt_summary
    from runvitals.views.spreadsheet import write_csv

    recording = load(folder)
    recording.read_ahead(functools.partial(read_each, "reading the records", few=1))
    attempt = Attempt(recording, options.attempt, ignored, only_latest_run=folder is None)
    if options.html is not None:
        try:
            from runvitals.views.page.render import render_page
        except ModuleNotFoundError as error:
            raise missing_extra(error, "ui") from None
        with output_file(options.html) as file:
            file.write(render_page(attempt, may_fork=True))
    if options.csv is not None:
        with output_file(options.csv) as file, attempt.replays("writing the table") as replays:
            write_csv(file, TABLES[options.table or "samples"], replays.values())
    if options.json:
        print_json(attempt.report)
    elif STDOUT not in (options.html, options.csv):
        print(attempt_summary(attempt), end="", flush=True)
    is_one = len(attempt.reports) == 1
    if not is_one and (options.html, options.csv) != (None, None):
        say(f"that is run {attempt.report.run} of {len(attempt.reports)}; {folder}:N names another")
    return _check({"" if is_one else f"run {r.run}: ": r for r in attempt.reports}, options)


def _report_array(
    job: str, folders: dict[str, str], ignored: list[str], options: argparse.Namespace
) -> int:
    from runvitals.views.array import array_summary, read_array

    if (options.html, options.csv, options.attempt) != (None, None, None):
        example = next(iter(folders))
        raise InputError(f"--html, --csv and --attempt take one task of an array, as in {example}")
    array, tasks = read_array(job, folders, ignored)
    reports = {
        f"task {task}" + f", run {report.run}" * bool(report.run) + ": ": report
        for task, its_reports in tasks.items()
        for report in its_reports
    }
    if options.json:
        print_json(array)
    else:
        print(array_summary(array, next(iter(reports.values()), None)), end="", flush=True)
    unseen = array.unrecorded + len(array.unreadable)
    return _check(reports, options, f"{unseen} of its tasks have no record" if unseen else None)


def _check(
    reports: "dict[str, Report]", options: argparse.Namespace, gap: str | None = None
) -> int:
    """A report's key is the prefix of its lines. `gap` says why a pass cannot be proved."""
    from runvitals.analysis.checks import Judgement, judge_report

    asked = {"no_problem": options.fail_on_problem, "most_bytes": options.max_memory}
    found = [
        Judgement(result, name + text)
        for name, report in reports.items()
        for result, text in judge_report(report, **asked)
    ]
    if gap and (options.fail_on_problem or options.max_memory is not None):
        found.append(Judgement("doubt", f"cannot check the job: {gap}"))
    return conclude(found)


def _folder_and_ignored(folder: str | None, words: list[str]) -> tuple[str | None, list[str]]:
    """`--ignore` takes every word after it, so one that is not a kind may be the folder."""
    from runvitals.analysis.rules import RULES
    from runvitals.recording.jobs import is_a_name

    kinds = sorted({rule.kind for rule in RULES})
    unknown = [word for word in words if word not in kinds]
    may_have_the_folder = folder is None and len(words) > 1
    if may_have_the_folder and unknown and is_a_name(os.path.expanduser(unknown[-1])):
        folder = unknown.pop()
    if unknown:
        what = "kind of finding" if folder or len(words) == 1 else "folder or kind of finding"
        raise InputError(f"--ignore: {unknown[0]!r} is no {what}; the kinds are {', '.join(kinds)}")
    return folder, [word for word in words if word in kinds]
