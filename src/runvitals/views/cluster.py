"""What `cluster` prints, and the wording that `top` shares with it."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Group

from runvitals.cluster import state
from runvitals.cluster.state import Node, free_gpu_memory, free_memory
from runvitals.core.gpu_health import why_unfit, xid
from runvitals.core.snapshot import Device, Snapshot
from runvitals.core.units import UNKNOWN, counted, duration, size
from runvitals.views.console import clipped, new_table, print_blocks, text
from runvitals.views.labels import device_label

STATUS_STYLES = {"ok": "green", "stale": "yellow", "unreachable": "red", "unknown": "magenta"}


def print_nodes(nodes: list[Node], notes: list[str]) -> None:
    headings = "node", "status", ">free", ">limit", "devices", "source", ">age"
    table = new_table(*headings, wrapping=["node", "devices"])
    for node in nodes:
        figures = [UNKNOWN] * 4
        if snapshot := node.snapshot:
            free, limit = free_memory(snapshot), state.memory_limit(snapshot.metrics)
            figures = [size(free), size(limit), _devices(snapshot), memory_source(snapshot)]
        style = "" if node.status == "ok" else "dim"
        cells = [clipped(each, style) for each in [*figures, duration(node.age_seconds)]]
        table.add_row(clipped(node.node), text(node.status, STATUS_STYLES[node.status]), *cells)
    remarks = [f"{node.node}: {remark}" for node in nodes if (remark := remark_on(node))]
    paragraphs = filter(None, [remarks, notes + totals(nodes)])
    print_blocks(table, *(Group(*map(clipped, lines)) for lines in paragraphs))


def remark_on(node: Node) -> str:
    skipped = origin.skipped if (origin := state.memory_origin(node.snapshot)) else []
    remarks = [f"{each.source} is skipped ({each.reason})" for each in skipped]
    remarks += filter(None, map(_health, node.snapshot.devices if node.snapshot else []))
    return node.reason or "; ".join(remarks)


def _health(device: Device) -> str | None:
    fault, last = why_unfit(device.metrics), device.metrics.get("health.last_hardware_xid")
    if not fault and device.metrics.get("health.remap_pending"):
        fault = "waits for a reset to remap a row of its memory"
    facts = [fault, last and f"has had Xid {last:.0f} ({xid(last).meaning})"]
    told = ", and ".join(each for each in facts if each)
    return f"{device_label(device)} {told}" if told else None


def memory_source(snapshot: Snapshot | None) -> str:
    origin = state.memory_origin(snapshot)
    return (origin and origin.source) or UNKNOWN


def totals(nodes: list[Node]) -> list[str]:
    """A line of counts, and a line of free memory if any is known."""
    statuses = Counter[str](node.status for node in nodes)
    devices = sum(len(node.snapshot.devices) for node in nodes if node.snapshot)
    counts = [f"{statuses[each]} {each}" for each in STATUS_STYLES if statuses[each]]
    extent = counted(len(nodes), "node") + f" and {counted(devices, 'GPU')}" * bool(devices)
    fresh = [node.snapshot for node in nodes if node.snapshot and node.status == "ok"]
    pools: dict[str, Sequence[float]] = {
        "RAM": [free for free in map(free_memory, fresh) if free is not None],
        "GPU memory": [free for s in fresh for free in free_gpu_memory(s) if free is not None],
    }
    free = " and ".join(f"{size(sum(sizes))} of {name}" for name, sizes in pools.items() if sizes)
    lines = [f"{extent}: {', '.join(counts) or 'none'}"]
    return [*lines, f"Free on those that are ok: {free}"] if free else lines


def _devices(snapshot: Snapshot) -> str:
    if not snapshot.devices:
        return "unknown" if state.has_failed_driver(snapshot) else "none"
    models = Counter(device.name or device.kind for device in snapshot.devices)
    names = ", ".join(f"{count} x " * (count > 1) + name for name, count in models.items())
    free = free_gpu_memory(snapshot)
    known = [each for each in free if each is not None]
    facts = [f"{size(sum(known))} free"] * bool(known)
    facts += [f"{len(free) - len(known)} unknown"] * (len(known) < len(free))
    faulty = sum(bool(why_unfit(device.metrics)) for device in snapshot.devices)
    facts += [f"{faulty} faulty"] * bool(faulty)
    return f"{names}: {', '.join(facts or ['unified'])}"
