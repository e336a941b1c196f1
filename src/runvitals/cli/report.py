"""Summarise a finished, running or cut-off recording."""

import argparse
import time

from runvitals.cli.common import print_json
from runvitals.model.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", metavar="FOLDER", help="default: the latest run")
    parser.add_argument(
        "--attempt",
        type=int,
        metavar="N",
        help="which run in the folder, from 1 (default: the last)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def main(options: argparse.Namespace) -> int:
    from runvitals.diagnosis.report import build_report
    from runvitals.recording.load import load
    from runvitals.views.summary import summary

    recording = load(options.folder)
    attempts = recording.attempts or [[]]
    number = len(attempts) if options.attempt is None else options.attempt
    if not 1 <= number <= len(attempts):
        raise InputError(f"{recording.folder} has no attempt {number}; its last is {len(attempts)}")
    report = build_report(attempts[number - 1], time.time())
    report.attempt, report.attempts = number, len(attempts)
    if options.json:
        print_json(report)
    else:
        print(summary(report, recording.folder), end="")
    return 0
