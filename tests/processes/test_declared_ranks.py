"""Ranks that only torch knows of."""

import os

from support import RUN, report, wait_for, wait_for_samples


def test_a_rank_that_only_torch_knows_is_known_once_it_marks(puppet):
    job = puppet(*RUN, env=os.environ | {"SLURM_PROCID": "0"})
    job("import sys, types; sys.modules['torch'] = types.ModuleType('torch')")
    job("group = lambda n: types.SimpleNamespace(is_initialized=lambda: True, get_rank=lambda: n)")
    job("be = lambda n: (sys.modules.update({'torch.distributed': group(n)}), runvitals.mark(1))")
    rank = job("be(0) and os.fork() or (be(1), os.fork() or be(1), signal.pause())")
    expected = [("main", 0), ("rank", 1), ("worker", 1)]
    wait_for_samples()
    wait_for(lambda: [(p["role"], p.get("rank")) for p in report()["processes"]] == expected)
    assert (report()["processes"][1]["pid"], report()["nodes"][0]["ranks"]) == (rank, [0, 1])


def test_a_spawned_rank_0_is_not_taken_for_its_parent_under_sbatch(puppet):
    job = puppet(*RUN, env=os.environ | {"SLURM_PROCID": "0"})
    job("import sys, types; sys.modules['torch'] = types.ModuleType('torch')")
    job("group = types.SimpleNamespace(is_initialized=lambda: True, get_rank=lambda: 0)")
    job("be = lambda: (sys.modules.update({'torch.distributed': group}), runvitals.mark(1))")
    job("os.fork() or (be(), signal.pause())")
    expected = [("main", None), ("rank", 0)]
    wait_for_samples()
    wait_for(lambda: [(p["role"], p.get("rank")) for p in report()["processes"]] == expected)
