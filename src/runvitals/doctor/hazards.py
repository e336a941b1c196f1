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
_FEW_THREADS, _THREADS_PER_CORE = 256, 8  # each library of each process may start one for each core

_ADVICE = {
    "memory_unknown": "See why host.memory was skipped.",
    "little_headroom": "Stop what holds it, shared memory files included, or ask for more.",
    "memory_high": "Raise memory.high (MemoryHigh in systemd) if the job needs more.",
    "small_shm": "Use `docker run --shm-size=8g`; in Kubernetes, mount an emptyDir with "
    "`medium: Memory` there.",
    "shm_full": "Remove what ended jobs have left there.",
    "little_disk": "Make room, or send checkpoints and recordings elsewhere.",
    "cpu_quota": "Set OMP_NUM_THREADS={threads}, and size the workers by the quota.",
    "few_open_files": "Raise it with `ulimit -n`.",
    "few_threads": "Raise that limit (`docker run --pids-limit`, `TasksMax` in systemd, "
    "`ulimit -u`), or set OMP_NUM_THREADS lower.",
    "device_memory_unknown": "Look for the driver's errors in `dmesg`.",
    "device_full": "Other processes hold the rest; stop them, or choose another device.",
    "device_throttled": "Check its cooling and its power cables.",
}
_Found = Iterator[tuple[str, str]]  # each hazard's kind and summary


class Hazard(msgspec.Struct):
    kind: str
    summary: str
    advice: str


def find_hazards(snapshot: Snapshot) -> list[Hazard]:
    metrics = snapshot.metrics
    found = [*_memory(metrics), *_space(metrics), *_process_limits(snapshot), *_devices(snapshot)]
    threads = max(1, int(metrics.get("job.cpu.limit_cores", 1)))
    return [Hazard(kind, text, _ADVICE[kind].format(threads=threads)) for kind, text in found]


def _memory(metrics: Metrics) -> _Found:
    if not (limit := metrics.get("job.memory.limit_bytes")):
        yield "memory_unknown", "Neither the host's RAM nor a limit can be read."
        return
    if (headroom := metrics.get("job.memory.headroom_bytes", limit)) < limit * (1 - _NEARLY_FULL):
        yield "little_headroom", f"Only {size(headroom)} of {size(limit)} of memory is left."
    high = metrics.get("cgroup.memory.high_bytes")
    if high == limit and high != metrics.get("cgroup.memory.limit_bytes"):
        effect = "the kernel slows the job down, well before it would kill it"
        yield "memory_high", f"Above {size(high)} {effect}."


def _space(metrics: Metrics) -> _Found:
    if shm := metrics.get("host.shm.total_bytes"):
        if shm < _SMALL_SHM_BYTES:
            effect = "DataLoader workers pass batches through it, and die of SIGBUS when it fills"
            yield "small_shm", f"/dev/shm is only {size(shm)}. {effect}."
        elif (used := metrics["host.shm.used_bytes"]) > shm * _NEARLY_FULL:
            yield "shm_full", f"/dev/shm holds {size(used)} of {size(shm)}."
    if (free := metrics.get("host.disk.free_bytes", _LITTLE_DISK_BYTES)) < _LITTLE_DISK_BYTES:
        yield "little_disk", f"The working folder's filesystem has {size(free)} free."


def _process_limits(snapshot: Snapshot) -> _Found:
    quota, cores = map(snapshot.metrics.get, ("job.cpu.limit_cores", "host.cpu.total_cores"))
    origin = snapshot.sources.get("job.cpu.limit")
    if quota and cores and origin and origin.code == LimitSource.CGROUP and quota <= cores / 2:
        effect = f"libraries see the host's {cores:.0f} and may start a thread for each"
        yield "cpu_quota", f"The quota is {counted(quota, 'core')}, but {effect}."
    most = snapshot.processes[0].open_files_limit if snapshot.processes else None
    if most and most < _FEW_OPEN_FILES:
        effect = "each tensor from a worker takes one"
        yield "few_open_files", f"A process may open only {most} files, and {effect}."
    room = snapshot.metrics.get("job.threads.headroom_tasks")
    if room is not None and room < max(_FEW_THREADS, (cores or 0) * _THREADS_PER_CORE):
        source = snapshot.sources["job.threads.limit"].source
        yield "few_threads", f"Only {room:.0f} more threads or processes fit under {source}."


def _devices(snapshot: Snapshot) -> _Found:
    for device in snapshot.devices:
        name, metrics = f"{device.name} ({device.id})", device.metrics
        total, free = metrics.get("memory.total_bytes"), metrics.get("memory.free_bytes")
        if total is None or free is None:
            why = device.missing.get("memory.free_bytes")
            yield "device_memory_unknown", f"The memory of {name} is unknown: {why}."
        elif not device.unified and not device.used_by_job and free < total * (1 - _NEARLY_FULL):
            yield "device_full", f"{name} has only {size(free)} of {size(total)} free."
        if metrics.get("throttled.thermal") or metrics.get("throttled.hardware"):
            yield "device_throttled", f"{name} is slowed by heat or by its power supply."
