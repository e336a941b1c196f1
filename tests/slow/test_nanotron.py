"""`attach()` on nanotron's own loop and logger, around a stand-in for the rest of its trainer."""

import os
import subprocess
import sys

import pytest

from support import PROJECT
from support.dashboards import wandb_rows
from support.training import RECORDED, example, held_in_the_recording, marks, train

pytestmark = pytest.mark.usefixtures("frameworks")

PRELUDE = f"""
import sys
sys.path.append({str(PROJECT / "tests" / "stand_ins")!r})
import nanotron_trainer
sys.modules["nanotron"] = sys.modules["nanotron.trainer"] = nanotron_trainer
config_file = dataloader = None
"""


def run_the_example(source):
    script = PRELUDE + example("nanotron")
    result = train(script, *RECORDED, env=os.environ | {"NANOTRON_SOURCE": source})
    lines = [line for line in result.stdout.splitlines() if line.startswith("iteration: ")]
    assert len(lines) == 4
    for line in lines:
        items = dict(item.split(": ") for item in line.split(" | "))
        assert items["lm_loss"] == "2.5"
        assert items["process_memory/main/rss"].endswith("M")
        assert line.count("cpu_memory/total") == 1
    assert "job_memory/used_bytes" in lines[-1]
    assert marks("step") == [1, 2, 3, 4]
    assert marks("phase") == ["checkpoint", ""] * 2


def test_the_console_of_the_release():
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", "release"]
    subprocess.run([*pip, "nanotron==0.4"], check=True, capture_output=True)
    run_the_example("release")


@pytest.mark.skipif("NANOTRON_SOURCE" not in os.environ, reason="NANOTRON_SOURCE names no checkout")
@pytest.mark.alone
def test_the_console_and_wandb_of_a_checkout():
    run_the_example(os.environ["NANOTRON_SOURCE"])
    rows = wandb_rows(".")
    held, limit = held_in_the_recording()
    assert [row["_step"] for row in rows] == [1, 2, 3, 4]
    assert rows[-1]["job_memory/limit_bytes"] == limit
    assert rows[-1]["job_memory/used_bytes"] == pytest.approx(held, rel=0.1)
