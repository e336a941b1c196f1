"""Asks agents for their state, all at once, and remembers their names for when they are down."""

import asyncio
import contextlib
import json
import os
import re
from pathlib import Path

from runvitals.cluster.client import Address, Reply, fetch_all
from runvitals.cluster.parse import parse_snapshot
from runvitals.cluster.protocol import INTERVAL_HEADER, PORT
from runvitals.cluster.state import Node, classify, snapshot_age, stale_after
from runvitals.core.documents import parse_json, read_bounded
from runvitals.core.errors import CannotDo, InputError
from runvitals.sources.descriptors import raise_open_file_limit

REPLY_BYTES = 1 << 20

_MOST_AT_ONCE = 2000
_MOST_REMEMBERED, _CACHE_BYTES = 10_000, 16 << 20
_ROUTE = re.compile("/(state|metrics|healthz)$")
# Commas separate addresses, except within a password.
_ADDRESS = re.compile(r"(?:(?:\w+://)?[^\s,;:/@]*:(?![0-9]+[,;]|//)[^\s@]*@)?[^\s,;]+")


def poll_agents(arguments: list[str], token: str | None, timeout_seconds: float) -> list[Node]:
    words = (word for text in arguments for word in _ADDRESS.findall(text))
    if not (addresses := [Address.parse(word, PORT) for word in words]):
        raise InputError("--agent names no address")
    addresses = [each._replace(path=_ROUTE.sub("", each.path)) for each in addresses]
    urls = [address.url(f"{address.path}/state") for address in addresses]
    at_once = max(1, min(_MOST_AT_ONCE, raise_open_file_limit() - 32))
    requests = fetch_all(urls, timeout_seconds, REPLY_BYTES, token, at_once)
    nodes = list(map(_node, map(str, addresses), requests))
    _name_unreachable_nodes(nodes)
    return nodes


def _node(name: str, request: asyncio.Task[Reply]) -> Node:
    try:
        content, headers = request.result()
        snapshot = parse_snapshot(parse_json(content, "its reply"))
    except CannotDo as error:
        return Node(name, "unreachable", reason=str(error), address=name)
    except InputError as error:
        return Node(name, "unknown", reason=str(error), address=name)
    interval = None
    with contextlib.suppress(KeyError, ValueError):
        interval = min(3600, float(headers[INTERVAL_HEADER]))
    snapshot.node = snapshot.node or name
    return classify(snapshot, snapshot_age(snapshot), name, stale_after(interval))


def _name_unreachable_nodes(nodes: list[Node]) -> None:
    """Where the cache cannot be read or written, such nodes are named by their addresses."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    path = Path(home, "runvitals", "agents.json")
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
