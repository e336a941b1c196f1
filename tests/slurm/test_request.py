"""Slurm takes the line that a summary gives, and the job then passes."""

from pathlib import Path

from support import MIB, PROJECT, report

HOLDING = PROJECT / "tests" / "support" / "holding.py"


def submit(slurm, name, mib, *lines):
    """Gives the report. Of two lines that set the same flag, the later one counts."""
    command = f"srun runvitals run -o {name} -- python {HOLDING} {name} {mib}"
    Path(f"{name}.sh").write_text("\n".join(["#!/bin/bash", *lines, command, ""]))
    print(slurm.shell(f"sbatch --wait -o {name}.out {name}.sh || :; cat {name}.out"))
    return report(name)


def assert_passes_with_its_line(slurm, first, mib, asked):
    patience = "#SBATCH --time=1:00:00"  # the guest's speed changes with this machine's load
    second = submit(slurm, "second", mib, asked, first["request"]["line"], patience)
    assert second["outcome"] == {"kind": "ok", "exit_code": 0}
    return second["granted"]


def test_a_job_that_was_killed_for_memory_passes_with_its_line(slurm):
    asked = "#SBATCH --mem=256M --cpus-per-task=2"
    first = submit(slurm, "first", 260, asked)
    assert first["request"]["line"].startswith("#SBATCH --mem=384M --cpus-per-task=2")
    assert first["request"]["line"] in Path("first.out").read_text()
    assert "Slurm's `--mem`" in first["findings"][0]["advice"]
    assert assert_passes_with_its_line(slurm, first, 260, asked)["memory_bytes"] == 384 * MIB


def test_memory_is_for_the_node_and_cpus_are_for_each_of_its_tasks(slurm):
    asked = "#SBATCH --nodes=1 --ntasks-per-node=2 --mem=800M --time=8:00:00"
    first = submit(slurm, "first", 100, asked)
    granted = {"platform": "slurm", "memory_bytes": 800 * MIB, "cores": 2, "tasks": 2}
    assert first["granted"].items() >= granted.items()
    assert first["request"]["line"].startswith("#SBATCH --mem=384M --cpus-per-task=1 --time=00:")
    assert assert_passes_with_its_line(slurm, first, 100, asked)["memory_bytes"] == 384 * MIB


def test_memory_for_each_cpu_suits_nodes_with_unequal_tasks(slurm):
    asked = "#SBATCH --nodes=2 --ntasks=3 --mem-per-cpu=400M"
    first = submit(slurm, "first", 100, asked)
    assert first["request"]["line"].startswith("#SBATCH --mem-per-cpu=256M --cpus-per-task=1 ")
    assert_passes_with_its_line(slurm, first, 100, asked)
