"""The state of a Ray cluster, from one small task on each of its nodes."""

import contextlib
import logging
import os
import socket
import sys
import time
from collections import Counter
from operator import itemgetter
from typing import Any

import ray
from msgspec.structs import replace
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from runvitals.cluster.parse import parse_snapshot
from runvitals.cluster.state import HEADROOM, Node, classify, snapshot_age, stale_after
from runvitals.core.documents import parse_json
from runvitals.core.errors import CannotDo, InputError
from runvitals.core.units import decimal

_PORT = 6379
# A task that asks for no GPU would otherwise be shown none.
_SHOW_GPUS = {
    f"RAY_EXPERIMENTAL_NOSET_{maker}_VISIBLE_DEVICES": "1" for maker in ("CUDA", "HIP", "ROCR")
}
_host = itemgetter("NodeManagerHostname", "NodeManagerAddress")


def ask_ray(where: str, timeout_seconds: float) -> list[Node]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    address = _checked_address(where.strip(), timeout_seconds)
    with contextlib.redirect_stdout(sys.stderr):  # Ray prints its notices to stdout
        try:
            ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)
            return _sample_each(ray.nodes(), timeout_seconds)
        except Exception as error:
            raise CannotDo(f"cannot ask Ray at {where}: {_last_line(error)}") from None
        finally:
            ray.shutdown()


def _checked_address(address: str, seconds: float) -> str:
    """Fails at once if nothing listens there, where Ray itself would retry for minutes."""
    if address == "auto":
        return address
    scheme, _, authority = address.rstrip("/").rpartition("://")
    has_port = ":" in authority.rpartition("]")[2]
    host, _, port = authority.rpartition(":") if has_port else (authority, "", "")
    port = port or str(10001 if scheme == "ray" else _PORT)
    if scheme not in ("", "ray") or not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"{address!r} is not a Ray address; write HOST:6379, ray://HOST or auto")
    try:
        socket.create_connection((host.strip("[]"), int(port)), seconds).close()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise CannotDo(f"cannot ask Ray at {address}: cannot connect ({cause})") from None
    return "ray://" * (scheme == "ray") + f"{host}:{port}"


def _sample_each(ray_nodes: list[dict[str, Any]], seconds: float) -> list[Node]:
    # Nested, so that Ray sends its code, and a node without runvitals gives a clear error.
    def sample() -> bytes:
        import msgspec

        from runvitals.sampling.snapshot import take_snapshot

        return msgspec.json.encode(take_snapshot(None, None, with_job=False))

    task = ray.remote(num_cpus=0, max_retries=0, runtime_env={"env_vars": _SHOW_GPUS})(sample)
    alive = {each["NodeID"]: each for each in ray_nodes if each["Alive"]}
    pinned = {key: NodeAffinitySchedulingStrategy(key, soft=False) for key in alive}
    replies = {key: task.options(scheduling_strategy=pinned[key]).remote() for key in alive}
    arrivals, deadline = {}, time.monotonic() + seconds
    waiting = list(replies.values())
    while waiting and (left := deadline - time.monotonic()) > 0:
        ready, waiting = ray.wait(waiting, timeout=left)
        arrivals.update(dict.fromkeys(ready, time.monotonic()))

    hosts = Counter(map(_host, alive.values()))
    nodes = []
    for ray_node in ray_nodes:
        key, host = ray_node["NodeID"], _host(ray_node)
        node = Node(host[0], "unreachable", reason="Ray reports it as dead", address=key)
        if key in replies and replies[key] not in arrivals:
            node.reason = f"no answer within {decimal(seconds)} s"
        elif key in replies:
            node = _read(node, replies[key], time.monotonic() - arrivals[replies[key]], seconds)
            _divide_free_memory(node, hosts[host])
        nodes.append(node)
    name_counts = Counter(node.node for node in nodes)
    for node in nodes:
        if name_counts[node.node] > 1:
            node.node += f"-{(node.address or '')[:8]}"
    return sorted(nodes, key=lambda node: node.node)


def _read(node: Node, reply: Any, waited: float, seconds: float) -> Node:
    try:
        snapshot = parse_snapshot(parse_json(ray.get(reply), "its reply"))
    except ray.exceptions.RayTaskError as error:
        return replace(node, status="unknown", reason=f"it cannot be sampled: {_last_line(error)}")
    except (ray.exceptions.RayError, InputError) as error:
        return replace(node, reason=_last_line(error))
    age = (snapshot_age(snapshot) or 0) + waited
    return classify(snapshot, age, node.address, stale_after(None) + seconds)


def _divide_free_memory(node: Node, nodes_on_its_host: int) -> None:
    """Ray nodes on one machine see the same free memory, which must count once."""
    if node.snapshot and nodes_on_its_host > 1:
        figures = [(node.snapshot.metrics, HEADROOM)]
        figures += [(device.metrics, "memory.free_bytes") for device in node.snapshot.devices]
        for metrics, name in figures:
            if name in metrics:
                metrics[name] //= nodes_on_its_host


def _last_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[-1][:300]
