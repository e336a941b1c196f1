"""Asks agents for their state, all at once."""

import asyncio
import contextlib
import re

from runvitals.cluster.client import Address, Reply, fetch_all
from runvitals.cluster.known_names import name_unreachable_nodes
from runvitals.cluster.parse import parse_snapshot
from runvitals.cluster.protocol import INTERVAL_HEADER, PORT
from runvitals.cluster.state import Node, classify, snapshot_age, stale_after
from runvitals.core.documents import parse_json
from runvitals.core.errors import CannotDo, InputError
from runvitals.sources.descriptors import raise_open_file_limit

REPLY_BYTES = 1 << 20

_MOST_AT_ONCE = 2000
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
    name_unreachable_nodes(nodes)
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
