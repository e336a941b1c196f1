"""The holder of a leak that the real OOM killer ends, in tools/guest."""

import sys

import pytest

from support import PROJECT, RUNVITALS, report
from support.guest import boot

pytestmark = pytest.mark.alone


def test_the_summary_of_an_oom_kill_names_the_holder(tmp_path, working_guest):
    job = [sys.executable, PROJECT / "tests" / "support" / "leaking.py", "outgrowing", "6"]
    result = boot(tmp_path, "--", RUNVITALS, "run", "-o", "out", "--", *job)
    first = report()["findings"][0]
    assert (first["kind"], first["evidence"]["holder"]) == ("oom_kill", "Trainer.fit: self.outputs")
    assert "self.outputs in Trainer.fit (leaking.py:" in result.stdout
