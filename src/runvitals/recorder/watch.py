"""`runvitals watch`: record a job that is already running."""

import os
import signal

from runvitals.core.errors import CannotDo, InputError
from runvitals.recorder import control
from runvitals.recorder.options import RecorderOptions
from runvitals.recorder.recorder import Recorder
from runvitals.recording.search import HOME
from runvitals.recording.writer import why_unwritable
from runvitals.sampling.snapshot import find_process
from runvitals.sources.linux import own_process


def start_watching(pid: int, options: RecorderOptions) -> Recorder:
    """Take the first sample. `follow()` then goes on until the job ends or we are interrupted."""
    options.pid = find_process(pid).pid
    if options.pid == os.getpid():
        raise InputError(f"PID {pid} is this very command")
    own_process.take_own_name()
    receiving, sending = control.open_pipe()
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signum) is not signal.SIG_IGN:
            signal.signal(signum, lambda *_: control.tell_ending(sending, "detached"))
    try:
        recorder = Recorder(options, receiving, channel=None)
        recorder.writer.open()
    except OSError as error:
        is_misnamed = isinstance(error, FileExistsError | NotADirectoryError)
        message = why_unwritable(options.folder or HOME, error)
        raise (InputError if is_misnamed else CannotDo)(message) from None
    recorder.sample()
    return recorder
