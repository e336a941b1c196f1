"""The arguments that name a cluster, for `cluster`, `top` and `place`, and their reading."""

import argparse
import functools
import os
import threading
from collections.abc import Iterator

from runvitals.cli.common import ranged
from runvitals.cli.say import say
from runvitals.cluster.protocol import read_token
from runvitals.cluster.saved import age_note, read_state
from runvitals.cluster.state import STALE_SECONDS, Node, classify, merged
from runvitals.cluster.typed import typed_nodes
from runvitals.core.errors import InputError, missing_extra

_AGENT_SECONDS, _SERVER_SECONDS = 3, 30


def add_cluster_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the cluster (one or more of these)").add_argument
    add_list = functools.partial(add, nargs="+", action="extend", default=[])
    add_list("--agent", metavar="URL", help="agents to ask")
    about = "free memory, typed by hand; NAME/cuda:0=SIZE is of a GPU"
    add_list("--node", metavar="NAME=SIZE", help=about)
    add_each = functools.partial(add, action="append", default=[])
    add_each("--prometheus", metavar="URL", help="a Prometheus that scrapes the agents")
    add_each("--ray", metavar="ADDRESS", help="a Ray cluster, whose nodes have runvitals")
    add_each("--state", metavar="FILE_OR_URL", help="a saved `cluster --json`, or exo's /state")
    add("--token-file", metavar="FILE", help="the agents' token (or RUNVITALS_TOKEN)")
    about = f"for an answer (default: {_AGENT_SECONDS} for an agent, else {_SERVER_SECONDS})"
    add("--timeout", type=ranged(float, 0.01, 3600), metavar="SECONDS", help=about)


def names_a_cluster(options: argparse.Namespace) -> bool:
    return any([options.agent, options.node, options.prometheus, options.ray, options.state])


def read_cluster(options: argparse.Namespace, *, may_exit: bool = True) -> list[Node]:
    """If Ray hangs, the process exits with `may_exit`, and this call hangs without it."""
    if not names_a_cluster(options):
        raise InputError("name a cluster with --agent, --prometheus, --ray, --state or --node")
    try:
        return merged(list(_read_sources(options, may_exit)))
    except ModuleNotFoundError as error:
        raise missing_extra(error, "ray" if error.name == "ray" else "cluster") from None


def read_cluster_or_this_machine(options: argparse.Namespace) -> list[Node]:
    """For `place`. With no cluster named, `--model` means this machine; `--size` is refused."""
    if names_a_cluster(options) or options.model is None:
        return read_cluster(options)
    from runvitals.sampling.snapshot import take_snapshot

    return [classify(take_snapshot(None, None, with_job=False), 0.0, None, STALE_SECONDS)]


def _read_sources(options: argparse.Namespace, may_exit: bool) -> Iterator[list[Node]]:
    """In order of precedence: what the user typed, and then the freshest source first."""
    seconds = options.timeout or _SERVER_SECONDS
    yield typed_nodes(options.node)
    if options.agent:
        from runvitals.cluster.agents import poll_agents

        token = read_token(options.token_file)
        yield poll_agents(options.agent, token, options.timeout or _AGENT_SECONDS)
    for where in options.ray:
        yield _ask_ray(where, seconds, may_exit)
    for where in options.prometheus:
        from runvitals.cluster.prometheus import ask_prometheus

        yield ask_prometheus(where, seconds)
    for where in options.state:
        yield read_state(where, seconds)


def age_notes(options: argparse.Namespace) -> list[str]:
    return list(filter(None, map(age_note, options.state)))


def _ask_ray(where: str, seconds: float, may_exit: bool) -> list[Node]:
    """Ray's native code may retry for minutes, and only ending the process interrupts it."""
    from runvitals.cluster.ray import ask_ray

    def give_up() -> None:
        say(f"cannot ask Ray at {where}: it does not answer")
        os._exit(1)

    timer = threading.Timer(2 * seconds, give_up)
    if may_exit:
        timer.start()
    try:
        return ask_ray(where, seconds)
    finally:
        timer.cancel()
