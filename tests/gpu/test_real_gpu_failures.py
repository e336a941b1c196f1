"""Provokes each cause of an out-of-memory error, and a program's Xid, on an idle NVIDIA GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import RUN, report
from support.real_gpu import NEEDS_A_GPU

pytestmark = NEEDS_A_GPU

PRELUDE = """
import time, torch
free, total = torch.cuda.mem_get_info()
def share(part):
    return torch.empty(int(free * part), dtype=torch.uint8, device="cuda")
"""
CAUSES = {
    "too_big": "held = share(0.7); share(0.7)",
    "cap": "torch.cuda.set_per_process_memory_fraction(0.2); share(0.4)",
    # The small tensor is cut from the large one's segment, which then cannot be given back.
    "fragmentation": "share(0.7); pinned = share(0.05); share(0.8)",
    "outside_torch": """
import ctypes
share(0.001)
address, size = ctypes.c_void_p(), ctypes.c_size_t(int(free * 0.7))
assert ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2(ctypes.byref(address), size) == 0
time.sleep(1)
share(0.5)
""",
    "leak": """
kept = []
while True:
    kept.append(share(0.005))
    time.sleep(0.15)
""",
}


@pytest.fixture(autouse=True)
def default_allocator(monkeypatch):
    pytest.importorskip("torch")
    for name in [name for name in os.environ if name.endswith("_ALLOC_CONF")]:
        monkeypatch.delenv(name)


def problem_of(code):
    Path("job.py").write_text(PRELUDE + code)
    result = subprocess.run([*RUN, sys.executable, "job.py"], capture_output=True, text=True)
    print(result.stderr)  # with `-s`, the driver's own words
    [problem] = [each for each in report()["findings"] if each["severity"] == "problem"]
    return problem["kind"], problem["evidence"]


@pytest.mark.parametrize("cause", CAUSES)
def test_each_cause(cause, uuid):
    kind, seen = problem_of(CAUSES[cause])
    assert (kind, seen["cause"], seen["device"]) == ("gpu_oom", cause, uuid)


def test_a_neighbour(torch_job):
    neighbour = torch_job()
    neighbour(PRELUDE + "held = share(0.7)")
    kind, seen = problem_of("torch.empty(total // 2, dtype=torch.uint8, device='cuda')")
    assert (kind, seen["cause"]) == ("gpu_oom", "neighbour")


def test_a_programs_xid(uuid):
    """A failed assertion in a kernel gives Xid 43, and leaves the card sound."""
    kind, seen = problem_of("time.sleep(1); share(0.001)[torch.tensor([2**40]).cuda()].item()")
    assert (kind, seen["by"], seen["device"]) == ("gpu_fault", "program", uuid)
