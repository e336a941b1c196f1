"""The host's figures, and what happens when a source fails."""

import os
import shutil

import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import runvitals
from runvitals.core.catalogue import METRICS
from runvitals.sources.linux.files import Files

from support import GIB, MIB, PROJECT, in_own_process
from support.machine import Machine, meminfo

GUEST = PROJECT / "tests" / "fixtures" / "guest-v2"


def test_live_figures_agree_with_independent_readings(source):
    snapshot = runvitals.snapshot()
    metrics = snapshot.metrics
    assert snapshot.sources["host.memory"].source == source
    pages = os.sysconf("SC_PHYS_PAGES")
    assert metrics["host.memory.total_bytes"] == pages * os.sysconf("SC_PAGE_SIZE")
    assert metrics["host.swap.total_bytes"] == psutil.swap_memory().total
    assert metrics["host.cpu.total_cores"] == os.cpu_count()
    assert metrics["host.shm.total_bytes"] == shutil.disk_usage("/dev/shm").total
    assert metrics["host.disk.total_bytes"] == shutil.disk_usage(".").total
    assert metrics["host.network.received_bytes"] <= psutil.net_io_counters().bytes_recv
    assert 0 < metrics["job.cpu.limit_cores"] <= len(os.sched_getaffinity(0))
    assert "host.load.average_1m" in metrics


def test_every_metric_has_either_a_value_or_a_reason(source):
    snapshot = runvitals.snapshot()
    assert bool(snapshot.devices) != bool(snapshot.missing.pop("devices", None))
    assert sorted([*snapshot.metrics, *snapshot.missing]) == sorted(METRICS)
    assert all(snapshot.missing.values())


def test_nothing_of_the_live_machine_is_mixed_into_a_copied_one():
    snapshot = Machine().snapshot()
    assert {name.split(".")[1] for name in snapshot.metrics} == {"memory"}
    assert (snapshot.node, snapshot.processes) == ("unknown", [])


@pytest.mark.parametrize("text", [meminfo(MemTotal=0, MemAvailable=0), "", "MemTotal: many kB\n"])
@in_own_process
def test_a_source_with_an_impossible_value_hands_over_with_one_warning(text, monkeypatch, caplog):
    real = Files.reread

    def reread(files, path, **options):
        return text.encode() if "meminfo" in path else real(files, path, **options)

    monkeypatch.setattr(Files, "reread", reread)
    for _ in range(3):
        snapshot = runvitals.snapshot()
    origin = snapshot.sources["host.memory"]
    assert snapshot.metrics["host.memory.total_bytes"] == psutil.virtual_memory().total
    assert (origin.source, origin.skipped[0].source) == ("psutil", "procfs")
    assert runvitals.log_items()[0].scalar_value == psutil.virtual_memory().total
    [warning] = caplog.messages
    assert origin.skipped[0].reason in warning

    monkeypatch.setattr(Files, "reread", real)
    assert runvitals.snapshot().sources["host.memory"].source == "procfs"


def test_no_ram_at_all_is_unknown_and_never_zero():
    snapshot = Machine(ram=0).snapshot()
    assert snapshot.metrics == {}
    assert "0 bytes" in snapshot.missing["host.memory.total_bytes"]


@pytest.mark.parametrize(
    ("sizes", "available"),
    [
        ({"Active(file)": 20 * MIB, "Inactive(file)": 30 * MIB, "Cached": 900 * MIB}, 150 * MIB),
        ({"Cached": 500 * MIB, "Shmem": 400 * MIB}, 200 * MIB),
        ({"MemAvailable": 64 * GIB}, 100 * MIB),
    ],
    ids=["file lists", "tmpfs is not cache", "more than the total, as under LXC"],
)
def test_available_memory_without_a_usable_memavailable(sizes, available):
    machine = Machine()
    machine.write("proc/meminfo", meminfo(MemTotal=GIB, MemFree=100 * MIB, **sizes))
    assert machine.snapshot().metrics["host.memory.available_bytes"] == available


def test_disk_and_network_bytes_are_counted_once():
    machine = Machine()
    disks = ["sda", "sda1", "nvme0n1", "nvme0n1p2", "nvme0n10", "dm-0", "md0", "loop3"]
    machine.write("proc/diskstats", "".join(f"8 0 {name} 1 0 2 0 1 0 4 0 0\n" for name in disks))
    cards = ["lo", "eth0", "eth0.100", "bond0", "ib0", "veth12ab", "docker0"]
    counters = "100 0 0 0 0 0 0 0 7 0"
    machine.write("proc/net/dev", "Inter-|\n" + "".join(f" {c}:{counters}\n" for c in cards))
    metrics = machine.snapshot().metrics
    assert (metrics["host.io.read_bytes"], metrics["host.io.written_bytes"]) == (3072, 6144)
    assert (metrics["host.network.received_bytes"], metrics["host.network.sent_bytes"]) == (200, 14)


def test_pressure_is_a_ratio_and_its_absence_has_a_reason():
    machine = Machine()
    reason = machine.snapshot().missing["host.pressure.memory_ratio"]
    assert reason == "this kernel has no pressure files"
    machine.write("proc/pressure/memory", "some avg10=12.50 avg60=1.00 avg300=0.00 total=2500000\n")
    metrics = machine.snapshot().metrics
    assert metrics["host.pressure.memory_ratio"] == 0.125
    assert metrics["host.pressure.memory_seconds"] == 2.5


@settings(
    max_examples=300,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    name=st.sampled_from(sorted(p.relative_to(GUEST) for p in GUEST.rglob("*") if p.is_file())),
    at=st.floats(0, 1),
    junk=st.binary(max_size=8) | st.sampled_from([b"-", b" -1 ", b"nan", b"9" * 30, b"\n"]),
    keep_the_rest=st.booleans(),
)
def test_a_damaged_kernel_file_causes_no_crash_and_no_absurd_value(name, at, junk, keep_the_rest):
    if not os.path.exists("copy"):
        shutil.copytree(GUEST, "copy")
    whole = (GUEST / name).read_bytes()
    cut = int(len(whole) * at)
    with open("copy" / name, "wb") as file:
        file.write(whole[:cut] + junk + whole[cut:] * keep_the_rest)
    try:
        metrics = runvitals.snapshot(root="copy").metrics
    finally:
        shutil.copy(GUEST / name, "copy" / name)
    assert all(0 <= value < 2**63 for value in metrics.values())
    assert metrics["job.memory.limit_bytes"] > 0
