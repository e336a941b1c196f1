"""What a recording tells a program, and how a notebook shows it.

`record()` imports this before the job's work begins, so the rest is imported only when asked for.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runvitals.analysis.findings import Finding
    from runvitals.recording.load import Recording
    from runvitals.views.attempt import Attempt
    from runvitals.views.notebook import Page


class Results:
    """A recording's results. Each is read afresh, so it follows one that is still growing."""

    def _reopen(self) -> "Recording":
        raise NotImplementedError

    def _attempt(self) -> "Attempt":
        from runvitals.views.attempt import Attempt

        return Attempt(self._reopen())

    @property
    def summary(self) -> str:
        """The text that `runvitals report` prints."""
        from runvitals.views.runs import attempt_summary

        return attempt_summary(self._attempt())

    @property
    def findings(self) -> "list[Finding]":
        """Problems first. Each has the fields that it has in `report --json`."""
        return self._attempt().report.findings

    @property
    def peak_memory_bytes(self) -> int | None:
        """None if it was not measured."""
        return self._attempt().report.peak_memory_bytes

    def page(self) -> "Page":
        """The full report, with every chart, for a notebook to show. It takes about 5 MB."""
        from runvitals.views.notebook import Page

        return Page(self._attempt())

    def _repr_html_(self) -> str | None:
        from runvitals.views.notebook import overview

        return overview(self._attempt())
