"""Advice that names the platform's own setting, and findings under `memory.high`."""

import signal

import pytest

from runvitals.core.codes import LimitSource
from runvitals.core.grant import Grant

from support import GIB, MIB
from support.cases import SOURCES, Recording, process
from support.grants import slurm


def killed(job, mib=8000, **metrics):
    job.sample(process(mib=mib), count=5, **metrics)
    return job.end(signal=signal.SIGKILL, cgroup__memory__oom_kills=1, **metrics).report()


@pytest.mark.parametrize(
    ("grant", "words"),
    [
        (slurm("MEM_PER_NODE=8192"), " with Slurm's `--mem`"),
        (slurm("MEM_PER_GPU=8192"), " with Slurm's `--mem-per-gpu`"),
        (Grant("kubernetes"), " with `resources.limits.memory`"),
        (Grant("docker"), " with `docker run --memory`"),
        (Grant("none"), ""),
        (None, ""),
    ],
)
def test_more_memory_is_asked_for_in_the_platforms_words(grant, words):
    [kill] = killed(Recording(grant=grant)).findings
    assert kill.advice.endswith(f"ask for more memory{words}.")


def test_a_containers_limit_is_not_named_where_the_host_ran_out():
    job = Recording(grant=Grant("docker"), sources=SOURCES | {"job.memory.limit": "host RAM"})
    assert "docker" not in killed(job).findings[0].advice


@pytest.mark.parametrize(
    ("grant", "named", "unnamed"),
    [
        (Grant("kubernetes"), "`medium: Memory` and `sizeLimit: 1Gi`", "docker"),
        (Grant("docker"), "`docker run --shm-size=1g`", "Kubernetes"),
        (slurm(), "under Slurm", "docker"),
    ],
)
def test_so_is_more_shared_memory(grant, named, unnamed):
    shm = {"host__shm__total_bytes": 64 * MIB, "host__shm__peak_bytes": 63 * MIB}
    job = Recording(grant=grant).sample(process(), process(11), count=5, **shm)
    [full] = job.end().report().findings
    assert (named in full.advice, unnamed in full.advice) == (True, False)


def under_memory_high():
    job = Recording(limit=4 * GIB)
    job._sources["job.memory.limit"].code = LimitSource.MEMORY_HIGH
    return job


HOST = {"host__memory__total_bytes": 64 * GIB, "host__memory__available_bytes": 50 * GIB}
WITH_MAX = HOST | {"cgroup__memory__limit_bytes": 8 * GIB}


def test_a_job_at_memory_high_is_slowed_and_not_about_to_be_killed():
    report = under_memory_high().sample(process(mib=4100), count=5, **WITH_MAX).end().report()
    [near] = report.findings
    assert near.summary == "The job reached the cgroup's memory.high of 4.0 GiB"
    assert ("slows it down" in near.advice, report.request.memory_is_a_floor) == (True, True)


def test_a_host_with_nothing_available_leaves_no_room_under_the_limit():
    metrics = WITH_MAX | {"host__memory__available_bytes": 0}
    [kill] = killed(under_memory_high(), mib=4100, **metrics).findings
    assert kill.evidence["last_headroom_bytes"] == 0


def test_a_record_cut_off_there_is_not_taken_for_a_kill():
    report = under_memory_high().sample(process(mib=4100), count=5, **WITH_MAX).report()
    assert not any("certain" in each.evidence for each in report.findings)


@pytest.mark.parametrize(
    ("metrics", "where", "gib"), [(WITH_MAX, "the cgroup limit of 8.0 GiB", 8), (HOST, "RAM", 64)]
)
def test_a_kill_names_the_limit_that_kills(metrics, where, gib):
    report = killed(under_memory_high(), **metrics)
    [kill] = report.findings
    assert (kill.summary.endswith(where), kill.evidence["limit_bytes"]) == (True, gib * GIB)
    assert report.request.memory_bytes == 10 * GIB
