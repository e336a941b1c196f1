"""What a finding says of what holds the memory: its evidence, details and advice."""

from collections.abc import Sequence
from typing import NamedTuple

from runvitals.analysis.case import Case, is_python
from runvitals.analysis.memory.copying import Copying, copied_holders
from runvitals.analysis.memory.holder_lines import (
    ITEM_NOUNS,
    grower_line,
    holder_advice,
    holder_line,
)
from runvitals.analysis.memory.holders import (
    FLAT_TYPES,
    Attribution,
    HeldBy,
    largest_first,
    walks_of,
)
from runvitals.analysis.rule import Evidence
from runvitals.analysis.settings import Setting, by_setting
from runvitals.analysis.wording import capitalised, elapsed
from runvitals.core.holders import Holder
from runvitals.core.units import percent
from runvitals.recording.diagnostics import bytes_of
from runvitals.recording.rollup import Life

_LARGE_SHARE = 0.3  # of its process, for the largest holder of a lone walk to be worth a line
_NOTABLE_FREE_SHARE = 0.2  # of the growth
_OF_PYTHONS_POOLS = (None, "int", "float", "str", "tuple", "dict")  # small, and so not from malloc

_MEMRAY = (
    "`memray run --native -o leak.bin SCRIPT` and then `memray flamegraph --leaks leak.bin` show "
    "where it is allocated."
)
_WITHOUT_A_HOLDER = {
    HeldBy.MALLOC: "Start the job with MALLOC_MMAP_THRESHOLD_=65536, so that large blocks go back "
    "to the system when they are freed.",
    HeldBy.UNREACHED: "Look for reference cycles while garbage collection is off, or objects that "
    f"a library or an iterator keeps. With PYTHONMALLOC=malloc set, {_MEMRAY}",
    HeldBy.NATIVE: "Suspect native code, or what the walk cannot see: a library's own state, a "
    f"thread-local, or an iterator such as `itertools.cycle`. {_MEMRAY}",
    HeldBy.UNKNOWN: _MEMRAY,
}
_ON_A_DEVICE = (
    "`torch.cuda.memory._record_memory_history(max_entries=100_000)` and then `_dump_snapshot()` "
    "show where it is allocated."
)


class HolderEvidence(Evidence, kw_only=True):
    held_by: str | None = None
    holder: str | None = None  # it and the rest are given only if it explains the growth
    holder_pid: int | None = None
    holder_kind: str | None = None
    holder_type: str | None = None
    holder_bytes: float | None = None
    holder_items: int | None = None
    holder_file: str | None = None
    holder_line: int | None = None
    holder_share_ratio: float | None = None
    holder_bound_bytes: float | None = None
    other_holders: list[str] | None = None

    def name_holder(self, holder: Holder, pid: int, held: float) -> None:
        self.held_by, self.holder, self.holder_pid = HeldBy.OBJECT.value, holder.name, pid
        self.holder_kind, self.holder_type = holder.kind, holder.type
        self.holder_bytes, self.holder_items = held, holder.items
        self.holder_file, self.holder_line = holder.file, holder.line

    def add(self, found: Attribution | None) -> None:
        if found and found.is_named:
            first, *others = found.growers
            self.name_holder(first.holder, found.life.process.pid, first.bytes)
            self.holder_share_ratio = min(1, first.share)
            self.holder_bound_bytes = first.bound_bytes
            self.other_holders = [each.holder.name for each in others] or None
        if found:
            self.held_by = found.held_by.value


class Explanation(NamedTuple):
    details: list[str]
    advice: str | None = None


def explain_growth(
    case: Case, found: Attribution | None, lives: Sequence[Life], *, on_device: bool = False
) -> Explanation:
    """`lives` are the processes that grew."""
    if found is None:
        return Explanation(_without_a_comparison(case, lives, on_device))
    if found.held_by is HeldBy.BUFFER:
        arrays = found.growers[:1] if found.is_named else found.growers
        lines = [holder_line(each.holder, each.bytes) for each in arrays]
        why = "Nothing new is kept: an array that is made empty takes memory as it is filled."
        details = [*lines, why] if found.is_named else [f"{why} It may be any of these:", *lines]
        advice = f"Ask for enough memory for the full array{by_setting(case, Setting.MEMORY)}"
        return Explanation(details, f"{advice}, or make it smaller.")
    lines = [grower_line(each) for each in found.growers]
    share = percent(min(1, sum(each.share for each in found.growers)))
    where = f" in pid {found.life.process.pid}" * (list(lives) != [found.life])
    explain = "that explains" if len(lines) == 1 else "those explain"
    if found.held_by is HeldBy.OBJECT:
        first = found.growers[0]
        when = f"as measured {elapsed(case, found.walk.t)} into the run"
        text = f"{capitalised(explain)} {share} of the growth{where}, {when}."
        if first.is_inferred:
            text = (
                f"That is the likely holder{where}. Not all that it keeps can be read, so its size "
                f"is inferred: nothing else explains {percent(first.share)} of the growth, {when}."
            )
        rest = 1 - sum(each.share for each in found.growers)
        if found.free_share >= _NOTABLE_FREE_SHARE and rest >= found.free_share / 2:
            free = percent(min(found.free_share, rest))
            text += f" Freed memory that malloc cannot reuse makes {free}."
        text += " It grows in another process too." * bool(found.alike)
        return Explanation([*lines, text], holder_advice(first.holder, on_device))
    lines += [f"{capitalised(explain)} only {share} of the growth{where}."] * bool(lines)
    lines.append(_not_an_object(found, "the rest" if lines else "the growth"))
    advice = _ON_A_DEVICE if on_device else _WITHOUT_A_HOLDER[found.held_by]
    return Explanation([*lines, *_suspect(found)], advice)


