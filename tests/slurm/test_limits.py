"""Slurm's own limits and kills."""

from pathlib import Path

from support import MIB, report

LEAK = """
import pathlib, time
while not list(pathlib.Path().glob("run/*.jsonl")):
    time.sleep(0.2)
kept = []
while True:
    kept.append(b"x" * (4 << 20))
    time.sleep(0.2)
"""


def test_a_task_passes_its_memory(slurm):
    Path("leak.py").write_text(LEAK)
    slurm.shell(
        "sbatch --wait --mem=200M --wrap 'srun runvitals run -o run -- python leak.py' || :"
    )
    [problem] = [each for each in report("run")["findings"] if each["severity"] == "problem"]
    assert (problem["kind"], problem["evidence"]["limit_bytes"]) == ("oom_kill", 200 * MIB)
