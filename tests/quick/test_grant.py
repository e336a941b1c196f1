"""Where a job runs and what it was granted. Slurm's variables are as its version 22.05 set them."""

from pathlib import Path

import pytest

from runvitals.sources.grant import read_grant

from support import MIB
from support.grants import slurm, variables


@pytest.mark.parametrize(
    ("given", "file", "platform"),
    [
        ("HOME=/", None, "none"),
        ("HOME=/", ".dockerenv", "docker"),
        ("container=podman", "run/.containerenv", "podman"),
        ("APPTAINER_CONTAINER=a.sif", None, "container"),
        ("KUBERNETES_SERVICE_HOST=api", ".dockerenv", "kubernetes"),
        ("KUBERNETES_SERVICE_HOST=api SLURM_JOB_ID=1", ".dockerenv", "slurm"),
    ],
)
def test_the_platform_is_the_one_that_grants(given, file, platform):
    Path("run").mkdir()
    if file:
        Path(file).touch()
    assert read_grant(variables(given), ".").platform == platform


def test_unread_variables_are_not_a_bare_host():
    assert read_grant({}, ".") is None


@pytest.mark.parametrize(
    ("given", "mib", "flag"),
    [
        ("MEM_PER_NODE=300", 300, "--mem"),
        ("MEM_PER_CPU=100 CPUS_ON_NODE=2", 200, "--mem-per-cpu"),
        ("MEM_PER_GPU=100 GPUS_ON_NODE=4 CPUS_ON_NODE=2", 400, "--mem-per-gpu"),
        ("MEM_PER_GPU=100", None, "--mem-per-gpu"),
        ("MEM_PER_NODE=0", None, "--mem"),
        (f"MEM_PER_NODE={'9' * 5000}", None, "--mem"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_slurms_memory_is_that_of_this_node(given, mib, flag):
    grant = slurm(given)
    assert (grant.memory_bytes, grant.memory_flag) == (mib and mib * MIB, flag)


@pytest.mark.parametrize(
    ("given", "tasks"),
    [
        ("NTASKS=7 TASKS_PER_NODE=2(x3),1 NODEID=2", 2),
        ("NTASKS=7 TASKS_PER_NODE=2(x3),1 NODEID=3", 1),
        ("NTASKS=7 TASKS_PER_NODE=2(x3),1 NODEID=4", None),
        ("NTASKS=8 TASKS_PER_NODE=8 STEP_TASKS_PER_NODE=3 NODEID=0", 3),
        ("TASKS_PER_NODE=72 CPUS_ON_NODE=72", 1),  # --exclusive
        ("NTASKS=2 TASKS_PER_NODE=two", None),
    ],
)
def test_slurms_tasks_are_those_of_this_node(given, tasks):
    assert slurm(given).tasks == tasks


@pytest.mark.parametrize(
    ("devices", "gpus"),
    [("GPU-a-1,GPU-b-2", 2), ("0", 1), ("all", None), ("void", None), ("", None)],
)
def test_a_pods_gpus_are_those_listed(devices, gpus):
    given = variables(f"KUBERNETES_SERVICE_HOST=api NVIDIA_VISIBLE_DEVICES={devices}")
    assert read_grant(given, ".").gpus == gpus
