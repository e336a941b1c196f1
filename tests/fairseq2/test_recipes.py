"""Real recipes, in whichever fairseq2 is installed. `make test-fairseq2` runs these."""

import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from support import EXAMPLES, PROJECT, records
from support.dashboards import tensorboard_scalars
from support.training import RECORDED, example, train

if find_spec("fairseq2") is None or find_spec("fairseq2").origin is None:
    pytest.skip("fairseq2 is not installed", allow_module_level=True)

from importlib.metadata import version

FAILS_ON_CPUS = version("fairseq2").startswith(("0.5", "0.6"))
RECIPE = f"""
import sys
sys.path.append({str(EXAMPLES)!r})
from fairseq2.utils.device_stat import DeviceStatTracker
import fairseq2_recipe
recipe = fairseq2_recipe.Recipe()
"""
RUN_IT = "\nfairseq2_recipe.train(recipe, 'output')\n"
SPIKE = "len(b'x' * (2 << 30))"
PEAK = "print('peak', open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def published():
    [path] = Path("output").rglob("train.jsonl")
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_an_unchanged_recipe_logs_what_the_recording_holds(start):
    _, script, folder = example("fairseq2").split()
    stdout, stderr = (
        run := start(*RECORDED, sys.executable, PROJECT / script, folder)
    ).communicate()
    assert (run.returncode, "runvitals: " in stderr) == (0, False), stderr
    assert "Job Memory Headroom: " in " ".join((stdout + stderr).split())
    rows = published()
    assert (
        [row["Step"] for row in rows]
        == [each["step"] for each in records(kind="step")]
        == [2, 4, 6]
    )

    names = records(kind="columns")[-1]["names"]
    end = records(kind="step")[-1]["t"]
    last = [sample for sample in records(kind="sample") if sample["t"] < end][-1]
    recorded = dict(zip(names, last["values"], strict=False))
    assert rows[-1]["Job Memory Limit"] == recorded["job.memory.limit_bytes"]
    assert rows[-1]["Job Memory"] == pytest.approx(recorded["job.memory.used_bytes"], rel=0.05)
    assert rows[-1]["Peak Process Memory"] >= recorded["job.memory.used_bytes"] * 0.95
    charted = tensorboard_scalars("output")["Job Memory"]
    assert charted == pytest.approx({row["Step"]: row["Job Memory"] for row in rows})


def test_the_variable_turns_it_off():
    options = {"env": os.environ | {"RUNVITALS_FAIRSEQ2": "0"}, "code": int(FAILS_ON_CPUS)}
    result = train(RECIPE + RUN_IT, **options)
    if FAILS_ON_CPUS:
        assert "DeviceTypeNotSupportedError" in result.stderr
    else:
        assert not [key for row in published() for key in row if "Memory" in key]


@pytest.mark.parametrize("setting", ["", "reset-peaks"])
def test_the_kernels_peak_is_cleared_only_on_request(setting):
    result = train(RECIPE + SPIKE + RUN_IT + PEAK, env=os.environ | {"RUNVITALS_FAIRSEQ2": setting})
    assert (int(result.stdout.split("peak ")[-1]) > 2 << 20) == (not setting)


def test_a_device_trackers_keys_stay_and_ours_join_them():
    """A tracker with CUDA's keys stands in for that one. On 0.6 it is the recipe's own."""
    tracker = """
class Theirs(DeviceStatTracker):
    def get_stats(self):
        return {"peak_active_mem_bytes": 123, "cpu_percent": 45}
    def reset(self):
        pass
"""
    own = "recipe.register = lambda c: c.register_type(DeviceStatTracker, Theirs, key='cpu')"
    built_in = """
from fairseq2.utils.device_stat import NOOP_DEVICE_STAT_TRACKER
type(NOOP_DEVICE_STAT_TRACKER).get_stats = Theirs.get_stats
"""
    train(RECIPE + tracker + (own if FAILS_ON_CPUS else built_in) + RUN_IT)
    for row in published():
        assert (row["Peak Active Device Memory"], row["Process CPU (%)"]) == (123, 45)
        assert row["Job Memory Headroom"] > 0


def test_two_ranks_publish_once():
    train(RECIPE + RUN_IT, ranks=2)
    assert [row["Job Memory"] > 0 for row in published()] == [True] * 3


def test_a_program_without_a_recipe_gets_no_thread():
    script = "import fairseq2, threading; fairseq2.init_fairseq2(); print(threading.enumerate())"
    assert "runvitals" not in train(script).stdout
