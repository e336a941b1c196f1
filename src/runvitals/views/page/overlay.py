"""The page of a comparison, whose charts lay two runs over each other."""

from collections.abc import Callable
from itertools import pairwise

from runvitals.analysis.comparison import history
from runvitals.analysis.comparison.history import RunHistory
from runvitals.analysis.comparison.result import Comparison
from runvitals.views import comparison as words
from runvitals.views.page.marks import Json
from runvitals.views.page.render import render

_CHANGES_SHOWN = 100

_Points = list[tuple[float, float | None]]
# Gives a figure of a run from a start time, an end time, and the number of steps between them.
_Read = Callable[[RunHistory, float, float, float], float | None]


def _highest(name: str) -> _Read:
    def read(run: RunHistory, start: float, end: float, _: float) -> float | None:
        return run.level(name, start + min(run.interval_seconds, end - start) / 2, end)

    return read


_CHARTS: list[tuple[str, str, _Read]] = [
    ("Memory", "bytes", _highest(history.MEMORY)),
    (
        "Time per step",
        "seconds",
        lambda _, start, end, steps: (end - start) / steps if steps else None,
    ),
    ("CPU", "cores", lambda run, start, end, _: run.cores(start, end)),
    ("GPU memory", "bytes", _highest(history.JOB_GPU_MEMORY)),
    ("GPU memory in tensors", "bytes", _highest(history.ACTIVE)),
    ("GPU memory of all processes", "bytes", _highest(history.ALL_GPU_MEMORY)),
    ("GPU utilisation", "ratio", lambda run, start, end, _: run.utilisation(start, end)),
]


def render_overlay(comparison: Comparison, before: RunHistory, after: RunHistory) -> str:
    runs = {"before": before, "after": after}
    is_by_step = all(len(run.steps.x) > 1 for run in runs.values())
    # Where one run resumes the other, their own numbers would put them side by side.
    are_apart = is_by_step and (
        max(run.steps.x[0] for run in runs.values())
        >= min(run.steps.x[-1] for run in runs.values())
    )
    return render(
        "overlay.html",
        _charts(runs, is_by_step, are_apart),
        headline=words.verdict(comparison),
        runs={side: words.run_lines(run) for side, run in runs.items()},
        changes=words.change_table(comparison, _CHANGES_SHOWN),
        sections=words.sections(comparison, before, after),
        is_by_step=is_by_step,
        are_apart=are_apart,
        uncharted=[],
        is_a_client=False,
        why_no_chart="Neither run has two samples of its job, so there is nothing to chart.",
    )


def _charts(runs: dict[str, RunHistory], is_by_step: bool, are_apart: bool) -> Json:
    """In the form of `charts.build_charts`. By step, its times are steps since `first_step`."""
    first = min(run.steps.x[0] for run in runs.values()) if is_by_step and not are_apart else 0
    series: list[Json] = []
    charts, ends = [], [0.0]
    for title, unit, read in _CHARTS:
        curves = []
        for colour, (side, run) in enumerate(runs.items()):
            points = _points(run, read, unit, is_by_step)
            if any(y is not None for _, y in points):
                curves.append(
                    {"label": side, "style": "line", "colour": colour, "series": len(series)}
                )
                zero = run.steps.x[0] if are_apart else first
                series.append({"t": [x - zero for x, _ in points], "y": [y for _, y in points]})
                if title == "Memory" and (estimates := _estimates(run, points, is_by_step)):
                    series[-1]["estimates"] = estimates
                ends.append(points[-1][0] - zero)
        if curves:
            charts.append(
                {"title": title, "note": "", "unit": unit, "curves": curves, "findings": []}
            )
    if max((len(each["t"]) for each in series), default=0) < 2:
        return {}
    view = {"node": None, "charts": charts, "phases": [], "deaths": []}
    axis = {"seconds": max(ends), "first_step": first if is_by_step else None, "start_time": None}
    return axis | {"findings": [], "series": series, "views": [view]}


def _points(run: RunHistory, read: _Read, unit: str, is_by_step: bool) -> _Points:
    return _by_step(run, read, unit) if is_by_step else _by_time(run, read)


def _estimates(run: RunHistory, memory: _Points, is_by_step: bool) -> list[int]:
    """The indexes of the points whose value is an estimate."""
    measured = _points(run, _highest(history.MEASURED), "bytes", is_by_step)
    return [index for index, point in enumerate(memory) if point != measured[index]]


def _by_step(run: RunHistory, read: _Read, unit: str) -> _Points:
    steps, times = run.steps.x, [*run.steps.y]
    start = read(run, times[0], times[1], steps[1] - steps[0])
    if unit == "bytes":  # a peak may come before the first step or after the last
        start, times[-1] = read(run, -run.interval_seconds, times[0], 0), run.seconds
    marks = pairwise(zip(steps, times, strict=True))
    return [(steps[0], start), *((b, read(run, t0, t1, b - a)) for (a, t0), (b, t1) in marks)]


def _by_time(run: RunHistory, read: _Read) -> _Points:
    return [(end, read(run, start, end, 0)) for start, end in pairwise([0, *run.sample_times()])]
