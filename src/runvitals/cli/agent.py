"""Serve this node's memory and devices at /state, /metrics and /healthz."""

import argparse
import os

from runvitals.cli.common import ranged, size_argument
from runvitals.cli.say import say
from runvitals.cluster.protocol import PORT, read_token
from runvitals.core.errors import InputError, missing_extra
from runvitals.core.text import decode
from runvitals.sources import launcher


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    about = f"default: {PORT}; 0 takes any that is free"
    add("--port", type=ranged(int, 0, 65535), default=PORT, help=about)
    add("--name", metavar="NODE", help="default: the host's name")
    about = "whose headroom the node offers: the agent's own cgroup's (default), or the host's"
    add("--scope", choices=["cgroup", "host"], default="cgroup", help=about)
    add("--max-memory", type=size_argument, metavar="SIZE", help="offer no more than this")
    seconds = ranged(float, 0.1, 3600)
    add("--interval", type=seconds, default=2, metavar="SECONDS", help="default: 2")
    access = parser.add_mutually_exclusive_group()
    access.add_argument("--token-file", metavar="FILE", help="clients' token (or RUNVITALS_TOKEN)")
    access.add_argument("--no-auth", action="store_true", help="serve anyone, on any address")


def main(options: argparse.Namespace) -> int:
    import asyncio  # here, since `--help` imports every verb

    from runvitals.cluster.node_sampler import NodeSampler

    try:
        from runvitals.cluster.server import listen, serve
    except ModuleNotFoundError as error:
        raise missing_extra(error, "cluster") from None

    name = launcher.node_name(os.environ) if options.name is None else decode(options.name).strip()
    if not name:
        raise InputError("the node's name is empty")
    token = None if options.no_auth else read_token(options.token_file)
    with listen(options.host, options.port, is_guarded=options.no_auth or bool(token)) as listener:
        host, port, *_ = listener.getsockname()
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        node_sampler = NodeSampler(name, options.scope, options.max_memory, options.interval)
        asyncio.run(serve(listener, node_sampler, token, lambda: say(f"{name} serves at {url}")))
    return 0
