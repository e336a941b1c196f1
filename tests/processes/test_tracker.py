"""The CPU tracker."""

import math
import os
import pickle
import resource
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import runvitals

from support import MIB, children, in_own_process, summed, wait_for

FAIRSEQ2_KEYS = {
    "peak_memory_rss_bytes",
    "peak_memory_vms_bytes",
    "memory_percent",
    "num_threads",
    "cpu_percent",
    "load_average_1m",
    "load_average_5m",
    "load_average_15m",
}
JOB_KEYS = {"job_memory_limit_bytes", "job_memory_headroom_bytes", "job_memory_used_bytes"}


def above_now(tracker, key="peak_memory_rss_bytes"):
    """By how many MiB a peak stands above the present."""
    memory = psutil.Process().memory_info()
    return (tracker.get_stats()[key] - (memory.rss if "rss" in key else memory.vms)) / MIB


def with_total(tracker):
    return wait_for(lambda: "job_memory_used_bytes" in (stats := tracker.get_stats()) and stats)


def kernels_peak():
    with open("/proc/self/status") as status:
        return int(status.read().split("VmHWM:")[1].split()[0]) * 1024


def test_importing_starts_no_thread_and_reads_nothing():
    script = """
import os, sys
opened, modules = [], set(sys.modules)
sys.addaudithook(lambda event, args: event == "open" and opened.append(str(args[0])))
import runvitals
assert all("runvitals" in path and "__init__" in path for path in opened), opened
assert set(sys.modules) - modules == {"runvitals"}
assert len(os.listdir("/proc/self/task")) == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@in_own_process
def test_keys_and_units(source):
    tracker = runvitals.tracker("cpu")
    with_total(tracker)
    tracker.reset()
    stats, witness = tracker.get_stats(), psutil.Process()
    assert set(stats) == FAIRSEQ2_KEYS | JOB_KEYS
    assert all(type(value) in (int, float) and math.isfinite(value) for value in stats.values())
    assert stats["peak_memory_rss_bytes"] == pytest.approx(witness.memory_info().rss, abs=4 * MIB)
    assert stats["memory_percent"] == pytest.approx(witness.memory_percent(), rel=0.1)
    assert stats["num_threads"] in (2, 3)  # ours, the reader's, and at times that of a sweep
    assert 0 < stats["job_memory_headroom_bytes"] < stats["job_memory_limit_bytes"]


@in_own_process
def test_cpu_percent_is_of_one_core_since_the_last_call():
    tracker = runvitals.tracker("cpu")
    with_total(tracker)
    outer = time.perf_counter()
    tracker.reset()
    inner = time.perf_counter()
    children.burn(0.3)
    inner = time.perf_counter() - inner
    percent = tracker.get_stats()["cpu_percent"]
    assert 30 / (time.perf_counter() - outer) <= percent <= 33 / inner
    time.sleep(0.3)
    assert tracker.get_stats()["cpu_percent"] < 10


@in_own_process
def test_a_30_ms_spike_is_in_the_peak_until_reset():
    tracker = runvitals.tracker("cpu")
    with_total(tracker)
    for mib in (200, 100):  # the lower one too, after the higher
        tracker.reset()
        children.spike(mib)
        assert above_now(tracker) == pytest.approx(mib, abs=8)
        assert above_now(tracker) == pytest.approx(mib, abs=8)
        tracker.reset()
        assert above_now(tracker) < 8


@in_own_process
def test_without_reset_peaks_the_kernels_counter_is_left_alone(source):
    tracker = runvitals.tracker("cpu", reset_peaks=False)
    with_total(tracker)
    tracker.reset()
    children.spike(300)
    assert above_now(tracker) == pytest.approx(300, abs=8)
    peak = kernels_peak()
    tracker.reset()
    assert above_now(tracker) < 8
    assert kernels_peak() == peak


@in_own_process
def test_the_address_spaces_peak():
    tracker = runvitals.tracker("cpu")
    with_total(tracker)
    tracker.reset()
    with children.mmap.mmap(-1, 2000 * MIB):
        pass
    assert above_now(tracker, "peak_memory_vms_bytes") > 1800
    tracker.reset()
    assert above_now(tracker, "peak_memory_vms_bytes") < 200


@in_own_process
def test_one_trackers_reset_does_not_rob_another():
    ours, theirs = runvitals.tracker("cpu"), runvitals.tracker("cpu")
    children.spike(200)
    theirs.reset()
    assert above_now(theirs) < 8
    assert above_now(ours) == pytest.approx(200, abs=10)
    ours.reset()
    children.spike(100)
    assert above_now(ours) == pytest.approx(100, abs=8)


@in_own_process
def test_the_total_counts_forks_once_and_is_never_read_on_the_callers_thread(monkeypatch):
    from runvitals.sources.linux import process

    readers, allowed, real = [], threading.Event(), process.read_share

    def read_share(*arguments):
        readers.append(threading.current_thread())
        allowed.wait()
        return real(*arguments)

    monkeypatch.setattr(process, "read_share", read_share)
    _held = children.hold(300)
    pids = [os.getpid(), *(children.fork() for _ in range(3))]
    tracker = runvitals.tracker("cpu")
    assert "job_memory_used_bytes" not in tracker.get_stats()
    wait_for(lambda: readers)
    tracker.get_stats()  # it returns, though smaps hangs
    allowed.set()
    wait_for(
        lambda: (
            with_total(tracker)["job_memory_used_bytes"]
            == pytest.approx(summed("Pss", pids), rel=0.05)
        )
    )
    assert threading.current_thread() not in readers


@in_own_process
def test_a_forked_child_reports_on_itself(source):
    tracker = runvitals.tracker("cpu")
    children.spawn(400)
    children.spike(300)
    assert with_total(tracker)["job_memory_used_bytes"] > 400 * MIB

    def in_the_child():
        assert above_now(tracker) < 8
        assert with_total(tracker)["job_memory_used_bytes"] < 400 * MIB

    children.fork_and_wait(in_the_child)
    assert above_now(tracker) > 280


@in_own_process
def test_threads_can_share_a_tracker_while_others_fork(caplog):
    tracker = runvitals.tracker("cpu")
    sys.setswitchinterval(1e-5)

    def use(_):
        for _ in range(200):
            assert set(tracker.get_stats()) >= FAIRSEQ2_KEYS
            tracker.reset()

    with ThreadPoolExecutor(4) as pool:
        results = pool.map(use, range(4))
        for _ in range(10):
            children.fork_and_wait(lambda: tracker.get_stats()["num_threads"])
        list(results)
    assert not caplog.messages


def test_forking_straight_after_the_first_call_never_hangs_the_child(source):
    script = """
