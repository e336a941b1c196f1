"""Show where each reading comes from, what is skipped and why, and what may trouble a job."""

import argparse
import os

from runvitals.cli.common import add_pid_and_root_arguments, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_pid_and_root_arguments(parser)


def main(options: argparse.Namespace) -> int:
    import logging

    from runvitals.doctor.checkup import build_checkup
    from runvitals.recorder.trial import try_ways_in
    from runvitals.sampling.slow import MAKERS
    from runvitals.sampling.snapshot import take_snapshot

    logging.getLogger("runvitals").disabled = True  # the result says all that a warning would
    remedies = {maker.topic: maker.remedies for maker in MAKERS}
    trial = None if options.root or not hasattr(os, "fork") else try_ways_in()
    snapshot = take_snapshot(options.pid, options.root, with_job=True)
    checkup = build_checkup(snapshot, remedies, trial)
    if options.json:
        print_json(checkup)
    else:
        from runvitals.views.checkup import print_checkup

        print_checkup(checkup)
    return 0
