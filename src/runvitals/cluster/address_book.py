"""Remembers which node answered at each address, so that one which has died still has a name."""

import contextlib
import json
import os

from runvitals.cluster.state import Node
from runvitals.core.documents import parse_json, read_bounded
from runvitals.core.errors import InputError

_MOST_ENTRIES, _MOST_BYTES = 10_000, 16 << 20


def name_unreachable_nodes(nodes: list[Node]) -> None:
    """Where the cache cannot be read or written, such nodes are named by their addresses."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    path = os.path.join(home, "runvitals", "agents.json")
    known = _read(path)
    answered = {node.address: node.node for node in nodes if node.snapshot and node.address}
    present = set(answered.values())
    for node in nodes:
        name = known.get(node.address or "")
        if node.snapshot is None and name and name not in present:
            node.node, node.reason = name, f"{node.reason}, at {node.address}"
    if not answered.items() <= known.items():
        others = [pair for pair in known.items() if pair[0] not in answered]
        _write(path, dict([*others, *answered.items()][-_MOST_ENTRIES:]))


def _read(path: str) -> dict[str, str]:
    with contextlib.suppress(InputError):
        if isinstance(known := parse_json(read_bounded(path, _MOST_BYTES), path), dict):
            return {address: name for address, name in known.items() if isinstance(name, str)}
    return {}


def _write(path: str, known: dict[str, str]) -> None:
    draft = f"{path}.{os.getpid()}"
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        try:
            with open(draft, "w") as file:
                json.dump(known, file)
            os.replace(draft, path)
        except OSError:
            os.unlink(draft)
