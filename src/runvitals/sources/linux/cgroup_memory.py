"""A cgroup's memory: the limit that binds, the room under it, and what and who fills it."""

from collections.abc import Container

from runvitals.core.codes import LimitSource
from runvitals.core.snapshot import IMPOSSIBLE, Metrics, known
from runvitals.sources.errors import Absent, Unavailable
from runvitals.sources.linux.cgroup import Cgroups, Level
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.parse import field, less, total
from runvitals.sources.linux.process import parse_stat, parse_statm
from runvitals.sources.processes import Pool

_LIMIT_FILE = {1: "memory.limit_in_bytes", 2: "memory.max"}
_USAGE_FILE = {1: "memory.usage_in_bytes", 2: "memory.current"}
_STAT_PREFIX = {1: b"total_", 2: b""}  # v1's plain keys leave out child groups
_ANONYMOUS_KEY = {1: b"total_rss ", 2: b"anon "}
_MOST_NEIGHBOURS = 64  # each costs two reads


def read_limit(cgroups: Cgroups) -> tuple[int, int | None, str, LimitSource] | None:
    """The limit, the room under it, its cgroup in words and its kind. None where none is visible.

    A lower `memory.high` is the limit: without swap, a job that passes it all but stands still.
    """
    kills = _limits(cgroups)
    levels = [level for level in reversed(cgroups.levels("memory")) if level.version == 2]
    slows = [(size, level) for level in levels if (size := level.number("memory.high"))]
    if not (limits := kills + [each for each in slows if each not in kills]):
        return None
    # Siblings count against a shared ancestor, so a larger limit may have less room.
    rooms = [less(size, _held(level)) for size, level in limits]
    headroom = None if None in rooms else min(room or 0 for room in rooms)
    size, level = min(limits, key=lambda pair: pair[0])
    group = f"cgroup v{level.version} {level.group}"
    if (size, level) in kills:
        return size, headroom, group, LimitSource.CGROUP
    return size, headroom, f"{group} memory.high", LimitSource.MEMORY_HIGH


def read_held(cgroups: Cgroups) -> int:
    """The unreclaimable memory of the process's own group, if that group is the job's alone."""
    own = cgroups.levels("memory")[0]
    held = None if own.is_machine or own.group.endswith(".service") else _held(own)
    if held is None:
        raise Absent("the job has no cgroup of its own")
    return held


def read_oom_kills(cgroups: Cgroups) -> Metrics:
    own = cgroups.levels("memory")[0]
    events = own.text("memory.oom_control" if own.version == 1 else "memory.events")
    return known({"cgroup.memory.oom_kills": field(events, b"oom_kill ")})


def read_memory(cgroups: Cgroups) -> Metrics:
    levels = cgroups.levels("memory")
    limit, level = next(iter(_limits(cgroups)), (None, levels[0]))
    usage = level.number(_USAGE_FILE[level.version])
    stat, prefix = level.text("memory.stat"), _STAT_PREFIX[level.version]
    inactive_file = field(stat, prefix + b"inactive_file ")
    figures = {
        "cgroup.memory.limit_bytes": limit,
        "cgroup.memory.usage_bytes": usage,
        "cgroup.memory.working_set_bytes": less(usage, inactive_file),
        "cgroup.memory.anonymous_bytes": field(stat, _ANONYMOUS_KEY[level.version]),
        "cgroup.memory.shared_bytes": field(stat, prefix + b"shmem "),
        "cgroup.memory.active_file_bytes": field(stat, prefix + b"active_file "),
        "cgroup.memory.inactive_file_bytes": inactive_file,
    }
    if level.version == 1:
        with_swap = field(stat, b"hierarchical_memsw_limit ")  # v1 limits RAM and swap together
        swap_limit = less(with_swap, field(stat, b"hierarchical_memory_limit "))
        figures |= {
            "cgroup.memory.kernel_bytes": level.number("memory.kmem.usage_in_bytes"),
            "cgroup.memory.limit_hits": level.number("memory.failcnt"),
            "cgroup.memory.swap_used_bytes": field(stat, b"total_swap "),
            "cgroup.memory.swap_limit_bytes": swap_limit,
        }
    else:
        figures |= {
            "cgroup.memory.high_bytes": _smallest(levels, "memory.high"),
            "cgroup.memory.kernel_bytes": field(stat, b"kernel "),
            "cgroup.memory.limit_hits": field(level.text("memory.events"), b"max "),
            "cgroup.memory.swap_used_bytes": level.number("memory.swap.current"),
            "cgroup.memory.swap_limit_bytes": _smallest(levels, "memory.swap.max"),
        }
    return known(figures)


