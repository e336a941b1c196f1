"""Which parts of two runs can be compared with each other."""

from itertools import pairwise
from typing import Literal, NamedTuple

from runvitals.analysis.comparison.history import RunHistory

Side = Literal["before", "after"]

_MOST_STRETCHES = 10  # few, so that each is long beside the time for which noise is correlated
_MISCOUNT = 0.1  # of steps that start again in each epoch


class Stretch(NamedTuple):
    start: float
    end: float
    steps: float = 0

    @property
    def seconds(self) -> float:
        return self.end - self.start


def joined(stretches: list[Stretch]) -> Stretch:
    return Stretch(stretches[0].start, stretches[-1].end, sum(each.steps for each in stretches))


def longer_run(before: RunHistory, after: RunHistory) -> Side | None:
    """The run that did more work. Without steps, runs that both finished count as equal."""
    runs = before, after
    if before.steps.x and after.steps.x:
        firsts, lasts = ([run.steps.x[index] for run in runs] for index in (0, -1))
        # Only the latest step before each sample is recorded, so the first is known roughly.
        gap = max((b - a for run in runs for a, b in pairwise(run.steps.x)), default=0)
        if abs(firsts[0] - firsts[1]) > 2 * gap and gap:
            lasts = [last - first for first, last in zip(firsts, lasts, strict=True)]
        is_miscounted = before.steps_start_again or after.steps_start_again
        if abs(lasts[0] - lasts[1]) > max(lasts) * _MISCOUNT * is_miscounted:
            return "before" if lasts[0] > lasts[1] else "after"
    reached = [(run.report.outcome.kind == "ok", run.seconds) for run in runs]
    if reached[0] == reached[1] or (reached[0][0] and reached[1][0]):
        return None
    return "before" if reached[0] > reached[1] else "after"


def common_steps(before: RunHistory, after: RunHistory) -> tuple[int, int] | None:
    if not (before.steps.x and after.steps.x):
        return None
    first = max(before.steps.x[0], after.steps.x[0])
    last = min(before.steps.x[-1], after.steps.x[-1])
    return (int(first), int(last)) if first < last else None


def by_step(before: RunHistory, after: RunHistory) -> list[list[Stretch]]:
    """For each run, equally many stretches of the steps in common, or else of its own steps."""
    runs = before, after
    if min(len(run.steps.x) for run in runs) < 2:
        return []
    ranges = [common_steps(*runs) or (run.steps.x[0], run.steps.x[-1]) for run in runs]
    marks = min(
        sum(a <= x <= b for x in run.steps.x) for run, (a, b) in zip(runs, ranges, strict=True)
    )
    return [
        [
            Stretch(run.steps.at(a), run.steps.at(b), b - a)
            for a, b in _divided(low, high, marks - 1)
        ]
        for run, (low, high) in zip(runs, ranges, strict=True)
    ]


def by_time(before: RunHistory, after: RunHistory) -> list[list[Stretch]]:
    """For each run, equally many stretches of its whole time."""
    samples = min(int(run.seconds / run.interval_seconds) for run in (before, after))
    return [[Stretch(*x) for x in _divided(0, run.seconds, samples)] for run in (before, after)]


def _divided(start: float, end: float, at_most: int) -> list[tuple[float, float]]:
    count = max(1, min(at_most, _MOST_STRETCHES))
    return list(pairwise(start + (end - start) * index / count for index in range(count + 1)))
