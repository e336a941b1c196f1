"""Notes the signs that a job is being stopped: a signal, its batch script's end, Slurm's line."""

import contextlib
import os
import time
from collections.abc import Callable

from runvitals.core.text import decode
from runvitals.core.threads import start_thread
from runvitals.recorder.control import is_readable
from runvitals.recorder.options import RecorderOptions
from runvitals.recording.format import End, Record
from runvitals.recording.slurm_notices import most_telling, parse_notices, read_tail
from runvitals.recording.stops import SlurmNotice, SlurmOutput, StopRecord
from runvitals.sources import presence, slurm_script
from runvitals.sources.launcher import Environment

_WAIT_SECONDS = 0.3  # the output may be on a filesystem that does not answer
_REPEAT_SECONDS = 5


class StopWatcher:
    """It never polls the output, which thousands of ranks may share. A sign makes it look."""

    def __init__(self, options: RecorderOptions, environment: Environment) -> None:
        self._started = options.monotonic
        self._signalled: dict[str, float] = {}
        self._records: list[Record] = []
        self._output: SlurmOutput | None = None
        self._path, self._start = "", 0  # what lies before that is of earlier attempts
        self._script: presence.Liveness | None = None
        self._is_the_script = False
        self.descriptors: list[int] = []  # that are ready when `take_abandonment` has news
        if not environment.get("SLURM_JOB_ID", "").isdecimal():
            return
        if options.reaper and "SLURM_STEP_ID" not in environment:
            script = slurm_script.script_pid(environment)
            self._is_the_script = script is not None
            self._follow(script or options.parent)
        _briefly(lambda: self._find_output(environment))

    def signal_records(self, name: str, monotonic: float) -> list[Record]:
        if monotonic < self._signalled.get(name, -_REPEAT_SECONDS) + _REPEAT_SECONDS:
            return []
        self._signalled[name] = monotonic
        return [StopRecord(self._t(monotonic), signal=name)]

    def take_abandonment(self) -> StopRecord | None:
        """Once, when Slurm is about to kill the job and us, with no signal to either.

        A parent that is not known to be the script may just have left us in the background.
        """
        if self._script is None or self._lives(self._script):
            return None
        self._script, self.descriptors = None, []
        stop = StopRecord(self._t(time.monotonic()), None, self._is_the_script, self._notice())
        return stop if stop.script_ended or stop.notice else None

    def take_records(self, end: End | None) -> list[Record]:
        """With each sample."""
        records = [self._records.pop() for _ in range(len(self._records))]
        if end and (self._signalled or end.exit_code != 0) and (notice := self._notice()):
            records.append(StopRecord(end.t, notice=notice))
        return records

    def _follow(self, pid: int) -> None:
        self._script = presence.Liveness(pid)
        with contextlib.suppress(OSError):  # without one, the next glance notices
            self.descriptors = [presence.open_pidfd(pid)]

    def _lives(self, script: presence.Liveness) -> bool:
        return not any(is_readable(each, 0) for each in self.descriptors) and script.lives()

    def _find_output(self, environment: Environment) -> None:
        if path := slurm_script.output_file(environment):
            self._path, self._start = path, os.stat(path).st_size
            job, step = environment["SLURM_JOB_ID"], environment.get("SLURM_STEP_ID")
            offset = time.localtime().tm_gmtoff
            self._output = SlurmOutput(0.0, decode(path), job, step and decode(step), offset)
            self._records.append(self._output)

    def _notice(self) -> SlurmNotice | None:
        found: list[SlurmNotice] = []
        if output := self._output:

            def read() -> None:
                text = read_tail(self._path, self._start)
                found.extend(each.notice for each in parse_notices(text, output.job, output.step))

            _briefly(read)
        return most_telling(found)

    def _t(self, monotonic: float) -> float:
        return round(monotonic - self._started, 3)


def _briefly(work: Callable[[], None]) -> None:
    def run() -> None:
        with contextlib.suppress(OSError):
            work()

    with contextlib.suppress(RuntimeError):  # the job has used up the threads that we share
        start_thread("runvitals-output", run).join(_WAIT_SECONDS)
