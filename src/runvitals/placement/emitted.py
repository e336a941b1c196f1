"""What each form of `--emit` gives, and the pieces that they write alike."""

import shlex
from collections.abc import Iterable
from typing import NamedTuple

from runvitals.placement.plan import Plan


class Emitted(NamedTuple):
    line: str  # for stdout, which scripts paste
    advice: list[str]


def on_node(node: str, *words: str) -> str:
    return f"on {shlex.quote(node)}: {shlex.join(words)}"


def layer_counts(plan: Plan) -> list[int]:
    return [shard.end_layer - shard.start_layer for shard in plan.shards]


def joined(values: Iterable[object]) -> str:
    return ",".join(map(str, values))
