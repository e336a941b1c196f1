"""Against a real NVIDIA GPU that nothing else is using. nvidia-smi and torch are the witnesses."""

import os
import sys

import pytest

from support import GIB, MIB, RUN, cli, cli_json, report, wait_for_samples, warnings_in
from support.real_gpu import NEEDS_A_GPU, smi

pytestmark = NEEDS_A_GPU

KEEP_BUSY = """
a = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
def work(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for _ in range(20): a @ a
        torch.cuda.synchronize()
        runvitals.mark(step=1)
"""


def witness(uuid, *fields):
    return next(row[1:] for row in smi("uuid", *fields) if row[0] == uuid)


def test_figures_agree_with_nvidia_smi(torch_job, uuid):
    job = torch_job()
    job("held = gib(2); torch.cuda.synchronize()")
    snapshot = cli_json("snapshot", "--pid", job.pid)
    fields = "memory.total", "memory.used", "memory.free", "enforced.power.limit", "temperature.gpu"
    name, *figures, power = witness(uuid, "name", *fields, "power.draw")
    total, used, free, cap, celsius = map(float, figures)
    [device] = snapshot["devices"]
    metrics = device["metrics"]
    assert (device["id"], device["name"], device["unified"]) == (uuid, name, False)
    for key, mebibytes in [("total", total), ("used", used), ("free", free)]:
        assert metrics[f"memory.{key}_bytes"] / MIB == pytest.approx(mebibytes, abs=2)
    assert metrics["power_limit_watts"] == cap
    assert metrics["temperature_celsius"] == pytest.approx(celsius, abs=3)
    assert metrics["power_watts"] == pytest.approx(float(power), rel=0.5)
    listed = {int(pid): size for pid, size in smi("pid", "used_memory", table="compute-apps")}
    if job.pid in listed:
        assert metrics["memory.job_bytes"] / MIB == pytest.approx(int(listed[job.pid]), abs=2)
    else:
        assert "memory.job_bytes" in device["missing"]


def test_we_show_the_devices_that_cuda_does(start, uuid):
    count = """
import ctypes
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
cuda.cuInit(0), cuda.cuDeviceGetCount(ctypes.byref(count))
print(count.value)
"""
    values = ["", "0", " 0", "0,0", "0,99", "99,0", "0,-1", "-1", "0gpu", "+0", "0,", ",0", "all"]
    values += [uuid, uuid[:8], uuid.upper(), uuid.lower(), "GPU-", f"{uuid},{uuid}", f"{uuid},0"]
    values += [f"0,{uuid}", f" {uuid}", f"{uuid} ", uuid[4:], '"0"']
    ours, cudas = {}, {}
    for value in values:
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": value}
        cuda = start(sys.executable, "-c", count, env=environment)
        ours[value] = len(cli_json("snapshot", env=environment)["devices"])
        cudas[value] = int(cuda.communicate()[0])
    assert ours == cudas


def test_nothing_of_ours_starts_cuda(torch_job):
    job = torch_job(*RUN)
    job("tracker = runvitals.tracker('cuda'); tracker.reset(); runvitals.mark(step=1)")
    assert "peak_active_mem_bytes" not in job("tracker.get_stats()")
    assert job("len(runvitals.snapshot().devices)") == 1
    assert job("torch.cuda.is_initialized()") is False
    assert smi("pid", table="compute-apps") == []
    # A fork can still use the GPU, and read it.
    job("child = os.fork() or os._exit(gib(1)[0].item() + len(runvitals.snapshot().devices))")
    assert job("os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])") == 2


def test_the_tracker_follows_fairseq2s_formulas(torch_job):
    job = torch_job()
    job("tracker = runvitals.tracker(torch.device('cuda', 0)); held = gib(1); len(gib(3))")
    job("try: gib(1 << 20)\nexcept torch.cuda.OutOfMemoryError: pass")
    job("small = torch.ones(5, device='cuda')")
    stats, truth = job("tracker.get_stats()"), job("torch.cuda.memory_stats(0)")
    total = job("torch.cuda.get_device_properties(0).total_memory")
    for kind in ("active", "reserved"):
        assert stats[f"peak_{kind}_mem_bytes"] == truth[f"{kind}_bytes.all.peak"] >= 4 * GIB
        assert stats[f"peak_{kind}_mem_ratio"] == truth[f"{kind}_bytes.all.peak"] / total
    assert (stats["num_ooms"], stats["num_alloc_retries"]) == (1, truth["num_alloc_retries"])
    split = truth["inactive_split_bytes.all.current"] / truth["reserved_bytes.all.current"]
    assert stats["fragmentation_ratio"] == split > 0
    assert stats["peak_memory_rss_bytes"] > 100 * MIB
    job("tracker.reset()")
    assert job("tracker.get_stats()")["peak_active_mem_bytes"] == pytest.approx(GIB, abs=MIB)
    assert job.finish() == ""


def test_a_recorded_job(torch_job, uuid):
    job = torch_job(*RUN)
    job(KEEP_BUSY)
    job("len(gib(4)); torch.cuda.synchronize(); work(6)")
    job.tell("work(3)")
    busy_watts = float(witness(uuid, "power.draw")[0])
    job.process.stdout.readline()
    peaks = job("torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()")
    wait_for_samples()
    summary = job.finish()
    print(summary, cli("doctor").stdout)
    assert warnings_in(summary) == []
    recorded = report()
    [device] = recorded["nodes"][0]["devices"]
    assert (device["id"], device["used_by_job"], device["energy_basis"]) == (uuid, True, "counter")
    assert [device["peak_active_bytes"], device["peak_reserved_bytes"]] == peaks
    assert peaks[1] < device["peak_memory_bytes"] < peaks[1] + 2 * GIB
    assert device["mean_utilisation_ratio"] == pytest.approx(9 / recorded["duration_seconds"], 0.25)
    assert 0.7 * 9 < device["energy_joules"] / busy_watts < recorded["duration_seconds"]
