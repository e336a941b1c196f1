"""Which of a chart's lines differ from the rest, in their mean or in their highest value."""

from itertools import pairwise
from statistics import median

from runvitals.views.page.panels import Unit
from runvitals.views.page.thinning import Series

_FEWEST = 3  # of two, neither is the odd one
_LEAST_SHARE, _LEAST_SPREADS = 0.1, 6
_NEGLIGIBLE: dict[Unit, float] = {
    "bytes": 16 << 20,
    "bytes/s": 16 << 20,
    "cores": 0.1,
    "ratio": 0.1,
}


def outliers(lines: list[Series], unit: Unit) -> list[Series]:
    """The farthest from the median first."""
    if len(lines) < _FEWEST:
        return []
    scores = dict.fromkeys(lines, 0.0)
    for figures in ([*map(_mean, lines)], [each.highest for each in lines]):
        usual = median(figures)
        spread = median(abs(figure - usual) for figure in figures)
        margin = max(usual * _LEAST_SHARE, spread * _LEAST_SPREADS, _NEGLIGIBLE.get(unit, 1))
        for line, figure in zip(lines, figures, strict=True):
            scores[line] = max(scores[line], abs(figure - usual) / margin)
    return sorted((line for line in lines if scores[line] > 1), key=lambda line: -scores[line])


def _mean(series: Series) -> float:
    """Over time, since a level stretch has only its ends."""
    area = seconds = 0.0
    for (start, first), (end, last) in pairwise(zip(series.t, series.y, strict=True)):
        if first is not None and last is not None:
            area, seconds = area + (first + last) / 2 * (end - start), seconds + end - start
    return area / seconds if seconds else series.highest
