"""The table of a cluster's nodes, or of a recording's streams."""

from collections.abc import Callable

from runvitals.cluster.state import free_gpu_memory, has_failed_driver
from runvitals.core.units import UNKNOWN, size
from runvitals.views.cluster import STATUS_STYLES, memory_source
from runvitals.views.top.charts import sparkline
from runvitals.views.top.drawing import bar, percent_or_unknown, rough_duration
from runvitals.views.top.gauges import forecast
from runvitals.views.top.lines import Line, Piece, faded, line
from runvitals.views.top.model import NodeView, share_of
from runvitals.views.top.table import Column, cells

_Cell = Callable[[NodeView], Piece]

_STYLES = STATUS_STYLES | {"running": "green", "ended": "", "cut off": "yellow"}
_WIDE, _LONGEST_NAME, _LEAST_REMARK = 120, 32, 10
_REMARK = Column[NodeView]("", 0, lambda n: forecast(n) or (n.remark, "dim"), is_text=True)
_AGE = Column[NodeView]("AGE", 6, lambda n: rough_duration(n.age_seconds), lambda n: n.age_seconds)
_NOTHING = Column[NodeView]("", 0, lambda _: "")


def status(node: NodeView) -> Piece:
    return node.status, _STYLES.get(node.status, "red")


def node_columns(nodes: list[NodeView], width: int) -> list[Column[NodeView]]:
    is_wide, has_a_job = width >= _WIDE, any(node.has_a_job for node in nodes)
    marks = 16 if is_wide else 8

    def memory(node: NodeView) -> Piece:
        return line(bar(node.memory_ratio, marks), percent_or_unknown(node.memory_ratio).rjust(5))

    def left(node: NodeView) -> Piece:
        return line([("▼", style) for _, style in forecast(node)], size(node.free_bytes))

    status_width = max([7, *(len(node.status) for node in nodes)])
    columns: list[Column[NodeView]] = [
        Column("STATUS", status_width, status, lambda n: n.status, is_text=True),
        Column("MEMORY", marks + 5, _faded_if_old(memory), lambda n: n.memory_ratio, "M"),
        Column("LEFT", 9, _faded_if_old(left), lambda n: n.free_bytes),
    ]
    if has_a_job:
        columns.append(Column("JOB", 8, _faded_if_old(lambda n: size(_held(n))), _held))
    if is_wide:
        history = _faded_if_old(lambda n: sparkline(n, "memory", marks))
        columns.append(Column("HISTORY", marks, history))
    has_devices = any(node.snapshot and _devices(node) != "none" for node in nodes)
    if is_wide or not has_devices:
        cpu = _faded_if_old(lambda n: percent_or_unknown(share_of(*n.cores)))
        columns.append(Column("CPU", 4, cpu, lambda n: share_of(*n.cores), "P"))
    if has_devices:
        columns.append(Column("GPUS: FREE", 12, _faded_if_old(_devices), _free_on_gpus, "G"))
    if not has_a_job:
        sources = max([7, *(min(10, len(_source(node))) for node in nodes)])
        columns.append(Column("SOURCE", sources, _faded_if_old(_source), _source, is_text=True))
    columns.append(_AGE)

    room = width - sum(column.width + 1 for column in columns) - 1
    names = max(5, min(room, _LONGEST_NAME, max((len(n.name) for n in nodes), default=0)))
    columns.insert(0, Column("NODE", names, _name(names), lambda n: n.name, "N", is_text=True))
    return [*columns, _REMARK if room - names >= _LEAST_REMARK else _NOTHING]


def node_line(columns: list[Column[NodeView]], node: NodeView, width: int) -> Line:
    """Where there are no figures, the reason takes their room."""
    is_bare = node.snapshot is None and width < _WIDE
    return cells([*columns[:2], _REMARK] if is_bare else columns, node, width)


def _name(width: int) -> _Cell:
    """A long name loses its middle, because names mostly differ in how they end."""
    head, tail = width - width * 2 // 3 - 1, width * 2 // 3
    return lambda n: n.name if len(n.name) <= width else f"{n.name[:head]}…{n.name[-tail:]}"


def _faded_if_old(cell: _Cell) -> _Cell:
    return lambda node: cell(node) if node.is_current else faded(line(cell(node)))


def _held(node: NodeView) -> float | None:
    return node.metrics.get("job.memory.used_bytes")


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
