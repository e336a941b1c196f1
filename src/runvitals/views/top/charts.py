"""Bars, and a node's recent history as charts and sparklines."""

from runvitals.core.units import duration, size
from runvitals.views.top.lines import Line, fitted, line, rule
from runvitals.views.top.model import NodeView

_LEVELS = " ▁▂▃▄▅▆▇█"
_MOST_STRETCH = 3


def bar(ratio: float | None, width: int, style: str = "", own: float | None = None) -> Line:
    """`own` is the part of `ratio` that is the job's. Unknown is not drawn as empty."""
    if ratio is None:
        return line(("?".center(width), "dim"))
    filled = _cells(ratio, width)
    solid = filled if own is None else min(filled, _cells(own, width))
    marks = "■" * solid + "□" * (filled - solid)
    colour = "red" if ratio >= 0.9 else "yellow" if ratio >= 0.75 else "green"
    return line((marks, style or colour), ("·" * (width - filled), "dim"))


def charts(node: NodeView, width: int, height: int) -> list[Line]:
    """Memory and CPU side by side, with a rule on top."""
    title, wide = "Job memory" if node.has_a_job else "Used memory", width * 3 // 5
    memory = _with_axis(node, title, "memory", wide - 1, height)
    cpu = _with_axis(node, "CPU", "cpu", width - wide, height)
    return [line(left, " ", right) for left, right in zip(memory, cpu, strict=True)]


def sparkline(node: NodeView, name: str, width: int) -> Line:
    return _plot(node, name, width, 1)[0][0]


def _with_axis(node: NodeView, title: str, name: str, width: int, height: int) -> list[Line]:
    axis_width = 10 if name == "memory" else 6
    steps = max(1, width - axis_width)
    # A short history is drawn wider, so that it fills more of the chart.
    stretch = min(_MOST_STRETCH, max(1, steps // node.history.span_in_steps()))
    rows, top = _plot(node, name, steps, height - 1, stretch)
    about = f"last {duration(steps // stretch * node.history.step_seconds)}"
    about += ", up to the limit" * (name == "memory" and top == node.figures.get("limit"))
    highest = size(top) if name == "memory" else f"{top:.3g}"
    axis = [f"{highest} ┤", *["│"] * (height - 3), "0 ┤"]
    lines = [line((t.rjust(axis_width), "dim"), row) for t, row in zip(axis, rows, strict=True)]
    return [fitted(rule(title, about, width), width), *lines]


def _plot(
    node: NodeView, name: str, width: int, height: int, stretch: int = 1
) -> tuple[list[Line], float]:
    """A chart's rows, and the value at its top."""
    values = [each for each in node.history.series(name, width) for _ in range(stretch)][-width:]
    highest = max(filter(None, values), default=0)
    limits = (figures.get("limit") for _, figures in reversed(node.history.points))
    top, style = {
        "memory": (next(filter(None, limits), None), "magenta"),
        "cpu": (node.figures.get("cores"), "cyan"),
        "shm": (node.figures.get("shm size"), "blue"),
    }.get(name, (1.0, "green"))
    # Scaled to a limit that is far off, a job's growth would not show.
    if not top or (name == "memory" and node.has_a_job and highest < top / 3):
        top = highest * 1.25
    most = 8 * height - (height == 1)  # so that sparklines on adjacent lines do not touch
    # Zero has the lowest mark, so only a gap is blank.
    eighths = [0 if each is None else max(1, _cells(each / (top or 1), most)) for each in values]
    scales = (" " * 8 * row + _LEVELS + "█" * 8 * height for row in reversed(range(height)))
    return [[("".join([marks[each] for each in eighths]), style)] for marks in scales], top


def _cells(ratio: float, width: int) -> int:
    return min(width, max(0, int(ratio * width + 0.5)))
