"""A cgroup's memory: the limit that binds, the room under it, and what fills it."""

from typing import NamedTuple

from runvitals.core.snapshot import IMPOSSIBLE, Metrics, known
from runvitals.sources.errors import Absent, Unavailable
from runvitals.sources.linux.cgroup import Cgroups, Level
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.parse import field, less, number, total

_LIMIT_FILE = {1: "memory.limit_in_bytes", 2: "memory.max"}
_USAGE_FILE = {1: "memory.usage_in_bytes", 2: "memory.current"}
_EVENTS_FILE = {1: "memory.oom_control", 2: "memory.events"}
_STAT_PREFIX = {1: b"total_", 2: b""}  # v1's plain keys leave out child groups
_ANONYMOUS_KEY = {1: b"total_rss ", 2: b"anon "}


class _Limit(NamedTuple):
    size: int
    level: Level
    hidden: bool = False  # the limit is really on an ancestor that we cannot see


def read_limit(cgroups: Cgroups) -> tuple[int, int | None, str] | None:
    """The limit, the room under it, and its cgroup in words. None where no limit is visible."""
    if not (limits := _limits(cgroups)):
        return None
    # Siblings count against a shared ancestor, so a larger limit may have less room.
    rooms = [less(each.size, _held(cgroups.files, each.level)) for each in limits]
    headroom = None if None in rooms else min(room or 0 for room in rooms)
    limit, level, hidden = limits[0]
    where = f"above {level.group}" if hidden else level.group
    return limit, headroom, f"cgroup v{level.version} {where}"


def read_held(cgroups: Cgroups) -> int:
    """The unreclaimable memory of the process's own group, if that group is the job's alone."""
    own = cgroups.levels("memory")[0]
    held = None if own.is_machine or own.group.endswith(".service") else _held(cgroups.files, own)
    if held is None:
        raise Absent("the job has no cgroup of its own")
    return held


def read_anonymous_and_shmem(cgroups: Cgroups) -> tuple[int, int]:
    """Of the process's own group, with every page counted once."""
    own = cgroups.levels("memory")[0]
    stat = _text(cgroups.files, own, "memory.stat")
    if not (anonymous := field(stat, _ANONYMOUS_KEY[own.version])):
        raise Unavailable("the cgroup reports no anonymous memory")
    return anonymous, field(stat, _STAT_PREFIX[own.version] + b"shmem ") or 0


def read_oom_kills(cgroups: Cgroups) -> Metrics:
    own = cgroups.levels("memory")[0]
    events = _text(cgroups.files, own, _EVENTS_FILE[own.version])
    return known({"cgroup.memory.oom_kills": field(events, b"oom_kill ")})


def read_memory(cgroups: Cgroups) -> Metrics:
    files, levels = cgroups.files, cgroups.levels("memory")
    limit, level = limits[0][:2] if (limits := _limits(cgroups)) else (None, levels[0])
    usage = _number(files, level, _USAGE_FILE[level.version])
    stat = _text(files, level, "memory.stat")
    prefix = _STAT_PREFIX[level.version]
    inactive_file = field(stat, prefix + b"inactive_file ")
    figures: dict[str, float | None] = {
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
            "cgroup.memory.kernel_bytes": _number(files, level, "memory.kmem.usage_in_bytes"),
            "cgroup.memory.limit_hits": _number(files, level, "memory.failcnt"),
            "cgroup.memory.swap_used_bytes": field(stat, b"total_swap "),
            "cgroup.memory.swap_limit_bytes": swap_limit,
        }
    else:
        figures |= {
            "cgroup.memory.high_bytes": _smallest(files, levels, "memory.high"),
            "cgroup.memory.kernel_bytes": field(stat, b"kernel "),
            "cgroup.memory.limit_hits": field(_text(files, level, "memory.events"), b"max "),
            "cgroup.memory.swap_used_bytes": _number(files, level, "memory.swap.current"),
            "cgroup.memory.swap_limit_bytes": _smallest(files, levels, "memory.swap.max"),
        }
    return known(figures)


def _limits(cgroups: Cgroups) -> list[_Limit]:
    """The smallest, which binds, comes first. Among equal limits, the outermost does."""
    files, levels = cgroups.files, cgroups.levels("memory")
    groups, top = [level for level in levels if not level.is_machine], levels[-1]
    limits = [_Limit(size, level) for level in reversed(groups) if (size := _limit(files, level))]
    if top.version == 1 and not top.is_machine:
        above = field(_text(files, top, "memory.stat"), b"hierarchical_memory_limit ")
        if above and all(above < each.size for each in limits):
            limits.append(_Limit(above, top, hidden=True))
    return sorted(limits, key=lambda each: each.size)


def _limit(files: Files, level: Level) -> int | None:
    """Unlike the other files, this one must be understood: unreadable is not unlimited."""
    path = level.folder + _LIMIT_FILE[level.version]
    word = files.reread(path).strip()
    if word == b"max":
        return None
    if not word.isdigit() or int(word) == 0:
        raise Unavailable(f"{path} holds {word[:40].decode(errors='replace')!r}")
    return int(word) if int(word) < IMPOSSIBLE else None


def _held(files: Files, level: Level) -> int | None:
    """Usage less the file cache. Shared memory is not in that cache, and cannot be dropped."""
    stat, prefix = _text(files, level, "memory.stat"), _STAT_PREFIX[level.version]
    cache = total(field(stat, prefix + b"active_file "), field(stat, prefix + b"inactive_file "))
    return less(_number(files, level, _USAGE_FILE[level.version]), cache or 0)


def _text(files: Files, level: Level, name: str) -> bytes:
    return files.optional(level.folder + name, often=True)


def _number(files: Files, level: Level, name: str) -> int | None:
    return number(_text(files, level, name))


def _smallest(files: Files, levels: list[Level], name: str) -> int | None:
    values = (_number(files, level, name) for level in levels)
    return min((value for value in values if value is not None), default=None)
