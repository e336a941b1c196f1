"""The job's true limit and headroom, on machines built in a folder."""

import itertools
import threading

import pytest

from runvitals.sources.linux.files import Files

from support import GIB, MIB
from support.machine import Machine

both_versions = pytest.mark.parametrize("version", [1, 2])


def limit_and_headroom(snapshot):
    return tuple(snapshot.metrics.get(f"job.memory.{name}_bytes") for name in ("limit", "headroom"))


@both_versions
def test_the_job_is_measured_against_its_own_limit_and_the_host_apart(version):
    machine = Machine(version, available=56 * GIB)
    machine.memory("/job/task", limit=8 * GIB, anon=2 * GIB)
    machine.process(7, pss=2 * GIB, folder="self")
    metrics = machine.snapshot().metrics
    assert metrics["job.memory.used_bytes"] / metrics["job.memory.limit_bytes"] == 0.25
    assert metrics["job.memory.headroom_bytes"] == 6 * GIB
    assert metrics["host.memory.used_bytes"] == 200 * GIB


@both_versions
def test_a_limit_on_the_parent_binds(version):
    machine = Machine(version)
    machine.memory("/job/task", anon=100 * MIB, above=4194304000)
    machine.memory("/job", limit=4194304000, anon=1000 * MIB)
    snapshot = machine.snapshot()
    assert limit_and_headroom(snapshot) == (4194304000, 3000 * MIB)
    assert snapshot.sources["job.memory.limit"].source == f"cgroup v{version} /job"


@both_versions
def test_of_equal_limits_the_outermost_is_named(version):
    machine = Machine(version)
    machine.memory("/job/task", limit=4 * GIB, anon=GIB)
    machine.memory("/job", limit=4 * GIB, anon=3 * GIB)
    snapshot = machine.snapshot()
    assert limit_and_headroom(snapshot) == (4 * GIB, GIB)
    assert snapshot.sources["job.memory.limit"].source == f"cgroup v{version} /job"


@pytest.mark.parametrize(
    ("variables", "origin"),
    [
        (b"SLURM_MEM_PER_NODE=4000\0", "SLURM_MEM_PER_NODE"),
        (b"SLURM_MEM_PER_CPU=1000\0SLURM_CPUS_ON_NODE=4\0", "SLURM_MEM_PER_CPU"),
        (b"SLURM_MEM_PER_GPU=2000\0SLURM_GPUS_ON_NODE=2\0", "SLURM_MEM_PER_GPU"),
    ],
)
def test_slurm_names_a_limit_that_is_hidden(variables, origin):
    machine = Machine(group="/")
    machine.memory("/", anon=1000 * MIB)
    machine.write("proc/self/environ", variables)
    snapshot = machine.snapshot()
    assert limit_and_headroom(snapshot) == (4194304000, 3000 * MIB)
    assert snapshot.sources["job.memory.limit"].source == origin
    assert "cgroup.memory.limit_bytes" not in snapshot.metrics


@pytest.mark.parametrize("limit", [6 * GIB, None])
def test_a_lower_memory_high_is_the_limit(limit):
    machine = Machine()
    machine.memory("/job/task", anon=GIB)
    machine.memory("/job", limit=limit, anon=3 * GIB)
    machine.write("sys/fs/cgroup/job/memory.high", 4 * GIB)
    snapshot = machine.snapshot()
    assert limit_and_headroom(snapshot) == (4 * GIB, GIB)
    assert snapshot.metrics.get("cgroup.memory.limit_bytes") == limit
    origin = snapshot.sources["job.memory.limit"]
    assert (origin.code, origin.skipped) == ("memory_high", [])


@pytest.mark.parametrize("high", [4 * GIB, 5 * GIB, "max"])
def test_a_memory_high_that_is_no_lower_changes_nothing(high):
    machine = Machine()
    machine.memory("/job/task", limit=4 * GIB, anon=GIB)
    machine.write("sys/fs/cgroup/job/task/memory.high", high)
    snapshot = machine.snapshot()
    assert limit_and_headroom(snapshot) == (4 * GIB, 3 * GIB)
    assert snapshot.sources["job.memory.limit"].code == "cgroup"


