"""Nodes that a user types: `NAME=SIZE`, or `NAME/cuda:0=SIZE` for one of a node's GPUs."""

import re
from collections.abc import Iterator

from runvitals.cluster.state import HEADROOM, TYPED, Node, new_snapshot
from runvitals.core.errors import InputError
from runvitals.core.sizes import parse_size
from runvitals.core.snapshot import Device, Metrics, Snapshot
from runvitals.core.text import decode
from runvitals.core.warn import warn_once

_GPU = re.compile(r"(.+)/(cuda|rocm|xpu):([0-9]{1,4})", re.IGNORECASE)
_PAIR = re.compile(r"([^=]+)=([^=]*?)(?<![,;\s])(?:[,;\s]+(?=[^\s,;=]+\s*=)|[,;\s]*$)")


def typed_nodes(arguments: list[str]) -> list[Node]:
    snapshots: dict[str, Snapshot] = {}
    seen = set()
    for name, free in (pair for text in _rejoined(arguments) for pair in _pairs(text)):
        gpu = _GPU.fullmatch(name)
        host, kind, index = (gpu[1], gpu[2].lower(), int(gpu[3])) if gpu else (name, "", 0)
        if (host, kind, index) in seen:
            warn_once(("twice", name), f"{name} is listed twice, and counts once")
            continue
        seen.add((host, kind, index))
        snapshot = snapshots.setdefault(host, new_snapshot(host, TYPED, {}, []))
        if gpu:
            key = f"{kind}:{index}"
            metrics: Metrics = {"memory.free_bytes": free}
            device = Device(
                id=key, kind=kind, index=index, name="", unified=False, metrics=metrics, missing={}
            )
            snapshot.devices.append(device)
        else:
            snapshot.metrics[HEADROOM] = free
    return [Node(host, "ok", 0.0, None, snapshot) for host, snapshot in snapshots.items()]


def _rejoined(arguments: list[str]) -> list[str]:
    """The shell splits `a=40 GB` into two words."""
    texts: list[str] = []
    for word in map(decode, arguments):
        texts.append(f"{texts.pop()} {word}" if texts and word.isalpha() else word)
    return texts


def _pairs(text: str) -> Iterator[tuple[str, int]]:
    end = 0
    while (pair := _PAIR.match(text, end)) and (name := pair[1].strip()):
        try:
            yield name, parse_size(pair[2])
        except InputError as error:
            raise InputError(f"node {name}: {error}") from None
        if (end := pair.end()) == len(text):
            return
    raise InputError(f"{text[:200]!r} is not NAME=SIZE, such as a=40GiB")
