"""Trees copied from real kernels: our own from the guest, and other projects' where they are."""

import json

import pytest

import runvitals

from support import MIB, PROJECT, cli_json

CAPTURES = PROJECT.parent / "shared" / "captures" / "linux"
TREES = sorted(path.parent.name for path in CAPTURES.glob("*/expected.json"))
METRIC_OF = {
    "host_total": "host.memory.total_bytes",
    "host_available": "host.memory.available_bytes",
    "swap_total": "host.swap.total_bytes",
    "memory_limit": "cgroup.memory.limit_bytes",
    "memory_usage": "cgroup.memory.usage_bytes",
    "working_set": "cgroup.memory.working_set_bytes",
    "cpu_limit": "cgroup.cpu.limit_cores",
}
needs_captures = pytest.mark.skipif(not TREES, reason="no third-party captures beside the project")


def captured(name):
    return runvitals.snapshot(root=CAPTURES / name / "root")


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_guest_with_limits_on_the_parent_group(version):
    root = PROJECT / "tests" / "fixtures" / f"guest-{version}"
    snapshot = runvitals.snapshot(root=root)
    metrics = snapshot.metrics
    assert metrics["job.memory.limit_bytes"] == 256 * MIB
    assert snapshot.sources["job.memory.limit"].source == f"cgroup {version} /job"
    assert 240 * MIB < metrics["job.memory.headroom_bytes"] < 256 * MIB
    assert (metrics["job.cpu.limit_cores"], metrics["host.cpu.total_cores"]) == (0.5, 2)
    assert metrics["cgroup.cpu.throttled_periods"] > 0
    assert metrics["cgroup.memory.oom_kills"] == 0
    assert metrics["host.swap.total_bytes"] == 128 * MIB - 4096
    assert metrics["host.io.written_bytes"] > 0
    assert "host.pressure.memory_ratio" in metrics
    [process] = snapshot.processes
    assert (process.name, process.role, process.threads) == ("bash", "main", 1)
    assert process.private_bytes <= process.pss_bytes <= metrics["job.memory.used_bytes"]
    assert metrics["job.memory.used_bytes"] < process.rss_bytes
    assert cli_json("snapshot", "--root", root)["metrics"].items() <= metrics.items()


@needs_captures
@pytest.mark.parametrize("name", TREES or ["none"])
def test_a_captured_tree_gives_its_expected_values(name, caplog):
    expected = json.loads((CAPTURES / name / "expected.json").read_text())
    version = expected.pop("cgroup_version")
    snapshot = captured(name)
    assert {key: snapshot.metrics.get(METRIC_OF[key]) for key in expected} == expected
    assert all(snapshot.missing[METRIC_OF[key]] for key in expected if expected[key] is None)
    assert snapshot.sources["cgroup.memory"].source == (version and f"cgroup v{version}")
    limits = filter(None, [expected["host_total"], expected["memory_limit"]])
    assert snapshot.metrics["job.memory.limit_bytes"] == min(limits)
    assert not caplog.messages


@needs_captures
@pytest.mark.parametrize(
    ("tree", "name", "pages"),
    [
        ("hybrid-unlimited", "test(cmd).sh", 868),
        ("old-kernel-no-memavailable", "(a b ) ( c d) ", 155),
        ("old-kernel-zfs", "systemd", 1413),
    ],
)
def test_a_captured_process_with_only_a_stat_file(tree, name, pages):
    snapshot = captured(tree)
    [process] = snapshot.processes
    assert (process.name, process.rss_bytes, process.pss_bytes) == (name, pages * 4096, None)
    assert "PSS" in snapshot.missing["job.memory.used_bytes"]


@needs_captures
def test_zfs_cache_is_headroom():
    metrics = captured("old-kernel-zfs").metrics
    assert metrics["host.memory.zfs_cache_bytes"] == 1603939792 - 33554432
    assert metrics["job.memory.headroom_bytes"] > metrics["host.memory.available_bytes"]


@needs_captures
def test_active_file_cache_is_headroom():
    metrics = captured("k8s-v2-oom-group").metrics
    assert metrics["job.memory.headroom_bytes"] == 103079215104 - 4538245120


@needs_captures
@pytest.mark.parametrize(
    ("tree", "cores"), [("slurm-v1-ancestor-limit", 2), ("slurm-v2-ancestor-limit", 1)]
)
def test_slurm_confines_by_cpuset(tree, cores):
    assert captured(tree).metrics["job.cpu.limit_cores"] == cores
