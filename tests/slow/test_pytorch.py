"""Unchanged PyTorch jobs with real DataLoader workers."""

import contextlib
import sys
import time
from pathlib import Path

import psutil
import pytest

from support import EXAMPLES, RUN, RUNVITALS, cli, report, summed, warnings_in
from support.training import TORCHRUN

pytestmark = pytest.mark.usefixtures("frameworks")


def witness_peaks(run):
    """The highest sums of PSS and of RSS, read by ourselves while all four workers live."""
    pss = rss = 0
    while run.poll() is None:
        with contextlib.suppress(psutil.Error, OSError, IndexError):
            tree = psutil.Process(run.pid).children(recursive=True)
            workers = [process for process in tree if process.name() == "pt_data_worker"]
            if len(workers) == 4:
                pids = [workers[0].ppid(), *(worker.pid for worker in workers)]
                # RSS is read second, so it fails if a worker began to exit while PSS was read.
                now = summed("Pss", pids), summed("Rss", pids)
                pss, rss = max(pss, now[0]), max(rss, now[1])
        time.sleep(0.2)
    return pss, rss


@pytest.mark.parametrize("flags", [[], ["--numpy"]], ids=["copy-on-write", "shared"])
@pytest.mark.alone
def test_the_peak_is_within_5_percent_of_summed_pss(start, flags):
    job = [sys.executable, EXAMPLES / "cow_dataset.py", *flags]
    run = start(RUNVITALS, "run", "-o", "out", "--", *job)
    pss, rss = witness_peaks(run)
    stdout, stderr = run.communicate()
    summary = report()
    print(f"recorded {summary['peak_memory_bytes']}, summed PSS {pss}, summed RSS {rss}")
    assert (run.returncode, stdout.split()[0]) == (0, "steps=1000")
    assert "cow_dataset.py ended with exit code 0" in stderr
    assert summary["peak_memory_bytes"] == pytest.approx(pss, rel=0.05)
    assert rss > 2 * pss
    ours = [(p["name"], p["role"]) for p in summary["processes"] if p["role"] != "other"]
    assert ours[1:] == [("pt_data_worker", "worker")] * 4
    workers = [p["pid"] for p in summary["processes"] if p["role"] == "worker"]
    found = [(each["kind"], each["pids"]) for each in summary["findings"]]
    assert found == ([] if flags else [("copy_on_write", sorted(workers))])


def test_a_job_that_kills_its_worker_fails_and_is_not_out_of_memory():
    job = [sys.executable, EXAMPLES / "worker_killed.py", "--at-step=40"]
    result = cli("run", "-o", "out", "--", *job)
    assert (result.returncode, report()["outcome"]) == (1, {"kind": "failed", "exit_code": 1})
    victim = result.stdout.split("pid=")[1].strip()
    assert f"DataLoader worker (pid {victim}) died first, by SIGKILL" in result.stderr
    assert "Not out of memory" in result.stderr


@pytest.mark.alone
def test_ranks_under_torchrun_with_trackers_marks_and_spawned_workers():
    Path("train.py").write_text("""
import time, torch, runvitals

if __name__ == "__main__":
    tracker = runvitals.tracker(torch.device("cpu"))
    loader = torch.utils.data.DataLoader(range(20), num_workers=1, multiprocessing_context="spawn")
    for step in loader:
        time.sleep(0.1)
        runvitals.mark(step=step)
        assert tracker.get_stats()["peak_memory_rss_bytes"] > 50 << 20
        tracker.reset()
        if step == 5:  # the worker and Python's resource tracker
            assert len(runvitals.log_items()) == 15 + 2 * 7
""")
    result = cli("run", "-o", "out", "--", *TORCHRUN, "--nproc-per-node=2", "train.py")
    assert result.returncode == 0, result.stderr
    assert "runvitals: " not in result.stderr
    summary = report()
    roles = [(p["role"], p.get("rank")) for p in summary["processes"] if p["role"] != "other"]
    assert sorted(roles, key=str) == [
        ("main", None),
        ("rank", 0),
        ("rank", 1),
        ("worker", 0),
        ("worker", 1),
    ]
    assert summary["step"] == 19


@pytest.mark.alone
def test_the_rank_that_raises_is_named_and_not_those_that_torchrun_stops():
    Path("train.py").write_text("""
import os, time
time.sleep(2 if os.environ["RANK"] == "1" else 99)
raise ValueError
""")
    cli("run", "-o", "out", "--", *TORCHRUN, "--nproc-per-node=3", "train.py")
    [finding] = report()["findings"]
    assert (finding["evidence"]["rank"], finding["evidence"]["exit_code"]) == (1, 1)


def test_real_torch_devices_get_a_tracker_and_none_is_started(puppet):
    job = puppet(*RUN)
    job("import torch; runvitals.mark(step=1)")
    for device in ("cpu", "cuda", "cuda:1", "xpu:0", "meta"):
        job(f"tracker = runvitals.tracker(torch.device({device!r})); tracker.reset()")
        stats = job("tracker.get_stats()")
        assert ("peak_memory_rss_bytes" in stats, "peak_active_mem_bytes" in stats) == (True, False)
    assert job("torch.cuda.is_initialized() or torch.xpu.is_initialized()") is False
    [warning] = warnings_in(job.finish())
    assert "no tracker for 'meta'" in warning


@pytest.mark.parametrize(
    ("job", "kind", "figure"),
    [
        ("leak.py --steps 600 --mib-per-step 1", "memory_growth", ("bytes_per_second", 20 << 20)),
        ("leak.py --steps 300 --control sawtooth", None, None),
        ("leak.py --steps 300 --control plateau", None, None),
        ("starved.py --seconds 12", "input_starved", ("waiting_ratio", 0.75)),
        ("starved.py --seconds 12 --control", None, None),
    ],
)
@pytest.mark.alone
def test_the_findings_of_the_examples(job, kind, figure):
    script, *flags = job.split()
    cli("run", "-o", "out", "--", sys.executable, EXAMPLES / script, *flags)
    findings = report()["findings"]
    assert [each["kind"] for each in findings] == [kind] * bool(kind)
    if figure:
        assert findings[0]["evidence"][figure[0]] == pytest.approx(figure[1], rel=0.2)
