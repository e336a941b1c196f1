"""Checks an error that speaks of a shortage against what was recorded of that thing."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from runvitals.analysis.case import Case
from runvitals.analysis.disks import is_full, rooms_of
from runvitals.analysis.events import JobError
from runvitals.analysis.settings import Setting, by_setting, larger_shm, shm_setting
from runvitals.analysis.wording import describe_limit
from runvitals.core.codes import LimitSource
from runvitals.core.errors import InputError
from runvitals.core.sizes import parse_size
from runvitals.core.units import counted, size
from runvitals.recording.rollup import Life

TENSORS_HOLD_FILES = (
    "Each tensor from a DataLoader worker holds one: clone what you keep of a batch."
)
_NEAR = 0.9  # of a limit
_REQUEST = re.compile(r"allocate ([\d.]{1,30} ?(?:bytes|[KMGTPE]iB))")


class Shortage(NamedTuple):
    detail: str
    advice: str
    figures: dict[str, float | None]


def thread_limit(case: Case) -> str | None:
    if (limit := case.last("job.threads.limit_tasks")) is None:
        return None
    if case.stream.limit_source("job.threads.limit") is LimitSource.ULIMIT:
        return f"`ulimit -u` allows {limit:.0f} in all of the user's processes."
    return f"The cgroup's `pids.max` allows {limit:.0f}."


def check_shortage(error: JobError) -> Shortage | None:
    check, life = _CHECKS.get(error.fault.signature.name), error.worker or error.life
    return check(error, life) if check and life else None


def _disk(error: JobError, life: Life) -> Shortage:
    case, text = error.case, " ".join(each.message for each in error.fault.chain)
    limit, span = life.last.get("file_size_limit_bytes"), case.span("host.disk.free_bytes")
    total, free = case.last("host.disk.total_bytes") or 0, span.min if span else None
    figures = {"disk_free_bytes": free, "file_size_limit_bytes": limit}
    was_full = free is not None and is_full(free, total, "bytes")
    seen = "" if free is None else f" The working folder's disk had {size(free)} free at the least."
    seen = "".join(_fullest_disks(error)) or seen
    if "quota exceeded" in text:
        return Shortage(f"A quota is used up.{seen}", "Delete files, or ask for more.", figures)
    if "File too large" in text or (limit and not was_full and "No space left" not in text):
        most = f"The process may write no file larger than {size(limit)}."
        detail = most if limit else "A file grew past a limit on its size."
        return Shortage(detail + seen, "Raise `ulimit -f`, or write smaller files.", figures)
    if was_full:
        detail = f"The working folder's disk was full, with {size(free)} of {size(total)} free."
        return Shortage(detail, "Keep fewer checkpoints, or write them elsewhere.", figures)
    advice = "Check the disk that it wrote to: its space, its inodes, a quota and `ulimit -f`."
    return Shortage(f"A file could not be written.{seen}", advice, figures)


def _fullest_disks(error: JobError) -> Iterator[str]:
    """Those that were full, or else those that the job was seen to write to."""
    rooms, until = rooms_of(error.case.history.disks), error.case.sampled_by(error.t)
    least = [(room, room.least(error.t, until)[0]) for room in rooms]
    full = [(room, free) for room, free in least if room.is_full(free)]
    written = [(room, free) for room, free in least if room.life.disk.file]
    for room, free in (full or [each for each in written if each[0].resource == "bytes"])[:3]:
        yield f" {room.life.disk.mount} had {room.words(free)} free."


def _shared_memory(error: JobError, _: Life) -> Shortage | None:
    total, used = error.case.last("host.shm.total_bytes"), error.case.span("host.shm.peak_bytes")
    if not (total and used):
        return None
    detail = f"/dev/shm was seen to hold up to {size(used.max)} of {size(total)}."
    advice = f"Give it more room: {shm_setting(error.case, larger_shm(total))}. "
    advice += "Or use fewer workers."
    return Shortage(detail, advice, {"shm_used_bytes": used.max, "shm_total_bytes": total})


def _open_files(_: JobError, life: Life) -> Shortage | None:
    count, limit = life.highest.get("open_files"), life.last.get("open_files_limit")
    if count is None or not limit:
        return None
    detail = f"It ran out of file descriptors: it was seen with {count} open, of {limit} allowed."
    if count < limit * _NEAR:
        detail = f"It may have {limit} files open, and samples had seen up to {count}."
    advice = "Close what is done with, or raise `ulimit -n`."
    if life.highest.get("shmem_bytes"):
        advice += f" {TENSORS_HOLD_FILES}"
    return Shortage(detail, advice, {"open_files": count, "open_files_limit": limit})


def _memory(error: JobError, life: Life) -> Shortage | None:
    case, asked = error.case, _requested_bytes(error.fault.error.message)
    held, limit = case.value_at("job.memory.used_bytes", error.t) or None, case.limit_bytes
    space, most = life.last.get("vms_bytes"), life.last.get("vms_limit_bytes")
    figures = {"requested_bytes": asked, "used_bytes": held, "limit_bytes": limit}
    figures |= {"vms_bytes": space, "vms_limit_bytes": most}
    facts = [asked and f"It asked for {size(asked)} at once.", _held(case, held)]
    advice = ""
    if asked and limit and asked > limit:
        advice = "That is more than the whole limit. Check the shape or size, or work in pieces."
    elif most:
        facts.append(_address_space(life))
        advice = "Raise `ulimit -v`, which counts memory that is only reserved, or use less."
    elif asked and held and limit and asked + held > limit:
        advice = "Make that allocation in pieces, "
        advice += f"or ask for more memory{by_setting(case, Setting.MEMORY)}."
    detail = " ".join(each for each in facts if each)
    return Shortage(detail, advice, figures) if detail else None


def _threads(error: JobError, life: Life) -> Shortage | None:
    if (count := life.highest.get("threads")) is None:
        return None
    most = life.last.get("vms_limit_bytes")
    limits = "`ulimit -v`, " * bool(most) + "`ulimit -u` and the cgroup's `pids.max`"
    seen = f"It was seen with up to {counted(count, 'thread')}."
    facts = [seen, thread_limit(error.case), _address_space(life) if most else None]
    advice = f"Shut down pools and threads that are done with. They count against {limits}."
    figures = {"threads": count, "vms_limit_bytes": most}
    figures["thread_limit"] = error.case.last("job.threads.limit_tasks")
    return Shortage(" ".join(filter(None, facts)), advice, figures)


def _held(case: Case, held: float | None) -> str | None:
    if not (held and case.limit_bytes):
        return None
    return f"The job held {size(held)}, of {size(case.limit_bytes)} ({describe_limit(case)})."


def _address_space(life: Life) -> str:
    used, most = life.last.get("vms_bytes"), life.last.get("vms_limit_bytes")
    return f"Its address space is limited to {size(most)}, and {size(used)} was last seen in use."


def _requested_bytes(message: str) -> int | None:
    with contextlib.suppress(InputError):
        return parse_size(found[1]) if (found := _REQUEST.search(message)) else None
    return None


# By the name of a signature.
_CHECKS: dict[str, Callable[[JobError, Life], Shortage | None]] = {
    "disk": _disk,
    "shared_memory": _shared_memory,
    "open_files": _open_files,
    "memory": _memory,
    "threads": _threads,
}