def _suspect(found: Attribution) -> list[str]:
    """A holder that gains items, where that could matter more than its size shows."""
    for each in found.suspects:
        item_type = each.holder.item_type
        if found.held_by is HeldBy.MALLOC and item_type not in _OF_PYTHONS_POOLS:
            return [
                "Small blocks that stay between freed ones can cause that, as in:",
                grower_line(each),
            ]
        is_measured = item_type is None or item_type in ITEM_NOUNS
        may_hide = each.holder.has_hidden_bytes and item_type not in FLAT_TYPES
        if found.held_by is not HeldBy.MALLOC and (may_hide or not is_measured):
            return ["This grows too, and may keep more than could be measured:", grower_line(each)]
    return []


def explain_copying(case: Case, copying: Copying, seen: HolderEvidence) -> Explanation:
    """Name the objects that the workers copy, and add them to `seen`."""
    pid, holders = copied_holders(case.stream, copying)
    if not holders:
        return Explanation([])
    seen.name_holder(holders[0], pid, bytes_of(holders[0], on_device=False))
    seen.other_holders = [each.name for each in holders[1:]] or None
    lines = [holder_line(each, bytes_of(each, on_device=False)) for each in holders]
    return Explanation(
        [f"Most of the objects that they share with their parent (pid {pid}) are in:", *lines],
        "Keep that in NumPy or Arrow arrays, which reading does not copy. Fewer workers copy less.",
    )


def _not_an_object(found: Attribution, what: str) -> str:
    heap, share = found.walk.census.heap, percent(found.free_share)
    if found.held_by is HeldBy.MALLOC:
        return f"{share} of the growth is no leak, but freed memory that malloc has not given back."
    if not found.walk.census.is_complete:
        return f"No holder of {what} was found, but the walk of the objects was partial."
    if found.held_by is HeldBy.UNREACHED:
        return f"Python's objects grow in number, but no variable was found that holds {what}."
    if found.held_by is HeldBy.NATIVE:
        nor = ", and it is not free memory that malloc keeps" * (heap.malloc_free_bytes is not None)
        return f"No variable was found that holds {what}{nor}."
    return f"It is not known what holds {what}: no one variable was seen to grow with it."


def _without_a_comparison(case: Case, lives: Sequence[Life], on_device: bool) -> list[str]:
    """Why no holder is named."""
    if walks := [walk for life in lives for walk in walks_of(case, life)]:
        last = walks[-1]
        whole = (last.device_bytes if on_device else last.held_bytes) or 0
        for holder in largest_first(last, on_device)[:1]:
            if (held := bytes_of(holder, on_device)) >= whole * _LARGE_SHARE:
                lead = f"It is not known what grew. After {elapsed(case, last.t)},"
                return [f"{lead} the largest was:", holder_line(holder, held)]
        reason = "its objects were not looked at twice while it grew"
    elif not any(map(is_python, lives)) or case.stream.header.probe is None:
        return []
    elif case.stream.header.mode == "watch":
        reason = "`watch` cannot look inside a job, as `run` can"
    elif not case.stream.header.probe:
        reason = "the probe was turned off"
    elif not any(_has_probe(case, life) for life in lives):
        reason = "its Python has no probe, which needs runvitals installed in that environment"
    else:
        reason = "its objects could not be looked at while it grew"
    return [f"What holds it is not known: {reason}."]


def _has_probe(case: Case, life: Life) -> bool:
    """A worker has one if the job's other Pythons have."""
    lives = case.lives if life.process.role == "worker" else [life]
    return any(each.process.has_probe for each in lives)
