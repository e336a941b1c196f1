"""Codes for sources and reasons. Programs compare these, never the words that people read.

JSON has them as plain strings beside the words, since a later version may add to them.
"""

from enum import Enum

NO_DEVICE = "no device found"  # recordings store these words and no code, so never change them


class LimitSource(str, Enum):
    CGROUP = "cgroup"  # a memory limit, a CPU quota or `pids.max`
    MEMORY_HIGH = "memory_high"  # a cgroup's limit above which the job is slowed, not killed
    SLURM = "slurm"
    AFFINITY = "affinity"
    ULIMIT = "ulimit"
    HOST = "host"  # no smaller limit is visible
    OPTION = "option"  # the agent's --max-memory

    @classmethod
    def from_words(cls, words: str) -> "LimitSource":
        """For recordings that were stored without codes."""
        starts = {"cgroup": cls.CGROUP, "SLURM": cls.SLURM, "CPU affinity": cls.AFFINITY}
        return next((code for start, code in starts.items() if words.startswith(start)), cls.HOST)


class Reason(str, Enum):
    """Why a source gave no answer."""

    MISSING = "missing"
    OTHER_PLATFORM = "other_platform"
    IN_A_COPY = "in_a_copy"
    SWITCHED_OFF = "switched_off"
    NOT_INSTALLED = "not_installed"
    NO_BINDING = "no_binding"  # the Python package that reads it is not installed
    OTHER_NAMESPACE = "other_namespace"
    PENDING = "pending"
    FAILED = "failed"
    NO_ANSWER = "no_answer"
    DENIED = "denied"
    VERSION_MISMATCH = "version_mismatch"

    @property
    def is_fault(self) -> bool:
        """Whether the source is there but broken, rather than absent or still starting."""
        return self in (Reason.FAILED, Reason.NO_ANSWER, Reason.DENIED, Reason.VERSION_MISMATCH)


Remedies = dict[Reason | None, str]  # what a user can do about each reason; None for any other
