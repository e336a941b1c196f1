"""What to ask a scheduler for next time, given what one or more runs needed."""

import math
from typing import NamedTuple

import msgspec

from runvitals.analysis.granted import Granted
from runvitals.analysis.request_line import NodeRequest, request_line
from runvitals.core.grant import Grant

MARGIN = 1.2  # times the memory and the time that were needed
_GIB = 1 << 30
_MINUTE, _HOUR = 60, 3600


class Request(msgspec.Struct, omit_defaults=True):
    memory_bytes: int | None = None
    memory_is_a_floor: bool = False  # the job may want more than it could be seen to use
    cores: int | None = None
    cores_are_a_floor: bool = False
    time_seconds: int | None = None
    time_is_a_floor: bool = False
    line: str | None = None  # to paste into a batch script or a pod's spec


class Load(NamedTuple):
    """What one node had to hold for a while."""

    node: str
    start: float
    end: float
    plan: Request  # its memory and cores
    granted: Granted | None
    is_step: bool  # the grant is a Slurm step's, which may be a part of the job's
    has_devices: bool


class Need(NamedTuple):
    """What a run, or all the runs of an allocation, must be given."""

    grant: Grant | None
    loads: list[Load]
    start: float
    end: float
    time_is_a_floor: bool


def round_up_bytes(count: float) -> int:
    unit = _GIB if count > 4 * _GIB else _GIB // 2 if count > _GIB else _GIB // 8
    return max(1, math.ceil(count / unit)) * unit


def plan_request(needs: list[Need]) -> Request | None:
    """One request that is enough for each of the needs, on every node."""
    loads = [load for need in needs for load in need.loads]
    plans = [load.plan for load in loads]
    request = Request(
        memory_bytes=max((plan.memory_bytes or 0 for plan in plans), default=0) or None,
        memory_is_a_floor=any(plan.memory_is_a_floor for plan in plans),
        cores=max((plan.cores or 0 for plan in plans), default=0) or None,
        cores_are_a_floor=any(plan.cores_are_a_floor for plan in plans),
    )
    if request == Request():
        return None
    to_paste = [_to_paste(load, load.granted) for load in loads if load.granted]
    request.time_is_a_floor = any(need.time_is_a_floor for need in needs)
    limit = max((each.granted.time_seconds or 0 for each in to_paste), default=0)
    seconds = _round_up_seconds(max(need.end - need.start for need in needs) * MARGIN)
    request.time_seconds = _at_least(seconds, limit, request.time_is_a_floor)
    if grant := needs[0].grant:
        might_lower = request.time_is_a_floor and not limit
        request.line = request_line(grant, to_paste, None if might_lower else request.time_seconds)
    return request


def _to_paste(load: Load, granted: Granted) -> NodeRequest:
    """The figures for the line to paste. Where one is only a floor, the old grant is kept."""
    plan = load.plan
    memory = _at_least(plan.memory_bytes, granted.memory_bytes, plan.memory_is_a_floor)
    cores = _at_least(plan.cores, granted.cores, plan.cores_are_a_floor)
    return NodeRequest(memory, cores, granted, load.has_devices)


def _at_least(need: int | None, granted: float | None, is_a_floor: bool) -> int | None:
    return max(need, math.ceil(granted)) if need and granted and is_a_floor else need


def _round_up_seconds(seconds: float) -> int:
    unit = _HOUR if seconds > 4 * _HOUR else 15 * _MINUTE if seconds > _HOUR else 5 * _MINUTE
    return max(1, math.ceil(seconds / unit)) * unit
