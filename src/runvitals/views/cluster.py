"""A cluster's state and a plan, for the terminal."""

from collections import Counter

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from runvitals.cluster.state import Node, State, free_memory, has_failed_driver
from runvitals.core.snapshot import Snapshot
from runvitals.core.units import UNKNOWN, counted, duration, percent, size
from runvitals.placement.plan import Plan, Shard, label
from runvitals.views.console import labelled_grid, print_blocks, text

STATUS_STYLES = {"ok": "green", "stale": "yellow", "unreachable": "red", "unknown": "magenta"}
_BAR_WIDTH = 20
_MAY_NOT_BE_BEST = "at this scale the search is not exhaustive, so a better plan may exist"
_LISTED, _LONGEST = 40, 500


def print_state(state: State, notes: list[str]) -> None:
    table = _table("node", "status", ">free", ">limit", "devices", "source", ">age")
    for node in state.nodes:
        snapshot = node.snapshot
        figures = [UNKNOWN] * 4 if snapshot is None else _figures(snapshot)
        style = "" if node.status == "ok" else "dim"
        cells = [_cell(each, style) for each in [*figures, duration(node.age_seconds)]]
        table.add_row(_cell(node.node), text(node.status, STATUS_STYLES[node.status]), *cells)
    remarks = [f"{node.node}: {remark}" for node in state.nodes if (remark := remark_on(node))]
    blocks = [
        Group(*map(_cell, lines)) for lines in (remarks, notes + totals(state.nodes)) if lines
    ]
    print_blocks(table, *blocks)


def print_plan(plan: Plan, about: str, notes: list[str]) -> None:
    """`about` says what was placed."""
    blocks: list[RenderableType] = []
    if plan.fits:
        nodes = counted(len({shard.node for shard in plan.shards}), "node")
        kind = "a pipeline" if plan.parallel == "pipeline" else "an even split of each layer"
        how = f" as {kind} over {counted(len(plan.shards), 'place')}" * (len(plan.shards) > 1)
        blocks += [text(f"{about} fits on {nodes}{how}", "bold"), _shards(plan.shards)]
    else:
        blocks.append(text(f"{about} does not fit: {size(plan.short_bytes)} short", "bold red"))
    grid = labelled_grid()
    offered = [f"{label(p)}: {size(p.capacity_bytes)}" for p in plan.offered]
    sections = {
        "Note": notes + [_MAY_NOT_BE_BEST] * (plan.fits and not plan.exhaustive),
        "Why": [plan.reason] if plan.reason else [],
        "Offered": offered,
        "Would fit": plan.would_fit,
        "Excluded": [f"{label(each)}: {each.reason}" for each in plan.excluded],
    }
    for title, lines in sections.items():
        more = [f"and {len(lines) - _LISTED} more, which --json has"] * (len(lines) > _LISTED)
        if lines:
            grid.add_row(title, Group(*map(_cell, lines[:_LISTED] + more)))
    print_blocks(*blocks, *[grid] * bool(grid.row_count))


def _figures(snapshot: Snapshot) -> list[str]:
    metrics, origin = snapshot.metrics, snapshot.sources.get("host.memory")
    limit = metrics.get("job.memory.limit_bytes", metrics.get("host.memory.total_bytes"))
    source = (origin and origin.source) or UNKNOWN
    return [size(free_memory(snapshot)), size(limit), device_models(snapshot), source]


def remark_on(node: Node) -> str | None:
    origin = node.snapshot.sources.get("host.memory") if node.snapshot else None
    skipped = (
        (f"{each.source} is skipped ({each.reason})" for each in origin.skipped) if origin else ()
    )
    return node.reason or "; ".join(skipped)


def device_models(snapshot: Snapshot) -> str:
    if not snapshot.devices:
        return "unknown" if has_failed_driver(snapshot) else "none"
    models = Counter(device.name or device.kind for device in snapshot.devices)
    names = ", ".join(f"{count} x " * (count > 1) + name for name, count in models.items())
    free = [each.metrics.get("memory.free_bytes") for each in snapshot.devices if not each.unified]
    known = [each for each in free if each is not None]
    facts = [f"{size(sum(known))} free"] * bool(known)
    facts += [f"{len(free) - len(known)} unknown"] * (len(known) < len(free))
    return f"{names}: {', '.join(facts or ['unified'])}"


def totals(nodes: list[Node]) -> list[str]:
    statuses = Counter[str](node.status for node in nodes)
    devices = sum(len(node.snapshot.devices) for node in nodes if node.snapshot)
    counts = [f"{statuses[each]} {each}" for each in STATUS_STYLES if statuses[each]]
    size_of_it = counted(len(nodes), "node") + f" and {counted(devices, 'GPU')}" * bool(devices)
    fresh = [node.snapshot for node in nodes if node.snapshot and node.status == "ok"]
    cards = [device for snapshot in fresh for device in snapshot.devices if not device.unified]
    pools: dict[str, list[float | None]] = {
        "RAM": [free_memory(snapshot) for snapshot in fresh],
        "GPU memory": [card.metrics.get("memory.free_bytes") for card in cards],
    }
    known = {name: [each for each in sizes if each is not None] for name, sizes in pools.items()}
    free = " and ".join(f"{size(sum(sizes))} of {name}" for name, sizes in known.items() if sizes)
    return [
        f"{size_of_it}: {', '.join(counts) or 'none'}",
        *[f"Free on those that are ok: {free}"] * bool(free),
    ]


def _shards(shards: list[Shard]) -> Table:
    table = _table("node", "device", "layers", ">bytes", ">capacity", "", ">")
    for before, shard in zip([None, *shards], shards, strict=False):
        node = "" if before and before.node == shard.node else shard.node
        ratio = shard.bytes / shard.capacity_bytes
        filled = max(1, round(ratio * _BAR_WIDTH))
        layers = dict.fromkeys([shard.start_layer, shard.end_layer - 1])
        table.add_row(
            *map(_cell, (node, shard.device, "-".join(map(str, layers)))),
            size(shard.bytes),
            size(shard.capacity_bytes),
            Text.assemble("[", ("#" * filled, "cyan"), ("." * (_BAR_WIDTH - filled), "dim"), "]"),
            percent(ratio),
        )
    return table


def _table(*headings: str) -> Table:
    """A heading that starts with `>` is of a column of figures."""
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        if heading.startswith(">"):
            table.add_column(heading[1:], justify="right", no_wrap=True)
        else:
            table.add_column(heading, overflow="fold", no_wrap=heading not in ("node", "devices"))
    return table


def _cell(content: str, style: str = "") -> Text:
    return text(content[:_LONGEST] + "..." * (len(content) > _LONGEST), style)
