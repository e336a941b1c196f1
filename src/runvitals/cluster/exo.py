"""exo's `/state`. exo counts any message as a sign of life, so figures may be older than shown."""

from collections import Counter
from datetime import datetime
from typing import Any

import msgspec

from runvitals.cluster.parse import check_node_count, possible_figures
from runvitals.cluster.state import HEADROOM, STALE_SECONDS, Node, classify, new_snapshot
from runvitals.core.errors import InputError

_FIGURES = {
    "host.memory.total_bytes": "ramTotal",
    "job.memory.limit_bytes": "ramTotal",
    "host.memory.available_bytes": "ramAvailable",
    HEADROOM: "ramAvailable",
    "host.swap.total_bytes": "swapTotal",
}


class _Topology(msgspec.Struct):
    nodes: list[Any] = []


class _ExoState(msgspec.Struct, rename="camel"):
    last_seen: dict[str, Any] = {}
    node_memory: dict[str, Any] = {}
    node_identities: dict[str, Any] = {}
    node_profiles: dict[str, Any] = {}  # up to exo 1.0.63, this held memory and identity
    topology: _Topology = msgspec.field(default_factory=_Topology)


def exo_nodes(document: dict[str, Any], where: str) -> list[Node]:
    try:
        state = msgspec.convert(document, _ExoState)
    except msgspec.ValidationError as error:
        raise InputError(f"{where} is not as exo writes it ({error})") from None
    listed = (n if isinstance(n, str) else _get(n, "nodeId") for n in state.topology.nodes)
    keys = (*listed, *state.node_memory, *state.node_profiles, *state.last_seen)
    known = dict.fromkeys(key for key in keys if isinstance(key, str))
    check_node_count(len(known), where)
    names = {key: _friendly_name(state, key) or key for key in known}
    name_counts = Counter(names.values())
    # All these times are by one clock, and the latest is that of the node that answered.
    seen = {key: time for key in names if (time := _time(state.last_seen.get(key))) is not None}
    now = max(seen.values(), default=0)
    nodes = []
    for key, name in names.items():
        name = name if name_counts[name] == 1 else f"{name} ({key})"
        age = now - seen[key] if key in seen else None
        if memory := state.node_memory.get(key) or _get(state.node_profiles.get(key), "memory"):
            sizes = {ours: _get(_get(memory, its), "inBytes") for ours, its in _FIGURES.items()}
            snapshot = new_snapshot(name, "exo", possible_figures(sizes), [])
            nodes.append(classify(snapshot, age, key, STALE_SECONDS))
        else:
            reason = "it has not reported its memory to exo"
            nodes.append(Node(name, "unknown", age, reason, address=key))
    return nodes


def _friendly_name(state: _ExoState, key: str) -> str | None:
    name = _get(state.node_identities.get(key) or state.node_profiles.get(key), "friendlyName")
    return name if isinstance(name, str) and name != "Unknown" else None


def _time(text: Any) -> float | None:
    try:
        return msgspec.convert(text, datetime).timestamp()
    except (msgspec.ValidationError, OverflowError, ValueError):
        return None


def _get(holder: Any, key: str) -> Any:
    return holder.get(key) if isinstance(holder, dict) else None
