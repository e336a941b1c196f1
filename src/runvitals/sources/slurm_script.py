"""Finds the batch script of the Slurm job that we are in, and the file that has its stderr."""

import contextlib
import os
import stat
from collections.abc import Iterator

from runvitals.sources.launcher import Environment
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.process import read_launch


def script_pid(environment: Environment) -> int | None:
    """None within a step, under `salloc`, and in a container that hides the script."""
    pid = environment.get("SLURM_TASK_PID", "")
    is_ours = "SLURM_STEP_ID" not in environment and _is_of_the_job(pid, environment)
    return int(pid) if is_ours else None


def output_file(environment: Environment) -> str | None:
    """Slurm gives its path in no variable, and asking the controller would load it."""
    for path in _candidates(environment):
        with contextlib.suppress(OSError, ValueError):
            if stat.S_ISREG(os.stat(path).st_mode):
                return os.readlink(path) if path.startswith("/proc/") else path
    return None


def _candidates(environment: Environment) -> Iterator[str]:
    if "SLURM_STEP_ID" in environment:  # our stderr is a pipe to srun, which may be on this node
        for pid in _sruns(environment):
            if script := _variables(pid).get("SLURM_TASK_PID"):
                yield from [f"/proc/{script}/fd/2"] * _is_of_the_job(script, environment)
            yield f"/proc/{pid}/fd/2"
    elif own_script := script_pid(environment):
        yield f"/proc/{own_script}/fd/2"
    name = environment["SLURM_JOB_ID"]
    if task := environment.get("SLURM_ARRAY_TASK_ID"):
        name = f"{environment.get('SLURM_ARRAY_JOB_ID')}_{task}"
    if folder := environment.get("SLURM_SUBMIT_DIR"):
        yield os.path.join(folder, f"slurm-{name}.out")  # sbatch's default
    yield "/proc/self/fd/2"


def _sruns(environment: Environment) -> Iterator[str]:
    files = Files()
    with contextlib.suppress(OSError):
        for pid in filter(str.isdecimal, os.listdir("/proc")):
            is_srun = files.optional(f"/proc/{pid}/comm") == b"srun\n"
            if is_srun and _is_of_the_job(pid, environment):
                yield pid


def _is_of_the_job(pid: str, environment: Environment) -> bool:
    return pid.isdecimal() and _variables(pid).get("SLURM_JOB_ID") == environment["SLURM_JOB_ID"]


def _variables(pid: str) -> Environment:
    return read_launch(Files(), f"/proc/{pid}").environment
