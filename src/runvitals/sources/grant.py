"""Which scheduler or container a job runs under, and what that tells it of its share."""

import os

import msgspec

from runvitals.core.grant import Grant, Platform
from runvitals.core.patterns import lazy_pattern
from runvitals.sources.launcher import Environment, whole_number

# Slurm sets one of these, in MiB of the host's memory. 0 asks for the whole node.
_MEMORY_VARIABLES = [
    ("SLURM_MEM_PER_NODE", "--mem", None),
    ("SLURM_MEM_PER_GPU", "--mem-per-gpu", "SLURM_GPUS_ON_NODE"),
    ("SLURM_MEM_PER_CPU", "--mem-per-cpu", "SLURM_CPUS_ON_NODE"),
]
_STEP_LAYOUT = "SLURM_STEP_TASKS_PER_NODE"
_MARKER_FILES = {"/.dockerenv": Platform.DOCKER, "/run/.containerenv": Platform.PODMAN}
_OF_OTHER_CONTAINERS = "APPTAINER_CONTAINER", "SINGULARITY_CONTAINER", "container"
_WHOLE_GPU = lazy_pattern(r"\d+|GPU-[-\w]+")
_TASKS = lazy_pattern(r"(\d{1,6})(?:\(x(\d{1,6})\))?")


class SlurmMemory(msgspec.Struct, frozen=True):
    bytes: int | None  # on this node
    variable: str
    flag: str


def read_grant(environment: Environment, root: str = "") -> Grant | None:
    """`root` is where the job's files are. None if the job's variables could not be read."""
    if not environment:
        return None
    if environment.get("SLURM_JOB_ID"):  # first, as it may run in pods, and start containers
        return _slurm_grant(environment)
    platform = _container(environment, root)
    gpus = None if platform is Platform.NONE else _container_gpus(environment)
    return Grant(platform.value, gpus=gpus)


def slurm_memory(environment: Environment) -> SlurmMemory | None:
    for variable, flag, units in _MEMORY_VARIABLES:
        if mib := _count(environment, variable):
            count = _count(environment, units) if units else 1
            return SlurmMemory(count and mib * count << 20, variable, flag)
    return None


def _slurm_grant(environment: Environment) -> Grant:
    memory, tasks = slurm_memory(environment), _tasks_on_node(environment)
    cpus, gpus = (_count(environment, f"SLURM_{kind}_ON_NODE") for kind in ("CPUS", "GPUS"))
    if per_gpu := _count(environment, "SLURM_CPUS_PER_GPU"):
        asked = per_gpu * (gpus or 1)
    else:
        asked = (_count(environment, "SLURM_CPUS_PER_TASK") or 1) * (tasks or 1)
    return Grant(
        Platform.SLURM.value,
        memory_bytes=memory.bytes if memory else None,
        cpus=cpus,
        tasks=tasks,
        gpus=gpus,
        memory_flag=memory.flag if memory else "--mem",
        cpus_flag="--cpus-per-gpu" if per_gpu else "--cpus-per-task",
        has_spare_cpus=(cpus or 0) > asked,
        is_step=_STEP_LAYOUT in environment,
    )


def _tasks_on_node(environment: Environment) -> int | None:
    """In "2(x3),1", three nodes have two tasks each, and the fourth has one."""
    if not any(name.startswith(("SLURM_NTASKS", _STEP_LAYOUT)) for name in environment):
        return 1  # it asked for no number, and Slurm then counts a task for each CPU
    layout = environment.get(_STEP_LAYOUT, environment.get("SLURM_TASKS_PER_NODE"))
    node = _count(environment, "SLURM_NODEID") or 0
    for entry in (layout or "").split(","):
        if not (found := _TASKS.fullmatch(entry)):
            break
        if (node := node - int(found[2] or 1)) < 0:
            return int(found[1]) or None
    return None


def _container(environment: Environment, root: str) -> Platform:
    if "KUBERNETES_SERVICE_HOST" in environment:
        return Platform.KUBERNETES
    for path, platform in _MARKER_FILES.items():
        if os.path.exists(root + path):
            return platform
    is_contained = any(map(environment.get, _OF_OTHER_CONTAINERS))
    return Platform.CONTAINER if is_contained else Platform.NONE


def _container_gpus(environment: Environment) -> int | None:
    """Only a list is a grant: CUDA's images say "all" whatever was asked for."""
    entries = environment.get("NVIDIA_VISIBLE_DEVICES", "").split(",")
    return len(entries) if all(map(_WHOLE_GPU.fullmatch, entries)) else None


def _count(environment: Environment, variable: str) -> int | None:
    return whole_number(environment, variable, digits=8) or None
