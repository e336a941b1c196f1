"""How much memory, how many cores and how much time one run needed, by its record."""

import math

from runvitals.analysis.case import Case
from runvitals.analysis.crowding import find_crowding
from runvitals.analysis.findings import Finding, ran_out_of_memory
from runvitals.analysis.granted import summarise_grant
from runvitals.analysis.kill_limit import kill_limit
from runvitals.analysis.node import NodeSummary
from runvitals.analysis.pace import seconds_to_finish
from runvitals.analysis.request import MARGIN, Load, Need, Request, round_up_bytes
from runvitals.core.codes import LimitSource
from runvitals.core.grant import SCHEDULERS
from runvitals.recording.stream import Stream

_BUSY = 0.9  # the share of samples that the cores should suffice for
_SLACK = 0.9  # a little over one core is not worth a second
_MOST_FILE_BYTES = 1 << 30  # of mapped files, which is enough for the libraries
_OWN_BYTES = 64 << 20  # of each recorder and supervisor, which the job's figures leave out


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
        request.memory_bytes = round_up_bytes(max(need * MARGIN, most))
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
    """A Slurm step's tasks for each that has a stream. The rest are taken to need as much."""
    grant = streams[0].header.grant
    return max(1, (grant.tasks or 1) / len(streams)) if grant and grant.is_step else 1


def _held_bytes(node: NodeSummary, streams: list[Stream]) -> float:
    """The peak, without a large mapped dataset, and with what the job left in /dev/shm."""
    peak, files = node.peak_memory_bytes or 0, node.peak_file_bytes or 0
    held = max(peak - files + min(files, _MOST_FILE_BYTES), node.peak_unreclaimable_bytes or 0)
    spans = streams[0].rollup.spans
    shm, all_held = spans.get("host.shm.peak_bytes"), spans.get("job.memory.unreclaimable_bytes")
    anonymous = spans.get("job.memory.anonymous_bytes")
    if shm and all_held and anonymous and "cgroup.memory.limit_bytes" in spans:
        return held + max(0, shm.max - shm.first - (all_held.max - anonymous.max))
    return held
