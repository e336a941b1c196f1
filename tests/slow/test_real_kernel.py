"""Real cgroup limits and the real OOM killer, in tools/guest. One boot serves many tests."""

import json
import sys

import pytest

from support import MIB, PROJECT, report, warnings_in
from support.guest import boot

pytestmark = pytest.mark.alone

LIMIT = 256 * MIB


@pytest.fixture(scope="module", params=["v1", "v2"])
def guest(request, tmp_path_factory, working_guest):
    folder = tmp_path_factory.mktemp(request.param)
    dataset = tmp_path_factory.mktemp("data") / "dataset"  # the guest caches only such files
    dataset.write_bytes(b"x" * 64 * MIB)
    limits = ["--cgroup", request.param, "--cpus", "0.8", "--shm", "64M"]
    script = PROJECT / "tests" / "support" / "in_guest.py"
    result = boot(folder, *limits, "--", sys.executable, script, dataset)
    assert (result.returncode, result.stdout) == (0, "")
    return json.loads((folder / "results.json").read_text()) | {"folder": folder}


def test_the_limit_is_the_parent_groups(guest):
    memory = guest["memory"]
    assert memory["start"]["job.memory.limit_bytes"] == LIMIT
    assert memory["tracker"]["job_memory_limit_bytes"] == LIMIT
    assert memory["start"]["host.memory.total_bytes"] > 4 * LIMIT


def test_headroom_falls_with_heap_and_shared_memory_but_not_with_cache(guest):
    *steps, tracker = guest["memory"].values()
    start, heap, shm, cached = (step["job.memory.headroom_bytes"] / MIB for step in steps)
    assert 220 < start < 256
    assert start - heap == pytest.approx(64, abs=5)
    assert heap - shm == pytest.approx(32, abs=5)
    assert shm - cached == pytest.approx(0, abs=5)
    assert tracker["job_memory_headroom_bytes"] / MIB == pytest.approx(cached, abs=5)
    assert steps[3]["cgroup.memory.usage_bytes"] - steps[2]["cgroup.memory.usage_bytes"] > 60 * MIB


def test_unlinked_shared_memory_is_seen(guest):
    metrics = guest["memory"]["and 32 MiB of unlinked shm"]
    assert (metrics["host.shm.total_bytes"], metrics["host.shm.used_bytes"]) == (64 * MIB, 32 * MIB)
    assert metrics["cgroup.memory.shared_bytes"] == pytest.approx(32 * MIB, abs=2 * MIB)


def test_the_cpu_quota_is_fully_used_and_throttling_is_reported(guest):
    metrics = guest["throttling"]
    assert (metrics["job.cpu.limit_cores"], metrics["host.cpu.total_cores"]) == (0.8, 2)
    assert metrics["job.cpu.used_cores"] == pytest.approx(0.8, abs=0.12)
    assert metrics["cgroup.cpu.throttled_ratio"] > 0.5


def test_an_oom_kill(guest):
    summary = report(guest["folder"] / "oom")
    assert (guest["oom"]["returncode"], summary["outcome"]["kind"]) == (-9, "oom_kill")
    assert "ran out of memory" in guest["oom"]["stderr"]
    assert summary["memory_limit_bytes"] == LIMIT
    assert 0.75 * LIMIT < summary["peak_memory_bytes"] <= LIMIT
    assert summary["nodes"][0]["cpu_limit_cores"] == 0.8


def test_a_sigkill_after_an_earlier_oom_kill_is_no_oom_kill(guest):
    assert report(guest["folder"] / "sigkill")["outcome"]["kind"] == "signal"


def test_a_full_disk_costs_one_warning(guest):
    [warning] = warnings_in(guest["full disk"]["stderr"])
    assert "No space left on device" in warning
    assert guest["full disk"]["returncode"] == 5
    assert "sh ended with exit code 5" in guest["full disk"]["stderr"]


def test_doctor_finds_the_limits_and_the_small_shm(guest):
    for words in ["256 MiB, from cgroup", "0.8, from cgroup quota", "/dev/shm is only 64.0 MiB"]:
        assert words in guest["doctor"]


def test_a_thread_that_cannot_be_killed_holds_up_neither_the_end_nor_its_pipes(guest):
    returncode, warning, summary, was_still_stuck = guest["stuck thread"]
    assert "cannot read host.disk from statvfs (it does not answer)" in warning
    assert (returncode, warnings_in(summary), was_still_stuck) == (0, [], True)
    assert "cat ended with exit code 0" in summary
