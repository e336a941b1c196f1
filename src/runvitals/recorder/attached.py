"""The process that `record()` starts. It replies on stdout when ready, and when done."""

import contextlib
import json
import os
import signal

from runvitals.core.allocation import Allocation
from runvitals.core.warn import warn_on_error
from runvitals.injob.channel import VARIABLE, Channel
from runvitals.injob.probe import ptrace
from runvitals.recorder import signals
from runvitals.recorder.options import RecorderOptions
from runvitals.recorder.recorder import Recorder

_STDIN, _STDOUT = 0, 1


def main(settings: str) -> None:
    # A scheduler sends these to every process. We stay, to record what they do to the job.
    for signum in signals.FATAL:
        signal.signal(signum, signal.SIG_IGN)
    pid, folder, seconds, pss, probe, channel_path, outer, allocations, *about = json.loads(
        settings
    )
    os.environ[VARIABLE] = outer  # the job's probes may belong to an outer recording
    channel = None
    with warn_on_error("the recorder failed"):
        channel = Channel(channel_path) if channel_path else None
        options = RecorderOptions("record", folder, seconds, pss)
        options.pid, options.probe = pid, probe
        options.describe(*about)
        before = [(pid, Allocation(*each)) for each in allocations]
        recorder = Recorder(options, _STDIN, channel, before)
        recorder.sample()
        saved = recorder.writer.saved_folder
        for probe_folder in channel.probe_folders()[:1] if channel else []:
            ptrace.become_tracer(probe_folder)
        stream = recorder.writer.stream.header.stream
        _reply(saved and os.path.abspath(saved), stream, may_trace=ptrace.may_trace(pid))
        recorder.follow()
    _reply(None)
    if channel:
        channel.close()


def _reply(folder: str | None, stream: str = "", *, may_trace: bool = False) -> None:
    with contextlib.suppress(OSError):
        os.write(_STDOUT, json.dumps([folder, stream, may_trace]).encode() + b"\n")
