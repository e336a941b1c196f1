"""What `with runvitals.record() as folder` gives."""

import pickle
from pathlib import Path

import pytest

import runvitals

from support import MIB, in_own_process


@in_own_process
def test_it_is_a_path_that_has_the_results_of_its_own_block():
    with runvitals.record("out") as first:
        assert "has been running" in first.summary
    peak = first.peak_memory_bytes
    held = b"x" * (peak + 50 * MIB)
    with pytest.raises(KeyError), runvitals.record("out") as second:
        raise KeyError("fox")

    assert first == second == Path("out").absolute()
    kinds = [[each.kind for each in block.findings] for block in (first, second)]
    assert ["exception" in each for each in kinds] == [False, True]
    assert first.peak_memory_bytes == peak < len(held) <= second.peak_memory_bytes
    assert "finished the recorded block" in first.summary
    assert (pickle.loads(saved := pickle.dumps(first)), b"runvitals." in saved) == (first, False)
