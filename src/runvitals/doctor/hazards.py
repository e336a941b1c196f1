"""What about a machine is likely to trouble a job, before it has."""

from collections.abc import Iterator

import msgspec

from runvitals.core.codes import LimitSource
from runvitals.core.snapshot import Metrics, Snapshot
from runvitals.core.units import counted, size

_SMALL_SHM_BYTES = 1 << 30  # a few workers with a few batches of images each fill that
_LITTLE_DISK_BYTES = 1 << 30
_NEARLY_FULL = 0.9
_FEW_OPEN_FILES = 1024


class Hazard(msgspec.Struct):
    kind: str
    summary: str
    advice: str


def find_hazards(snapshot: Snapshot) -> list[Hazard]:
    metrics = snapshot.metrics
    return [*_memory(metrics), *_space(metrics), *_process_limits(snapshot), *_devices(snapshot)]


def _memory(metrics: Metrics) -> Iterator[Hazard]:
    if not (limit := metrics.get("job.memory.limit_bytes")):
        yield Hazard(
            "memory_unknown",
            "Neither the host's RAM nor a limit can be read.",
            "See why host.memory was skipped.",
        )
        return
    if (headroom := metrics.get("job.memory.headroom_bytes", limit)) < limit * (1 - _NEARLY_FULL):
        yield Hazard(
            "little_headroom",
            f"Only {size(headroom)} of {size(limit)} of memory is left.",
            "Stop what holds it, shared memory files included, or ask for more.",
        )
    if (high := metrics.get("cgroup.memory.high_bytes", limit)) < limit:
        yield Hazard(
            "memory_high",
            f"Above {size(high)} the kernel slows the job down, well before it would kill it.",
            "Raise memory.high (MemoryHigh in systemd) if the job needs more.",
        )


def _space(metrics: Metrics) -> Iterator[Hazard]:
    if shm := metrics.get("host.shm.total_bytes"):
        if shm < _SMALL_SHM_BYTES:
            yield Hazard(
                "small_shm",
                f"/dev/shm is only {size(shm)}. DataLoader workers pass batches through it, and "
                "die of SIGBUS when it fills.",
                "Use `docker run --shm-size=8g`; in Kubernetes, mount an emptyDir with "
                "`medium: Memory` there.",
            )
        elif (used := metrics["host.shm.used_bytes"]) > shm * _NEARLY_FULL:
            yield Hazard(
                "shm_full",
                f"/dev/shm holds {size(used)} of {size(shm)}.",
                "Remove what ended jobs have left there.",
            )
    if (free := metrics.get("host.disk.free_bytes", _LITTLE_DISK_BYTES)) < _LITTLE_DISK_BYTES:
        yield Hazard(
            "little_disk",
            f"The working folder's filesystem has {size(free)} free.",
            "Make room, or send checkpoints and recordings elsewhere.",
        )


def _process_limits(snapshot: Snapshot) -> Iterator[Hazard]:
    quota, cores = map(snapshot.metrics.get, ("job.cpu.limit_cores", "host.cpu.total_cores"))
    origin = snapshot.sources.get("job.cpu.limit")
    if quota and cores and origin and origin.code == LimitSource.CGROUP and quota <= cores / 2:
        yield Hazard(
            "cpu_quota",
            f"The quota is {counted(quota, 'core')}, but libraries see the host's {cores:.0f} and "
            "may start a thread for each.",
            f"Set OMP_NUM_THREADS={max(1, int(quota))}, and size the workers by the quota.",
        )
    most = snapshot.processes[0].open_files_limit if snapshot.processes else None
    if most and most < _FEW_OPEN_FILES:
        yield Hazard(
            "few_open_files",
            f"A process may open only {most} files, and each tensor from a worker takes one.",
            "Raise it with `ulimit -n`.",
        )


def _devices(snapshot: Snapshot) -> Iterator[Hazard]:
    for device in snapshot.devices:
        name, metrics = f"{device.name} ({device.id})", device.metrics
        total, free = metrics.get("memory.total_bytes"), metrics.get("memory.free_bytes")
        if total is None or free is None:
            yield Hazard(
                "device_memory_unknown",
                f"The memory of {name} is unknown: {device.missing.get('memory.free_bytes')}.",
                "Look for the driver's errors in `dmesg`.",
            )
        elif not device.unified and not device.used_by_job and free < total * (1 - _NEARLY_FULL):
            yield Hazard(
                "device_full",
                f"{name} has only {size(free)} of {size(total)} free.",
                "Other processes hold the rest; stop them, or choose another device.",
            )
        if metrics.get("throttled.thermal") or metrics.get("throttled.hardware"):
            yield Hazard(
                "device_throttled",
                f"{name} is slowed by heat or by its power supply.",
                "Check its cooling and its power cables.",
            )
