"""One-off readings."""

import operator
import os
import time
from typing import NamedTuple

from runvitals.core.catalogue import DEVICE_METRICS, METRICS
from runvitals.core.errors import InputError
from runvitals.core.rates import Rates
from runvitals.core.snapshot import Device, Process, Snapshot
from runvitals.core.text import decode
from runvitals.sampling.budget import Budget
from runvitals.sampling.job_cpu import JobCpu
from runvitals.sampling.job_memory import MEMORY_METRICS, JobMemory
from runvitals.sampling.poller import ONE_OFF
from runvitals.sampling.sample import Sample
from runvitals.sampling.sampler import Sampler
from runvitals.sampling.slow import SlowSources
from runvitals.sampling.sources import Sources
from runvitals.sources import launcher, presence
from runvitals.sources.allocators import read_allocations
from runvitals.sources.apple.system import find_macmon
from runvitals.sources.devices import Card
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.parse import number
from runvitals.sources.processes import Job

_PSS_PATIENCE_SECONDS = 3
_JOBS_REMEMBERED = 16


class _Past(NamedTuple):
    """What the last snapshot of a job leaves for the next."""

    cpu: JobCpu
    rates: Rates
    slow: SlowSources

    @classmethod
    def none(cls, files: Files) -> "_Past":
        return cls(JobCpu(), Rates(interval_seconds=0.1), SlowSources(files, ONE_OFF))


_history: dict[object, _Past] = {}


def snapshot(pid: int | None = None, root: str | os.PathLike[str] | None = None) -> Snapshot:
    """Read the machine, the cgroups, and the process tree under `pid` (by default, the caller).

    With `root`, read a copy of /proc and /sys in that folder, and nothing of this machine.
    Rates cover the time since the last snapshot of the same job, so the first has none.
    Each call reads PSS, which is costly for a large job: in a training loop, use `tracker()`.
    """
    return take_snapshot(pid, root, with_job=True)


def take_snapshot(
    pid: int | None, root: str | os.PathLike[str] | None, *, with_job: bool, pss: bool = True
) -> Snapshot:
    if root is not None:
        if not isinstance(root, str | bytes | os.PathLike):
            raise InputError(f"a root is a folder, not {root!r}")
        sources = _copied_sources(pid, os.fsdecode(root))
        node = decode(sources.files.optional("/proc/sys/kernel/hostname").strip()) or "unknown"
        return publish(node, _sample(sources, with_job, pss, _Past.none(sources.files)))
    process = find_process(os.getpid() if pid is None else pid)
    key: object = os.getpid(), process, with_job, find_macmon()  # a fork has none of our threads
    # Taken out while in use, so that threads never share one.
    past = _history.pop(key, None) or _Past.none(Files())
    sample = _sample(Sources(Job(process.pid), Files()), with_job, pss, past)
    sample.metrics.update(past.rates.update(sample.monotonic, dict(sample.metrics)))
    _history[key] = past
    for key in list(_history)[:-_JOBS_REMEMBERED]:
        _history.pop(key, None)
    return publish(launcher.node_name(os.environ), sample)


def find_process(pid: int) -> presence.Identity:
    try:
        process = presence.identify(operator.index(pid)) if 0 < pid < 2**32 else None
    except TypeError:
        raise InputError(f"a PID is a whole number, not {pid!r}") from None
    if process is None:
        raise InputError(f"no running process has PID {pid}")
    return process


def _copied_sources(pid: int | None, root: str) -> Sources:
    if not os.path.isdir(os.path.join(root, "proc")) or not root:
        problem = "holds no proc folder" if os.path.isdir(root) else "is not a folder"
        raise InputError(f"{root!r} {problem}")
    files, folder = Files(root), f"/proc/{'self' if pid is None else pid}"
    if pid is not None and not files.exists(folder):
        raise InputError(f"{root!r} holds no process with PID {pid}")
    stated_pid = number(files.optional(folder + "/stat").partition(b" ")[0])
    return Sources(Job(stated_pid or pid or 0), files, folder)


def _sample(sources: Sources, with_job: bool, pss: bool, past: _Past) -> Sample:
    budget = Budget() if pss else None
    memory = JobMemory(sources, budget, _PSS_PATIENCE_SECONDS) if with_job else None
    is_caller = with_job and sources.files.live and sources.job.pid == os.getpid()
    reports = [(os.getpid(), each) for each in read_allocations()] if is_caller else []
    sample = Sampler(sources, past.slow, memory, past.cpu).sample(reports=reports)
    if memory and memory.pss_is_refused:
        sample.sources.pop("job.memory.used", None)
        for name in MEMORY_METRICS:
            sample.metrics.pop(name, None)
            sample.reasons[name] = "the PSS of these processes cannot be read"
    return sample


def publish(node: str, sample: Sample) -> Snapshot:
    return Snapshot(
        node=node,
        time=time.time(),
        metrics={name: sample.metrics[name] for name in METRICS if name in sample.metrics},
        processes=[
            Process(**{name: getattr(process, name) for name in Process.__struct_fields__})
            for process in sample.processes
        ],
        devices=list(map(_publish_device, sample.devices)),
        missing=sample.missing(),
        sources=sample.sources,
    )


def _publish_device(card: Card) -> Device:
    return Device(
        id=card.id,
        kind=card.kind,
        index=card.index,
        name=card.name,
        unified=card.unified,
        used_by_job=card.used_by_job,
        metrics={name: card.metrics[name] for name in DEVICE_METRICS if name in card.metrics},
        missing=card.missing(),
    )
