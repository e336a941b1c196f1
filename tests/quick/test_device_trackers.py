"""Trackers for accelerators, against a stand-in for torch, and trackers of users' own."""

import sys
import threading

import pytest

import runvitals

from stand_ins import fake_torch
from support import GIB, MIB, in_own_process

HOST_SIDE = {"peak_memory_rss_bytes", "cpu_percent", "job_memory_headroom_bytes"}


@pytest.fixture
def torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", stand_in := fake_torch.make())
    return stand_in


def of_the_device(tracker):
    stats = tracker.get_stats()
    assert stats.keys() >= HOST_SIDE
    words = ("_mem_", "fragmentation", "num_alloc", "num_ooms")
    return {key: value for key, value in stats.items() if any(word in key for word in words)}


@in_own_process
def test_cuda_has_fairseq2s_keys_and_the_early_warnings(torch):
    torch.cuda.hold(4 * GIB, 6 * GIB, device=1)
    torch.cuda.hold(GIB, 2 * GIB, split=GIB // 2, device=1, num_alloc_retries=3, num_ooms=1)
    assert of_the_device(runvitals.tracker("cuda:1")) == {
        "peak_active_mem_bytes": 4 * GIB,
        "peak_active_mem_ratio": 0.5,
        "peak_reserved_mem_bytes": 6 * GIB,
        "peak_reserved_mem_ratio": 0.75,
        "active_mem_bytes": GIB,
        "reserved_mem_bytes": 2 * GIB,
        "fragmentation_ratio": 0.25,
        "num_alloc_retries": 3,
        "num_ooms": 1,
    }


@pytest.mark.parametrize("device", ["cuda", "cuda:1", "xpu", "xpu:0", "rocm:0"])
@in_own_process
def test_a_device_that_the_job_has_not_started_is_left_alone(torch, caplog, device):
    tracker = runvitals.tracker(device)
    tracker.reset()
    assert (of_the_device(tracker), caplog.messages) == ({}, [])
    assert not (torch.cuda.started or torch.xpu.started or torch.mps.started)


@pytest.mark.parametrize("kind", ["cuda", "xpu"])
@in_own_process
def test_reset_clears_one_device_and_no_other_tracker_loses_by_it(torch, kind):
    backend = getattr(torch, kind)
    often, seldom = runvitals.tracker(f"{kind}:0"), runvitals.tracker(f"{kind}:0")
    backend.hold(1, 1)
    seldom.reset()
    for device, size in [(0, 900), (0, 100), (1, 700), (1, 1)]:
        backend.hold(size, size, device=device)
    often.reset()
    assert [each["active_bytes"]["all"]["peak"] for each in backend.stats] == [100, 700]
    backend.hold(300, 300), backend.hold(100, 100)
    assert often.get_stats()["peak_active_mem_bytes"] == 300
    assert seldom.get_stats()["peak_active_mem_bytes"] == 900


@in_own_process
def test_without_reset_peaks_the_users_own_peaks_are_left_alone(torch):
    tracker = runvitals.tracker("cuda:0", reset_peaks=False)
    torch.cuda.hold(900, 900), torch.cuda.hold(100, 100)
    tracker.reset()
    assert torch.cuda.stats[0]["active_bytes"]["all"]["peak"] == 900
    assert tracker.get_stats()["peak_active_mem_bytes"] == 100
    torch.cuda.reset_peak_memory_stats(0)  # the user's own doing
    torch.cuda.hold(400, 400), torch.cuda.hold(100, 100)
    assert tracker.get_stats()["peak_active_mem_bytes"] == 400


@in_own_process
def test_plain_cuda_follows_the_current_device_of_its_maker(torch):
    tracker = runvitals.tracker("cuda")
    torch.cuda.hold(900, 900), torch.cuda.hold(200, 200, device=1)
    assert tracker.get_stats()["peak_active_mem_bytes"] == 900
    torch.cuda.current = 1
    assert tracker.get_stats()["peak_active_mem_bytes"] == 200
    torch.cuda.current, seen = 0, []  # as a new thread finds it
    thread = threading.Thread(target=lambda: seen.append(tracker.get_stats()))
    thread.start(), thread.join()
    assert seen[0]["peak_active_mem_bytes"] == 200


@in_own_process
def test_counts_that_an_allocator_does_not_keep_are_absent_not_zero(torch):
    torch.cuda.allocator = "cudaMallocAsync"
    torch.cuda.hold(5, 7), torch.xpu.hold(5, 7)
    for device in ("cuda", "xpu"):
        assert all("_mem_" in key for key in of_the_device(runvitals.tracker(device)))


@in_own_process
def test_mps_gives_tensors_as_active_and_the_driver_as_reserved(torch):
    tracker = runvitals.tracker("mps")
    torch.mps.tensors, torch.mps.driver = 1500 * MIB, 11323 * MIB
    stats = of_the_device(tracker)
    assert (stats["active_mem_bytes"], stats["reserved_mem_bytes"]) == (1500 * MIB, 11323 * MIB)
    assert stats["peak_reserved_mem_ratio"] == 11323 * MIB / (16 * GIB)
    torch.mps.tensors = MIB
    assert tracker.get_stats()["peak_active_mem_bytes"] == 1500 * MIB
    tracker.reset()
    assert tracker.get_stats()["peak_active_mem_bytes"] == MIB


@in_own_process
def test_a_device_that_cannot_be_read_costs_one_warning(torch, caplog):
    torch.cuda.hold(1, 1)
    tracker = runvitals.tracker("cuda:7")
    tracker.reset()
    assert of_the_device(tracker) == {}
    [warning] = caplog.messages
    assert "cuda:7" in warning


@pytest.mark.parametrize(("kind", "device"), [("npu", "npu:3"), ("CPU", "cpu"), ("cuda", "cuda:1")])
@in_own_process
def test_a_registered_tracker_adds_or_replaces(caplog, kind, device):
    runvitals.register_tracker(kind, lambda given: (given, runvitals.tracker(given)))
    given, ours = runvitals.tracker(device)
    assert (given, caplog.messages) == (device, [])
    assert ours.get_stats().keys() >= HOST_SIDE
    runvitals.register_tracker(kind, None)
    assert type(runvitals.tracker(device)) is type(ours)


@pytest.mark.parametrize(("kind", "factory"), [("cuda:0", dict), ("", dict), (3, dict), ("npu", 3)])
def test_a_wrong_registration_is_refused(kind, factory):
    with pytest.raises(runvitals.InputError):
        runvitals.register_tracker(kind, factory)
