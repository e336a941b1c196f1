"""Where a job runs, and what it was granted on one node."""

from enum import Enum
from typing import Annotated

import msgspec

_Positive = Annotated[int, msgspec.Meta(ge=1, le=2**63 - 1)]


class Platform(str, Enum):
    """Stored as a plain string, since a later version may know more."""

    SLURM = "slurm"
    KUBERNETES = "kubernetes"
    DOCKER = "docker"
    PODMAN = "podman"
    CONTAINER = "container"  # of another kind
    NONE = "none"


SCHEDULERS = Platform.SLURM, Platform.KUBERNETES


class Grant(msgspec.Struct, omit_defaults=True):
    """As the platform tells it to the job. What it does not tell is None."""

    platform: str
    memory_bytes: _Positive | None = None
    cpus: _Positive | None = None
    tasks: _Positive | None = None
    gpus: _Positive | None = None
    # The flags that the job asked with, such as `--mem-per-cpu`. sbatch refuses a mix of kinds.
    memory_flag: str | None = None
    cpus_flag: str | None = None
    has_spare_cpus: bool = False  # more than it asked for, as with `--exclusive`
    is_step: bool = False  # the figures are a Slurm step's, and each task is a command of its own
