"""`with runvitals.record():` puts the outside recorder on the calling process."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from runvitals.core.errors import CannotDo, reason_for
from runvitals.core.warn import warn_once
from runvitals.injob.channel import VARIABLE, Channel
from runvitals.recorder import control
from runvitals.recorder.plan import RecorderOptions
from runvitals.sources.allocators import read_allocations

_START_SECONDS, _FINISH_SECONDS = 15, 5

# It forks and lets its parent go, so the job has no child that it did not start. It looks for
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
    folder: str | os.PathLike[str] | None = None, *, interval: float = 1.0, pss: bool = True
) -> Iterator[Path | None]:
    """Record this process and its descendants while the block runs.

    Gives the recording's folder, or None if recording could not start. That costs one warning,
    and the block runs all the same.
    """
    with contextlib.ExitStack() as cleanup:
        try:
            plan = RecorderOptions(
                "record", None if folder is None else os.fspath(folder), interval, pss
            )
            attachment = cleanup.enter_context(_Attachment())
            path = attachment.start(plan)
        except (OSError, CannotDo, subprocess.SubprocessError) as error:
            cause = str(error) if isinstance(error, CannotDo) else reason_for(error)
            warn_once("recorder", f"cannot start recording ({cause}); the job runs on")
            path = None
        yield path


class _Attachment:
    def __init__(self) -> None:
        self._pid = os.getpid()
        self._descriptors: list[int] = []
        self._channel: Channel | None = None
        self._control = self._replies = -1
        self._is_recording = False

    def __enter__(self) -> "_Attachment":
        return self

    def start(self, plan: RecorderOptions) -> Path | None:
        # We hold the recorder's end of the control pipe too, so its death brings us no SIGPIPE.
        its_control, self._control = control.open_pipe()
        self._descriptors += its_control, self._control
        if channel := Channel.create():
            self._channel = channel
            os.environ[VARIABLE] = channel.announced(os.environ.get(VARIABLE))
        settings = [
            self._pid,
            plan.folder,
            plan.interval_seconds,
            plan.pss,
            channel and channel.path,
            read_allocations(),
        ]
        package_home = str(Path(__file__).parents[2])
        self._replies, its_replies = os.pipe()
        self._descriptors.append(self._replies)
        try:
            subprocess.run(
                [sys.executable, "-c", _BOOTSTRAP, json.dumps(settings), package_home, *sys.path],
                stdin=its_control,
                env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
                stdout=its_replies,
                start_new_session=True,  # interrupting a notebook signals its whole group
                timeout=_START_SECONDS,
            )
        finally:
            os.close(its_replies)
        if not control.is_readable(self._replies, _START_SECONDS):
            raise CannotDo("the recorder does not answer")
        if not (reply := os.read(self._replies, 1 << 16)):
            raise CannotDo("the recorder died")
        folder = json.loads(reply.splitlines()[0])
        self._is_recording = folder is not None
        return Path(folder) if folder else None

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if os.getpid() != self._pid:  # a forked child is leaving the block
            return
        try:
            self._tell_ending(error)
            if self._is_recording:
                self._wait_for_recorder()
        finally:
            self._withdraw_channel()
            for descriptor in self._descriptors:
                with contextlib.suppress(OSError):
                    os.close(descriptor)

    def _tell_ending(self, error: BaseException | None) -> None:
        if error is None:
            control.tell_ending(self._control, "returned")
        elif isinstance(error, SystemExit):
            code = error.code if isinstance(error.code, int) else int(error.code is not None)
            control.tell_ending(self._control, "exited", exit_code=code & 0xFF)
        else:
            control.tell_ending(self._control, "raised", cause=type(error).__name__)

    def _wait_for_recorder(self) -> None:
        with contextlib.suppress(OSError):
            if not control.is_readable(self._replies, _FINISH_SECONDS):
                warn_once("recorder", "the recorder hangs, so the record may lack its ending")
            elif not os.read(self._replies, 1 << 16):
                warn_once("recorder", "the recorder died, so the record is cut off")

    def _withdraw_channel(self) -> None:
        if self._channel is None:
            return
        paths = os.environ.pop(VARIABLE, "").split(os.pathsep)
        if others := [path for path in paths if path and path != self._channel.path]:
            os.environ[VARIABLE] = os.pathsep.join(others)
        with contextlib.suppress(OSError):
            self._channel.close()
