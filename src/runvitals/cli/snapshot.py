"""Show this machine's limits, headroom and devices now; with --pid, a job's processes too."""

import argparse
import time

from runvitals.cli.common import add_pid_and_root_arguments, print_json

_RATE_SECONDS = 0.3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one reading as JSON")
    add_pid_and_root_arguments(parser)


def main(options: argparse.Namespace) -> int:
    from runvitals.sampling.snapshot import take_snapshot

    with_job = options.pid is not None
    if options.json:
        print_json(take_snapshot(options.pid, options.root, with_job=with_job))
        return 0

    from runvitals.views.console import print_blocks
    from runvitals.views.snapshot_table import snapshot_tables

    if options.root is None:  # a person wants to see rates, and they take two readings
        take_snapshot(options.pid, None, with_job=with_job, pss=False)
        time.sleep(_RATE_SECONDS)
    print_blocks(*snapshot_tables(take_snapshot(options.pid, options.root, with_job=with_job)))
    return 0
