"""Ends the record of a job that succeeded before it could be seen.

Importing the analysis would take a third of the time of such a run, and it would find nothing.
"""

import contextlib
import sys

from runvitals.recorder.options import RecorderOptions
from runvitals.recorder.recorder import Recorder
from runvitals.recording.clients import find_handover
from runvitals.views.unseen import unseen_summary


def is_unseen(recorder: Recorder, options: RecorderOptions) -> bool:
    """After the first sample. Under a launcher, or with a handover, export or log, it never is."""
    stream = recorder.writer.stream
    is_launched = stream.header.job or stream.header.run or stream.header.rank is not None
    needs_report = is_launched or options.exports or options.termination_log
    return recorder.knows_only_of_success() and not (needs_report or find_handover(stream))


def finish(recorder: Recorder, *, quiet: bool) -> None:
    recorder.follow()
    text = unseen_summary(recorder.writer.stream, recorder.writer.saved_folder)
    with contextlib.suppress(OSError):
        if sys.stderr and not quiet:
            print("\n" + text, end="", file=sys.stderr, flush=True)
