"""A node's memory, CPU, /dev/shm and devices, each with a bar and its history."""

from runvitals.cluster.state import HEADROOM
from runvitals.core.snapshot import Device, Metrics, Snapshot
from runvitals.core.units import UNKNOWN, by_unit, counted, duration, percent, size
from runvitals.views.labels import device_label
from runvitals.views.top.charts import bar, sparkline
from runvitals.views.top.figures import share_of
from runvitals.views.top.lines import Line, Piece, fitted, labelled, line, listed, width_of
from runvitals.views.top.model import NodeView

_WORDS_WIDTH = 31
_SOON_SECONDS = 300
_SLOWED_BY = {"throttled.thermal": "hot", "throttled.hardware": "slow"}
_HOST = {
    "Host": {
        "host.memory.available_bytes": "{} of RAM free", "host.swap.used_bytes": "swap {}",
        "host.load.average_1m": "load {}", "host.disk.free_bytes": "{} of disk free"},
    "I/O": {
        "host.io.read_bytes_per_second": "read {}", "host.io.written_bytes_per_second": "write {}",
        "host.network.received_bytes_per_second": "net in {}",
        "host.network.sent_bytes_per_second": "out {}"},
    "Pressure": {
        "host.pressure.cpu_ratio": "CPU {}", "host.pressure.memory_ratio": "memory {}",
        "host.pressure.io_ratio": "I/O {}"},
}  # fmt: skip


def gauges(node: NodeView, snapshot: Snapshot, width: int) -> list[Line]:
    figure, bar_width = node.figures.get, max(6, min(40, width // 5))

    def gauge(label: str, ratio: float | None, marks: Line, words: Piece, series: str) -> Line:
        start = labelled(label, marks, fitted(percent(ratio), 5, right=True), "  ")
        if ratio is None or (room := width - width_of(start) - _WORDS_WIDTH) <= 0:
            return line(start, words)
        return line(start, fitted(words, _WORDS_WIDTH), sparkline(node, series, room))

    def unknown(name: str) -> Piece:
        return f"unknown: {snapshot.missing.get(name) or 'not reported'}", "dim"

    limit, free, taken = figure("limit"), figure("room"), figure("memory ratio")
    left = line((f"{size(free)} left", "bold"), f" of {size(limit)}" * bool(limit))
    marks = bar(taken, bar_width, own=share_of(figure("job"), limit))
    used, total = figure("shm"), figure("shm size")
    held = unknown("host.shm.used_bytes") if used is None else f"{size(used)} of {size(total)}"
    busy, full = figure("cpu ratio"), share_of(used, total)
    return [
        gauge("Memory", taken, marks, unknown(HEADROOM) if free is None else left, "memory"),
        labelled("", _about_memory(node, snapshot)),
        gauge("CPU", busy, bar(busy, bar_width, "cyan"), _about_cpu(node, snapshot.metrics), "cpu"),
        gauge("/dev/shm", full, bar(full, bar_width), held, "shm"),
    ]


def host_lines(metrics: Metrics) -> list[Line]:
    lines = []
    for label, words in _HOST.items():
        facts = listed(form.format(by_unit(n, metrics.get(n))) for n, form in words.items())
        lines.append(labelled(label, facts if words.keys() & metrics else ("unknown", "dim")))
    return lines


def device_lines(node: NodeView, snapshot: Snapshot, width: int) -> list[Line]:
    why = snapshot.missing.get("devices") or "none is reported"
    lines = [_device(node, device, width) for device in snapshot.devices]
    return lines or [labelled("GPU", (why, "dim"))]


def forecast(node: NodeView) -> Line:
    if not node.is_current or (seconds := node.history.time_left()) is None:
        return line()
    style = "bold red" if seconds < _SOON_SECONDS else "bold yellow"
    return line((f"runs out in {rough_duration(seconds)}", style))


def rough_duration(seconds: float | None) -> str:
    """Only its largest unit."""
    return " ".join(duration(seconds).split()[:2])


def _about_memory(node: NodeView, snapshot: Snapshot) -> Line:
    metrics, used = snapshot.metrics, node.figures.get("job")
    about = "about " * bool(metrics.get("job.memory.estimated"))
    job = "job unknown" if used is None else f"job {about}{size(used)}"
    peak = f"peak {size(node.peak_bytes)}" if node.peak_bytes else ""
    facts: list[Piece] = [job if node.has_a_job else "", peak, forecast(node)]
    if kills := metrics.get("cgroup.memory.oom_kills"):
        facts.append((f"{counted(kills, 'OOM kill')} in the cgroup", "yellow"))
    if (origin := snapshot.sources.get("job.memory.limit")) and origin.source:
        facts.append((f"limit: {origin.source}", "dim"))
    return listed(facts)


def _about_cpu(node: NodeView, metrics: Metrics) -> Line:
    cores, most = node.figures.get("cpu"), node.figures.get("cores")
    words = UNKNOWN if cores is None else f"{cores:.1f}"
    words += f" of {counted(most, 'core')}" if most else " cores"
    if throttled := metrics.get("cgroup.cpu.throttled_ratio"):
        return line(words.removesuffix(" cores"), (f", throttled {percent(throttled)}", "red"))
    usable = most if node.has_a_job else metrics.get("job.cpu.limit_cores", most)
    return line(words, "" if usable == most else f", limit {usable:g}")


def _device(node: NodeView, device: Device, width: int) -> Line:
    metrics = device.metrics
    model = device.name.removeprefix("NVIDIA ").removeprefix("GeForce ")
    name = fitted(model + ", unified" * device.unified, min(24, max(8, width - 68)))
    start = labelled(device_label(device), name, " ")
    if not metrics:
        why = next(iter(device.missing.values()), "it gave no reading")
        return line(start, (f"unknown: {why}", "dim"))

    total, free = metrics.get("memory.total_bytes"), metrics.get("memory.free_bytes")
    used = metrics.get("memory.used_bytes", None if free is None or not total else total - free)
    own = 0 if device.used_by_job is False else share_of(metrics.get("memory.job_bytes"), total)
    held = "unknown" if free is None else f"{size(free)} free"
    if used is not None and total:
        held = f"{used / 2**30:.1f}/{total / 2**30:.1f} GiB"
    heat, power = (by_unit(n, metrics.get(n)) for n in ("temperature_celsius", "power_watts"))
    slowed = next((word for name, word in _SLOWED_BY.items() if metrics.get(name)), None)
    start = line(
        start,
        bar(share_of(used, total), min(30, max(10, width // 4 - 12)), own=own),
        fitted(held, 16, right=True),
        fitted(heat, 6, right=True),
        fitted(power, 6, right=True),
        (f"  {slowed:>4}", "bold red") if slowed else ("  busy", "dim"),
        fitted(percent(metrics.get("utilisation_ratio")), 5, right=True),
        " ",
    )
    return line(start, sparkline(node, f"device {device.id}", max(1, width - width_of(start))))