def read_pool(cgroups: Cgroups, job_pids: Container[int]) -> Pool:
    """What the totals of the job's group say of the job, once its neighbours are taken away.

    The kernel counts each page of a cgroup once, so this cheap figure sees copy-on-write.
    """
    files, own = cgroups.files, cgroups.levels("memory")[0]
    before, _ = _anonymous_and_shmem(own)
    pids = set(map(int, files.read(own.folder + "cgroup.procs").split()))
    others = [pid for pid in pids if pid not in job_pids]
    seen = [each for pid in others[:_MOST_NEIGHBOURS] if (each := _read_neighbour(files, pid))]
    after, shmem = _anonymous_and_shmem(own)
    # A fork's RSS may be all shared with its parent, or all its own.
    most = max(before, after) - sum(anonymous for anonymous, forked in seen if not forked)
    least = min(before, after) - sum(anonymous for anonymous, _ in seen)
    # The processes of groups below this one are in its totals, but not in its list.
    is_complete = len(seen) == len(others) and not files.has_subfolders(own.folder)
    return Pool(least if is_complete else 0, most, shmem)


def _anonymous_and_shmem(level: Level) -> tuple[int, int]:
    stat = level.text("memory.stat")
    if not (anonymous := field(stat, _ANONYMOUS_KEY[level.version])):
        raise Unavailable("the cgroup reports no anonymous memory")
    return anonymous, field(stat, _STAT_PREFIX[level.version] + b"shmem ") or 0


def _read_neighbour(files: Files, pid: int) -> tuple[int, bool] | None:
    """Its anonymous RSS, and whether it is a fork. None if it is hidden, or exiting."""
    try:
        forked = parse_stat(files.read(f"/proc/{pid}/stat")).forked
        rss, shared, *_ = parse_statm(files.read(f"/proc/{pid}/statm")) or (None, None)
    except (OSError, Unavailable):
        return None
    return None if rss is None or shared is None else (rss - shared, forked)


def _limits(cgroups: Cgroups) -> list[tuple[int, Level]]:
    """The smallest, which binds, comes first. Among equal limits, the outermost does."""
    levels = cgroups.levels("memory")
    groups, top = [level for level in levels if not level.is_machine], levels[-1]
    limits = [(size, level) for level in reversed(groups) if (size := _limit(level))]
    if top.version == 1 and not top.is_machine:
        above = field(top.text("memory.stat"), b"hierarchical_memory_limit ")
        if above and all(above < size for size, _ in limits):  # on an ancestor that we cannot see
            limits.append((above, top._replace(group=f"above {top.group}")))
    return sorted(limits, key=lambda pair: pair[0])


def _limit(level: Level) -> int | None:
    """Unlike the other files, this one must be understood: unreadable is not unlimited."""
    path = level.folder + _LIMIT_FILE[level.version]
    word = level.files.reread(path).strip()
    if word == b"max":
        return None
    if not word.isdigit() or int(word) == 0:
        raise Unavailable(f"{path} holds {word[:40].decode(errors='replace')!r}")
    return int(word) if int(word) < IMPOSSIBLE else None


def _held(level: Level) -> int | None:
    """Usage less the file cache. Shared memory is not in that cache, and cannot be dropped."""
    stat, prefix = level.text("memory.stat"), _STAT_PREFIX[level.version]
    cache = total(field(stat, prefix + b"active_file "), field(stat, prefix + b"inactive_file "))
    return less(level.number(_USAGE_FILE[level.version]), cache or 0)


def _smallest(levels: list[Level], name: str) -> int | None:
    return min((size for each in levels if (size := each.number(name)) is not None), default=None)
