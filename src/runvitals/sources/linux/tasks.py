"""The limits on tasks, which are processes and threads alike: `pids.max` and RLIMIT_NPROC."""

import re

from runvitals.core.snapshot import Metrics, known
from runvitals.sources.linux.cgroup import Cgroups
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.parse import field, number

_EXEMPTING_CAPABILITIES = 1 << 21 | 1 << 24  # CAP_SYS_ADMIN and CAP_SYS_RESOURCE
_CAPABILITIES = re.compile(rb"\nCapEff:\s*([0-9a-f]{1,32})")
_ALL_USERS = [b"0", b"0", b"4294967295"]  # the `uid_map` of the first user namespace


def read_pids(cgroups: Cgroups) -> Metrics:
    """Of the level that has the least room."""
    levels = cgroups.levels("pids")
    limited = [
        (limit, used, level)
        for level in reversed(levels)
        if (limit := level.number("pids.max")) is not None
        if (used := level.number("pids.current")) is not None
    ]
    if not limited:
        return known({"cgroup.pids.used_tasks": levels[0].number("pids.current")})
    limit, used, level = min(limited, key=lambda each: each[0] - each[1])
    # Some kernels count a refusal in the group of the task that asked, others where the limit is.
    counts = [field(each.text("pids.events"), b"max ") for each in {levels[0], level}]
    refusals = max((count for count in counts if count is not None), default=None)
    figures = {"limit_tasks": limit, "used_tasks": used, "refusals": refusals}
    return known({f"cgroup.pids.{name}": value for name, value in figures.items()})


def read_bound_user(files: Files, folder: str) -> int | None:
    """The user whose tasks a process's RLIMIT_NPROC counts. None if the kernel exempts it."""
    status = files.optional(folder + "/status")
    user, capabilities = field(status, b"Uid:"), _CAPABILITIES.search(status)
    users = files.optional(folder + "/uid_map").split() or _ALL_USERS
    # A container's root is exempt only if it is the host's, and its capabilities never count.
    is_root = user == 0 and users[:2] == _ALL_USERS[:2]
    is_capable = capabilities and int(capabilities[1], 16) & _EXEMPTING_CAPABILITIES
    return None if is_root or (is_capable and users == _ALL_USERS) else user


def count_host_tasks(files: Files) -> int | None:
    words = files.optional("/proc/loadavg", often=True).split()
    return number(words[3].partition(b"/")[2]) if len(words) > 3 else None


def count_user_tasks(files: Files, user: int) -> int:
    """This reads a file of every process that /proc shows."""
    statuses = (files.optional(f"/proc/{pid}/status") for pid in files.numbered("/proc"))
    return sum(field(each, b"Threads:") or 1 for each in statuses if field(each, b"Uid:") == user)
