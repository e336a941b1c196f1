"""A request in its platform's own terms, as one line to paste."""

import math
from collections.abc import Callable
from typing import NamedTuple

from runvitals.analysis.granted import Granted
from runvitals.core.grant import Grant, Platform
from runvitals.core.units import slurm_time

_MIB = 1 << 20


class NodeRequest(NamedTuple):
    memory_bytes: int | None
    cores: int | None
    granted: Granted
    has_devices: bool


def request_line(grant: Grant, nodes: list[NodeRequest], seconds: float | None) -> str | None:
    """One line serves all nodes, so each figure is that of the node which needs most."""
    write = _WRITERS.get(grant.platform)
    return write(grant, nodes, seconds) if write and nodes else None


def _sbatch(grant: Grant, nodes: list[NodeRequest], seconds: float | None) -> str | None:
    cpus = _cpus_for_all(grant, nodes)
    memory = _most([(node.memory_bytes, _memory_shares(grant, node, cpus)) for node in nodes])
    flags = [
        memory and f"{grant.memory_flag}={_quantity(memory)}",
        cpus and f"{grant.cpus_flag}={cpus}",
        seconds and f"--time={slurm_time(seconds)}",
    ]
    return " ".join(["#SBATCH", *(each for each in flags if each)]) if any(flags) else None


def _cpu_shares(grant: Grant, node: NodeRequest) -> int | None:
    """The number of tasks or GPUs by which Slurm multiplies the flag for CPUs."""
    return node.granted.gpus if grant.cpus_flag == "--cpus-per-gpu" else node.granted.tasks


def _cpus_for_all(grant: Grant, nodes: list[NodeRequest]) -> int:
    """The value of the flag for CPUs.

    It is 0 if no one number suits all nodes, as when a step of one task takes the CPUs of many.
    """
    asked = [(_cpus_for_each(grant, node), _cpu_shares(grant, node) or 0) for node in nodes]
    if any(node.cores and not each for node, (each, _) in zip(nodes, asked, strict=True)):
        return 0
    room = max(*map(math.prod, asked), *(node.granted.cores or 0 for node in nodes))
    cpus, shares = map(max, zip(*asked, strict=True))
    return cpus if cpus * shares <= room else 0


def _cpus_for_each(grant: Grant, node: NodeRequest) -> int:
    """The CPUs for each task or each GPU, or 0 if that is not known."""
    cores, had, shares = node.cores, node.granted.cores or 0, _cpu_shares(grant, node)
    if not (cores and shares):
        return 0
    if grant.has_spare_cpus and grant.memory_flag == "--mem-per-cpu":
        cores = max(cores, int(had))  # Slurm may add them again, and memory for each
    each = math.ceil(cores / shares)
    return each if cores > had else max(1, min(each, int(had // shares)))  # the node may be full


def _memory_shares(grant: Grant, node: NodeRequest, cpus: int) -> int | None:
    """The number of CPUs or GPUs by which Slurm multiplies the flag for memory."""
    if grant.memory_flag == "--mem-per-cpu":
        return cpus * (_cpu_shares(grant, node) or 0) or int(node.granted.cores or 0)
    return node.granted.gpus if grant.memory_flag == "--mem-per-gpu" else 1


def _resources(grant: Grant, nodes: list[NodeRequest], _: float | None) -> str | None:
    """A container's `resources`. It replaces the old ones, so it repeats the CPU limit and GPUs."""
    memory = _most([(node.memory_bytes, 1) for node in nodes])
    cores = _most([(node.cores, 1) for node in nodes])
    if not (memory and cores):
        return None
    requests, limits = f"cpu: {cores}, memory: {_quantity(memory)}i", []
    if quota := _most([(node.granted.cores, 1) for node in nodes]):
        limits.append(f"cpu: {max(quota, cores)}")
    limits.append(f"memory: {_quantity(memory)}i")
    if grant.gpus:
        limits.append(f"nvidia.com/gpu: {grant.gpus}")
    line = f"resources: {{requests: {{{requests}}}, limits: {{{', '.join(limits)}}}}}"
    lacks_gpus = not grant.gpus and any(node.has_devices for node in nodes)
    return line + "  # add its GPUs" * lacks_gpus


def _most(needs: list[tuple[float | None, int | None]]) -> int | None:
    """The largest share, where each need is divided into so many. None if one is unknown."""
    shares = [math.ceil(need / count) if count else 0 for need, count in needs if need]
    return max(shares) if shares and all(shares) else None


def _quantity(count: int) -> str:
    """Such as "512M" or "8G", in powers of two. Kubernetes needs an "i" after it for that."""
    mib = math.ceil(count / _MIB)
    return f"{mib}M" if mib % 1024 else f"{mib // 1024}G"


_WRITERS: dict[str, Callable[[Grant, list[NodeRequest], float | None], str | None]] = {
    Platform.SLURM: _sbatch,
    Platform.KUBERNETES: _resources,
}
