"""The agent's server. It is read-only, and serves only what has already been sampled."""

import asyncio
import contextlib
import functools
import hmac
import ipaddress
import logging
import os
import signal
import socket
from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec
from aiohttp import web

from runvitals.cluster import protocol
from runvitals.cluster.exposition import exposition
from runvitals.cluster.node_sampler import NodeSampler
from runvitals.cluster.state import stale_after
from runvitals.core.errors import CannotDo, InputError
from runvitals.sources.descriptors import raise_open_file_limit

_MOST_CLIENTS = 1000
_IDLE_SECONDS = 120


def listen(host: str, port: int, *, is_guarded: bool) -> socket.socket:
    """`is_guarded` says that there is a token, or that the user wants none."""
    try:
        family, _, _, _, address = socket.getaddrinfo(
            host.strip().strip("[]") or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )[0]
    except (OSError, ValueError):
        raise InputError(f"{host!r} is not an address of this machine") from None
    if not is_guarded and not ipaddress.ip_address(address[0]).is_loopback:
        raise InputError(
            f"on {address[0]} others can reach the agent; give it a token (--token-file or "
            f"{protocol.TOKEN_VARIABLE}), or pass --no-auth"
        )
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise CannotDo(f"cannot listen on {host} port {port} ({cause})") from None


async def serve(
    listener: socket.socket, node_sampler: NodeSampler, token: str | None, ready: Callable[[], None]
) -> None:
    """Serves until SIGTERM or Ctrl-C. When there are too many clients, the oldest is dropped."""
    # Clients may take only so many descriptors: the sampler needs some too.
    most = max(4, min(_MOST_CLIENTS, raise_open_file_limit() // 4))
    quiet = logging.Logger("quiet", logging.CRITICAL)  # malformed requests are not worth logging
    handle = functools.partial(_answer, node_sampler, token)
    server = web.Server(handle, access_log=None, logger=quiet, keepalive_timeout=_IDLE_SECONDS)
    clients: deque[Any] = deque()

    def admit() -> asyncio.Protocol:
        client: asyncio.Protocol = server()
        clients.append(client)
        if len(clients) > most and (oldest := clients.popleft().transport):
            oldest.abort()
        return client

    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for signum in (signal.SIGTERM, signal.SIGINT):
        with contextlib.suppress(NotImplementedError):
            loop.add_signal_handler(signum, stop.set)
    listening = await loop.create_server(admit, sock=listener, backlog=max(1, most // 4))
    ready()
    await stop.wait()
    listening.close()
    for client in clients:
        client.force_close()


async def _answer(
    sampler: NodeSampler, token: str | None, request: web.BaseRequest
) -> web.Response:
    path = request.path.rstrip("/")
    if request.method not in ("GET", "HEAD"):
        return web.Response(status=405, text="read-only\n", headers={"Allow": "GET, HEAD"})
    if path == "/healthz":  # probes bring no token, and learn nothing of the node
        is_fresh = sampler.age_seconds <= stale_after(sampler.interval)
        return web.Response(status=200 if is_fresh else 503, text="ok\n" if is_fresh else "stale\n")
    if token and not _has_token(request, token):
        return web.Response(status=401, text="no token\n", headers={"WWW-Authenticate": "Bearer"})
    if path not in ("/state", "/metrics"):
        return web.Response(status=404, text="there are /state, /metrics and /healthz\n")
    if (snapshot := sampler.snapshot()) is None:
        return web.Response(status=503, text="no sample yet\n")
    headers = {"Cache-Control": "no-store", protocol.INTERVAL_HEADER: str(sampler.interval)}
    if path == "/state":
        body, headers["Content-Type"] = msgspec.json.encode(snapshot), "application/json"
    else:
        body = exposition(snapshot, sampler.scope, sampler.age_seconds, sampler.interval)
        headers["Content-Type"] = "text/plain; version=0.0.4; charset=utf-8"
    return web.Response(body=body, headers=headers)


def _has_token(request: web.BaseRequest, token: str) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    is_right = hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())
    return is_right and scheme.lower() == "bearer"
