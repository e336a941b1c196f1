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
    for name, free in _pairs(arguments):
        gpu = _GPU.fullmatch(name)
        host, device = (gpu[1], (gpu[2].lower(), int(gpu[3]))) if gpu else (name, None)
        if (host, device) in seen:
            warn_once(("twice", name), f"{name} is listed twice, and counts once")
            continue
        seen.add((host, device))
        snapshot = snapshots.setdefault(host, new_snapshot(host, TYPED, {}, []))
        if device:
            snapshot.devices.append(_device(*device, free))
        else:
            snapshot.metrics[HEADROOM] = free
    return [Node(host, "ok", 0.0, None, snapshot) for host, snapshot in snapshots.items()]


def _pairs(arguments: list[str]) -> Iterator[tuple[str, int]]:
    texts: list[str] = []
    for word in map(decode, arguments):
        if texts and word.isalpha():  # the shell has parted `a=40 GB`
            texts[-1] += f" {word}"
        else:
            texts.append(word)
    for text in texts:
        yield from _pairs_in(text)


def _pairs_in(text: str) -> Iterator[tuple[str, int]]:
    end = 0
    while (pair := _PAIR.match(text, end)) and (name := pair[1].strip()):
        try:
            yield name, parse_size(pair[2])
        except InputError as error:
            raise InputError(f"node {name}: {error}") from None
        if (end := pair.end()) == len(text):
            return
    raise InputError(f"{text[:200]!r} is not NAME=SIZE, such as a=40GiB")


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
