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
    ("SLURM_PROCID", "SLURM_LOCALID"),
]


class Rank(NamedTuple):
    variable: str
    number: int
    local: int | None


def rank(environment: Environment) -> Rank | None:
    for variable, local in _RANK_VARIABLES:
        if (number := _whole_number(environment.get(variable))) is not None:
            return Rank(variable, number, _whole_number(environment.get(local)))
    return None


def world_size(environment: Environment) -> int | None:
    names = "WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"
    return next(filter(None, (_whole_number(environment.get(name)) for name in names)), None)


def hiding_variables(kind: str, environment: Environment) -> list[str]:
    """Those that choose a job's devices of a kind. Each picks from what the one before has left."""
    hip, cuda = "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"
    if kind == "rocm":
        heeds_cuda = cuda in environment and not environment.get(hip)
        return ["ROCR_VISIBLE_DEVICES", cuda if heeds_cuda else hip]
    return [cuda] if kind == "cuda" else []


def job_name(environment: Environment) -> str | None:
    """A name on which every node of the job agrees."""
    if job := environment.get("SLURM_JOB_ID"):
        return f"slurm-{job}"
    run = environment.get("TORCHELASTIC_RUN_ID")
    if run == "none":  # torchrun's default, which all of a user's jobs share
        run = f"{environment.get('MASTER_ADDR', '')}-{environment.get('MASTER_PORT', '')}"
    if run:
        return f"torchrun-{run}"
    job = environment.get("PMIX_NAMESPACE") or environment.get("OMPI_MCA_ess_base_jobid")
    return f"mpi-{job}" if job and "OMPI_COMM_WORLD_RANK" in environment else None


def run_ids(environment: Environment) -> tuple[str | None, str | None]:
    """An id for this try of the job, and one for the launch within it that started this process."""
    name = job_name(environment)
    if "SLURM_JOB_ID" in environment:
        restarts, launch = environment.get("SLURM_RESTART_COUNT"), environment.get("SLURM_STEP_ID")
    elif environment.get("TORCHELASTIC_RUN_ID") == "none":  # it tells no launch from the next
        return None, None
    else:
        restarts, launch = environment.get("TORCHELASTIC_RESTART_COUNT"), name
    return name and decode(f"{name}/{restarts or 0}"), launch and decode(launch)


def rendezvous_name(command: list[str]) -> str | None:
    """The same, for a command that starts torchrun with an id."""
    line = " ".join(command)
    found = re.search(r"(?:torchrun|torch\.distributed\.run)\s.*?--rdzv[-_]id[= ](\S+)", line)
    return f"torchrun-{found[1]}" if found else None


def node_name(environment: Environment) -> str:
    if name := environment.get("RUNVITALS_NODE") or environment.get("SLURMD_NODENAME"):
        return decode(name)
    if sys.platform == "win32":
        return environment.get("COMPUTERNAME", "unknown")
    return decode(os.uname().nodename)


def _whole_number(text: str | None) -> int | None:
    text = text.strip() if text else ""
    return int(text) if text.isdecimal() and len(text) < 13 else None
