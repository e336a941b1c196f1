"""Codes for what sets a limit. Programs compare these, never the words that people read."""

from enum import Enum


class LimitSource(str, Enum):
    CGROUP = "cgroup"  # a memory limit or a CPU quota
    SLURM = "slurm"
    AFFINITY = "affinity"
    HOST = "host"  # no smaller limit is visible

    @classmethod
    def from_words(cls, words: str) -> "LimitSource":
        """For recordings and snapshots that were stored without codes."""
        starts = {"cgroup": cls.CGROUP, "SLURM": cls.SLURM, "CPU affinity": cls.AFFINITY}
        return next((code for start, code in starts.items() if words.startswith(start)), cls.HOST)
