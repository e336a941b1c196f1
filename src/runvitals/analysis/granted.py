"""What one node of the job was granted, and how many of those GPUs it used."""

import msgspec

from runvitals.analysis.devices import lives_by_device
from runvitals.analysis.node import NodeSummary
from runvitals.core.codes import LimitSource
from runvitals.recording.format import Deadline
from runvitals.recording.rollup import DeviceLife
from runvitals.recording.stream import Stream


class Granted(msgspec.Struct, omit_defaults=True):
    platform: str
    memory_bytes: int | None = None
    cores: float | None = None
    tasks: int | None = None
    time_seconds: float | None = None
    gpus: int | None = None
    used_gpus: int | None = None  # that the job was seen on
    idle_gpus: int | None = None  # that it is known not to have used


def summarise_grant(
    node: NodeSummary, streams: list[Stream], deadline: Deadline | None
) -> Granted | None:
    """The scheduler's own figures come first, since its cgroup may allow more than it granted."""
    first = streams[0]
    if (grant := first.header.grant) is None:
        return None
    is_limited = node.memory_limit_code not in (None, LimitSource.HOST)
    granted = Granted(
        grant.platform,
        memory_bytes=grant.memory_bytes or (node.memory_limit_bytes if is_limited else None),
        cores=grant.cpus or first.rollup.last("cgroup.cpu.limit_cores"),
        tasks=grant.tasks,
        time_seconds=deadline.limit_seconds if deadline else None,
        gpus=grant.gpus,
    )
    cards = lives_by_device(streams)
    used = sum(any(life.device.used_by_job for life in lives) for lives in cards)
    idle = sum(all(map(_is_idle, lives)) for lives in cards)
    if grant.gpus and len(cards) <= grant.gpus and (used or idle):  # more may be other jobs'
        granted.used_gpus, granted.idle_gpus = used or None, idle or None
    return granted


def _is_idle(life: DeviceLife) -> bool:
    """Whether it is known to be unused. In a container, the driver's PIDs cannot show that."""
    if life.device.used_by_job is None:
        return life.highest.get("utilisation_ratio") == 0
    return not life.device.used_by_job
