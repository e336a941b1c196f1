"""One attempt of a recording, to be shown: its report at once, and its series on request."""

import contextlib
import time
from collections.abc import Collection, Iterator

from runvitals.analysis.allocation import need_of_all
from runvitals.analysis.report import DamagedFile, report_and_need, without_nested
from runvitals.analysis.request import plan_request
from runvitals.analysis.several import leading, summarise_run
from runvitals.core.errors import InputError
from runvitals.recording.batches import Batch, ReadAhead, batches
from runvitals.recording.load import Recording
from runvitals.recording.stream import Stream
from runvitals.recording.tables import Replay
from runvitals.views.progress import progress


class Attempt:
    def __init__(
        self,
        recording: Recording,
        number: int | None = None,
        ignored: Collection[str] = (),
        *,
        only_latest_run: bool = False,
    ) -> None:
        """`number` counts from 1, and defaults to the last. `ignored` has kinds of finding.

        `reports` has one for each run that is asked for, and `report` is the one to show.
        `need` is what all runs need together, or None if one of them was not measured.
        """
        attempts = recording.runs or [[[]]]
        self._number = len(attempts) if number is None else number
        if not 1 <= self._number <= len(attempts):
            last = len(attempts)
            text = f"{recording.folder} has no attempt {number}; its last is {last}"
            hint = f", and has runs, which are named as {recording.folder}:2"
            raise InputError(text + hint * (len(attempts[-1]) > 1))
        self._recording = recording
        self.folder = recording.folder
        runs = attempts[self._number - 1]
        examined = [report_and_need(run, time.time(), ignored) for run in runs]
        reports, needs = [report for report, _ in examined], [need for _, need in examined if need]
        self.need = need_of_all(needs) if len(needs) == len(runs) else None
        request = plan_request([self.need]) if self.need else None
        briefs = [summarise_run(*each) for each in enumerate(reports, 1)]
        for brief, report in zip(briefs, reports, strict=True):
            report.attempt, report.attempts = self._number, len(attempts)
            report.damage += [DamagedFile(*each[:2]) for each in recording.unreadable]
            if len(runs) > 1:
                report.run, report.runs, report.job_request = brief.run, briefs, request
                if report.request:
                    report.request.line = None  # it would be taken for the whole job's
        chosen = recording.run or (len(runs) if only_latest_run else None)
        if chosen and chosen > len(runs):
            raise InputError(f"attempt {self._number} of {self.folder} has no run {chosen}")
        self.reports = [reports[chosen - 1]] if chosen else reports
        self.report = leading(self.reports)
        self.streams = without_nested(runs[(self.report.run or 1) - 1])

    def batches(
        self, stream: Stream, wanted: Collection[str], read_ahead: ReadAhead | None = None
    ) -> Iterator[Batch]:
        return batches(stream.header, self._recording.paths(stream), wanted, read_ahead)

    @contextlib.contextmanager
    def replays(self, doing: str) -> Iterator[dict[Stream, Replay]]:
        """A replay of each stream. Reading through them shows progress on stderr."""
        with progress(doing, len(self.streams)) as advance:
            yield {s: self._recording.replay(self._number, s, advance) for s in self.streams}