def test_a_visible_limit_outranks_slurms_variables():
    machine = Machine()
    machine.memory("/job/task", limit=8 * GIB)
    machine.write("proc/self/environ", b"SLURM_MEM_PER_NODE=4000\0")
    assert machine.snapshot().metrics["job.memory.limit_bytes"] == 8 * GIB


def test_other_jobs_in_slurmds_group_do_not_count_against_ours():
    machine = Machine(group="/system.slice/slurmd.service")
    machine.memory("/system.slice/slurmd.service", anon=50 * GIB)
    machine.write("proc/self/environ", b"SLURM_MEM_PER_NODE=4000\0")
    assert limit_and_headroom(machine.snapshot()) == (4000 * MIB, None)
    machine.process(7, pss=1000 * MIB, folder="self")
    assert limit_and_headroom(machine.snapshot()) == (4000 * MIB, 3000 * MIB)


@pytest.mark.parametrize("variables", [b"", b"SLURM_MEM_PER_NODE=0\0", b"SLURM_MEM_PER_NODE=x\0"])
def test_with_no_limit_visible_we_say_so(variables, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "4000")  # of the live machine, so not to be used
    machine = Machine(group="/")
    machine.memory("/", anon=GIB)
    machine.write("proc/self/environ", variables)
    snapshot = machine.snapshot()
    assert limit_and_headroom(snapshot) == (256 * GIB, 200 * GIB)
    assert snapshot.sources["job.memory.limit"].source == "host RAM"
    assert snapshot.missing["cgroup.memory.limit_bytes"] == "no cgroup memory limit is visible"


def test_v1_reveals_a_limit_above_the_container():
    machine = Machine(1, group="/")
    machine.memory("/", anon=GIB, above=4 * GIB)
    assert limit_and_headroom(machine.snapshot()) == (4 * GIB, 3 * GIB)


