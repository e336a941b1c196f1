"""How much memory, how many cores and how much time to ask for next time."""

import math
from typing import NamedTuple

import msgspec

from runvitals.analysis.case import Case
from runvitals.analysis.crowding import find_crowding
from runvitals.analysis.findings import Finding, ran_out_of_memory
from runvitals.analysis.granted import Granted, summarise_grant
from runvitals.analysis.kill_limit import kill_limit
from runvitals.analysis.node import NodeSummary
from runvitals.analysis.pace import seconds_to_finish
from runvitals.analysis.request_line import NodeRequest, request_line
from runvitals.core.codes import LimitSource
from runvitals.core.grant import SCHEDULERS, Grant
from runvitals.recording.stream import Stream

_MARGIN = 1.2
_BUSY = 0.9  # the share of samples that the cores should suffice for
_SLACK = 0.9  # a little over one core is not worth a second
_GIB = 1 << 30
_OWN_BYTES = 64 << 20  # of each recorder and supervisor, which the job's figures leave out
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


def find_need(nodes: list[NodeSummary], cases: list[Case], findings: list[Finding]) -> Need:
    ended_early = any(case.outcome.kind != "ok" or case.hidden_failure for case in cases)
    ended_early |= any(finding.kind == "stopped" for finding in findings)  # it may exit with 0
    loads = []
    for node in nodes:
        own = cases[0].timeline.by_node[node.node]
        streams, grant = [case.stream for case in own], own[0].stream.header.grant
        is_running = any(case.outcome.kind == "running" for case in own)
        load = Load(
            node.node,
            start=min(case.start_time for case in own),
            end=math.inf if is_running else max(stream.end_time for stream in streams),
            plan=_plan_node(node, own, findings, ended_early),
            granted=summarise_grant(node, streams, cases[0].timeline.deadline),
            is_step=bool(grant and grant.is_step),
            has_devices=bool(node.devices or node.other_devices),
        )
        loads.append(load)
    # `watch` and `record()` see only a part of the job's life, and a requeued job may have resumed.
    first = cases[0].stream.header
    is_requeued = bool(first.job and first.run and not first.run.endswith("/0"))
    is_a_part = is_requeued or any(case.stream.header.mode != "run" for case in cases)
    return Need(first.grant, loads, *_span(cases, findings), ended_early or is_a_part)


def plan_request(needs: list[Need]) -> Request | None:
    """Enough for each of them, on every node."""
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
    seconds = _round_up_seconds(max(need.end - need.start for need in needs) * _MARGIN)
    request.time_seconds = _at_least(seconds, limit, request.time_is_a_floor)
    if grant := needs[0].grant:
        might_lower = request.time_is_a_floor and not limit
        request.line = request_line(grant, to_paste, None if might_lower else request.time_seconds)
    return request


def _to_paste(load: Load, granted: Granted) -> NodeRequest:
    """The figures for the line to paste. A floor never lowers a grant that may yet be needed."""
    plan = load.plan
    memory = _at_least(plan.memory_bytes, granted.memory_bytes, plan.memory_is_a_floor)
    cores = _at_least(plan.cores, granted.cores, plan.cores_are_a_floor)
    return NodeRequest(memory, cores, granted, load.has_devices)


def _at_least(need: int | None, granted: float | None, is_a_floor: bool) -> int | None:
    return max(need, math.ceil(granted)) if need and granted and is_a_floor else need


def _span(cases: list[Case], findings: list[Finding]) -> tuple[float, float]:
    """The start and end to ask time for. It starts with the allocation, where that is known."""
    starts = [case.start_time for case in cases]
    end = max(case.stream.end_time for case in cases)
    timed_out = any(f.kind == "stopped" and f.evidence.get("by") == "time_limit" for f in findings)
    if timed_out:  # a job that failed may not have lived to show its pace
        end += max(seconds_to_finish(case.rollup) or 0 for case in cases)
    if (deadline := cases[0].timeline.deadline) and deadline.limit_seconds:
        starts.append(deadline.time - deadline.limit_seconds)
        end = max(end, deadline.time) if timed_out else end  # `--signal` stops a job sooner
    return min(starts), end


