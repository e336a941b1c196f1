"""The comparison of two runs in words, for the terminal and the page."""

import re
from collections.abc import Iterator

from runvitals.analysis.comparison import wording
from runvitals.analysis.comparison.figures import IN_COMMON
from runvitals.analysis.comparison.history import RunHistory
from runvitals.analysis.comparison.noise import Change
from runvitals.analysis.comparison.result import Comparison
from runvitals.analysis.comparison.settings import Difference
from runvitals.analysis.wording import capitalised, clipped
from runvitals.core.text import first_lines
from runvitals.core.units import counted, percent
from runvitals.views.layout import labelled, paragraphs, wrap
from runvitals.views.summary import headline, record_lines
from runvitals.views.summary_tables import TextTable

_CHANGES_SHOWN, _LINES_SHOWN, _CHARACTERS = 12, 12, 120
_NOTABLE_WAIT, _NOTABLE_SIZE = 0.05, 1.2
_GROUPS = {"unequal_length": "Unequal", "unclear": "Unclear", "unknown": "Unknown"}


def comparison_summary(comparison: Comparison, before: RunHistory, after: RunHistory) -> str:
    table = change_table(comparison, _CHANGES_SHOWN).aligned()
    rest = sections(comparison, before, after)
    blocks = [
        [verdict(comparison)],
        labelled({"Before": run_lines(before), "After": run_lines(after)}),
        labelled({"Changed": table}),
        labelled({k: [x for each in lines for x in wrap(each, "  ")] for k, lines in rest.items()}),
    ]
    return paragraphs(blocks)


def verdict(comparison: Comparison) -> str:
    """The largest change, unless a run did not finish."""
    states = {"running": "is still running", "cut_off": "is cut off", "ended": "has no known end"}
    unfinished = [
        f"the run {side} {states.get(run.outcome.kind, 'failed')}"
        for side, run in [("before", comparison.before), ("after", comparison.after)]
        if run.outcome.kind != "ok"
    ]
    if unfinished:
        return capitalised(", and ".join(unfinished))
    if changes := _shown(comparison, "higher", "lower"):
        change = next((each for each in changes if each.phase is None), changes[0])
        more = f", and {counted(len(changes) - 1, 'other figure')} changed" * (len(changes) > 1)
        way = "rose" if change.verdict == "higher" else "fell"
        amount = f" by {wording.relative(change)[1:]}" if change.before else ""
        return capitalised(f"{wording.label(change)} {way}{amount}{more}")
    if any(each.severity == "problem" for each in comparison.after.own_findings):
        return "A new problem was found, and no figure changed beyond noise"
    if _shown(comparison, "unclear"):
        return "No clear change: the runs are too short or too uneven to tell"
    if comparison.longer:
        return f"The run {comparison.longer} did more work, and no other change is beyond noise"
    has_memory = any(each.figure == "peak_memory_bytes" for each in _shown(comparison, "same"))
    is_whole = has_memory and not _shown(comparison, "unknown")
    return "No change beyond noise" + ", as far as the runs can be compared" * (not is_whole)


def run_lines(run: RunHistory) -> list[str]:
    return [headline(run.report), "; ".join(record_lines(run.report, run.folder))]


def change_table(comparison: Comparison, at_most: int) -> TextTable:
    changes = _shown(comparison, "higher", "lower")
    rows = [
        [
            wording.label(each),
            *(wording.amount(each, value) for value in (each.before, each.after)),
            wording.relative(each),
            wording.noise(each),
        ]
        for each in changes[:at_most]
    ]
    return TextTable(["", "before", "after", "change", "noise"], rows, 1, len(changes) - len(rows))


