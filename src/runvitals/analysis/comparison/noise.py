"""Whether the difference between two figures is more than two runs of one program would show."""

import math
import statistics
from itertools import pairwise
from typing import Literal

import msgspec

Verdict = Literal["higher", "lower", "same", "unclear", "unequal_length", "unknown"]

# Student's t for 95%, from two degrees of freedom. With one, a spread says next to nothing.
_T = (4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26)
_DEVIATION_PER_MEDIAN = 1.48  # of a normal distribution
_MOST_CORRELATION = 0.5  # from so few values, it is known too roughly to trust more
_LEFT_BY_A_SHIFT = 0.1  # the most of the variance that one shift may leave, to count as clean


class Change(msgspec.Struct, kw_only=True, omit_defaults=True):
    figure: str
    phase: str | None = None
    before: float | None = None
    after: float | None = None
    change_ratio: float | None = None  # 0.1 is a tenth more
    noise: float | None = None  # in the figure's unit
    verdict: Verdict
    is_estimate: bool = False

    @property
    def size(self) -> float:
        """The higher figure over the lower, so that halving is as large a change as doubling."""
        if self.before is None or self.after is None or self.before == self.after:
            return 0
        low, high = sorted([self.before, self.after])
        return high / low if low > 0 else math.inf


def judged(
    figure: str,
    before: float | None,
    after: float | None,
    noise: float = 0,
    doubt: float = 0,
    *,
    is_rough: bool = False,
) -> Change:
    """The change, which is real if it exceeds both `noise` and `doubt` together.

    `noise` is what equal runs differ by, and `doubt` is the error in measuring the difference. If
    that `is_rough`, a difference that only `doubt` covers is unclear, rather than none.
    """
    if before is None or after is None:
        return Change(figure=figure, before=before, after=after, verdict="unknown")
    difference = abs(after - before)
    verdict: Verdict = "higher" if after > before else "lower"
    if difference <= noise + doubt:
        verdict = "unclear" if is_rough and difference > noise else "same"
    return Change(
        figure=figure,
        before=round(before, 9),
        after=round(after, 9),
        change_ratio=round(after / before - 1, 6) if before else None,
        noise=round(noise + doubt, 9) if math.isfinite(doubt) else None,
        verdict=verdict,
    )


def margin_of_error(before: list[float], after: list[float]) -> float:
    """The 95% margin of the mean difference between pairs of stretches. Infinite if too few.

    Pairs cancel what both runs do at the same steps, such as a checkpoint. Stretches that resemble
    their neighbours count as fewer. One clean shift, as from half way on, is no noise.
    """
    differences = [b - a for a, b in zip(before, after, strict=True)]
    if (count := len(differences)) < 3:
        return math.inf
    errors = _deviations(differences)
    splits = (
        _deviations(differences[:at]) + _deviations(differences[at:]) for at in range(3, count - 1)
    )
    split = min(splits, key=_squares, default=errors)
    if _squares(split) < _squares(errors) * _LEFT_BY_A_SHIFT:
        errors = split
    squares = _squares(errors)
    lagged = sum(a * b for a, b in pairwise(errors)) / squares if squares else 0
    correlation = min(max(lagged, 0), _MOST_CORRELATION)
    variance = squares / (count - 1) / count * (1 + correlation) / (1 - correlation)
    return _T[min(count - 3, len(_T) - 1)] * math.sqrt(variance)


def _deviations(values: list[float]) -> list[float]:
    mean = statistics.fmean(values)
    return [each - mean for each in values]


def _squares(values: list[float]) -> float:
    return sum(each * each for each in values)


def drift(before: list[float], after: list[float]) -> float:
    """How far two levels may wander apart by chance, as fragmented heaps do.

    Their gap is taken for a random walk. The median keeps a leak or a single jump out of its step.
    """
    moves = [b - a for a, b in pairwise(y - x for x, y in zip(before, after, strict=True))]
    if len(moves) < 3:
        return 0
    usual = statistics.median(moves)
    deviation = _DEVIATION_PER_MEDIAN * statistics.median(abs(each - usual) for each in moves)
    return _T[-1] * deviation * math.sqrt(len(moves))
