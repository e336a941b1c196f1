"""A real `memory.high` below `memory.max`, in tools/guest."""

import sys

import pytest

from support import MIB, RUNVITALS, report, warnings_in
from support.guest import boot

pytestmark = pytest.mark.alone

# It takes so many MiB at once, and then grows until it has little headroom.
GROWING = """
import pathlib, sys, time, runvitals
def samples():
    paths = pathlib.Path(sys.argv[1]).glob("*.jsonl")
    return sum(path.read_bytes().count(b'"sample"') for path in paths)
def wait_for_samples():
    before = samples()
    while samples() < before + 2:
        time.sleep(0.5)
wait_for_samples()
kept = [b"x" * (int(sys.argv[2]) << 20)]
while runvitals.snapshot().metrics["job.memory.headroom_bytes"] > 12 << 20:
    kept.append(b"x" * (4 << 20))
wait_for_samples()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, working_guest):
    """A job far above `memory.high` all but stops, so the second has it just under the limit."""
    folder = tmp_path_factory.mktemp("high")
    (folder / "growing.py").write_text(GROWING)
    script = "".join(
        f"echo {high} > /sys/fs/cgroup/job/memory.high; {RUNVITALS} run -o {name} -- "
        f"{sys.executable} growing.py {name} {mib} 2> {name}.err; "
        for name, high, mib in [("near", "200M", 100), ("killed", "262140K", 400)]
    )
    assert boot(folder, "--", "bash", "-c", script).returncode == 137
    return folder


def test_a_job_is_warned_and_measured_against_memory_high(folder):
    found, stderr = report(folder / "near"), (folder / "near.err").read_text()
    assert found["memory_limit_bytes"] == 200 * MIB
    assert any("of 200 MiB of memory is left" in each for each in warnings_in(stderr))
    assert "of 200 MiB (memory.high, above which it is slowed)" in stderr
    [near] = [each for each in found["findings"] if each["kind"] == "near_limit"]
    assert "the cgroup's memory.high of 200 MiB" in near["summary"]


def test_a_kill_names_memory_max(folder):
    [problem] = [f for f in report(folder / "killed")["findings"] if f["severity"] == "problem"]
    assert (problem["kind"], problem["evidence"]["limit_bytes"]) == ("oom_kill", 256 * MIB)
