"""What a cgroup's totals say of a job in it, once the job's neighbours are taken away.

The kernel counts each page of a cgroup once, so this cheap figure sees copy-on-write.
"""

from collections.abc import Container

from runvitals.sources.errors import Unavailable
from runvitals.sources.linux.cgroup import Cgroups
from runvitals.sources.linux.cgroup_memory import read_anonymous_and_shmem
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.process import parse_stat, parse_statm
from runvitals.sources.processes import Pool

_MOST_NEIGHBOURS = 64  # each costs two reads


def read_pool(cgroups: Cgroups, job_pids: Container[int]) -> Pool:
    files, folder = cgroups.files, cgroups.levels("memory")[0].folder
    before, _ = read_anonymous_and_shmem(cgroups)
    pids = set(map(int, files.read(folder + "cgroup.procs").split()))
    others = [pid for pid in pids if pid not in job_pids]
    seen = [each for pid in others[:_MOST_NEIGHBOURS] if (each := _read_neighbour(files, pid))]
    after, shmem = read_anonymous_and_shmem(cgroups)
    # A fork's RSS may be all shared with its parent, or all its own.
    most = max(before, after) - sum(anonymous for anonymous, forked in seen if not forked)
    least = min(before, after) - sum(anonymous for anonymous, _ in seen)
    # The processes of groups below this one are in its totals, but not in its list.
    is_complete = len(seen) == len(others) and not files.has_subfolders(folder)
    return Pool(least if is_complete else 0, most, shmem)


def _read_neighbour(files: Files, pid: int) -> tuple[int, bool] | None:
    """Its anonymous RSS, and whether it is a fork. None if it is hidden, or exiting."""
    try:
        forked = parse_stat(files.read(f"/proc/{pid}/stat")).forked
        rss, shared, *_ = parse_statm(files.read(f"/proc/{pid}/statm")) or (None, None)
    except (OSError, Unavailable):
        return None
    return None if rss is None or shared is None else (rss - shared, forked)
