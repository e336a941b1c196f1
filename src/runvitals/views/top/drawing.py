"""Rules, bars and charts."""

from runvitals.views.top.lines import Line, line, width_of

Values = list[float | None]

_LEVELS = " ▁▂▃▄▅▆▇█"


def rule(title: str, about: str, width: int) -> Line:
    start = line(("─ ", "dim"), (title, "bold cyan"), " ", (f"{about} " * bool(about), "dim"))
    return line(start, ("─" * (width - width_of(start)), "dim"))


def colour(ratio: float) -> str:
    return "red" if ratio >= 0.9 else "yellow" if ratio >= 0.75 else "green"


def bar(ratio: float | None, width: int, style: str = "", own: float | None = None) -> Line:
    """`own` is the part of `ratio` that is the job's. Unknown is not drawn as empty."""
    if ratio is None:
        return line(("?".center(width), "dim"))
    filled = _cells(ratio, width)
    solid = filled if own is None else min(filled, _cells(own, width))
    marks = "■" * solid + "□" * (filled - solid)
    return line((marks, style or colour(ratio)), ("·" * (width - filled), "dim"))


def chart(values: Values, top: float, style: str, height: int = 1) -> list[Line]:
    """Zero has the lowest mark, so only a gap is blank."""
    most = 8 * height - (height == 1)  # so that those on neighbouring lines do not merge
    eighths = [0 if each is None else max(1, _cells(each / (top or 1), most)) for each in values]
    rows = []
    for row in reversed(range(height)):
        marks = " " * 8 * row + _LEVELS + "█" * 8 * height
        rows.append([("".join([marks[each] for each in eighths]), style)])
    return rows


def _cells(ratio: float, width: int) -> int:
    return min(width, max(0, int(ratio * width + 0.5)))
