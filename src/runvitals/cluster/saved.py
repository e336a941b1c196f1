"""A state from one document: a saved `cluster --json`, a snapshot, or exo's `/state`."""

import os
import re
from typing import Any

import msgspec

from runvitals.cluster.exo import exo_nodes, is_exos
from runvitals.cluster.state import (
    STALE_SECONDS,
    Node,
    as_snapshot,
    check_format,
    judge,
    snapshot_age,
)
from runvitals.model.documents import parse_json, read_bounded
from runvitals.model.errors import InputError

STATE_BYTES = 64 << 20

_EXO_PORT = 52415
_ADDRESS = re.compile(
    r"https?://.*|[\w.-]+:[0-9]+(/.*)?|\[[0-9a-f:]+\](:[0-9]+)?(/.*)?", re.IGNORECASE
)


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
            return [_saved_node(number, each) for number, each in enumerate(document["nodes"], 1)]
        if is_exos(document):
            return exo_nodes(document, where)
        if "metrics" in document:
            return [_saved_node(1, {"node": document.get("node"), "snapshot": document})]
    raise InputError(f"{where} is neither a runvitals state nor exo's: it lists no nodes")


def _saved_node(number: int, entry: Any) -> Node:
    name = entry.get("node") if isinstance(entry, dict) else None
    if not isinstance(name, str) or not name:
        return Node(f"entry {number}", "unknown", reason="it has no name")
    try:
        node = msgspec.convert({"status": "ok"} | entry | {"snapshot": None}, Node)
        node.snapshot = as_snapshot(entry["snapshot"]) if entry.get("snapshot") else None
    except (msgspec.ValidationError, InputError) as error:
        return Node(name, "unknown", reason=f"its entry cannot be read: {error}")
    if node.status == "ok" and node.snapshot is None:
        node.status, node.reason = "unknown", "its entry has no snapshot"
    elif node.snapshot and "status" not in entry:
        judged = judge(node.snapshot, snapshot_age(node.snapshot), None, STALE_SECONDS)
        return msgspec.structs.replace(judged, node=name)
    return node
