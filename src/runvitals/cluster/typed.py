"""Nodes that a user types: `NAME=SIZE`, or `NAME/cuda:0=SIZE` for one of a node's GPUs."""

import re

from runvitals.cluster.state import HEADROOM, TYPED, Node, new_snapshot
from runvitals.model.errors import InputError
from runvitals.model.sizes import parse_size
from runvitals.model.snapshot import Device, Metrics
from runvitals.model.text import decode
from runvitals.model.warn import warn_once

_GPU = re.compile(r"(.+)/(cuda|rocm|xpu):([0-9]{1,4})", re.IGNORECASE)
_BETWEEN = re.compile(r"[,;](?=[^,;=]+=)")


def typed_nodes(arguments: list[str]) -> list[Node]:
    sizes: dict[str, int] = {}
    for text in (each for words in arguments for each in _BETWEEN.split(decode(words))):
        name, _, amount = (part.strip() for part in text.rstrip(",; ").rpartition("="))
        if not name:
            raise InputError(f"{text!r} is not NAME=SIZE, such as a=40GiB")
        if name in sizes:
            warn_once(("twice", name), f"{name} is listed twice, and counts once")
        try:
            sizes.setdefault(name, parse_size(amount))
        except InputError as error:
            raise InputError(f"node {name}: {error}") from None

    nodes: dict[str, Node] = {}
    for name, free in sizes.items():
        gpu = _GPU.fullmatch(name)
        host = gpu[1] if gpu else name
        known = nodes[host].snapshot if host in nodes else None
        snapshot = known or new_snapshot(host, TYPED, {}, [])
        nodes[host] = Node(host, "ok", 0.0, None, snapshot)
        if gpu:
            snapshot.devices.append(_device(gpu[2].lower(), int(gpu[3]), free))
        else:
            snapshot.metrics[HEADROOM] = free
    return list(nodes.values())


def _device(kind: str, index: int, free: int) -> Device:
    metrics: Metrics = {"memory.free_bytes": free}
    return Device(
        id=f"{kind}:{index}",
        kind=kind,
        index=index,
        name="",
        unified=False,
        metrics=metrics,
        missing={},
    )
