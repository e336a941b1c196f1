"""The setting that gives a job more of something, on the platform where it ran."""

import math
from enum import Enum, auto

from runvitals.analysis.case import Case
from runvitals.core.codes import LimitSource
from runvitals.core.grant import Platform


class Need(Enum):
    MEMORY = auto()
    CORES = auto()
    OWN_CORES = auto()  # that no neighbour shares
    SHM = auto()
    THREADS = auto()
    EXIT_REASON = auto()  # where to look up whether the job ran out of memory
    OTHER_NODE = auto()


def _of_engine(name: str) -> dict[Need, str]:
    return {
        Need.MEMORY: f"`{name} run --memory`",
        Need.CORES: f"`{name} run --cpus`",
        Need.OWN_CORES: f"`{name} run --cpuset-cpus`",
        Need.SHM: f"`{name} run --shm-size={{gib}}g`",
        Need.THREADS: f"`{name} run --pids-limit`",
        Need.EXIT_REASON: f"OOMKilled in `{name} inspect`",
    }


_SETTINGS: dict[str | None, dict[Need, str]] = {
    Platform.SLURM: {
        Need.MEMORY: "Slurm's `{grant.memory_flag}`",
        Need.CORES: "Slurm's `{grant.cpus_flag}`",
        Need.OWN_CORES: "Slurm's `{grant.cpus_flag}` or `--exclusive`",
        Need.SHM: "under Slurm its size is the node's or the container's, so ask whoever runs it",
        Need.EXIT_REASON: "OUT_OF_MEMORY in `sacct`",
        Need.OTHER_NODE: "Slurm's `--exclude`",
    },
    Platform.KUBERNETES: {
        Need.MEMORY: "`resources.limits.memory`",
        Need.CORES: "`resources.limits.cpu`",
        Need.OWN_CORES: "`resources.requests.cpu`",
        Need.SHM: "an emptyDir at /dev/shm with `medium: Memory` and `sizeLimit: {gib}Gi`",
        Need.THREADS: "the kubelet's `podPidsLimit`",
        Need.EXIT_REASON: "OOMKilled in `kubectl describe pod`",
        Need.OTHER_NODE: "a `nodeAffinity` with `NotIn`",
    },
    Platform.DOCKER: _of_engine("docker"),
    Platform.PODMAN: _of_engine("podman"),
}
# These settings of a container move its cgroup's limit, which is no help where another one binds.
_LIMITS = {
    Need.MEMORY: "job.memory.limit",
    Need.CORES: "job.cpu.limit",
    Need.THREADS: "job.threads.limit",
}
_SHM_GROWTH = 4  # how much more a job needed is not known
_SHM_ANYWHERE = "`docker run --shm-size={gib}g`, or in Kubernetes an emptyDir with `medium: Memory`"


def setting(case: Case, need: Need, *, gib: int | None = None) -> str | None:
    """None where the platform is unknown, or has no such setting. `gib` is a size for /dev/shm."""
    if (grant := case.stream.header.grant) is None:
        return None
    moves_a_limit = need in _LIMITS and grant.platform != Platform.SLURM
    if moves_a_limit and case.stream.limit_source(_LIMITS[need]) is not LimitSource.CGROUP:
        return None
    text = _SETTINGS.get(grant.platform, {}).get(need)
    return text and text.format(grant=grant, gib=gib)


def by_setting(case: Case, need: Need) -> str:
    """To follow advice such as "ask for more memory". It is empty where there is no setting."""
    return f" with {name}" if (name := setting(case, need)) else ""


def larger_shm(total_bytes: float) -> int:
    return math.ceil(total_bytes * _SHM_GROWTH / 2**30) << 30


def shm_setting(case: Case, request_bytes: int) -> str:
    gib = request_bytes >> 30
    return setting(case, Need.SHM, gib=gib) or _SHM_ANYWHERE.format(gib=gib)