@both_versions
def test_file_cache_is_free_and_shared_memory_is_not(version):
    machine = Machine(version)
    machine.memory("/job/task", 10 * GIB, 2 * GIB, shmem=GIB, active=3 * GIB, inactive=7 * GIB // 2)
    metrics = machine.snapshot().metrics
    assert metrics["cgroup.memory.usage_bytes"] == 9.5 * GIB
    assert metrics["cgroup.memory.working_set_bytes"] == 6 * GIB
    assert metrics["job.memory.headroom_bytes"] == 7 * GIB


@both_versions
def test_unlinked_shared_memory_shows_as_the_main_consumer(version):
    machine = Machine(version, ram=512 * GIB, available=137 * GIB)
    machine.memory("/job/task", limit=400 * GIB, anon=40 * GIB, shmem=335 * GIB)
    machine.process(7, pss=40 * GIB, folder="self")
    metrics = machine.snapshot().metrics
    assert metrics["job.memory.used_bytes"] == 40 * GIB
    assert metrics["cgroup.memory.shared_bytes"] == 335 * GIB
    assert metrics["job.memory.headroom_bytes"] == 25 * GIB


@both_versions
def test_siblings_can_leave_a_larger_limit_with_less_room(version):
    machine = Machine(version)
    machine.memory("/job/task", limit=8 * GIB, anon=GIB)
    machine.memory("/job", limit=16 * GIB, anon=14 * GIB)
    assert limit_and_headroom(machine.snapshot()) == (8 * GIB, 2 * GIB)


def test_the_host_binds_when_it_has_less():
    machine = Machine(ram=16 * GIB, available=3 * GIB)
    machine.memory("/job/task", limit=64 * GIB, anon=GIB)
    assert limit_and_headroom(machine.snapshot()) == (16 * GIB, 3 * GIB)


def test_usage_past_the_limit_leaves_no_headroom_rather_than_less_than_none():
    machine = Machine(1)
    machine.memory("/job/task", limit=GIB, anon=GIB + MIB)
    assert limit_and_headroom(machine.snapshot()) == (GIB, 0)


def test_an_old_v1_parent_without_hierarchy_does_not_bind():
    machine = Machine(1)
    machine.memory("/job/task", limit=8 * GIB)
    machine.memory("/job", limit=GIB)
    machine.write("sys/fs/cgroup/memory/job/memory.use_hierarchy", "0\n")
    assert machine.snapshot().metrics["job.memory.limit_bytes"] == 8 * GIB


def test_mount_points_with_spaces_and_groups_with_colons():
    machine = Machine(group="/a:b/c")
    machine.mounts("/a:b /my\\040groups rw - cgroup2 none rw", "/a /wrong rw - cgroup2 none rw")
    machine.write("my groups/c/memory.max", GIB)
    assert machine.snapshot().metrics["cgroup.memory.limit_bytes"] == GIB


def test_a_group_outside_our_namespace_is_unknown():
    machine = Machine(group="/../other")
    machine.memory("/", limit=GIB)
    assert "is visible" in machine.snapshot().missing["cgroup.memory.usage_bytes"]


@pytest.mark.parametrize("content", ["", "0\n", "-5\n", "lots\n"])
def test_a_limit_that_makes_no_sense_is_not_taken_for_no_limit(content):
    machine = Machine()
    machine.memory("/job/task")
    machine.write("sys/fs/cgroup/job/task/memory.max", content)
    snapshot = machine.snapshot()
    assert "memory.max holds" in snapshot.missing["cgroup.memory.limit_bytes"]
    assert "memory.max holds" in snapshot.sources["job.memory.limit"].skipped[0].reason


def test_headroom_is_unknown_without_the_groups_usage():
    machine = Machine()
    machine.write("sys/fs/cgroup/job/task/memory.max", GIB)
    assert limit_and_headroom(machine.snapshot()) == (GIB, None)


@both_versions
def test_the_smallest_cpu_quota_binds_and_its_throttling_is_reported(version):
    machine = Machine(version)
    machine.write("proc/stat", "cpu  1 0 1 1 0 0 0\n" + "".join(f"cpu{n} 0\n" for n in range(12)))
    machine.cpu("/job/task", cores=6)
    machine.cpu("/job", cores=4, periods=100, throttled=90, seconds=7)
    metrics = machine.snapshot().metrics
    assert (metrics["host.cpu.total_cores"], metrics["job.cpu.limit_cores"]) == (12, 4)
    assert metrics["cgroup.cpu.throttled_periods"] == 90
    assert metrics["cgroup.cpu.throttled_seconds"] == 7
    machine.write("proc/self/status", "Cpus_allowed_list:\t0-1,8\n")
    assert machine.snapshot().metrics["job.cpu.limit_cores"] == 3


@pytest.mark.parametrize("version", [1, 2])
def test_a_sample_without_a_new_oom_kill_was_read_wholly_before_it(version, monkeypatch):
    machine = Machine(version)
    events = {1: "memory.oom_control", 2: "memory.events"}[version]
    read, reads_left = Files.read, 0

    def set_state(kills, held):
        machine.memory("/job/task", limit=10 * GIB, anon=held)
        machine.write(f"{machine.folder('memory', '/job/task')}/{events}", f"oom_kill {kills}\n")
        machine.write("proc/vmstat", f"oom_kill {kills}\n")

    def read_then_kill(files, path):
        nonlocal reads_left
        # A read on a poller's thread would rewrite the files in the middle of one of ours.
        is_ours = threading.current_thread() is threading.main_thread()
        if is_ours and (reads_left := reads_left - 1) == 0:
            set_state(kills=1, held=GIB)
        return read(files, path)

    monkeypatch.setattr(Files, "read", read_then_kill)
    for moment in itertools.count(1):  # the kill comes before each read in turn
        set_state(kills=0, held=9 * GIB)
        reads_left = moment
        metrics = machine.snapshot().metrics
        if not (metrics["cgroup.memory.oom_kills"] and metrics["host.paging.oom_kills"]):
            assert metrics["job.memory.headroom_bytes"] == GIB
            assert metrics["cgroup.memory.usage_bytes"] == 9 * GIB
        if reads_left > 0:
            break
    assert moment > 10
