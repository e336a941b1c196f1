"""How much memory and how many cores to ask for next time."""

import math

import msgspec

from runvitals.analysis.crowding import find_crowding
from runvitals.analysis.findings import Finding, ran_out_of_memory
from runvitals.analysis.node import NodeSummary
from runvitals.core.codes import LimitSource
from runvitals.recording.stream import Stream

_MARGIN = 1.2
_BUSY = 0.9  # the share of samples that the cores should suffice for
_SLACK = 0.9  # a little over one core is not worth a second
_GIB = 1 << 30


class Request(msgspec.Struct, omit_defaults=True):
    memory_bytes: int | None = None
    memory_is_a_floor: bool = False  # the job wanted more than it could be seen to use
    cores: int | None = None
    cores_are_a_floor: bool = False


def round_up_bytes(count: float) -> int:
    unit = _GIB if count > 4 * _GIB else _GIB // 2 if count > _GIB else _GIB // 8
    return max(1, math.ceil(count / unit)) * unit


def plan_request(
    node: NodeSummary, streams: list[Stream], findings: list[Finding]
) -> Request | None:
    """For one node of the job."""
    findings = [finding for finding in findings if finding.node == node.node]
    kinds = {finding.kind for finding in findings}
    request = Request()
    if node.peak_memory_bytes:
        need = _held_bytes(node, streams)
        ran_out = any(map(ran_out_of_memory, findings))
        if (ran_out or "swapping" in kinds) and node.memory_limit_code is not LimitSource.HOST:
            need = max(need, node.memory_limit_bytes or 0)
        growths = [finding.evidence for finding in findings if finding.kind == "memory_growth"]
        ends = [end for each in growths if isinstance(end := each.get("final_bytes"), int | float)]
        need = max([need, *ends])  # a buffer with a bound stops there
        request.memory_bytes = round_up_bytes(max(need * _MARGIN, need + node.peak_margins[1]))
        request.memory_is_a_floor = ran_out or "swapping" in kinds or len(ends) < len(growths)
    levels = [stream.rollup.history.core_levels.quantile(_BUSY) for stream in streams]
    # Threads that waited would have used more. Idle ones may spin, so the limit is the most.
    wanted = sum(each.wanted_cores for s in streams if (each := find_crowding(s)))
    if cores := max(sum(filter(None, levels)), node.mean_cpu_cores or 0, wanted) * _SLACK:
        request.cores = math.ceil(min(cores, node.cpu_limit_cores or cores))
        if "cpu_throttled" in kinds:
            request.cores, request.cores_are_a_floor = int(node.cpu_limit_cores or cores) + 1, True
    return request if request != Request() else None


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
