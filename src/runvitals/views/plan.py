"""What `place` prints."""

import os

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from runvitals.core.text import first_lines
from runvitals.core.units import counted, percent, size
from runvitals.placement.engine import WEIGHTS
from runvitals.placement.hub_names import HubName
from runvitals.placement.plan import Plan, Shard, label
from runvitals.placement.request import Bill, PlanRequest
from runvitals.views.console import clipped, labelled_grid, new_table, print_blocks, text

_BAR_WIDTH = 20
_MOST_LISTED = 40
_MAY_NOT_BE_BEST = "at this scale the search is not exhaustive, so a better plan may exist"


def print_plan(
    plan: Plan, bill: Bill, request: PlanRequest, path: str | None, notes: list[str]
) -> None:
    """`path` is the model's, unless its size was typed."""
    model = _describe(request, path)
    blocks: list[RenderableType]
    if plan.fits:
        kind = "a pipeline" if plan.parallel == "pipeline" else "an even split of each layer"
        how = f" as {kind} over {counted(len(plan.shards), 'place')}" * (len(plan.shards) > 1)
        verdict = f"{model} fits on {counted(plan.node_count, 'node')}{how}"
        blocks = [text(verdict, "bold"), shard_table(plan.shards)]
    else:
        blocks = [text(f"{model} does not fit: {size(plan.short_bytes)} short", "bold red")]
    sections = {
        "Memory": _memory(bill) if path else [],
        "Engine": [_assumed(request)] if path else [],
        "Note": notes + plan.notes + [_MAY_NOT_BE_BEST] * (plan.fits and not plan.exhaustive),
    }
    grid = remarks(plan, sections)
    print_blocks(*blocks, *[grid] * bool(grid.row_count))


def remarks(plan: Plan, first: dict[str, list[str]]) -> Table:
    grid = labelled_grid()
    sections = first | {
        "Why": [plan.reason] if plan.reason else [],
        "Offered": [f"{label(each)}: {size(each.capacity_bytes)}" for each in plan.offered],
        "Would fit": plan.would_fit,
        "Excluded": [f"{label(each)}: {each.reason}" for each in plan.excluded],
    }
    for title, lines in sections.items():
        if lines:
            grid.add_row(title, Group(*map(clipped, first_lines(lines, _MOST_LISTED))))
    return grid


def model_name(path: str, hub: HubName | None) -> str:
    if hub:
        return hub.path.removesuffix("/config.json") + f":{hub.tag}" * bool(hub.tag)
    return os.path.basename(os.path.abspath(path).removesuffix("/config.json"))


def _describe(request: PlanRequest, path: str | None) -> str:
    layers = counted(len(request.shape.weights), "layer")
    if not path:
        return f"The model ({layers}, {size(sum(request.shape.weights))})"
    return f"{model_name(path, request.shape.hub)} ({layers})"


def _memory(bill: Bill) -> list[str]:
    parts = [f"{name} {size(held)}" for name, held in bill.parts.items() if held or name == WEIGHTS]
    reserve = f"reserve {size(bill.reserve_bytes)}" if bill.reserve_bytes else "no reserve"
    on_the_host = f"and {size(bill.host_bytes)} in the host's RAM"
    return [", ".join([*parts, reserve]), *[on_the_host] * bool(bill.host_bytes)]


def _assumed(request: PlanRequest) -> str:
    name, work = request.engine.name, request.workload
    if not work.context:
        return f"{name}; --context adds the cache and working memory"
    cache = f", {work.cache_type} cache" * bool(work.cache_type)
    return f"{name}, {counted(work.batch, 'sequence')} of {counted(work.context, 'token')}{cache}"


def shard_table(shards: list[Shard]) -> Table:
    table = new_table("node", "device", "layers", ">bytes", ">capacity", "", ">", wrapping=["node"])
    for before, shard in zip([None, *shards], shards, strict=False):
        node = "" if before and before.node == shard.node else shard.node
        layers = "-".join(map(str, sorted({shard.start_layer, shard.end_layer - 1})))
        cells = node, shard.device, layers, size(shard.bytes), size(shard.capacity_bytes)
        ratio = shard.bytes / shard.capacity_bytes
        filled = max(1, round(ratio * _BAR_WIDTH))
        bar = Text.assemble("[", ("#" * filled, "cyan"), ("." * (_BAR_WIDTH - filled), "dim"), "]")
        table.add_row(*map(clipped, cells), bar, percent(ratio))
    return table
