"""Records a job's stacks when it stands still or is told to stop, beside the sampling."""

import contextlib
import functools
import os
import threading
import time
from collections import deque
from collections.abc import Sequence

import msgspec

from runvitals.analysis.hang import Verdict, exited_ranks
from runvitals.analysis.hang_wording import one_line
from runvitals.analysis.stack_groups import place_of
from runvitals.analysis.standing import Standing
from runvitals.core.stacks import ProcessStacks
from runvitals.core.text import printable
from runvitals.injob.channel import Channel
from runvitals.recorder.background import in_background
from runvitals.recorder.control import is_writable
from runvitals.recorder.hang_detector import HangDetector, Moment
from runvitals.recorder.progress import busy_processes
from runvitals.recorder.stack_taker import take_stacks
from runvitals.recording.diagnostics import Stacks
from runvitals.recording.format import Record
from runvitals.recording.masking import masked_copy
from runvitals.recording.stream import Stream
from runvitals.sampling.activity import Activities
from runvitals.sampling.sample import Sample
from runvitals.sources.processes import Reading

CHECK_SECONDS = 4.5
_STOPPING_SECONDS = 60  # a job that is shutting down is not judged
_STOPS_SAVED, _SECONDS_FOR_A_STOP = 10, 3600  # a notebook is interrupted again and again
_SUSPENDED_SECONDS = 10  # a sample this late was most likely frozen with the job
_FINISH_SECONDS = 0.2
_WARNING_CHARACTERS = 1000
_PROCESSES_IN_FULL = 32
_in_background = functools.partial(in_background, "stacks")


class StackRecorder:
    def __init__(self, started_monotonic: float, channel: Channel | None) -> None:
        self._started, self._folders = started_monotonic, channel.probe_folders() if channel else []
        self._warns = len(self._folders) <= 1  # or an outer recording does
        self._records: deque[Record] = deque()
        self._detector = HangDetector(self._take, self._save, self._warn, Activities())
        self._checked: Sample | None = None
        self._checker: threading.Thread | None = None
        self._stopper: threading.Thread | None = None
        self._stops, self._stopping_until = 0, 0.0
        self._at_the_stop: Stacks | None = None

    def check(self, sample: Sample, stream: Stream) -> None:
        """After each sample."""
        before = self._checked or sample
        self._checked, seconds = before, sample.monotonic - before.monotonic
        if seconds < CHECK_SECONDS or (self._checker and self._checker.is_alive()):
            return
        self._checked, rollup = sample, stream.rollup
        if sample.monotonic < self._stopping_until or not sample.processes:
            return
        t, previous_t = self._t(sample.monotonic), self._t(before.monotonic)
        step_t, longest = rollup.history.last_step_t, rollup.history.longest_step_seconds
        was_suspended = t - rollup.t > stream.header.interval_seconds + _SUSPENDED_SECONDS
        has_stepped = step_t is not None and step_t > previous_t
        busy = None if has_stepped or was_suspended else busy_processes(before, sample)
        worked = sample.metrics.get("job.cpu.used_seconds", 0)
        exited = () if busy is None else exited_ranks(stream, t)
        moment = Moment(t, previous_t, sample.processes, busy, worked, exited, step_t, longest)
        if self._detector.has_work(moment):
            self._checker = _in_background(lambda: self._detector.check(moment))

    def note_stop(self, processes: Sequence[Reading]) -> None:
        """The job is being told to stop, and may be gone in milliseconds."""
        now = time.monotonic()
        is_allowed = self._stops < _STOPS_SAVED + self._t(now) / _SECONDS_FOR_A_STOP
        if now >= self._stopping_until and is_allowed:  # later signals only find it unwinding
            self._stops, self._stopping_until = self._stops + 1, now + _STOPPING_SECONDS
            self._stopper = _in_background(lambda: self._take_at_the_stop(processes, self._t(now)))

    def take_records(self, *, last: bool) -> list[Record]:
        if last and self._stopper:
            self._stopper.join(_FINISH_SECONDS)
        is_final = last or not (self._stopper and self._stopper.is_alive())
        if is_final and (stacks := self._at_the_stop):
            self._at_the_stop = None
            self._save(stacks)
        return [self._records.popleft() for _ in range(len(self._records))]

    def _take(self, processes: Sequence[Reading]) -> list[ProcessStacks]:
        return take_stacks(processes, self._folders)

    def _take_at_the_stop(self, processes: Sequence[Reading], t: float) -> None:
        def keep(taken: list[ProcessStacks]) -> None:
            if any(thread.frames for process in taken for thread in process.threads):
                self._at_the_stop = Stacks(t, "stop", taken)

        keep(take_stacks(processes, self._folders, when_hurried=keep))

    def _save(self, record: Record) -> None:
        if isinstance(record, Stacks):
            record = Stacks(record.t, record.reason, _without_repeats(record.processes))
        self._records.append(record)

    def _warn(self, verdict: Verdict) -> None:
        if self._warns and is_writable(2):
            self._warns = False
            # In one write that a pipe has room for, and below any progress bar.
            line = printable(masked_copy(one_line(verdict)))[:_WARNING_CHARACTERS]
            with contextlib.suppress(OSError):
                os.write(2, f"\nrunvitals: {line}\n".encode())

    def _t(self, monotonic: float) -> float:
        return round(monotonic - self._started, 3)


def _without_repeats(processes: list[ProcessStacks]) -> list[ProcessStacks]:
    """In a large job, a process that stands like an earlier one only refers to it."""
    first: dict[object, int] = {}
    kept = []
    for index, process in enumerate(processes):
        states = [(each.activity, each.wait and each.wait.path) for each in process.threads[:1]]
        pid = first.setdefault((place_of(process, Standing.ACTIVE), *states), process.pid)
        if pid != process.pid and index >= _PROCESSES_IN_FULL:
            process = msgspec.structs.replace(process, threads=[], same_as=pid)
        kept.append(process)
    return kept
