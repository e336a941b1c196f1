"""The process that `run` forks to record its job."""

import contextlib
import gc
import os
import signal

from runvitals.core.warn import warn_on_error
from runvitals.injob.channel import Channel
from runvitals.recorder.options import RecorderOptions


def main(options: RecorderOptions, control: int, channel: Channel | None, *, quiet: bool) -> None:
    # The forwarded signals stay blocked here, so the record goes on while the job shuts down.
    for signum in (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
        signal.signal(signum, signal.SIG_IGN)
    with warn_on_error("the recorder failed"):
        _record(options, control, channel, quiet)
    if channel and os.getppid() != options.reaper:  # the supervisor is not there to remove it
        channel.close()
    # A thread that is stuck in the kernel would hold these open, and `| tee` with them.
    for descriptor in (control, 0, 1, 2):
        os.close(descriptor)


def _record(options: RecorderOptions, control: int, channel: Channel | None, quiet: bool) -> None:
    gc.disable()  # imports leave little garbage, and looking for it takes a tenth of their time
    from runvitals.recorder.recorder import Recorder

    recorder = Recorder(options, control, channel)
    if recorder.was_over:
        from runvitals.recorder import unseen

        recorder.sample()
        if unseen.is_unseen(recorder, options):
            unseen.finish(recorder, quiet=quiet)
            return
    # These are imported now because by the end, memory may be short or the files replaced.
    from runvitals.recorder.closing import Closing
    from runvitals.recorder.listed import leaving_a_row

    gc.freeze()
    gc.enable()
    closing = Closing(options, recorder.writer, quiet=quiet)
    if not recorder.was_over:
        recorder.sample()
    recorder.stops.follow_script(closing)
    with contextlib.ExitStack() as cleanup:
        if options.exports:
            from runvitals.recorder.exporters import exporting

            cleanup.enter_context(exporting(options, recorder.writer, quiet=quiet))
        cleanup.enter_context(leaving_a_row(recorder.writer))
        recorder.follow()
        closing.at_the_end()
