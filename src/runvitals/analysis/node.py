"""One node's figures, from the streams that were recorded on it."""

import bisect

import msgspec

from runvitals.analysis.devices import DeviceSummary, summarise_devices
from runvitals.analysis.trend import is_flat
from runvitals.core.codes import LimitSource
from runvitals.recording.stream import Stream

_FAR_APART, _FAR_APART_BYTES = 0.1, 64 << 20  # the bounds of a peak


class NodeSummary(msgspec.Struct, omit_defaults=True):
    node: str
    ranks: list[int] = []
    peak_memory_bytes: int | None = None
    peak_memory_basis: str | None = None
    peak_memory_lower_bound_bytes: int | None = None
    peak_memory_upper_bound_bytes: int | None = None
    peak_memory_is_uncertain: bool = False  # those bounds are far apart
    peak_file_bytes: int | None = None
    peak_unreclaimable_bytes: int | None = None
    memory_is_flat: bool = False
    memory_limit_bytes: int | None = None
    memory_limit_source: str | None = None
    memory_limit_code: LimitSource | None = None
    least_headroom_bytes: int | None = None
    oom_kills: int = 0
    cpu_seconds: float | None = None
    mean_cpu_cores: float | None = None
    peak_cpu_cores: float | None = None
    cpu_limit_cores: float | None = None
    cpu_throttled_ratio: float | None = None
    devices: list[DeviceSummary] = []
    other_devices: int = 0  # visible to the job, which was not seen on them
    why_no_devices: str | None = None

    @property
    def share_of_limit(self) -> float:
        return (self.peak_memory_bytes or 0) / (self.memory_limit_bytes or float("inf"))

    @property
    def peak_margins(self) -> tuple[int, int]:
        """How far the true peak may be below the reported one, and how far above."""
        peak = self.peak_memory_bytes or 0
        lower, upper = self.peak_memory_lower_bound_bytes, self.peak_memory_upper_bound_bytes
        return peak - (lower or peak), (upper or peak) - peak


def summarise_node(streams: list[Stream]) -> NodeSummary:
    """With several streams, one for each rank, what is used adds up and what is shared does not."""
    first = streams[0]
    rooms = (stream.rollup.spans.get("job.memory.headroom_bytes") for stream in streams)
    node = NodeSummary(
        first.header.node,
        ranks=sorted({rank for stream in streams for rank in stream.trainers}),
        memory_limit_bytes=_whole(first.rollup.last("job.memory.limit_bytes")),
        memory_limit_source=first.rollup.sources.get("job.memory.limit"),
        memory_limit_code=first.limit_source("job.memory.limit"),
        least_headroom_bytes=min((int(room.min) for room in rooms if room), default=None),
        oom_kills=max(stream.rollup.oom_kills for stream in streams),
        cpu_limit_cores=_cpu_limit(streams),
    )
    if periods := first.rollup.rise("cgroup.cpu.periods"):
        throttled = first.rollup.rise("cgroup.cpu.throttled_periods")
        node.cpu_throttled_ratio = None if throttled is None else round(throttled / periods, 4)
    _add_peak(node, streams)
    traces = (stream.rollup.history.traces.get("job.memory.used_bytes") for stream in streams)
    node.memory_is_flat = all(map(is_flat, traces)) and not node.peak_memory_is_uncertain
    _add_cpu(node, streams)
    node.devices, node.other_devices = summarise_devices(streams)
    if not node.devices and not node.other_devices:
        node.why_no_devices = first.rollup.why_no_devices
    return node


def _add_peak(node: NodeSummary, streams: list[Stream]) -> None:
    peaks = [stream.rollup.peak for stream in streams if stream.rollup.peak]
    if not peaks:
        return
    peak = max(peaks, key=lambda each: each.bytes)
    node.peak_memory_bytes, node.peak_memory_basis = int(peak.bytes), peak.basis
    if len(peaks) > 1:
        node.peak_memory_bytes = int(max(peak.bytes, _joint_peak(streams)))
        node.peak_memory_basis = "estimate"
    else:
        node.peak_file_bytes = _whole(peak.file_bytes)
    held = [stream.rollup.held_peak_bytes for stream in streams if stream.rollup.peak]
    if None not in held:
        node.peak_unreclaimable_bytes = int(min(sum(filter(None, held)), node.peak_memory_bytes))
    _add_bounds(node, node.peak_memory_bytes, streams)


def _add_bounds(node: NodeSummary, peak: int, streams: list[Stream]) -> None:
    below = above = 0.0
    for rollup in (stream.rollup for stream in streams):
        if rollup.peak and rollup.peak_bounds:
            held = rollup.held_peak_bytes or rollup.peak.bytes
            below += max(0, held - rollup.peak_bounds.lower)
            above += max(0, rollup.peak_bounds.upper - held)
            node.peak_memory_lower_bound_bytes = int(max(1, peak - below))
            node.peak_memory_upper_bound_bytes = int(peak + above)
    node.peak_memory_is_uncertain = below + above > max(peak * _FAR_APART, _FAR_APART_BYTES)


def _joint_peak(streams: list[Stream]) -> float:
    """The most that the streams held at one time. Peaks at different times do not add up."""
    lines = []
    for stream in streams:
        width, buckets = stream.rollup.bucket_seconds, sorted(stream.rollup.bucket_peaks.items())
        starts = [stream.header.time + bucket * width for bucket, _ in buckets]
        if buckets:
            lines.append((starts, starts[-1] + width, [peak for _, peak in buckets], width))

    def total_at(moment: float) -> float:
        running = ((starts, peaks) for starts, end, peaks, _ in lines if starts[0] <= moment < end)
        return sum(peaks[bisect.bisect(starts, moment) - 1] for starts, peaks in running)

    middles = (start + width / 2 for starts, _, _, width in lines for start in starts)
    return max(map(total_at, middles), default=0)


def _add_cpu(node: NodeSummary, streams: list[Stream]) -> None:
    uses = [use for stream in streams if (use := _cpu_use(stream))]
    if not uses:
        return
    node.cpu_seconds = round(sum(seconds for seconds, _, _ in uses), 3)
    span = max(end for _, _, end in uses) - min(start for _, start, _ in uses)
    if span > 0:
        node.mean_cpu_cores = round(node.cpu_seconds / span, 3)
    if len(streams) == 1 and (cores := streams[0].rollup.spans.get("job.cpu.used_cores")):
        node.peak_cpu_cores = round(max(cores.max, node.mean_cpu_cores or 0), 3)


def _cpu_use(stream: Stream) -> tuple[float, float, float] | None:
    """CPU seconds, and the times between which they were used."""
    rollup, started = stream.rollup, stream.header.time
    if (span := rollup.spans.get("job.cpu.used_seconds")) is None:
        return None
    if stream.header.mode == "run":
        return span.last, started, stream.end_time
    if rollup.samples < 2:
        return None
    return span.last - span.first, started + (rollup.first_t or 0), stream.end_time


def _cpu_limit(streams: list[Stream]) -> float | None:
    limits = [stream.rollup.last("job.cpu.limit_cores") for stream in streams]
    if len(streams) == 1 or None in limits:
        return limits[0]
    # Ranks may share their CPUs or each be bound to its own, and the counts do not say which.
    is_bound = any(each.limit_source("job.cpu.limit") is LimitSource.AFFINITY for each in streams)
    return None if is_bound else limits[0]


def _whole(value: float | None) -> int | None:
    return None if value is None else int(value)
