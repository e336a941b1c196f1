"""Rules, bars, charts and figures, of the sizes that they are given."""

from runvitals.core.units import UNKNOWN, duration, percent
from runvitals.views.top.lines import Line, line, width_of

_LEVELS = " ▁▂▃▄▅▆▇█"


def rule(title: str, about: str, width: int) -> Line:
    start = line(("─ ", "dim"), (title, "bold cyan"), " ", (f"{about} " * bool(about), "dim"))
    return line(start, ("─" * (width - width_of(start)), "dim"))


def percent_or_unknown(ratio: float | None) -> str:
    return UNKNOWN if ratio is None else percent(ratio)


def rough_duration(seconds: float | None) -> str:
    """Only its largest unit."""
    return " ".join(duration(seconds).split()[:2])


def bar(ratio: float | None, width: int, style: str = "", own: float | None = None) -> Line:
    """`own` is the part of `ratio` that is the job's. Unknown is not drawn as empty."""
    if ratio is None:
        return line(("?".center(width), "dim"))
    filled = _cells(ratio, width)
    solid = filled if own is None else min(filled, _cells(own, width))
    marks = "■" * solid + "□" * (filled - solid)
    colour = "red" if ratio >= 0.9 else "yellow" if ratio >= 0.75 else "green"
    return line((marks, style or colour), ("·" * (width - filled), "dim"))


def chart(values: list[float | None], top: float, style: str, height: int = 1) -> list[Line]:
    """Zero has the lowest mark, so only a gap is blank."""
    most = 8 * height - (height == 1)  # so that sparklines on adjacent lines do not touch
    eighths = [0 if each is None else max(1, _cells(each / (top or 1), most)) for each in values]
    rows = []
    for row in reversed(range(height)):
        marks = " " * 8 * row + _LEVELS + "█" * 8 * height
        rows.append([("".join([marks[each] for each in eighths]), style)])
    return rows


def _cells(ratio: float, width: int) -> int:
    return min(width, max(0, int(ratio * width + 0.5)))
