"""What `doctor` prints."""

from rich.console import Group

from runvitals.core.snapshot import Device
from runvitals.core.units import by_unit, size
from runvitals.doctor.checkup import Checkup, Limit, TopicCheck
from runvitals.doctor.ways_in import WayIn
from runvitals.views.console import labelled_grid, print_blocks, text
from runvitals.views.labels import device_label

_LIMIT_LABELS = {
    "job.memory.limit_bytes": "Memory",
    "cgroup.memory.high_bytes": "Slowed above",
    "cgroup.memory.swap_limit_bytes": "Swap",
    "job.cpu.limit_cores": "CPU cores",
    "job.threads.limit_tasks": "Threads",
    "host.shm.total_bytes": "/dev/shm",
    "open_files_limit": "Open files",
}
# Most healthy devices lack these, so their absence is not reported.
_NOT_EXPECTED = ("allocator.", "memory.limit_bytes", "scaled_utilisation_ratio", "health.last_")


def print_checkup(checkup: Checkup) -> None:
    sections = {
        f"Sources on {checkup.node}": [(each.topic, _reading(each)) for each in checkup.readings],
        "Limits": [(_LIMIT_LABELS[each.name], [_limit(each)]) for each in checkup.limits],
        "Devices": [(device_label(each), _device(each)) for each in checkup.devices],
        "Ways into a job": [(each.name, _way_in(each)) for each in checkup.ways_in],
        "Warnings": [(each.kind, [each.summary, each.advice]) for each in checkup.warnings],
    }
    if not checkup.ways_in:  # they cannot be tried on a copy of a machine
        del sections["Ways into a job"]
    print_blocks(*(_section(title, rows) for title, rows in sections.items()))


def _section(title: str, rows: list[tuple[str, list[str]]]) -> Group:
    grid = labelled_grid()
    for label, lines in rows:
        for index, line in enumerate(lines):
            grid.add_row(text("" if index else f"  {label}"), text(line, "dim" if index else ""))
    return Group(text(title, "underline"), grid if rows else text("  none"))


def _reading(reading: TopicCheck) -> list[str]:
    lines = [reading.source or "no source"]
    for skipped in reading.skipped:
        lines.append(f"skipped {skipped.source}: {skipped.reason}")
        lines += [f"  fix: {skipped.fix}"] if skipped.fix else []
    return lines + reading.notes


def _way_in(way: WayIn) -> list[str]:
    word = {True: "open", False: "closed", None: "unknown"}[way.open]
    state = f"{word}: {way.detail}"
    return [state, f"  fix: {way.fix}"] if way.fix else [state]


def _limit(limit: Limit) -> str:
    if limit.value is None:
        return f"unknown: {limit.reason}"
    caveat = f" ({limit.reason})" if limit.reason else ""
    return f"{by_unit(limit.name, limit.value)}, from {limit.source}{caveat}"


def _device(device: Device) -> list[str]:
    total, limit = map(device.metrics.get, ("memory.total_bytes", "memory.limit_bytes"))
    facts = [device.name, device.id]
    facts += [size(total) + " shared with the host" * device.unified] if total else []
    facts += [f"of which it should take {size(limit)}"] if limit else []
    by_reason: dict[str, list[str]] = {}
    for name, reason in device.missing.items():
        if not name.startswith(_NOT_EXPECTED):
            by_reason.setdefault(reason, []).append(name)
    gaps = (f"no {', '.join(names)}: {reason}" for reason, names in by_reason.items())
    return [", ".join(facts), *gaps]
