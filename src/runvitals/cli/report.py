"""Summarise a finished, running or cut-off recording, as text, JSON, a page of charts or CSV."""

import argparse
import os

from runvitals.cli.common import print_json, say, size_argument
from runvitals.cli.output import STDOUT, file_argument, output_file
from runvitals.core.errors import InputError, missing_extra
from runvitals.recording.tables import TABLES

_CHECK_FAILED = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", metavar="FOLDER", help="default: the latest run")
    about = "which run in the folder, from 1 (default: the last)"
    add("--attempt", type=int, metavar="N", help=about)
    add("--json", action="store_true", help="print JSON")
    for flag, what in [("--html", "a page that needs no network"), ("--csv", "the series")]:
        add(flag, type=file_argument, metavar="FILE", help=f"{what}; - is stdout")
    add("--table", choices=TABLES, help="what --csv has a row for (default: samples)")
    about = "leave out findings of these kinds, from the checks too"
    add("--ignore", action="extend", nargs="+", default=[], metavar="KIND", help=about)
    add = parser.add_argument_group(f"checks (exit {_CHECK_FAILED} if one fails)").add_argument
    add("--fail-on-problem", action="store_true", help="no finding is a problem")
    about = "the job never held more on a node; mapped files do not count"
    add("--max-memory", type=size_argument, metavar="SIZE", help=about)


def main(options: argparse.Namespace) -> int:
    from runvitals.analysis.checks import failed_checks
    from runvitals.recording.load import load
    from runvitals.views.attempt import Attempt
    from runvitals.views.spreadsheet import write_csv
    from runvitals.views.summary import summary

    files = [name for name in (options.html, options.csv) if name is not None]
    places = [os.path.realpath(name) for name in [*files, *[STDOUT] * options.json]]
    if len(set(places)) < len(places):
        raise InputError("two of --html, --csv and --json would write to the same place")
    if options.table and options.csv is None:
        raise InputError("--table says what --csv holds, and there is no --csv")
    folder, ignored = _folder_and_ignored(options.folder, options.ignore)
    attempt = Attempt(load(folder), options.attempt, ignored)
    if options.html is not None:
        try:
            from runvitals.views.page.render import render_page
        except ModuleNotFoundError as error:
            raise missing_extra(error, "ui") from None
        with output_file(options.html) as file:
            file.write(render_page(attempt))
    if options.csv is not None:
        with output_file(options.csv) as file, attempt.replays("writing the table") as replays:
            write_csv(file, TABLES[options.table or "samples"], replays.values())
    if options.json:
        print_json(attempt.report)
    elif STDOUT not in files:
        print(summary(attempt.report, attempt.folder), end="", flush=True)
    failures = failed_checks(
        attempt.report, no_problem=options.fail_on_problem, most_bytes=options.max_memory
    )
    for failure in failures:
        say(failure)
    return _CHECK_FAILED if failures else 0


def _folder_and_ignored(folder: str | None, words: list[str]) -> tuple[str | None, list[str]]:
    """`--ignore` takes every word after it, so one that is no kind may be the folder."""
    from runvitals.analysis.rules import RULES

    kinds = sorted({rule.kind for rule in RULES})
    unknown = [word for word in words if word not in kinds]
    may_have_the_folder = folder is None and len(words) > 1
    if may_have_the_folder and unknown and os.path.exists(os.path.expanduser(unknown[-1])):
        folder = unknown.pop()
    if unknown:
        what = "kind of finding" if folder or len(words) == 1 else "folder or kind of finding"
        raise InputError(f"--ignore: {unknown[0]!r} is no {what}; the kinds are {', '.join(kinds)}")
    return folder, [word for word in words if word in kinds]
