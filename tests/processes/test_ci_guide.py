"""The commands of the workflow in docs/ci.md, as a runner would give them to bash."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import yaml

from support import GIB, PROJECT, RUNVITALS
from support.streams import MadeUp

TRAIN = """
import os, time, runvitals
from pathlib import Path

def samples():
    parts = Path("smoke").glob("*.jsonl")
    return sum(part.read_bytes().count(b'"kind":"sample"') for part in parts)

held = b"x" * (int(os.environ["MIB"]) << 20)
wanted = samples() + 2
while samples() < wanted:
    time.sleep(0.05)
runvitals.mark(step=300)
"""


def build(event, mib):
    """The result of each step that has a command, by its name."""
    guide = (PROJECT / "docs" / "ci.md").read_text()
    workflow = yaml.safe_load(re.search(r"^```yaml\n(.*?)^```", guide, re.S | re.M)[1])
    path = f"{RUNVITALS.parent}{os.pathsep}{os.environ['PATH']}"
    options = {"env": os.environ | {"PATH": path, "MIB": str(mib)}, "capture_output": True}
    other = "'push'" if event == "pull_request" else "'pull_request'"
    shutil.rmtree("smoke", ignore_errors=True)
    return {
        step["name"]: subprocess.run(["bash", "-ec", step["run"]], text=True, **options)
        for step in workflow["jobs"]["vitals"]["steps"]
        if "run" in step and step["name"] != "Install" and other not in step.get("if", "")
    }


def test_a_pull_request_that_holds_more_than_main_fails():
    Path("train.py").write_text(TRAIN)
    assert [step.returncode for step in build("push", 20).values()] == [0, 0, 0]
    steps = build("pull_request", 150)
    assert [step.returncode for step in steps.values()] == [0, 0, 3]
    assert re.search("peak memory.*over the 10% allowed", steps["Compare with main"].stderr)
    assert "peak memory" in Path("compare.html").read_text()
    assert Path("report.html").exists()


def test_one_that_is_smaller_and_quicker_passes():
    Path("train.py").write_text(TRAIN)
    held = {"job.memory.unreclaimable_bytes": GIB}
    main = MadeUp("baseline").samples(GIB, GIB, metrics=held)
    main.t = 86400
    main.end()
    steps = build("pull_request", 20)
    assert [step.returncode for step in steps.values()] == [0, 0, 0]
    assert steps["Compare with main"].stderr.count("runvitals: passed: ") == 2
