"""The figures of a recording that are worth a chart, sample by sample."""

from collections.abc import Iterable, Iterator

from runvitals.core.snapshot import Metrics
from runvitals.export.names import is_of_the_node
from runvitals.export.sinks import DataPoint
from runvitals.recording.frames import Frame
from runvitals.recording.stream import Stream

_CHARTED = [
    "job.memory.used_bytes", "job.memory.peak_bytes", "job.memory.unreclaimable_bytes",
    "job.memory.limit_bytes", "job.memory.headroom_bytes", "job.cpu.used_cores",
    "job.cpu.limit_cores", "job.processes", "cgroup.cpu.throttled_ratio",
    "cgroup.memory.oom_kills", "host.memory.used_bytes", "host.swap.used_bytes",
    "host.shm.used_bytes", "host.disk.used_bytes", "host.disk.free_bytes",
    "host.io.read_bytes_per_second", "host.io.written_bytes_per_second",
]  # fmt: skip
_SINCE_THE_START = ("host.network.received_bytes", "host.network.sent_bytes")
_SHARES = {
    "job.memory.used_ratio": ("job.memory.used_bytes", "job.memory.limit_bytes"),
    "host.memory.used_ratio": ("host.memory.used_bytes", "host.memory.total_bytes"),
    "host.cpu.used_ratio": ("host.cpu.used_cores", "host.cpu.total_cores"),
}
_OF_A_DEVICE = [
    "memory.used_bytes", "memory.job_bytes", "utilisation_ratio", "power_watts",
    "temperature_celsius", "allocator.active_bytes", "allocator.reserved_bytes",
]  # fmt: skip
_DEVICE_SHARES = {"memory.used_ratio": ("memory.used_bytes", "memory.total_bytes")}


def readings(
    stream: Stream, frames: Iterable[Frame], *, speaks_for_node: bool, for_findings: bool = False
) -> Iterator[DataPoint]:
    """A point for each sample, with its number as the step. The frames are added to `stream`."""
    for frame in frames:
        if not for_findings:
            frame.rows = []  # no process is charted, and unpacking them is costly
        stream.add(frame)
        if frame.time is not None:
            figures = _of_the_job(stream, frame.metrics | frame.rates) | _of_devices(frame)
            figures["job.elapsed_seconds"] = frame.t
            own = {k: v for k, v in figures.items() if speaks_for_node or not is_of_the_node(k)}
            devices = [device for device, _ in frame.devices]
            yield DataPoint(frame.time, stream.rollup.samples - 1, own, devices=devices)


def _of_the_job(stream: Stream, metrics: Metrics) -> Metrics:
    figures = _chosen(metrics, _CHARTED, _SHARES)
    for name in metrics.keys() & _SINCE_THE_START:
        if (rise := metrics[name] - stream.rollup.spans[name].first) >= 0:
            figures[name] = rise
    if stream.rollup.step is not None:
        figures["job.step"] = stream.rollup.step
    return figures


def _of_devices(frame: Frame) -> Metrics:
    figures: Metrics = {}
    for device, metrics in frame.devices:
        if device.index is not None and device.used_by_job is not False:
            chosen = _chosen(metrics, _OF_A_DEVICE, _DEVICE_SHARES)
            figures |= {f"gpu.{device.index}.{name}": chosen[name] for name in chosen}
    return figures


def _chosen(metrics: Metrics, names: list[str], shares: dict[str, tuple[str, str]]) -> Metrics:
    chosen = {name: metrics[name] for name in names if name in metrics}
    for name, (part, whole) in shares.items():
        if part in metrics and metrics.get(whole):
            chosen[name] = metrics[part] / metrics[whole]
    return chosen
