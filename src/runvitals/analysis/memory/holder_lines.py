"""The line that describes one holder of memory, and the advice for it."""

import os

from runvitals.analysis.memory.holders import Grower
from runvitals.analysis.wording import clipped
from runvitals.core.holders import Holder
from runvitals.core.units import size

_NAME_CHARACTERS, _TYPE_CHARACTERS = 120, 40
_BUILTINS = ("list", "dict", "tuple", "set", "int", "float", "bytearray", "function")
# The plurals of the types whose size a walk can measure.
ITEM_NOUNS = {"Tensor": "tensors", "ndarray": "arrays", "str": "strings", "bytes": "bytes objects"}
ITEM_NOUNS |= {name: f"{name}s" for name in _BUILTINS}
_BY_KIND = {
    "cache": "Give the cache a bound, such as `maxsize`, or key it by something that repeats.",
    "queue": "Its producer outruns its consumer. Give the queue a `maxsize`, so that `put` waits.",
    "hooks": "A hook is registered again and again. Register it once, or call `remove()` on the "
    "handle that registering returns.",
}


def holder_line(holder: Holder, held: float, *, is_inferred: bool = False) -> str:
    """Indented, so that views keep it on a line of its own."""
    line = f":{holder.line}" * bool(holder.line)
    name = clipped(os.path.basename(holder.file or ""), _NAME_CHARACTERS)
    file = f" ({name}{line})" if holder.file else ""
    path, scope = (clipped(each, _NAME_CHARACTERS) for each in (_path(holder), holder.scope))
    about = "about " * (is_inferred or holder.is_rough)
    return f"  {path} in {scope}{file}: {_contents(holder)}, {about}{size(held)}"


def grower_line(grower: Grower) -> str:
    """The holder's line, with how fast it grows."""
    line = holder_line(grower.holder, grower.bytes, is_inferred=grower.is_inferred)
    if not grower.more_items or grower.holder.kind == "graph":
        return f"{line}, {size(grower.rise / grower.seconds)} more each second"
    paces = [(float(grower.steps), "step")] if grower.steps else []
    paces += [(grower.seconds / n, unit) for n, unit in [(1, "second"), (60, "minute")]]
    enough = ((count, unit) for count, unit in paces if grower.more_items / count > 0.85)
    count, unit = next(enough, (grower.seconds / 3600, "hour"))
    each = grower.more_items / count
    # The step is that of the sample before the walk, so the quotient is a little off.
    number = "one" if abs(each - 1) < 0.15 else f"{float(f'{each:.2g}'):,.10g}"
    return f"{line}, {number} more each {unit}"


def holder_advice(holder: Holder, on_device: bool) -> str:
    if holder.kind == "graph":
        return "It keeps the graph of every step that went into it. Add `.item()` or `.detach()`."
    if holder.keeps_graphs and holder.kind != "hooks":
        return "Each tensor keeps its step's whole graph. Store `.item()` or `.detach()` of it."
    if holder.keeps_views:
        return (
            "Each is a small view that keeps all of a larger array. Store a `.clone()` of a "
            "tensor, or a `.copy()` of an array."
        )
    if most := holder.most_items:
        if (holder.items or 0) > most:
            return f"It has passed its bound of {most:,} items, so what should empty it does not."
        return f"Its bound is {most:,} items. Lower it if the job cannot have that much memory."
    if holder.kind in _BY_KIND:
        return _BY_KIND[holder.kind]
    move = " What must be kept can be moved to the host with `.cpu()`." * on_device
    if holder.type.lower().endswith(("dict", "set")):
        return f"Remove the entries that are done with, or give it a bound.{move}"
    if holder.items is None:
        return f"Keep only the part of it that is needed, or write it out as it grows.{move}"
    return (
        "Clear it once it has been used, keep only a summary of each item, or keep the latest in a "
        f"`deque(maxlen=...)`.{move}"
    )


def _path(holder: Holder) -> str:
    """The holder's path. One through a library's private attributes is shortened to its class."""
    way, _, attribute = holder.path.rpartition(".")
    if holder.owner and way.count("._") > 1 and not attribute.endswith(">"):
        return f"{holder.owner}.{attribute} (via {way.partition('.')[0]})"
    return holder.path


def _contents(holder: Holder) -> str:
    """Such as "a list of 6,000 tensors"."""
    if holder.kind == "graph":
        return "a tensor with its autograd graph"
    name = "cache" if holder.kind == "cache" and holder.type[:1] == "_" else holder.type
    name = {"Tensor": "tensor", "ndarray": "array"}.get(name, clipped(name, _TYPE_CHARACTERS))
    text = f"{'an' if name[:1].lower() in 'aeio' else 'a'} {name}"
    if holder.items is None:
        return text
    kind = clipped(holder.item_type or "", _TYPE_CHARACTERS)
    noun = ITEM_NOUNS.get(kind, f"{kind} objects")
    noun = "hooks" if holder.kind == "hooks" else noun if kind else "items"
    text += f" of {holder.items:,} {noun[:-1] if holder.items == 1 else noun}"
    return text + " with their graphs" * holder.keeps_graphs