import os, runvitals, signal
runvitals.tracker("cpu").get_stats()
for _ in range(20):
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(len(runvitals.log_items(extended=True)) < 15)
assert [os.wait()[1] for _ in range(20)] == [0] * 20
"""
    for _ in range(3):
        subprocess.run([sys.executable, "-c", script], check=True)


def test_a_launchers_peak_is_not_ours(source):
    children.spike(200)
    script = "import runvitals; print(runvitals.tracker().get_stats()['peak_memory_rss_bytes'])"
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 100 * MIB


@in_own_process
def test_a_tracker_survives_pickling():
    tracker = runvitals.tracker("cpu")
    tracker.get_stats()
    assert set(pickle.loads(pickle.dumps(tracker)).get_stats()) >= FAIRSEQ2_KEYS


@in_own_process
def test_a_job_that_has_run_out_of_descriptors_gets_no_exception():
    tracker = runvitals.tracker("cpu")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    tracker.reset()
    stats = tracker.get_stats()
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert None not in stats.values()
    assert stats.get("peak_memory_rss_bytes") != 0
    assert set(tracker.get_stats()) >= FAIRSEQ2_KEYS


@in_own_process
def test_a_bug_of_ours_costs_one_warning(monkeypatch, caplog):
    monkeypatch.setattr("runvitals.injob.trackers.readers.memory_limit", lambda *_: 1 / 0)
    tracker = runvitals.tracker("cpu")
    for _ in range(3):
        assert "peak_memory_rss_bytes" in tracker.get_stats()
    [warning] = caplog.messages
    assert "ZeroDivisionError" in warning


@pytest.mark.parametrize("device", ["", "cuda:x", "cpu:-1", "two words", 3.5, None])
def test_what_is_no_device_is_refused(device):
    with pytest.raises(runvitals.InputError, match="is not a device"):
        runvitals.tracker(device)


@in_own_process
def test_a_device_without_a_tracker_gets_the_hosts_figures_and_one_warning(caplog):
    for device in ("npu:0", "npu:1", "cpu:0", " CPU "):
        assert "job_memory_limit_bytes" in runvitals.tracker(device).get_stats()
    [warning] = caplog.messages
    assert "'npu'" in warning


@pytest.mark.parametrize("device", ["cuda", "mps", "xpu"])
def test_torch_is_never_imported(puppet, device):
    job = puppet()
    job(f"tracker = runvitals.tracker({device!r}); tracker.reset()")
    keys = {"peak_memory_rss_bytes", "cpu_percent", "job_memory_headroom_bytes"}
    assert job("tracker.get_stats()").keys() >= keys
    assert job("'torch' in __import__('sys').modules") is False
    assert job.finish() == ""
