"""The list as text: a line for each run, or for all tasks of an array."""

import os
import textwrap
import time
from collections import Counter

import msgspec
from rich.cells import cell_len, set_cell_size

from runvitals.analysis.outcome import FAILURES
from runvitals.core.text import printable
from runvitals.core.units import counted, duration, size
from runvitals.recording.folders import job_folder
from runvitals.views.alike import highest
from runvitals.views.listing.cache import ListedRun
from runvitals.views.top.lines import encodable, fitted, plain

_HEADINGS = "STARTED", "NAME", "OUTCOME", "TIME", "PEAK", "RUN"
_NAME, _FIGURES, _RUN = 1, (3, 4), 5
_LEAST_NAME, _WIDEST_RUN, _INDENT = 12, 32, "    "  # a wider RUN moves only its own note
_OUTCOMES = {"oom_kill": "OOM kill", "cut_off": "cut off"}


def run_table(runs: list[ListedRun], home: str, screen: os.terminal_size | None) -> list[str]:
    """On a `screen`, it has the newest that fit. `home` is the nearest `.runvitals`."""
    groups = _by_array(runs)
    shown = groups[: screen.lines] if screen else groups
    rows = [([*_HEADINGS], ""), *(_row(group, home) for group in shown)]
    widths = [
        max(map(cell_len, column)) for column in zip(*(cells for cells, _ in rows), strict=True)
    ]
    widths[_RUN] = max(width for cells, _ in rows if (width := cell_len(cells[_RUN])) < _WIDEST_RUN)
    if screen is None:
        return [f"{_aligned(cells, widths)}  {note}".rstrip() for cells, note in rows]
    room = screen.columns - (sum(widths) - widths[_NAME] + 2 * _RUN)
    if room < min(_LEAST_NAME, widths[_NAME]):  # RUN will go on a line below
        room += widths[_RUN] + 2
    widths[_NAME] = min(widths[_NAME], max(_LEAST_NAME, room))
    lines: list[str] = []
    for number, (cells, note) in enumerate(rows):
        more = _on_a_screen(cells, note, widths, screen.columns)
        if number > 1 and len(lines + more) > screen.lines - 3:
            return [*lines, "Pipe this into `less` to see the older runs."]
        lines += more
    return lines


def outcome_word(run: ListedRun) -> str:
    outcome = run.outcome
    if outcome.kind == "failed" and outcome.exit_code:
        return f"exit {outcome.exit_code}"
    if outcome.kind == "signal":
        return outcome.signal_name or "killed"
    return _OUTCOMES.get(outcome.kind, outcome.kind)


def handle(run: ListedRun, home: str) -> str:
    """The shortest word by which `report` finds just this run."""
    parent, name = os.path.split(run.folder)
    is_of_a_job = run.job and run.folder == job_folder(run.job, home)
    word = run.job if is_of_a_job else name if parent == home else run.folder
    return f"{word}:{run.run}" if run.run else f"{word}"


def remarks(run: ListedRun) -> list[str]:
    more = f" (+{len(run.problems) - 1} more)" * (len(run.problems) > 1)
    labels = " ".join(f"{key}={value}" for key, value in run.labels.items())
    attempt = f"attempt {run.attempts}" * bool(run.attempts)
    return [*filter(None, [attempt, labels, *(f"! {each}{more}" for each in run.problems[:1])])]


def _by_array(runs: list[ListedRun]) -> list[list[ListedRun]]:
    groups: dict[object, list[ListedRun]] = {}
    for number, run in enumerate(runs):
        array, _, task = (run.job or "").partition("_")
        parent = os.path.dirname(run.folder)
        is_a_task = task and run.folder == job_folder(f"{run.job}", parent)
        groups.setdefault((parent, array, run.run) if is_a_task else number, []).append(run)
    return list(groups.values())


def _row(group: list[ListedRun], home: str) -> tuple[list[str], str]:
    """An array shows its worst task, with the longest time and the highest peak of any."""
    run, counts = group[0], []
    word = handle(run, home)
    if len(group) > 1:
        run = max(group, key=_severity)
        labels = {k: v for k, v in run.labels.items() if all(r.labels.get(k) == v for r in group)}
        run = msgspec.structs.replace(run, labels=labels, attempts=None)
        word = handle(run, home)
        word = f"{run.job}".partition("_")[0] if word.startswith(f"{run.job}") else word
        outcomes = Counter(map(outcome_word, group)).most_common()
        counts = [f"{counted(len(group), 'task')}: " + ", ".join(f"{n} {w}" for w, n in outcomes)]
    seconds = highest(each.duration_seconds for each in group)
    peak = max(filter(None, (each.peak_memory_bytes for each in group)), default=None)
    started = _when(min(each.start_time for each in group))
    cells = started, run.name, outcome_word(run), duration(seconds), size(peak), word
    return [*map(printable, cells)], printable("  ".join(counts + remarks(run)))


def _severity(run: ListedRun) -> tuple[bool, ...]:
    kind = run.outcome.kind
    return kind in FAILURES, kind == "cut_off", bool(run.problems), kind == "running"


def _when(start_time: float) -> str:
    then = time.localtime(start_time)
    return time.strftime("%b %d %H:%M" if then[0] == time.localtime()[0] else "%Y-%m-%d", then)


def _aligned(cells: list[str], widths: list[int]) -> str:
    """RUN is for pasting, so it is never cut."""
    cells = [_without_middle(c, widths[n]) if n == _NAME else c for n, c in enumerate(cells)]
    widths = [max(width, cell_len(cell)) for cell, width in zip(cells, widths, strict=False)]
    return "  ".join(_cut(cell, widths[n], right=n in _FIGURES) for n, cell in enumerate(cells))


def _without_middle(name: str, width: int) -> str:
    """The names of a sweep mostly differ in how they end."""
    if cell_len(name) <= width:
        return name
    tail = set_cell_size(name[::-1], width // 2).rstrip()[::-1]
    return f"{set_cell_size(name, width - width // 2 - 1).rstrip()}…{tail}"


def _on_a_screen(cells: list[str], note: str, widths: list[int], columns: int) -> list[str]:
    """What does not fit goes on a line below."""
    first, below = _aligned(cells, widths).rstrip(), []
    if cell_len(first) > columns:
        first = _cut(_aligned(cells[:_RUN], widths), columns).rstrip()
        below = [_INDENT + cells[_RUN]] * (cells != [*_HEADINGS])
    if not below and cell_len(whole := f"{_aligned(cells, widths)}  {note}".rstrip()) <= columns:
        return [whole]
    wrapped = textwrap.wrap(note, max(10, columns - len(_INDENT)), max_lines=2, placeholder=" ...")
    return [first, *below, *(_cut(_INDENT + each, columns).rstrip() for each in wrapped)]


def _cut(text: str, width: int, *, right: bool = False) -> str:
    return plain(encodable(fitted(text, width, right=right)))
