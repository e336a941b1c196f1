"""Closing and packing parts on a real full disk, in tools/guest."""

import sys

import pytest

import runvitals

from support import PROJECT, report
from support.guest import boot

pytestmark = pytest.mark.alone


@pytest.fixture(scope="module")
def copies(tmp_path_factory, working_guest):
    folder = tmp_path_factory.mktemp("packing")
    result = boot(folder, "--", sys.executable, PROJECT / "tests/support/packing_in_guest.py")
    assert (result.returncode, result.stdout) == (0, "")
    return folder


@pytest.mark.parametrize(
    ("case", "suffixes"),
    [
        ("full_before_a_part_closes", [".jsonl"]),
        ("full_while_packing", [".jsonl", ".jsonl"]),
        ("freed_again", [".gz", ".gz", ".jsonl"]),
    ],
)
def test_no_sample_is_lost_nor_the_ending(copies, case, suffixes):
    folder = copies / case
    assert [file.suffix for file in sorted(folder.glob("[!.]*"))] == suffixes
    summary = report(folder)
    assert summary["outcome"]["kind"] == "ok"
    used = runvitals.load(folder).to_pandas()["job.memory.used_bytes"]
    assert list(used) == list(range(1, summary["peak_memory_bytes"] + 1))
