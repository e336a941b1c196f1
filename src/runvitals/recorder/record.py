"""`with runvitals.record():` records the calling process, from a process of its own."""

import contextlib
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from runvitals.core.errors import CannotDo, reason_for
from runvitals.core.warn import warn_once
from runvitals.injob.channel import VARIABLE, Channel
from runvitals.injob.marks import exit_code
from runvitals.injob.probe import crashes, errors, lifecycle, ptrace
from runvitals.recorder import control
from runvitals.recorder.options import RecorderOptions
from runvitals.recorder.recorded_folder import RecordedFolder
from runvitals.sources.allocators import read_allocations

_START_SECONDS, _FINISH_SECONDS = 15, 5
_WITHHELD = ("PYTHONPATH", VARIABLE)  # the second would start a probe in the recorder

# It forks and its parent exits, so the job has no child that it did not start. It looks for
# modules where the job does, but in the standard library first: the job may have a `select.py`.
_BOOTSTRAP = """\
import os, sys
sys.path[:] = [*filter(None, sys.path), *sys.argv[2:]]
from runvitals.sources.linux.own_process import take_own_name
take_own_name()
if os.fork(): os._exit(0)
from runvitals.recorder.attached import main
main(sys.argv[1])
"""


@contextlib.contextmanager
def record(
    folder: str | os.PathLike[str] | None = None,
    *,
    interval: float = 1.0,
    pss: bool = True,
    probe: bool = True,
    name: str | None = None,
    labels: Mapping[str, object] | None = None,
) -> Iterator[RecordedFolder | None]:
    """Record this process and its descendants while the block runs.

    Gives the recording's folder, a path that also has the block's `summary`, `findings` and
    `peak_memory_bytes`, or None if recording could not start. That costs one warning, and the block
    runs all the same. With `probe=False`, it does not look inside the job for errors and stacks.
    `runvitals list` shows `name` and `labels`, and the name finds the run.
    """
    pid, path = os.getpid(), None
    with contextlib.ExitStack() as cleanup:
        try:
            chosen = None if folder is None else os.fspath(folder)
            options = RecorderOptions("record", chosen, interval, pss)
            options.probe = probe
            options.describe(name, labels or {})
            path = _start_recorder(options, cleanup)
        except (OSError, CannotDo, subprocess.SubprocessError) as error:
            warn_once("recorder", f"cannot start recording ({reason_for(error)}); the job runs on")
        try:
            yield path
        finally:
            if os.getpid() != pid:  # a forked child that leaves the block must not end the record
                cleanup.pop_all()


def _start_recorder(
    options: RecorderOptions, cleanup: contextlib.ExitStack
) -> RecordedFolder | None:
    # We hold the recorder's end of the control pipe too, so its death brings us no SIGPIPE.
    its_control, our_control = control.open_pipe()
    cleanup.callback(_close, its_control, our_control)
    outer_channels = os.environ.get(VARIABLE, "")
    if channel := Channel.create(probe=options.probe):
        os.environ[VARIABLE] = channel.announced(outer_channels)
        cleanup.callback(_withdraw, channel)
    replies, its_replies = os.pipe()
    cleanup.callback(_close, replies)
    after_the_ending = cleanup.enter_context(contextlib.ExitStack())
    cleanup.push(lambda _, error, __: _tell_ending(our_control, error))
    settings = os.getpid(), options.folder, options.interval_seconds, options.pss, options.probe
    channels, about = (channel and channel.path, outer_channels), (options.name, options.labels)
    argument = json.dumps([*settings, *channels, read_allocations(), *about])
    try:
        subprocess.run(
            [sys.executable, "-c", _BOOTSTRAP, argument, Path(__file__).parents[2], *sys.path],
            stdin=its_control,
            env={name: value for name, value in os.environ.items() if name not in _WITHHELD},
            stdout=its_replies,
            start_new_session=True,  # interrupting a notebook signals its whole group
            timeout=_START_SECONDS,
        )
    finally:
        os.close(its_replies)
    if not control.is_readable(replies, _START_SECONDS):
        raise CannotDo("the recorder does not answer")
    if not (reply := os.read(replies, 1 << 16)):
        raise CannotDo("the recorder died")
    folder, stream, may_trace = json.loads(reply.splitlines()[0])
    if folder is None:
        return None
    after_the_ending.callback(_wait_for_recorder, replies)
    # Admitting the recorder would shut out others whom the job has admitted, as MPI does.
    if (probe_folder := _update_probe()) and not may_trace:
        ptrace.admit_tracer(probe_folder)
    if channel and options.probe:
        crashes.share()
        cleanup.push(lambda _, error, __: errors.report_leaving(error, channel.path))
    path = RecordedFolder(folder)
    path.stream = stream
    return path


def _update_probe() -> str | None:
    main = threading.main_thread()
    return lifecycle.update((main.ident or 0, main.native_id or 0))


def _tell_ending(descriptor: int, error: BaseException | None) -> None:
    if error is None:
        control.tell_ending(descriptor, "returned")
    elif isinstance(error, SystemExit):
        control.tell_ending(descriptor, "exited", exit_code=exit_code(error) & 0xFF)
    else:
        control.tell_ending(descriptor, "raised", cause=type(error).__name__)


def _wait_for_recorder(replies: int) -> None:
    with contextlib.suppress(OSError):
        if not control.is_readable(replies, _FINISH_SECONDS):
            warn_once("recorder", "the recorder hangs, so the record may lack its ending")
        elif not os.read(replies, 1 << 16):
            warn_once("recorder", "the recorder died, so the record is cut off")


def _withdraw(channel: Channel) -> None:
    paths = os.environ.pop(VARIABLE, "").split(os.pathsep)
    if others := [path for path in paths if path and path != channel.path]:
        os.environ[VARIABLE] = os.pathsep.join(others)
    _update_probe()
    with contextlib.suppress(OSError):
        channel.close()


def _close(*descriptors: int) -> None:
    for descriptor in descriptors:
        with contextlib.suppress(OSError):  # the job may have closed it
            os.close(descriptor)
