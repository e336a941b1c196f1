"""A state from one document: a saved `cluster --json`, a snapshot, or exo's `/state`."""

import contextlib
import math
import os
import re
import time
from typing import Any

import msgspec

from runvitals.cluster.exo import exo_nodes
from runvitals.cluster.parse import check_format, check_node_count, parse_snapshot
from runvitals.cluster.state import STALE_SECONDS, Node, classify, snapshot_age
from runvitals.core.documents import parse_json, read_bounded
from runvitals.core.errors import InputError
from runvitals.core.units import duration

STATE_BYTES = 64 << 20

_EXO_PORT = 52415
_RECENT_SECONDS = 60
_ADDRESS = re.compile(r"https?://.*|(\S+@)?([\w.-]+|\[[0-9a-f:]+\]):[0-9]+([/?].*)?", re.IGNORECASE)


def read_state(where: str, timeout_seconds: float) -> list[Node]:
    if _ADDRESS.fullmatch(where.strip()) and not os.path.exists(where):
        from runvitals.cluster.client import Address, fetch_one

        address = Address.parse(where, _EXO_PORT)
        where, url = str(address), address.url(address.path or "/state")
        content = fetch_one(url, where, timeout_seconds, STATE_BYTES)
    else:
        content = read_bounded("/dev/stdin" if where == "-" else where, STATE_BYTES)
    document = parse_json(content, where)
    if isinstance(document, dict):
        check_format(document, where)
        if isinstance(document.get("nodes"), list):
            check_node_count(len(document["nodes"]), where)
            return [_saved_node(number, each) for number, each in enumerate(document["nodes"], 1)]
        if "nodeMemory" in document or "nodeProfiles" in document:
            return exo_nodes(document, where)
        if "metrics" in document:
            return [_saved_node(1, {"node": document.get("node"), "snapshot": document})]
    raise InputError(f"{where} is neither a runvitals state nor exo's: it lists no nodes")


def _saved_node(number: int, entry: Any) -> Node:
    name = entry.get("node") if isinstance(entry, dict) else None
    if not isinstance(name, str) or not name:
        return Node(f"entry {number}", "unknown", reason="it has no name")
    status = str(entry.get("status", "ok")).strip().lower()
    try:
        node = msgspec.convert(entry | {"status": status, "snapshot": None}, Node, strict=False)
        node.snapshot = parse_snapshot(entry["snapshot"]) if entry.get("snapshot") else None
    except (msgspec.ValidationError, InputError, UnicodeError) as error:
        return Node(name, "unknown", reason=f"its entry cannot be read: {error}")
    if node.status != "ok":
        return node
    if node.snapshot is None:
        return msgspec.structs.replace(node, status="unknown", reason="its entry has no snapshot")
    age, limit = snapshot_age(node.snapshot), STALE_SECONDS
    if "status" in entry:  # whoever saved it has already decided that it was fresh
        age, limit = node.age_seconds, math.inf
    return msgspec.structs.replace(classify(node.snapshot, age, node.address, limit), node=name)


def age_note(where: str) -> str | None:
    """A warning for an old file, whose statuses may no longer hold."""
    with contextlib.suppress(OSError, ValueError):
        if (age := time.time() - os.path.getmtime(os.path.expanduser(where))) > _RECENT_SECONDS:
            return f"{where} was saved {duration(age)} ago"
    return None
