"""The setting that gives a job more of something, on the platform where it ran."""

import math
from enum import Enum, auto

from runvitals.analysis.case import Case
from runvitals.core.codes import LimitSource
from runvitals.core.grant import Platform


class Setting(Enum):
    MEMORY = auto()
    CORES = auto()
    OWN_CORES = auto()  # that no neighbour shares
    SHM = auto()
    THREADS = auto()
    EXIT_REASON = auto()  # where to look up whether the job ran out of memory
    OTHER_NODE = auto()


def _of_engine(name: str) -> dict[Setting, str]:
    return {
        Setting.MEMORY: f"`{name} run --memory`",
        Setting.CORES: f"`{name} run --cpus`",
        Setting.OWN_CORES: f"`{name} run --cpuset-cpus`",
        Setting.SHM: f"`{name} run --shm-size={{gib}}g`",
        Setting.THREADS: f"`{name} run --pids-limit`",
        Setting.EXIT_REASON: f"OOMKilled in `{name} inspect`",
    }


_SETTINGS: dict[str | None, dict[Setting, str]] = {
    Platform.SLURM: {
        Setting.MEMORY: "Slurm's `{grant.memory_flag}`",
        Setting.CORES: "Slurm's `{grant.cpus_flag}`",
        Setting.OWN_CORES: "Slurm's `{grant.cpus_flag}` or `--exclusive`",
        Setting.SHM: "under Slurm its size is the node's or the container's, "
        "so ask whoever runs it",
        Setting.EXIT_REASON: "OUT_OF_MEMORY in `sacct`",
        Setting.OTHER_NODE: "Slurm's `--exclude`",
    },
    Platform.KUBERNETES: {
        Setting.MEMORY: "`resources.limits.memory`",
        Setting.CORES: "`resources.limits.cpu`",
        Setting.OWN_CORES: "`resources.requests.cpu`",
        Setting.SHM: "an emptyDir at /dev/shm with `medium: Memory` and `sizeLimit: {gib}Gi`",
        Setting.THREADS: "the kubelet's `podPidsLimit`",
        Setting.EXIT_REASON: "OOMKilled in `kubectl describe pod`",
        Setting.OTHER_NODE: "a `nodeAffinity` with `NotIn`",
    },
    Platform.DOCKER: _of_engine("docker"),
    Platform.PODMAN: _of_engine("podman"),
}
# These settings of a container move its cgroup's limit, which is no help where another one binds.
_LIMITS = {
    Setting.MEMORY: "job.memory.limit",
    Setting.CORES: "job.cpu.limit",
    Setting.THREADS: "job.threads.limit",
}
_SHM_GROWTH = 4  # how much more a job needed is not known
_SHM_ANYWHERE = "`docker run --shm-size={gib}g`, or in Kubernetes an emptyDir with `medium: Memory`"


def setting(case: Case, need: Setting, *, gib: int | None = None) -> str | None:
    """None where the platform is unknown, or has no such setting. `gib` is a size for /dev/shm."""
    if (grant := case.stream.header.grant) is None:
        return None
    moves_a_limit = need in _LIMITS and grant.platform != Platform.SLURM
    if moves_a_limit and case.stream.limit_source(_LIMITS[need]) is not LimitSource.CGROUP:
        return None
    text = _SETTINGS.get(grant.platform, {}).get(need)
    return text and text.format(grant=grant, gib=gib)


def by_setting(case: Case, need: Setting) -> str:
    """To follow advice such as "ask for more memory". It is empty where there is no setting."""
    return f" with {name}" if (name := setting(case, need)) else ""


def larger_shm(total_bytes: float) -> int:
    return math.ceil(total_bytes * _SHM_GROWTH / 2**30) << 30


def shm_setting(case: Case, request_bytes: int) -> str:
    gib = request_bytes >> 30
    return setting(case, Setting.SHM, gib=gib) or _SHM_ANYWHERE.format(gib=gib)
