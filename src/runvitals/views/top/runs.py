"""The table of live runs."""

from collections.abc import Sequence

from runvitals.analysis.outcome import FAILURES
from runvitals.core.units import UNKNOWN, duration, size
from runvitals.views.listing.table import outcome_word, remarks
from runvitals.views.top.controls import Controls
from runvitals.views.top.lines import Line, Piece, line, rule, under_cursor, width_of
from runvitals.views.top.model import RunRow
from runvitals.views.top.table import Column, side_by_side

_LONGEST_NAME = 32


def run_lines(
    controls: Controls, runs: Sequence[RunRow], width: int, height: int, is_printed: bool
) -> list[Line]:
    controls.active = viewport = controls.runs
    viewport.columns = columns = _columns(runs, width)
    rows, extent = viewport.rows_in_view(list(runs), height - 2, has_a_cursor=True)
    lines = [side_by_side(columns, [column.cell(row) for column in columns]) for row in rows]
    if not is_printed:
        at = viewport.position - viewport.first
        lines[at] = under_cursor(lines[at], width)
        controls.chosen_run = rows[at].run
    return [rule("Runs", extent, width), viewport.headings(), *lines]


def _columns(runs: Sequence[RunRow], width: int) -> list[Column[RunRow]]:
    names = max(5, min(_LONGEST_NAME, width // 4, max(width_of(line(r.run.name)) for r in runs)))
    return [
        Column("NAME", names, lambda r: r.run.name, lambda r: r.run.name, "N", is_text=True),
        Column("STATUS", 8, _status, lambda r: outcome_word(r.run), is_text=True),
        Column("TIME", 11, lambda r: duration(r.run.duration_seconds), _seconds),
        Column("STEP", 7, lambda r: UNKNOWN if r.run.step is None else str(r.run.step)),
        Column("PEAK", 8, lambda r: size(r.run.peak_memory_bytes), _peak, "M"),
        Column("RUN", 0, lambda r: "  ".join([r.handle, *remarks(r.run)[::-1]]), is_text=True),
    ]


def _status(row: RunRow) -> Piece:
    kind, has_problem = row.run.outcome.kind, bool(row.run.problems)
    style = "red" if kind in FAILURES or has_problem else "green" * (kind == "running")
    return outcome_word(row.run) + "!" * (has_problem and kind == "running"), style


def _seconds(row: RunRow) -> float | None:
    return row.run.duration_seconds


def _peak(row: RunRow) -> float | None:
    return row.run.peak_memory_bytes
