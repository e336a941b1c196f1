"""Hands this process over to the supervisor of a job."""

import os
import sys

from runvitals.cli.say import say
from runvitals.recorder.options import RecorderOptions


def run_job(command: list[str], recording: RecorderOptions, *, quiet: bool = False) -> int:
    """Returns only if the job cannot start."""
    # The job's PYTHONPATH may hold a `resource.py` or `select.py` of its own.
    standard = os.path.dirname(os.__file__)
    sys.path.sort(key=lambda path: path not in (standard, os.path.join(standard, "lib-dynload")))

    if lifecycle := sys.modules.get("runvitals.injob.probe.lifecycle"):
        lifecycle.stop()  # an outer recording has started it, but we are no part of the job

    from runvitals.supervisor import supervisor
    from runvitals.supervisor.launch import CannotStart

    try:
        supervisor.run(command, recording, quiet=quiet)
    except CannotStart as error:
        say(str(error))
        return error.exit_code
