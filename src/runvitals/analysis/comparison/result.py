"""The comparison of two runs, as `compare --json` prints it."""

import msgspec

from runvitals.analysis.comparison.figures import Figures
from runvitals.analysis.comparison.history import RunHistory
from runvitals.analysis.comparison.noise import Change
from runvitals.analysis.comparison.settings import Difference, differences
from runvitals.analysis.comparison.stretches import Side
from runvitals.analysis.findings import Finding
from runvitals.analysis.outcome import Outcome


class ComparedRun(msgspec.Struct, kw_only=True, omit_defaults=True):
    name: str | None = None
    folder: str
    attempt: int | None = None
    run: int | None = None
    start_time: float | None = None
    outcome: Outcome
    step: int | None = None
    own_findings: list[Finding]  # of the kinds that the other run lacks, or has only as a note


class Comparison(msgspec.Struct, kw_only=True, omit_defaults=True):
    format: int
    before: ComparedRun
    after: ComparedRun
    longer: Side | None = None  # the run that did more work
    common_steps: tuple[int, int] | None = None
    changes: list[Change]  # largest first, and then those that the lengths may explain
    other_figures: list[Change]
    differences: list[Difference]


def compare(before: RunHistory, after: RunHistory) -> Comparison:
    figures = Figures(before, after)
    every = figures.changes()
    changes = [each for each in every if each.verdict in ("higher", "lower", "unequal_length")]
    return Comparison(
        format=1,
        before=_compared(before, after),
        after=_compared(after, before),
        longer=figures.longer,
        common_steps=figures.common_steps,
        changes=sorted(changes, key=lambda each: (each.verdict == "unequal_length", -each.size)),
        other_figures=[each for each in every if each not in changes],
        differences=differences(before, after),
    )


def _compared(run: RunHistory, other: RunHistory) -> ComparedRun:
    report = run.report
    known = {(f.kind, each) for f in other.report.findings for each in (f.severity, "note")}
    return ComparedRun(
        name=report.name,
        folder=run.folder,
        attempt=report.attempt,
        run=report.run,
        start_time=report.start_time,
        outcome=report.outcome,
        step=report.step,
        own_findings=[f for f in report.findings if (f.kind, f.severity) not in known],
    )
