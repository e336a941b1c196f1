"""Asks agents for their state, all at once."""

import asyncio
import contextlib
import re

from aiohttp import ClientSession

from runvitals.cluster.address_book import name_unreachable_nodes
from runvitals.cluster.client import Address, NoReply, fetch, in_session
from runvitals.cluster.parse import parse_snapshot
from runvitals.cluster.protocol import INTERVAL_HEADER, PORT
from runvitals.cluster.state import Node, classify, snapshot_age, stale_after
from runvitals.core.documents import parse_json
from runvitals.core.errors import InputError
from runvitals.sources.descriptors import raise_open_file_limit

REPLY_BYTES = 1 << 20

_MOST_AT_ONCE = 2000
# Commas separate addresses, except within a password.
_ADDRESS = re.compile(r"(?:(?:\w+://)?[^\s,;:/@]*:(?![0-9]+[,;]|//)[^\s@]*@)?[^\s,;]+")


def poll_agents(arguments: list[str], token: str | None, timeout_seconds: float) -> list[Node]:
    words = (word for text in arguments for word in _ADDRESS.findall(text))
    if not (addresses := [Address.parse(word, PORT) for word in words]):
        raise InputError("--agent names no address")
    slots = asyncio.Semaphore(max(1, min(_MOST_AT_ONCE, raise_open_file_limit() - 32)))

    async def ask(session: ClientSession, address: Address) -> Node:
        async with slots:
            return await _ask(session, address, token, timeout_seconds)

    nodes = in_session(lambda session: asyncio.gather(*(ask(session, each) for each in addresses)))
    name_unreachable_nodes(nodes)
    return nodes


async def _ask(session: ClientSession, address: Address, token: str | None, seconds: float) -> Node:
    address = address._replace(path=re.sub("/(state|metrics|healthz)$", "", address.path))
    name, url = str(address), address.url(f"{address.path}/state")
    try:
        reply = await fetch(session, url, seconds, REPLY_BYTES, token)
        snapshot = parse_snapshot(parse_json(reply.content, "its reply"))
    except NoReply as error:
        return Node(name, "unreachable", reason=str(error), address=name)
    except InputError as error:
        return Node(name, "unknown", reason=str(error), address=name)
    interval = None
    with contextlib.suppress(KeyError, ValueError):
        interval = min(3600, float(reply.headers[INTERVAL_HEADER]))
    snapshot.node = snapshot.node or name
    return classify(snapshot, snapshot_age(snapshot), name, stale_after(interval))
