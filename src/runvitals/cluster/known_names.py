"""Remembers the agents' names, for when they are down."""

import contextlib
import json
import os
from pathlib import Path

from runvitals.cluster.state import Node
from runvitals.core.documents import parse_json, read_bounded
from runvitals.core.errors import InputError
from runvitals.core.user_cache import user_cache

_MOST_REMEMBERED, _CACHE_BYTES = 10_000, 16 << 20


def name_unreachable_nodes(nodes: list[Node]) -> None:
    """Where the cache cannot be read or written, such nodes are named by their addresses."""
    if (cache := user_cache("agents.json")) is None:
        return
    path = Path(cache)
    known: dict[str, str] = {}
    with contextlib.suppress(InputError):
        if isinstance(saved := parse_json(read_bounded(str(path), _CACHE_BYTES), path.name), dict):
            known = {address: name for address, name in saved.items() if isinstance(name, str)}
    answered = {node.address: node.node for node in nodes if node.snapshot and node.address}
    present = set(answered.values())
    for node in nodes:
        name = known.get(node.address or "")
        if node.snapshot is None and name and name not in present:
            node.node, node.reason = name, f"{node.reason}, at {node.address}"
    if not answered.items() <= known.items():
        others = [pair for pair in known.items() if pair[0] not in answered]
        with contextlib.suppress(OSError):
            _replace(path, json.dumps(dict([*others, *answered.items()][-_MOST_REMEMBERED:])))


def _replace(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(f"{path}.{os.getpid()}")
    try:
        draft.write_text(text)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
