"""One-off readings."""

import operator
import os
import time

from runvitals.core.catalogue import METRICS
from runvitals.core.device_catalogue import DEVICE_METRICS
from runvitals.core.errors import InputError
from runvitals.core.snapshot import Device, Process, Snapshot
from runvitals.core.text import decode
from runvitals.sampling.sample import Sample
from runvitals.sampling.sampler import Profile, Sampler, open_sampler
from runvitals.sources import launcher, presence
from runvitals.sources.allocators import read_allocations
from runvitals.sources.apple.system import find_macmon
from runvitals.sources.devices import Card
from runvitals.sources.linux.files import Files
from runvitals.sources.linux.parse import number
from runvitals.sources.processes import Job

_JOBS_REMEMBERED = 16
_history: dict[object, Sampler] = {}


def take_snapshot(
    pid: int | None, root: str | os.PathLike[str] | None, *, with_job: bool, pss: bool = True
) -> Snapshot:
    profile = Profile(Job(0), processes=with_job, pss=pss, needs_pss=True)
    if root is not None:
        if not isinstance(root, str | bytes | os.PathLike):
            raise InputError(f"a root is a folder, not {root!r}")
        root = os.fsdecode(root)
        sampler = open_sampler(profile._replace(job=_copied_job(pid, root), root=root))
        node = decode(sampler.sources.files.optional("/proc/sys/kernel/hostname").strip())
        return publish(node or "unknown", sampler.sample())
    process = find_process(os.getpid() if pid is None else pid)
    key: object = os.getpid(), process, with_job, find_macmon()  # a fork has none of our threads
    # The entry is taken out while in use, so that threads never share one.
    sampler = open_sampler(profile._replace(job=Job(process.pid)), _history.pop(key, None))
    allocations = read_allocations() if with_job and process.pid == os.getpid() else []
    sample = sampler.sample(reports=[(process.pid, each) for each in allocations])
    _history[key] = sampler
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


def _copied_job(pid: int | None, root: str) -> Job:
    if not os.path.isdir(os.path.join(root, "proc")) or not root:
        problem = "holds no proc folder" if os.path.isdir(root) else "is not a folder"
        raise InputError(f"{root!r} {problem}")
    files, folder = Files(root), f"/proc/{'self' if pid is None else pid}"
    if pid is not None and not files.exists(folder):
        raise InputError(f"{root!r} holds no process with PID {pid}")
    stated_pid = number(files.optional(folder + "/stat").partition(b" ")[0])
    return Job(stated_pid or pid or 0, folder=folder)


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
        missing_codes=sample.codes,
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
