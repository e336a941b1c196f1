"""What Slurm, torchrun, Open MPI and users say through environment variables."""

import os
import re
import sys
from collections.abc import Mapping
from typing import NamedTuple

from runvitals.core.text import decode

Environment = Mapping[str, str]

# Launchers nest, so the innermost comes first: rank, then rank within the node.
_RANK_VARIABLES = [
    ("RANK", "LOCAL_RANK"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("PMI_RANK", "MPI_LOCALRANKID"),
    ("SLURM_PROCID", "SLURM_LOCALID"),
]
_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # such as the interactive shell of `salloc`


class Rank(NamedTuple):
    variable: str
    number: int
    local: int | None


def rank(environment: Environment) -> Rank | None:
    for variable, local in _RANK_VARIABLES:
        number = whole_number(environment, variable)
        if number is not None and _is_meant(variable, number, environment):
            return Rank(variable, number, whole_number(environment, local))
    return None


def _is_meant(variable: str, number: int, environment: Environment) -> bool:
    if variable == "PMI_RANK":  # MPICH and Intel MPI set both, and Slurm repeats its own number
        return "MPI_LOCALRANKID" in environment
    if variable != "SLURM_PROCID" or number or "SLURM_JOB_ID" not in environment:
        return True
    # Slurm also gives 0 to a batch script, and to the only task of a step.
    tasks = environment.get("SLURM_STEP_NUM_TASKS") or environment.get("SLURM_NTASKS")
    return _step(environment) is not None and tasks != "1"


def _step(environment: Environment) -> str | None:
    step = whole_number(environment, "SLURM_STEP_ID")
    return None if step is None or step >= _FIRST_SPECIAL_STEP else str(step)


def world_size(environment: Environment) -> int | None:
    names = "WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"
    return next(filter(None, (whole_number(environment, name) for name in names)), None)


def hiding_variables(kind: str, environment: Environment) -> list[str]:
    """Those that choose a job's devices of a kind. Each picks from what the one before has left."""
    hip, cuda = "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"
    if kind == "rocm":
        heeds_cuda = cuda in environment and not environment.get(hip)
        return ["ROCR_VISIBLE_DEVICES", cuda if heeds_cuda else hip]
    return [cuda] if kind == "cuda" else []


def job_id(environment: Environment) -> str | None:
    """As Slurm prints it and names the job's output: `42`, or `20_0` for a task of an array."""
    job = environment.get("SLURM_JOB_ID")
    array, task = environment.get("SLURM_ARRAY_JOB_ID"), environment.get("SLURM_ARRAY_TASK_ID")
    return decode(f"{array}_{task}" if array and task else job) if job else None


def array_size(environment: Environment) -> int | None:
    return whole_number(environment, "SLURM_ARRAY_TASK_COUNT")


def job_name(environment: Environment) -> str | None:
    """A name on which every node of the job agrees."""
    if job := job_id(environment):
        return f"slurm-{job}"
    run = environment.get("TORCHELASTIC_RUN_ID")
    if run == "none":  # torchrun's default, which all of a user's jobs share
        run = f"{environment.get('MASTER_ADDR', '')}-{environment.get('MASTER_PORT', '')}"
    return f"torchrun-{run}" if run else _mpi_name(environment)


def _mpi_name(environment: Environment) -> str | None:
    job = environment.get("PMIX_NAMESPACE") or environment.get("OMPI_MCA_ess_base_jobid")
    return f"mpi-{job}" if job and "OMPI_COMM_WORLD_RANK" in environment else None


def run_ids(environment: Environment) -> tuple[str | None, str | None]:
    """An id for this try of the job, and one for the launch within it that started this process."""
    name = job_name(environment)
    if "SLURM_JOB_ID" in environment:
        restarts, launch = environment.get("SLURM_RESTART_COUNT"), _launch_in_slurm(environment)
    elif environment.get("TORCHELASTIC_RUN_ID") == "none":  # it tells no launch from the next
        return None, None
    else:
        restarts, launch = environment.get("TORCHELASTIC_RESTART_COUNT"), name
    return name and decode(f"{name}/{restarts or 0}"), launch and decode(launch)


def _launch_in_slurm(environment: Environment) -> str | None:
    """The step, unless another launcher spans it: mpirun has one only for its other hosts."""
    if mpi := _mpi_name(environment):
        return mpi
    own, step = rank(environment), _step(environment)
    is_one_of_many = step is not None and environment.get("SLURM_STEP_NUM_TASKS") != "1"
    if own is None or is_one_of_many:
        return step
    names = "MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE", "PMI_SIZE"
    return "-".join(["ranks", *filter(None, map(environment.get, names))])


def rendezvous_name(command: list[str]) -> str | None:
    """As `job_name`, but from a command that starts torchrun with an id."""
    if "--rdzv" not in (line := " ".join(command)):
        return None
    # A line may name torchrun many times, and is read only once.
    lines = re.findall(r"(?:torchrun|torch\.distributed\.run)\s(.*)", line)
    found = re.search(r"--rdzv[-_]id[= ](\S+)", "\n".join(lines))
    return f"torchrun-{found[1]}" if found else None


def node_name(environment: Environment) -> str:
    if name := environment.get("RUNVITALS_NODE") or environment.get("SLURMD_NODENAME"):
        return decode(name)
    if sys.platform == "win32":
        return environment.get("COMPUTERNAME", "unknown")
    return decode(os.uname().nodename)


def whole_number(environment: Environment, variable: str, digits: int = 10) -> int | None:
    text = environment.get(variable, "").strip()
    return int(text) if text.isdecimal() and len(text) <= digits else None
