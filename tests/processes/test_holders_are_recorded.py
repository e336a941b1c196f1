"""Real jobs that grow, from the recorder's request to the finding."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest

from support import GIB, PROJECT, RUNVITALS, cli, records, report, wait_for, wait_for_samples
from support.hardware import IMPORT_FAKE_TORCH, latest_device_figures

SCRIPT = PROJECT / "tests" / "support" / "leaking.py"
RUN = (RUNVITALS, "run", "-o", "out", "--interval", "0.5", "--")
TORCH = (  # the probe uses only modules that the real torch would have imported
    f"import contextlib, functools, re, typing; {IMPORT_FAKE_TORCH}; torch = fake_torch.install(); "
    "sys.modules['torch.cuda'] = torch.cuda"
)


def judged_growth():
    time.sleep(0.5)  # a report takes a core while it is made
    if len(records(kind="holders")) < 2:
        return None
    return next((each for each in report()["findings"] if "held_by" in each["evidence"]), None)


@pytest.mark.parametrize("kind", ["worker", "recorded"])
def test_the_holder_is_named_and_outlives_the_recorder(start, kind):
    job = start(*(() if kind == "recorded" else RUN), sys.executable, SCRIPT, kind, 4)
    wait_for(judged_growth)
    os.kill(records(kind="header")[0]["recorder"]["pid"], signal.SIGKILL)
    os.killpg(job.pid, signal.SIGKILL)
    [finding] = [each for each in report()["findings"] if each["kind"] == "memory_growth"]
    evidence = finding["evidence"]
    assert (evidence["holder"], evidence["holder_file"]) == (
        "Trainer.fit: self.outputs",
        str(SCRIPT),
    )
    assert ([evidence["holder_pid"]], evidence["holder_share_ratio"] > 0.7) == (
        finding["pids"],
        True,
    )
    line = "self.outputs in Trainer.fit (leaking.py:"
    assert line in cli("report", "out", "--html", "page.html").stdout + cli("report", "out").stdout
    assert line in Path("page.html").read_text()


def test_a_buffer_that_will_fit_is_a_note(start):
    start(*RUN, sys.executable, SCRIPT, "bounded", 4)
    finding = wait_for(judged_growth)
    assert finding["severity"] == "note"
    assert finding["evidence"]["holder_bound_bytes"] == pytest.approx(GIB / 4, rel=0.1)


def test_a_list_beside_a_native_leak_is_not_blamed(start):
    start(*RUN, sys.executable, SCRIPT, "native", 4)
    evidence = wait_for(judged_growth)["evidence"]
    assert (evidence["held_by"], "holder" in evidence) == ("native", False)


@pytest.mark.parametrize("is_listed", [True, False], ids=["on the host", "in a container"])
def test_a_job_without_marks_has_torchs_figures(nvml, puppet, is_listed):
    job = puppet(*RUN)
    job(f"{TORCH}; torch.cuda.hold({GIB}, {3 * GIB})")
    nvml.set(0, processes=f"{job.pid if is_listed else 2**30} {4 * GIB}")
    wait_for(lambda: latest_device_figures().get("allocator.reserved_bytes") == 3 * GIB)
    job(f"torch.cuda.hold({2 * GIB}, {3 * GIB})")
    wait_for(lambda: latest_device_figures().get("allocator.active_bytes") == 2 * GIB)


def test_asking_does_not_start_a_gpu(nvml, puppet):
    nvml.set(0, processes=f"{2**30} {GIB}")
    job = puppet(*RUN)
    job(TORCH)
    wait_for_samples(6)
    assert job("torch.cuda.started") is False
    assert "allocator.active_bytes" not in latest_device_figures()
