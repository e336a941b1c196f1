"""What `place --train` prints."""

from rich.table import Table

from runvitals.core.units import counted, size
from runvitals.placement.training.plan import MALLOC_SETTING, Training, TrainingPlan, unit_of
from runvitals.placement.training.ways import Way
from runvitals.views.console import new_table, print_blocks, text
from runvitals.views.plan import remarks, shard_table

_PRECISIONS = {
    "mixed": "float32 weights and bfloat16 arithmetic",
    "bf16": "bfloat16 weights",
    "fp32": "float32 weights and arithmetic",
}
_PARTS = ("weights", "gradients", "optimizer", "activations", "gathered", "peak")


def print_training_plan(plan: TrainingPlan, model: str, notes: list[str]) -> None:
    training, places = plan.training, plan.shards or plan.offered
    unit = unit_of(places[0]) if places else "place"
    what = f"{'LoRA on' if training.lora_rank else 'Training'} {model}"
    what += f" ({counted(training.batch, 'sequence')} of {counted(training.context, 'token')})"
    if way := training.best if plan.fits else None:
        how = f"{_spread(way, unit)}{', with checkpointing' * way.checkpointing}"
        how += f", if it runs with {MALLOC_SETTING}" * plan.needs_malloc_setting
        verdict = text(f"{what} fits {how}", "bold")
    else:
        verdict = text(f"{what} does not fit: {size(plan.short_bytes)} short", "bold red")
    grid = remarks(plan, {"Assumed": _assumed(training, unit), "Note": notes + plan.notes})
    print_blocks(verdict, _ways(training.ways, unit), *[shard_table(plan.shards)] * plan.fits, grid)


def _ways(ways: list[Way], unit: str) -> Table:
    """A column for each way, which leaves the table narrow enough for any terminal."""
    table = new_table(f"on each {unit}", *[">"] * len(ways), wrapping=[])
    for column, way in zip(table.columns[1:], ways, strict=True):
        column.header = f"over {way.places}" if way.places > 1 else "whole"
    table.add_row("checkpointing", *("yes" if way.checkpointing else "no" for way in ways))
    for part in _PARTS:
        if any(counts := [getattr(way, f"{part}_bytes") for way in ways]):
            table.add_row(part, *(size(count) if count else "" for count in counts))
    verdicts = (text("fits", "bold green") if way.fits else text("too big", "red") for way in ways)
    table.add_row("", *verdicts)
    return table


def _spread(way: Way, unit: str) -> str:
    return f"sharded over {way.places} {unit}s" if way.places > 1 else f"whole on one {unit}"


def _assumed(training: Training, unit: str) -> list[str]:
    lines = [f"{_PRECISIONS[training.precision]} (--precision {training.precision}); fused AdamW"]
    if training.lora_rank:
        lines.append(f"float32 adapters of rank {training.lora_rank} on all linear layers")
    kernels = "the CPU's" if unit == "node" else "a GPU's"
    lines.append(f"{training.attention} attention with {kernels} kernels, and no padding")
    if any(way.places > 1 for way in training.ways):
        lines.append(f"FSDP shards each layer, and each {unit} gets a batch of {training.batch}")
    return [*lines, "no gradient accumulation, with which the peak is the sum of the parts"]