def sections(comparison: Comparison, before: RunHistory, after: RunHistory) -> dict[str, list[str]]:
    """All but the changes, by heading."""
    findings = [
        f"{state} {each.severity}: {each.title(has_nodes=len(run.report.nodes) > 1)} [{each.kind}]"
        for state, run, own in [
            ("new", after, comparison.after),
            ("gone", before, comparison.before),
        ]
        for each in own.own_findings
    ]
    same = [each for each in _shown(comparison, "same") if each.phase is None]
    found = {
        "Findings": findings,
        "Setup": list(map(_difference, comparison.differences)),
        "In noise": list(map(_figure, same)),
        **{title: list(map(_figure, _shown(comparison, kind))) for kind, title in _GROUPS.items()},
        "Note": list(_notes(comparison, before, after)),
    }
    return {title: first_lines(lines, _LINES_SHOWN) for title, lines in found.items() if lines}


def _shown(comparison: Comparison, *verdicts: str) -> list[Change]:
    """The figures with these verdicts, less those that only repeat another."""
    every = comparison.changes + comparison.other_figures
    known = {(each.figure, each.phase): each for each in every}

    def repeats(change: Change) -> bool:
        if change.figure == "phase_peak_memory_bytes":
            peak = known.get(("peak_memory_bytes", None))
            figures = change.before, change.after
            is_the_peak = peak is not None and (peak.before, peak.after) == figures
            return is_the_peak or change.verdict not in ("higher", "lower")
        names = (
            change.figure.replace("unreclaimable", "memory"),
            change.figure.removeprefix(IN_COMMON),
        )
        wholes = (known.get((name, change.phase)) for name in names if name != change.figure)
        return any(whole and whole.verdict == change.verdict for whole in wholes)

    return [each for each in every if each.verdict in verdicts and not repeats(each)]


def _figure(change: Change) -> str:
    is_tiny = (change.noise or 0) > max(change.before or 0, change.after or 0)
    facts = [] if is_tiny and change.verdict == "same" else [wording.relative(change)]
    if change.verdict in ("same", "unclear") and (change.noise or change.verdict == "unclear"):
        facts.append("noise " * (change.noise is not None) + wording.noise(change))
    elif change.verdict == "same" and change.size > _NOTABLE_SIZE:
        facts = ["too small to tell apart"]  # the change is below the least noise assumed
    remark = ", ".join(filter(None, facts))
    return f"{wording.label(change)}: {wording.both(change)}" + f" ({remark})" * bool(remark)


def _difference(difference: Difference) -> str:
    def shown(text: str | None) -> str:
        if not text:
            return "unknown" if text is None else "none"
        return _short_commit(text) if difference.what == "commit" else clipped(text, _CHARACTERS)

    return f"{difference.what}: {shown(difference.before)} -> {shown(difference.after)}"


def _short_commit(commit: str) -> str:
    return re.sub(r"^([0-9a-f]{12})[0-9a-f]+", r"\1", commit)


def _notes(comparison: Comparison, before: RunHistory, after: RunHistory) -> Iterator[str]:
    runs, common = {"before": before, "after": after}, comparison.common_steps
    if comparison.longer:
        yield f"The run {comparison.longer} did more work, which may explain its totals and peaks."
    if common and comparison.longer:
        yield f"Rates are of the steps in common, {common[0]} to {common[1]}."
    elif not common and all(len(run.steps.x) > 1 for run in runs.values()):
        yield "The runs have no steps in common, so the rates of each are of its own steps."
    elif not comparison.longer and not (before.steps.x and after.steps.x):
        yield (
            "Without steps in both runs, their work is taken to be the same, and the noise in "
            "their times is only a guess. `runvitals.mark(step=...)` marks steps."
        )
    if before.steps_start_again or after.steps_start_again:
        yield "The steps start again during a run, so their count is an estimate."
    crowded = {side: run for side, run in runs.items() if run.lost_share > _NOTABLE_WAIT}
    if shares := [f"{percent(run.lost_share)} of the run {side}" for side, run in crowded.items()]:
        yield f"Other programs held the cores for {' and '.join(shares)}, which counts as noise."
    for side, run in runs.items():
        if missed := run.report.unmeasured:
            yield f"Work of the run {side} was not measured: {missed.reason}."
