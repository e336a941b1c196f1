"""The summary that `run` prints as it ends, once for each node."""

import contextlib
import copy
import os
import sys
import time

from runvitals.analysis.outcome import has_failed
from runvitals.analysis.report import build_report
from runvitals.analysis.timeline import Timeline
from runvitals.core.errors import InputError
from runvitals.core.patterns import compile_patterns
from runvitals.core.text import printable
from runvitals.recorder.control import is_writable
from runvitals.recorder.options import RecorderOptions
from runvitals.recording.folders import has_other_nodes
from runvitals.recording.load import Recording
from runvitals.recording.parts import find_parts, has_other_commands
from runvitals.recording.runs import rendezvous
from runvitals.recording.stream import Stream
from runvitals.recording.writer import Writer
from runvitals.sources import launcher
from runvitals.views.summary import summary

_SIBLINGS_SECONDS = 0.5
_REPEAT_SECONDS = 2  # a summary this soon after the last would say the same
_SCRIPT_ENDED = "the batch script has ended, so Slurm is about to kill the job"


class Closing:
    def __init__(self, options: RecorderOptions, writer: Writer, *, quiet: bool) -> None:
        self._writer, self._quiet = writer, quiet
        self._silent_until = 0.0
        self._farewell = b""  # stays empty if another rank speaks for the node
        self._is_one_run = False
        self._log = None
        if options.termination_log:
            from runvitals.recorder.termination_log import TerminationLog

            self._log = TerminationLog(options.termination_log, options.monotonic)

    def at_the_end(self) -> None:
        if self._log or not self._quiet:
            self._give(_final_summary(self._writer.stream, self._writer.saved_folder))

    def prepare_to_be_killed(self) -> None:
        """There will be only milliseconds, and code that has run once is much quicker."""
        compile_patterns()
        rank, folder = launcher.rank(os.environ), self._writer.saved_folder
        if not (rank and rank.local):
            sequel = f"; `runvitals report {printable(folder)}` will tell more" if folder else ""
            self._farewell = f"\nrunvitals: {_SCRIPT_ENDED}{sequel}\n".encode(errors="replace")
            self._is_one_run = has_other_commands(self._writer.stream.header, folder)
            self._summary_if_killed()

    def say_script_ended(self) -> None:
        """One write, for when there is no time for the summary."""
        with contextlib.suppress(OSError):
            if self._farewell and is_writable(2):
                os.write(2, self._farewell)

    def before_being_killed(self) -> None:
        if self._farewell and is_writable(2):  # we must not block, since we may be spared
            self._give(self._summary_if_killed())

    def _summary_if_killed(self) -> str:
        stream = copy.copy(self._writer.stream)
        stream.recorder_alive = False
        report = build_report([stream], time.time())
        return summary(report, self._writer.saved_folder, is_one_run=self._is_one_run)

    def _give(self, text: str) -> None:
        if self._log:
            self._log.write(text)
        with contextlib.suppress(OSError):
            if text and sys.stderr and not self._quiet and time.monotonic() >= self._silent_until:
                self._silent_until = time.monotonic() + _REPEAT_SECONDS
                sys.stderr.write("\n" + text)
                sys.stderr.flush()


def _final_summary(own: Stream, folder: str | None) -> str:
    """Empty if it is for another rank's `run` to give."""
    rank = launcher.rank(os.environ)  # each rank may have a `run` of its own
    is_first_on_node = not rank or not rank.local
    if not is_first_on_node and not has_failed(own):
        return ""
    siblings = other_ranks(own, folder) if rank and folder else []
    if not is_first_on_node and not _failed_after_the_summary(own, siblings):
        return ""
    is_shared = bool(folder and has_other_nodes(folder, own.header.node, own.header.time))
    is_shared &= not own.header.job or bool(rank or rendezvous(own))  # or they are other runs
    report = build_report([own, *siblings], time.time())
    is_one_run = has_other_commands(own.header, folder)
    return summary(report, folder, is_one_node=is_shared, is_one_run=is_one_run)


def _failed_after_the_summary(own: Stream, siblings: list[Stream]) -> bool:
    """Whether we are the first failure, and came too late for the first rank's summary."""
    first = min(siblings, key=lambda stream: stream.header.rank or 0, default=None)
    if first is None or first.rollup.end is None:
        return False
    is_first_failure = Timeline([own, *siblings], time.time()).deciding.stream is own
    return is_first_failure and own.end_time > first.end_time + _SIBLINGS_SECONDS


def other_ranks(own: Stream, folder: str) -> list[Stream]:
    """The other ranks of this attempt on this node, which get a moment to end as well."""
    with contextlib.suppress(InputError, OSError):
        siblings = _read_siblings(own, folder)
        if not any(stream.is_being_written for stream in siblings):
            return siblings
        time.sleep(_SIBLINGS_SECONDS)
        return _read_siblings(own, folder)
    return []


def _read_siblings(own: Stream, folder: str) -> list[Stream]:
    node, name = own.header.node, own.header.stream
    parts = [part for part in find_parts(folder) if part.header and part.header.node == node]
    for run in (run for runs in Recording(folder, parts).runs for run in runs):
        if any(stream.header.stream == name for stream in run):
            return [stream for stream in run if stream.header.rank != own.header.rank]
    return []
