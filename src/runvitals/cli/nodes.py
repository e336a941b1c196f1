"""The arguments that name a cluster, and its state from them."""

import argparse
import contextlib
import os
import threading
from collections.abc import Iterator

from runvitals.cli.common import ranged, say
from runvitals.cluster.protocol import read_token
from runvitals.cluster.saved import age_note, read_state
from runvitals.cluster.state import Node, State, merged
from runvitals.cluster.typed import typed_nodes
from runvitals.core.errors import InputError, missing_extra

_AGENT_SECONDS, _SERVER_SECONDS = 3, 30


def add_cluster_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the cluster (one or more of these)")
    for flag, name, about in [
        ("--agent", "URL", "agents to ask"),
        ("--node", "NAME=SIZE", "free memory, typed by hand; NAME/cuda:0=SIZE is of a GPU"),
    ]:
        group.add_argument(flag, nargs="+", action="extend", default=[], metavar=name, help=about)
    for flag, name, about in [
        ("--prometheus", "URL", "a Prometheus that scrapes the agents"),
        ("--ray", "ADDRESS", "a Ray cluster, whose nodes have runvitals"),
        ("--state", "FILE_OR_URL", "a saved `cluster --json`, or exo's /state"),
    ]:
        group.add_argument(flag, action="append", default=[], metavar=name, help=about)
    group.add_argument(
        "--token-file", metavar="FILE", help="the agents' token (or RUNVITALS_TOKEN)"
    )
    group.add_argument(
        "--timeout",
        type=ranged(float, 0.01, 3600),
        metavar="SECONDS",
        help=f"for an answer (default: {_AGENT_SECONDS} for an agent, else {_SERVER_SECONDS})",
    )


def names_a_cluster(options: argparse.Namespace) -> bool:
    return any([options.agent, options.node, options.prometheus, options.ray, options.state])


def read_cluster(options: argparse.Namespace, *, may_exit: bool = True) -> State:
    """`may_exit` ends the process if Ray hangs. Otherwise the call hangs with it."""
    if not names_a_cluster(options):
        raise InputError("name a cluster with --agent, --prometheus, --ray, --state or --node")
    try:
        return merged(list(_read_sources(options, may_exit)))
    except ModuleNotFoundError as error:
        raise missing_extra(error, "ray" if error.name == "ray" else "cluster") from None


def _read_sources(options: argparse.Namespace, may_exit: bool) -> Iterator[list[Node]]:
    """What the user typed comes first, and then the freshest: a saved "ok" may be long past."""
    seconds = options.timeout or _SERVER_SECONDS
    yield typed_nodes(options.node)
    if options.agent:
        from runvitals.cluster.agents import poll_agents

        token = read_token(options.token_file)
        yield poll_agents(options.agent, token, options.timeout or _AGENT_SECONDS)
    for where in options.ray:
        from runvitals.cluster.ray import ask_ray

        deadline = _deadline(2 * seconds, f"cannot ask Ray at {where}: it does not answer")
        with deadline if may_exit else contextlib.nullcontext():
            nodes = ask_ray(where, seconds)
        yield nodes
    for where in options.prometheus:
        from runvitals.cluster.prometheus import ask_prometheus

        yield ask_prometheus(where, seconds)
    for where in options.state:
        yield read_state(where, seconds)


def age_notes(options: argparse.Namespace) -> list[str]:
    return list(filter(None, map(age_note, options.state)))


@contextlib.contextmanager
def _deadline(seconds: float, message: str) -> Iterator[None]:
    """For native code that retries for minutes and cannot be interrupted."""

    def give_up() -> None:
        say(message)
        os._exit(1)

    timer = threading.Timer(seconds, give_up)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
