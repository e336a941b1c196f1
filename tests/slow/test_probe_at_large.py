"""The probe under Yama in the guest, and under a stream of requests in real jobs."""

import json
import subprocess
import sys

import pytest

from support import PROJECT
from support.guest import boot


@pytest.mark.alone
def test_under_yamas_scope_1_only_the_recorder_is_admitted(working_guest, tmp_path):
    script = PROJECT / "tests" / "support" / "under_yama.py"
    result = boot(tmp_path, "--limit", "1G", "--", sys.executable, script)
    assert result.returncode == 0, result.stdout + result.stderr
    seen = json.loads(result.stdout)
    assert seen["run"] == seen["record"] == ["seen"] * 3, seen
    # Without a probe, only the launcher can admit the recorder.
    assert seen["other"][0] == "seen" and all("may not read" in each for each in seen["other"][1:])
    assert seen["outside"] == [False, True]  # py-spy is refused, and a probe answers
    probe, py_spy, _ = seen["doctor"]["ways_in"]
    assert probe["open"] and py_spy["open"] and "scope 1" in py_spy["detail"]


def test_busy_jobs_give_the_same_results_while_they_are_asked(frameworks):
    stress = [sys.executable, PROJECT / "benchmarks" / "probe_stress" / "stress.py"]
    result = subprocess.run([*stress, "--requests", "900"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