def _round_up_seconds(seconds: float) -> int:
    unit = _HOUR if seconds > 4 * _HOUR else 15 * _MINUTE if seconds > _HOUR else 5 * _MINUTE
    return max(1, math.ceil(seconds / unit)) * unit


def _plan_node(
    node: NodeSummary, cases: list[Case], findings: list[Finding], ended_early: bool
) -> Request:
    findings = [finding for finding in findings if finding.node == node.node]
    kinds = {finding.kind for finding in findings}
    streams = [case.stream for case in cases]
    request, scale = Request(), _tasks_for_each_recorded(streams)
    if node.peak_memory_bytes:
        need = _held_bytes(node, streams) * scale
        if any(map(ran_out_of_memory, findings)) or "swapping" in kinds:
            limit, request.memory_is_a_floor = kill_limit(cases[0], {}), True
            need = need if limit.source is LimitSource.HOST else max(need, limit.bytes or 0)
        elif node.memory_limit_code is LimitSource.MEMORY_HIGH and node.least_headroom_bytes == 0:
            need, request.memory_is_a_floor = max(need, node.memory_limit_bytes or 0), True
        growths = [finding.evidence for finding in findings if finding.kind == "memory_growth"]
        ends = [end for each in growths if isinstance(end := each.get("final_bytes"), int | float)]
        need = max([need, *ends])  # a buffer with a bound stops there
        counts = (finding.evidence.get("counted_bytes") for finding in findings)
        need = max([need, *(each for each in counts if isinstance(each, int | float))])  # by Slurm
        most = need + node.peak_margins[1] + _own_bytes(streams) * scale
        request.memory_bytes = round_up_bytes(max(need * _MARGIN, most))
        request.memory_is_a_floor |= ended_early or len(ends) < len(growths)
    levels = [stream.rollup.history.core_levels.quantile(_BUSY) for stream in streams]
    # Threads that waited would have used more. Idle ones may spin, so the limit is the most.
    wanted = sum(each.wanted_cores for s in streams if (each := find_crowding(s)))
    if cores := max(sum(filter(None, levels)), node.mean_cpu_cores or 0, wanted) * _SLACK:
        request.cores = math.ceil(min(cores, node.cpu_limit_cores or cores) * scale)
        request.cores_are_a_floor = ended_early
        if "cpu_throttled" in kinds:
            request.cores, request.cores_are_a_floor = int(node.cpu_limit_cores or cores) + 1, True
    return request


def _own_bytes(streams: list[Stream]) -> int:
    """The memory of our own processes, which a scheduler counts against the grant."""
    grant = streams[0].header.grant
    return _OWN_BYTES * len(streams) if grant and grant.platform in SCHEDULERS else 0


def _tasks_for_each_recorded(streams: list[Stream]) -> float:
    """A step's tasks that have no stream here are taken to need as much as those that have."""
    grant = streams[0].header.grant
    return max(1, (grant.tasks or 1) / len(streams)) if grant and grant.is_step else 1


def _held_bytes(node: NodeSummary, streams: list[Stream]) -> float:
    """The peak, without a large mapped dataset, and with what the job left in /dev/shm."""
    peak, files = node.peak_memory_bytes or 0, node.peak_file_bytes or 0
    held = max(peak - files + min(files, _GIB), node.peak_unreclaimable_bytes or 0)
    spans = streams[0].rollup.spans
    shm, all_held = spans.get("host.shm.peak_bytes"), spans.get("job.memory.unreclaimable_bytes")
    anonymous = spans.get("job.memory.anonymous_bytes")
    if shm and all_held and anonymous and "cgroup.memory.limit_bytes" in spans:
        return held + max(0, shm.max - shm.first - (all_held.max - anonymous.max))
    return held
