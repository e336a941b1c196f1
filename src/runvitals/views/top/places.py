"""The table of a cluster's nodes, or of a recording's streams."""

from collections.abc import Callable

from runvitals.cluster.state import free_memory, has_failed_driver
from runvitals.core.snapshot import Snapshot
from runvitals.core.units import UNKNOWN, duration, percent, size
from runvitals.views.cluster import STATUS_STYLES
from runvitals.views.top.drawing import bar
from runvitals.views.top.gauges import forecast, share_of, sparkline
from runvitals.views.top.lines import Line, Piece, faded, line
from runvitals.views.top.scene import NodeView
from runvitals.views.top.table import Column, cells
from runvitals.views.top.trail import cpu_use, memory_limit, memory_taken

_STYLES = STATUS_STYLES | {"running": "green", "ended": "", "cut off": "yellow"}
_WIDE, _LONGEST_NAME, _LEAST_REMARK = 120, 32, 10
_REMARK: Column[NodeView] = Column("", 0, lambda p: forecast(p) or (p.remark, "dim"), is_text=True)
_NOTHING: Column[NodeView] = Column("", 0, lambda _: "")


def status_style(status: str) -> str:
    return _STYLES.get(status, "red")


def place_columns(places: list[NodeView], width: int) -> list[Column[NodeView]]:
    is_wide, has_a_job = width >= _WIDE, any(place.members is not None for place in places)
    marks = 16 if is_wide else 8

    def status(place: NodeView) -> Piece:
        return place.status, status_style(place.status)

    def memory(place: NodeView) -> Piece:
        ratio = _fullness(place)
        return line(bar(ratio, marks), (UNKNOWN if ratio is None else percent(ratio)).rjust(5))

    def left(place: NodeView) -> Piece:
        falling = [("▼", style) for _, style in forecast(place)]
        return line(falling, size(_left(place)))

    status_width = max([7, *(len(place.status) for place in places)])
    columns: list[Column[NodeView]] = [
        Column("STATUS", status_width, status, lambda p: p.status, is_text=True),
        Column("MEMORY", marks + 5, _aged(memory), _fullness, "M"),
        Column("LEFT", 9, _aged(left), _left),
    ]
    if has_a_job:
        columns.append(Column("JOB", 8, _aged(lambda p: size(_held(p))), _held))
    if is_wide:
        history = _aged(lambda p: sparkline(p, "memory", marks))
        columns.append(Column("HISTORY", marks, history))
    has_devices = any(place.snapshot and _devices(place) != "none" for place in places)
    if is_wide or not has_devices:
        columns.append(Column("CPU", 4, _aged(_cpu), _busy, "P"))
    if has_devices:
        columns.append(Column("GPUS: FREE", 12, _aged(_devices), _device_room, "G"))
    if not has_a_job:
        sources = max([7, *(min(10, len(_source(place))) for place in places)])
        columns.append(Column("SOURCE", sources, _aged(_source), _source, is_text=True))
    columns.append(Column("AGE", 6, _age, lambda p: p.age_seconds))

    room = width - sum(column.width + 1 for column in columns) - 1
    names = max(5, min(room, _LONGEST_NAME, max((len(p.name) for p in places), default=0)))
    first: Column[NodeView] = Column(
        "NODE", names, _name(names), lambda p: p.name, "N", is_text=True
    )
    return [first, *columns, _REMARK if room - names >= _LEAST_REMARK else _NOTHING]


def place_line(columns: list[Column[NodeView]], place: NodeView, width: int) -> Line:
    """Where there are no figures, the reason takes their room."""
    is_bare = place.snapshot is None and width < _WIDE
    return cells([*columns[:2], _REMARK] if is_bare else columns, place, width)


def _name(width: int) -> Callable[[NodeView], Piece]:
    """Long names mostly differ in how they end."""
    tail = width * 2 // 3
    return lambda p: (
        p.name if len(p.name) <= width else f"{p.name[: width - tail - 1]}…{p.name[-tail:]}"
    )


def _aged(cell: Callable[[NodeView], Piece]) -> Callable[[NodeView], Piece]:
    return lambda place: cell(place) if place.is_current else faded(line(cell(place)))


def _fullness(place: NodeView) -> float | None:
    snapshot = place.snapshot
    return share_of(memory_taken(snapshot), memory_limit(snapshot.metrics)) if snapshot else None


def _left(place: NodeView) -> float | None:
    return free_memory(place.snapshot) if place.snapshot else None


def _held(place: NodeView) -> float | None:
    return place.snapshot.metrics.get("job.memory.used_bytes") if place.snapshot else None


def _busy(place: NodeView) -> float | None:
    metrics = place.snapshot.metrics if place.snapshot else {}
    return share_of(*cpu_use(metrics, of_a_job=place.members is not None))


def _cpu(place: NodeView) -> str:
    return UNKNOWN if (ratio := _busy(place)) is None else percent(ratio)


def _device_room(place: NodeView) -> float | None:
    """Unknown if that of any device is."""
    rooms = _rooms(place.snapshot) if place.snapshot else []
    return sum(filter(None, rooms)) if rooms and None not in rooms else None


def _rooms(snapshot: Snapshot) -> list[float | None]:
    return [each.metrics.get("memory.free_bytes") for each in snapshot.devices if not each.unified]


def _devices(place: NodeView) -> str:
    if (snapshot := place.snapshot) is None or has_failed_driver(snapshot):
        return UNKNOWN
    if not snapshot.devices:
        return "none"
    return (
        f"{len(snapshot.devices)}: {size(_device_room(place)) if _rooms(snapshot) else 'unified'}"
    )


def _source(place: NodeView) -> str:
    origin = place.snapshot.sources.get("host.memory") if place.snapshot else None
    return (origin and origin.source) or UNKNOWN


def _age(place: NodeView) -> str:
    return " ".join(duration(place.age_seconds).split()[:2])
