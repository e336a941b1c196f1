"""The table of a cluster's nodes, or of a recording's streams."""

from collections.abc import Callable

from runvitals.cluster.state import free_gpu_memory, has_failed_driver
from runvitals.core.units import UNKNOWN, percent, size
from runvitals.views.cluster import STATUS_STYLES, memory_source
from runvitals.views.top.charts import bar, sparkline
from runvitals.views.top.controls import Controls
from runvitals.views.top.gauges import forecast, rough_duration
from runvitals.views.top.lines import (
    Line,
    Piece,
    faded,
    line,
    listed,
    rule,
    under_cursor,
)
from runvitals.views.top.model import NodeView
from runvitals.views.top.table import Column, side_by_side

_STYLES = STATUS_STYLES | {"running": "green", "ended": "", "cut off": "yellow"}
_WIDE, _LONGEST_NAME, _LEAST_REMARK = 120, 32, 10
_REMARK = Column[NodeView]("", 0, lambda n: forecast(n) or (n.remark, "dim"), is_text=True)
_AGE = Column[NodeView]("AGE", 6, lambda n: rough_duration(n.age_seconds), lambda n: n.age_seconds)
_NOTHING = Column[NodeView]("", 0, lambda _: "")


def status(node: NodeView) -> Piece:
    return node.status, _STYLES.get(node.status, "red")


def node_table(
    controls: Controls, nodes: list[NodeView], width: int, height: int, is_printed: bool
) -> list[Line]:
    controls.active = viewport = controls.nodes
    viewport.columns = _columns(nodes, width)
    rows, extent = viewport.rows_in_view(nodes, height - 3, has_a_cursor=True)
    machines = {node.snapshot.node if node.snapshot else node.key for node in nodes}
    title = rule("Ranks" if len(machines) < len(nodes) else "Nodes", extent, width)
    lines = [_row(viewport.columns, row, width) for row in rows]
    if is_printed or not rows:
        remarked = [row for row in rows if row.remark and not row.is_current]
    else:
        at = viewport.position - viewport.first
        lines[at] = under_cursor(lines[at], width)
        controls.chosen, remarked = rows[at].key, [rows[at]]
    return [title, viewport.headings(), *lines, *map(_remark, remarked)]


def _remark(node: NodeView) -> Line:
    facts = listed([forecast(node), node.remark])
    return line((f"{node.name}: ", "bold"), facts) if facts else line()


def _columns(nodes: list[NodeView], width: int) -> list[Column[NodeView]]:
    is_wide, has_a_job = width >= _WIDE, any(node.has_a_job for node in nodes)
    marks = 16 if is_wide else 8
    taken, free, held, busy = map(_figure, ["memory ratio", "room", "job", "cpu ratio"])

    def memory(node: NodeView) -> Piece:
        return line(bar(taken(node), marks), percent(taken(node)).rjust(5))

    def left(node: NodeView) -> Piece:
        return line([("▼", style) for _, style in forecast(node)], size(free(node)))

    status_width = max([7, *(len(node.status) for node in nodes)])
    columns: list[Column[NodeView]] = [
        Column("STATUS", status_width, status, lambda n: n.status, is_text=True),
        Column("MEMORY", marks + 5, memory, taken, "M"),
        Column("LEFT", 9, left, free),
    ]
    if has_a_job:
        columns.append(Column("JOB", 8, lambda n: size(held(n)), held))
    if is_wide:
        columns.append(Column("HISTORY", marks, lambda n: sparkline(n, "memory", marks)))
    has_devices = any(node.snapshot and _devices(node) != "none" for node in nodes)
    if is_wide or not has_devices:
        columns.append(Column("CPU", 4, lambda n: percent(busy(n)), busy, "P"))
    if has_devices:
        columns.append(Column("GPUS: FREE", 12, _devices, _free_on_gpus, "G"))
    if not has_a_job:
        sources = max([7, *(min(10, len(_source(node))) for node in nodes)])
        columns.append(Column("SOURCE", sources, _source, _source, is_text=True))
    columns.append(_AGE)

    room = width - sum(column.width + 1 for column in columns) - 1
    names = max(5, min(room, _LONGEST_NAME, max((len(n.name) for n in nodes), default=0)))
    columns.insert(0, Column("NODE", names, _name(names), lambda n: n.name, "N", is_text=True))
    return [*columns, _REMARK if room - names >= _LEAST_REMARK else _NOTHING]


def _row(columns: list[Column[NodeView]], node: NodeView, width: int) -> Line:
    if node.snapshot is None and width < _WIDE:  # the reason takes the room of the figures
        columns = [*columns[:2], _REMARK]
    cells = [column.cell(node) for column in columns]
    if not node.is_current:  # the figures lie between the status and the age
        cells[2:-2] = map(faded, cells[2:-2])
    return side_by_side(columns, cells)


def _figure(name: str) -> Callable[[NodeView], float | None]:
    return lambda node: node.figures.get(name)


def _name(width: int) -> Callable[[NodeView], str]:
    """A long name loses its middle, because names mostly differ in how they end."""
    head, tail = width - width * 2 // 3 - 1, width * 2 // 3
    return lambda n: n.name if len(n.name) <= width else f"{n.name[:head]}…{n.name[-tail:]}"


def _free_on_gpus(node: NodeView) -> float | None:
    """Unknown if that of any device is."""
    free = free_gpu_memory(node.snapshot) if node.snapshot else []
    return sum(filter(None, free)) if free and None not in free else None


def _devices(node: NodeView) -> str:
    if (snapshot := node.snapshot) is None or has_failed_driver(snapshot):
        return UNKNOWN
    free = size(_free_on_gpus(node)) if free_gpu_memory(snapshot) else "unified"
    return f"{len(snapshot.devices)}: {free}" if snapshot.devices else "none"


def _source(node: NodeView) -> str:
    return memory_source(node.snapshot)
