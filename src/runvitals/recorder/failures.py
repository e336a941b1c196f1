"""Gathers what the probes tell of a job's failures: errors, crashes, and the stacks at the time."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec

from runvitals.core.stacks import StackFrame, own_frame
from runvitals.injob.channel import Channel
from runvitals.injob.probe.exceptions import read_line
from runvitals.injob.probe.folder import SUFFIX
from runvitals.recorder.background import SourceReader
from runvitals.recorder.crashes import CrashFiles
from runvitals.recorder.options import RecorderOptions
from runvitals.recording.diagnostics import Crash, Stacks
from runvitals.recording.events import Error
from runvitals.recording.format import Record
from runvitals.sources.processes import Reading

if TYPE_CHECKING:
    from runvitals.recorder.error_stacks import ErrorStacks


class Failures:
    def __init__(
        self, options: RecorderOptions, channel: Channel | None, *, has_job_left: bool = False
    ) -> None:
        self._crashes: CrashFiles | None = None
        self._stacks: ErrorStacks | None = None
        self._reader = SourceReader()
        if options.probe and channel and (folders := channel.probe_folders()):
            self._crashes = CrashFiles(channel.path + SUFFIX, options.monotonic)
            if has_job_left:
                return
            from runvitals.recorder import error_stacks

            with contextlib.suppress(OSError, RuntimeError):
                has_crashed = self._crashes.has_dump
                self._stacks = error_stacks.ErrorStacks(
                    folders, channel.path, options.monotonic, has_crashed
                )

    def added_to(
        self, events: list[Record], processes: Sequence[Reading], *, is_last: bool
    ) -> list[Record]:
        """The job's events since the last sample, with the crashes and stacks of that time."""
        if not self._crashes:  # an outer recording's probes report to us too
            return [event for event in events if not isinstance(event, Error)]
        living = {process.pid for process in processes}
        records = [*events, *self._crashes.take(living, is_last=is_last)]
        if self._stacks:
            self._stacks.follow(processes)
            records += self._stacks.take(is_last=is_last)
        self._add_sources([frames for record in records for frames in _failing_stacks(record)])
        return records

    def _add_sources(self, stacks: list[list[StackFrame]]) -> None:
        lacking = [(s, frame) for s in stacks if (frame := own_frame(s)) and not frame.source]
        if not lacking:
            return
        places = ((each.file, each.line) for _, each in lacking if each.file[:1] == "/")
        sources = self._reader.read(lambda place: read_line(*place), places)
        for frames, frame in lacking:
            known = msgspec.structs.replace(frame, source=sources.get((frame.file, frame.line)))
            frames[:] = [known if each is frame else each for each in frames]


def _failing_stacks(record: Record) -> Iterator[list[StackFrame]]:
    match record:
        case Error():
            yield from (each.frames for each in record.chain)
        case Crash():
            yield from (thread.frames for thread in record.threads)
        case Stacks():
            for thread in (thread for process in record.processes for thread in process.threads):
                yield from (thread.frames, *(each.frames for each in thread.handling))
