"""Run a command and record it."""

import argparse
import os
import sys

from runvitals.cli.common import add_recording_arguments, recording_plan, say
from runvitals.model.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-o FOLDER] [--interval SECONDS] [--no-pss] [--quiet] -- COMMAND ..."
    add_recording_arguments(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="the job")


def main(options: argparse.Namespace) -> int:
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        raise InputError("name a command, as in `runvitals run -- python train.py`")
    plan = recording_plan(options)

    # The job's PYTHONPATH may hold a `resource.py` or `select.py` of its own.
    standard = os.path.dirname(os.__file__)
    sys.path.sort(key=lambda path: path not in (standard, os.path.join(standard, "lib-dynload")))

    from runvitals.supervise import supervisor
    from runvitals.supervise.launch import CannotStart

    try:
        return supervisor.run(command, plan, quiet=options.quiet)
    except CannotStart as error:
        say(str(error))
        return error.exit_code
