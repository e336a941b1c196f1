"""What summaries say of the memory limit."""

from runvitals.core.codes import LimitSource
from runvitals.core.units import size


def limit_label(limit: float | None, source: str | None, code: LimitSource | None) -> str | None:
    """Such as "8 GiB (cgroup limit)". The `source` of Slurm's limit is its variable."""
    wordings: dict[LimitSource | None, str] = {
        LimitSource.HOST: f"{source}; no limit is visible",
        LimitSource.MEMORY_HIGH: "memory.high, above which it is slowed",
        LimitSource.CGROUP: "cgroup limit",
    }
    return f"{size(limit)} ({wordings.get(code, source or 'limit')})" if limit else None


def no_process_seen(limit: str | None) -> str:
    """In place of a peak. `limit` is from `limit_label`."""
    return "not measured: no process was seen" + f"; the limit is {limit}" * bool(limit)
