"""Notes the signs that a job is being stopped: a signal, its batch script's end, Slurm's line."""

import contextlib
import os
import signal
import time
from typing import TYPE_CHECKING

from runvitals.core.text import decode
from runvitals.core.threads import start_thread
from runvitals.core.warn import warn_on_error
from runvitals.recorder.background import briefly
from runvitals.recorder.options import RecorderOptions
from runvitals.recording.format import End, Record
from runvitals.recording.secrets import masked_text
from runvitals.recording.slurm_notices import most_telling, parse_notices, read_output
from runvitals.recording.stops import SlurmNotice, SlurmOutput, StopRecord
from runvitals.recording.writer import Writer
from runvitals.sources import presence, slurm_script
from runvitals.sources.launcher import Environment

if TYPE_CHECKING:  # `record()` prints no summary, and need not import the analysis
    from runvitals.recorder.closing import Closing

_REPEAT_SECONDS = 5


class StopWatcher:
    """It never polls the output, which thousands of ranks may share. A sign makes it look."""

    def __init__(self, options: RecorderOptions, environment: Environment, writer: Writer) -> None:
        self._options, self._environment, self._writer = options, environment, writer
        self._signalled: dict[str, float] = {}
        self._records: list[Record] = []
        self._output: SlurmOutput | None = None
        self._path, self._start = "", 0  # what lies before that is of earlier attempts
        self._is_in_slurm = environment.get("SLURM_JOB_ID", "").isdecimal()
        if self._is_in_slurm:
            briefly(self._find_output)

    def follow_script(self, closing: "Closing") -> None:
        """Slurm signals only the batch script, and kills the rest as soon as that has ended.

        A thread waits for that, since a sample may take longer than the time that is left.
        """
        if self._is_in_slurm and "SLURM_STEP_ID" not in self._environment:
            script = slurm_script.script_pid(self._environment)
            awaited = presence.Liveness(script or self._options.parent)
            with contextlib.suppress(RuntimeError):
                start_thread("runvitals-script", self._await, awaited, bool(script), closing)

    def note_signal(self, name: str, monotonic: float) -> None:
        """At once, since we may be killed before the next sample."""
        if monotonic >= self._signalled.get(name, -_REPEAT_SECONDS) + _REPEAT_SECONDS:
            self._signalled[name] = monotonic
            self._writer.write([StopRecord(self._t(monotonic), signal=name)])

    def take_records(self, end: End | None) -> list[Record]:
        """With each sample."""
        records = [self._records.pop() for _ in range(len(self._records))]
        was_stopped = end and self._output and (self._signalled or end.exit_code != 0)
        if end and was_stopped and (notice := briefly(self._notice)):
            records.append(StopRecord(end.t, notice=notice))
        return records

    @warn_on_error("following the batch script failed")
    def _await(self, awaited: presence.Liveness, is_the_script: bool, closing: "Closing") -> None:
        with self._writer.lock:
            closing.prepare_to_be_killed()
        awaited.wait()
        t = self._t(time.monotonic())
        if is_the_script and self._writer.stream.rollup.end is None:
            closing.say_script_ended()
            # Some clusters signal every process, and ours keeps that pending.
            name = "SIGTERM" if signal.SIGTERM in signal.sigpending() else None
            self._write_unless_ended(StopRecord(t, name, script_ended=True))
        if notice := self._notice():
            self._write_unless_ended(StopRecord(t, notice=notice))
        with self._writer.lock:
            # Any other parent may just have left us in the background.
            if (is_the_script or notice) and self._writer.stream.rollup.end is None:
                closing.before_being_killed()

    def _write_unless_ended(self, record: StopRecord) -> None:
        with self._writer.lock:
            if self._writer.stream.rollup.end is None:
                self._writer.write([record])

    def _find_output(self) -> None:
        if path := slurm_script.output_file(self._environment):
            self._path, self._start = path, os.stat(path).st_size
            job, step = self._environment["SLURM_JOB_ID"], self._environment.get("SLURM_STEP_ID")
            shown, offset = masked_text(decode(path)), time.localtime().tm_gmtoff
            self._output = SlurmOutput(0.0, shown, job, step and decode(step), offset)
            self._records.append(self._output)

    def _notice(self) -> SlurmNotice | None:
        if (output := self._output) is None:
            return None
        found = parse_notices(read_output(self._path, self._start), output.job, output.step)
        now, started = time.time(), self._options.time
        return most_telling(each.notice for each in found if not each.was_got_over(started, now))

    def _t(self, monotonic: float) -> float:
        return round(monotonic - self._options.monotonic, 3)
