"""Findings from real kills, a real /dev/shm, quota and swap, in tools/guest."""

import sys
import time

import pytest

import runvitals
from runvitals.analysis.report import build_report

from support import MIB, PROJECT, RUNVITALS, warnings_in
from support.guest import boot

pytestmark = pytest.mark.alone

SCRIPT = PROJECT / "tests" / "support" / "dying_in_guest.py"
JOBS = {
    "v1": ["leaking_worker", "warned_leak"],
    "v2": ["warned_leak", "overshooting_rank", "full_shm"],
    "slow": ["page_cache", "throttled", "swapping"],
}
FLAGS = {
    "v1": ["--cgroup", "v1"],
    "v2": ["--shm", "64M"],
    "slow": ["--cpus", "0.8", "--swap", "256M"],
}


@pytest.fixture(scope="module")
def guests(tmp_path_factory):
    dataset = tmp_path_factory.mktemp("data") / "dataset"  # the guest does not cache its own folder
    dataset.write_bytes(b"x" * 300 * MIB)
    command = "env", f"DATASET={dataset}", sys.executable, SCRIPT
    yield {guest: [*FLAGS[guest], "--", *command, *jobs] for guest, jobs in JOBS.items()}
    dataset.unlink()


def test_a_worker_passes_the_limit(ran):
    [problem], blamed, code, stderr, _ = ran("v1", "leaking_worker")
    assert (problem["kind"], problem["pids"], code) == ("oom_kill", blamed, 1)
    evidence = problem["evidence"]
    assert (evidence["limit_bytes"], evidence["grew_pid"]) == (256 * MIB, *blamed)
    assert evidence["last_rss_bytes"] > 150 * MIB > 3 * evidence["last_headroom_bytes"]
    assert "was killed for running out of memory, at the cgroup limit of 256 MiB" in stderr


@pytest.mark.parametrize("guest", ["v1", "v2"])
def test_a_leaking_job_is_warned_saves_and_is_only_then_killed(ran, guest):
    [problem], blamed, code, stderr, folder = ran(guest, "warned_leak")
    assert (problem["kind"], problem["pids"], code) == ("oom_kill", blamed, -9)
    [warning] = warnings_in(stderr)
    assert warning.endswith(f"sent SIGUSR1 to PID {blamed[0]}")
    assert len(list(folder.glob("saved *"))) == 2


def test_rank_0_overshoots_in_its_checkpoint(ran):
    [problem], blamed, _, stderr, _ = ran("v2", "overshooting_rank")
    assert (problem["kind"], problem["pids"]) == ("oom_kill", blamed)
    assert (problem["evidence"]["rank"], problem["evidence"]["phase"]) == (0, "checkpoint")
    assert "The other 4 exits followed from it" in stderr


def test_workers_fill_a_64_mib_shm(ran):
    [problem], blamed, *_ = ran("v2", "full_shm")
    assert (problem["kind"], problem["pids"]) == ("shm_full", blamed)
    assert "--shm-size=1g" in problem["advice"]


def test_a_quota_throttles(ran):
    [problem], *_ = ran("slow", "throttled")
    assert (problem["kind"], problem["evidence"]["limit_cores"]) == ("cpu_throttled", 0.8)


def test_swap_takes_the_place_of_a_kill(ran):
    problems, blamed, code, *_ = ran("slow", "swapping")
    of_memory = [(f["kind"], f["pids"]) for f in problems if f["kind"] != "cpu_throttled"]
    assert (of_memory, code) == ([("swapping", blamed)], 0)


def test_a_limit_full_of_page_cache_is_no_problem_and_no_alarm(ran):
    problems, _, code, stderr, folder = ran("slow", "page_cache")
    assert ([f for f in problems if f["kind"] != "cpu_throttled"], code) == ([], 0)
    assert warnings_in(stderr) == []
    usage = runvitals.load(folder / "page_cache").to_pandas()["cgroup.memory.usage_bytes"]
    assert usage.max() > 240 * MIB


def test_a_kill_of_the_whole_container_is_probably_out_of_memory(tmp_path, working_guest):
    job = [sys.executable, SCRIPT, "--job", "leaking_worker"]
    assert (
        boot(tmp_path, "--oom-group", "--", RUNVITALS, "run", "-o", "out", *job).returncode == 137
    )
    # From another machine, a record counts as cut off only after a minute's silence.
    summary = build_report(runvitals.load("out").attempts[-1], time.time() + 120)
    [problem] = [each for each in summary.findings if each.severity == "problem"]
    assert (summary.outcome.kind, problem.kind) == ("cut_off", "near_limit")
    assert problem.pids == [int((tmp_path / "leaking_worker.pid").read_text())]
    assert "probably" in problem.summary
    assert summary.peak_memory_bytes > 0.75 * summary.memory_limit_bytes == 192 * MIB
