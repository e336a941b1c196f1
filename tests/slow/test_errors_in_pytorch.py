"""Errors and crashes of real DataLoader workers and ranks reach the recording."""

import re

import pytest

from runvitals.core.stacks import own_frame

from support.failing import briefly, history, history_unnoticed, run_job
from support.training import TORCHRUN

pytestmark = pytest.mark.usefixtures("frameworks")

LOADER = """
import ctypes, resource, sys, torch
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
class Data(torch.utils.data.Dataset):
    def __len__(self): return 1
    def __getitem__(self, index):
        FAULT
if __name__ == "__main__":
    list(torch.utils.data.DataLoader(Data(), num_workers=1, multiprocessing_context=sys.argv[1]))
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_worker_reports_the_error_that_it_forwards(method):
    worker, trainer = history_unnoticed(LOADER.replace("FAULT", "{}['fox']"), method).errors
    assert briefly([worker]) == [("forwarded", "KeyError", "{}['fox']")]
    assert (trainer.how, trainer.pid != worker.pid) == ("unhandled", True)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_segfault_in_a_dataset_has_its_line_and_torch_still_speaks(method):
    result = run_job(LOADER.replace("FAULT", "ctypes.string_at(0)"), method)
    [crash] = history().crashes
    assert own_frame(crash.threads[0].frames).source == "ctypes.string_at(0)"
    assert result.stderr.count(b"ERROR: Unexpected segmentation fault encountered in worker") == 1
    assert f"(pid {crash.pid}) is killed by signal: Segmentation fault".encode() in result.stderr
    assert (result.returncode, b"Fatal Python error" in result.stderr) == (1, False)


def test_a_child_of_spawn_reports_what_it_hands_to_its_parent():
    script = """
        import torch
        def work(rank):
            {}['fox']
        if __name__ == "__main__": torch.multiprocessing.spawn(work)
    """
    assert briefly(history_unnoticed(script).errors)[0] == ("exit", "KeyError", "{}['fox']")


def test_a_rank_that_is_slow_to_leave_shows_its_error_before_torchrun_ends_it():
    script = """
        import time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        rank = dist.get_rank()
        try:
            dist.barrier()
            if rank == 1: {}['fox']
            dist.all_reduce(torch.ones(1))
        finally:
            dist.destroy_process_group()
            time.sleep(100 * rank)
    """
    result = run_job(script, launcher=[*TORCHRUN, "--nproc-per-node=2"])
    assert re.search(rb"^\[rank0\]: RuntimeError", result.stderr, re.MULTILINE)
    assert b"runvitals/" not in result.stderr
    recorded = history()
    assert briefly(recorded.errors[:1])[0][:2] == ("unhandled", "RuntimeError")
    processes = (each for stacks in recorded.stacks for each in stacks.processes)
    in_flight = [error for each in processes for error in each.threads[0].handling]
    assert ("KeyError", 6) in [(error.type, error.frames[-1].line) for error in in_flight]
