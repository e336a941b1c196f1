"""Say what changed between two runs, as text, JSON or a page of charts."""

import argparse
import re
import unicodedata
from typing import TYPE_CHECKING

from runvitals.cli.checks import CHECK_FAILED, conclude
from runvitals.cli.common import print_json
from runvitals.cli.output import STDOUT, file_argument, output_file
from runvitals.core.errors import InputError, missing_extra

if TYPE_CHECKING:
    from runvitals.analysis.comparison.history import RunHistory

_PERCENTAGE = re.compile(r"\+?(\d{1,9}(?:[.,]\d{1,2}|\.\d*)?|\.\d+)\s*(%|pct|per ?cent)?", re.ASCII)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("before", metavar="BEFORE", help="a run's folder, name or job id")
    add("after", metavar="AFTER", help="the run to compare with it")
    add("--json", action="store_true", help="print JSON")
    about = "a page that lays the runs over each other, and needs no network; - is stdout"
    add("--html", type=file_argument, metavar="FILE", help=about)
    about = f"exit {CHECK_FAILED} if peak memory, GPU memory or the time per step (without steps, "
    about += "the duration) rose by more, such as 10%%"
    add("--max-increase", type=percentage_argument, metavar="PERCENT", help=about)


def main(options: argparse.Namespace) -> int:
    from runvitals.analysis.comparison.gate import judge_increases
    from runvitals.analysis.comparison.result import compare
    from runvitals.views.comparison import comparison_summary

    if options.json and options.html == STDOUT:
        raise InputError("--html and --json would write to the same place")
    runs = _read(options.before), _read(options.after)
    comparison = compare(*runs)
    if options.html is not None:
        try:
            from runvitals.views.page.overlay import render_overlay
        except ModuleNotFoundError as error:
            raise missing_extra(error, "ui") from None
        with output_file(options.html) as file:
            file.write(render_overlay(comparison, *runs))
    if options.json:
        print_json(comparison)
    elif options.html != STDOUT:
        print(comparison_summary(comparison, *runs), end="", flush=True)
    allowed = options.max_increase
    return 0 if allowed is None else conclude(judge_increases(comparison, *runs, allowed))


def _read(name: str) -> "RunHistory":
    from runvitals.analysis.comparison.history import RunHistory
    from runvitals.recording.load import load
    from runvitals.views.attempt import Attempt

    attempt = Attempt(load(name))
    with attempt.replays(f"reading {attempt.folder}") as replays:
        is_chosen = len(attempt.reports) == 1
        return RunHistory(attempt.report, replays, attempt.folder, is_chosen=is_chosen)


def percentage_argument(text: str) -> float:
    tidy = unicodedata.normalize("NFKC", text).strip().strip("\"'").lower()
    if not (found := _PERCENTAGE.fullmatch(tidy)):
        problem = "is negative" if re.match(r"[-\u2212]\s*[\d.]", tidy) else "is not a percentage"
        raise argparse.ArgumentTypeError(f"{text[:100]!r} {problem}; write one such as 10%")
    number = float(found[1].replace(",", "."))
    if not found[2] and number:  # 0.1 may be a tenth, and 1.1 a factor
        meant = number * 100 if number < 1 else number
        raise argparse.ArgumentTypeError(f"{text!r} has no unit; write one such as {meant:g}%")
    return number / 100
