"""A place's memory, CPU, /dev/shm and devices, each with a bar and its history."""

from runvitals.cluster.state import HEADROOM, free_memory
from runvitals.core.snapshot import Device, Metrics, Snapshot
from runvitals.core.units import UNKNOWN, by_unit, counted, duration, percent, size
from runvitals.views.labels import device_label
from runvitals.views.top.drawing import Values, bar, chart, rule
from runvitals.views.top.lines import Line, Piece, fitted, line, listed, plain, width_of
from runvitals.views.top.scene import NodeView
from runvitals.views.top.trail import (
    cpu_use,
    memory_limit,
    memory_taken,
    series,
    span_in_steps,
    time_left,
)

_LABEL, _WORDS, _AXIS = 9, 31, 10
_SOON_SECONDS = 300
_MOST_STRETCH = 3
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


def gauges(place: NodeView, snapshot: Snapshot, width: int) -> list[Line]:
    metrics, has_a_job = snapshot.metrics, place.members is not None
    bar_width = max(6, min(40, width // 5))
    past_width = max(0, width - _LABEL - bar_width - _WORDS - 7)

    def gauge(label: str, ratio: float | None, marks: Line, words: Piece, past: str) -> Line:
        share = fitted(UNKNOWN if ratio is None else percent(ratio), 5, right=True)
        start = line(fitted((label, "bold"), _LABEL), marks, share, "  ")
        if ratio is None or not past_width:
            return line(start, words)
        return line(start, fitted(words, _WORDS), sparkline(place, past, past_width))

    def unknown(name: str) -> Piece:
        return f"unknown: {snapshot.missing.get(name) or 'not reported'}", "dim"

    limit, room = memory_limit(metrics), free_memory(snapshot)
    taken, own = share_of(memory_taken(snapshot), limit), metrics.get("job.memory.used_bytes")
    left = line((f"{size(room)} left", "bold"), f" of {size(limit)}" * bool(limit))
    marks = bar(taken, bar_width, own=share_of(own, limit))
    lines = [gauge("Memory", taken, marks, unknown(HEADROOM) if room is None else left, "memory")]
    lines.append(line(" " * _LABEL, _about_memory(place, snapshot)))

    cores, most = cpu_use(metrics, of_a_job=has_a_job)
    busy, of_most = share_of(cores, most), f" of {counted(most, 'core')}" if most else " cores"
    words = line(UNKNOWN if cores is None else f"{cores:.1f}", of_most)
    if throttled := metrics.get("cgroup.cpu.throttled_ratio"):
        words = line(
            plain(words).removesuffix(" cores"), (f", throttled {percent(throttled)}", "red")
        )
    elif not has_a_job and (usable := metrics.get("job.cpu.limit_cores", most)) != most:
        words = line(words, f", limit {usable:g}")
    lines.append(gauge("CPU", busy, bar(busy, bar_width, "cyan"), words, "cpu"))

    used, total = metrics.get("host.shm.used_bytes"), metrics.get("host.shm.total_bytes")
    full = share_of(used, total)
    held = unknown("host.shm.used_bytes") if used is None else f"{size(used)} of {size(total)}"
    return [*lines, gauge("/dev/shm", full, bar(full, bar_width), held, "shm")]


def host_lines(metrics: Metrics) -> list[Line]:
    return [
        line(fitted((label, "bold"), _LABEL), _host_figures(metrics, words))
        for label, words in _HOST.items()
    ]


def device_lines(place: NodeView, snapshot: Snapshot, width: int) -> list[Line]:
    if not snapshot.devices:
        why = snapshot.missing.get("devices") or "none is reported"
        return [line(fitted(("GPU", "bold"), _LABEL), (why, "dim"))]
    return [_device(place, device, width) for device in snapshot.devices]


def charts(place: NodeView, width: int, height: int) -> list[Line]:
    """Memory and CPU side by side, with a rule on top."""
    whose = "Job" if place.members is not None else "Used"
    wide = width * 3 // 5
    sides = [
        _chart(place, f"{whose} memory", "memory", wide - 1, height),
        _chart(place, "CPU", "cpu", width - wide, height),
    ]
    return [line(left, " ", right) for left, right in zip(*sides, strict=True)]


def sparkline(place: NodeView, name: str, width: int) -> Line:
    return _history(place, name, width, 1)[0][0]


def share_of(part: float | None, whole: float | None) -> float | None:
    return None if part is None or not whole else part / whole


def forecast(place: NodeView) -> Line:
    if not place.is_current or (seconds := time_left(place.trail)) is None:
        return line()
    rough = duration(seconds) if seconds < 120 else " ".join(duration(seconds).split()[:2])
    return line((f"runs out in {rough}", "bold red" if seconds < _SOON_SECONDS else "bold yellow"))


def _about_memory(place: NodeView, snapshot: Snapshot) -> Line:
    metrics, facts = snapshot.metrics, []
    if place.members is not None:
        used = metrics.get("job.memory.used_bytes")
        about = "about " * bool(metrics.get("job.memory.estimated"))
        facts.append(line("job unknown" if used is None else f"job {about}{size(used)}"))
    if place.peak_bytes:
        facts.append(line(f"peak {size(place.peak_bytes)}"))
    facts.append(forecast(place))
    if kills := metrics.get("cgroup.memory.oom_kills"):
        facts.append(line((f"{counted(kills, 'OOM kill')} in the cgroup", "yellow")))
    if (origin := snapshot.sources.get("job.memory.limit")) and origin.source:
        facts.append(line((f"limit: {origin.source}", "dim")))
    return listed(facts)


def _host_figures(metrics: Metrics, words: dict[str, str]) -> Line:
    if not words.keys() & metrics.keys():
        return line(("unknown", "dim"))
    return listed(
        form.format(by_unit(name, metrics[name]) if name in metrics else UNKNOWN)
        for name, form in words.items()
    )


def _device(place: NodeView, device: Device, width: int) -> Line:
    metrics = device.metrics
    model = device.name.removeprefix("NVIDIA ").removeprefix("GeForce ")
    name = fitted(model + ", unified" * device.unified, min(24, max(8, width - 68)))
    start = line(fitted((device_label(device), "bold"), _LABEL), name, " ")
    if not metrics:
        why = next(iter(device.missing.values()), "it gave no reading")
        return line(start, (f"unknown: {why}", "dim"))

    def figure(name: str, room: int) -> Line:
        return fitted(
            by_unit(name, metrics[name]) if name in metrics else UNKNOWN, room, right=True
        )

    total, free = metrics.get("memory.total_bytes"), metrics.get("memory.free_bytes")
    used = metrics.get("memory.used_bytes", None if free is None or not total else total - free)
    own = 0 if device.used_by_job is False else share_of(metrics.get("memory.job_bytes"), total)
    held = "unknown" if free is None else f"{size(free)} free"
    if used is not None and total:
        held = f"{used / 2**30:.1f}/{total / 2**30:.1f} GiB"
    slowed = next((word for name, word in _SLOWED_BY.items() if metrics.get(name)), None)
    start = line(
        start,
        bar(share_of(used, total), min(30, max(10, width // 4 - 12)), own=own),
        fitted(held, 16, right=True),
        figure("temperature_celsius", 6),
        figure("power_watts", 6),
        (f"  {slowed:>4}", "bold red") if slowed else ("  busy", "dim"),
        figure("utilisation_ratio", 5),
        " ",
    )
    return line(start, sparkline(place, f"device {device.id}", max(1, width - width_of(start))))


def _chart(place: NodeView, title: str, name: str, width: int, height: int) -> list[Line]:
    axis = _AXIS if name == "memory" else 6
    steps = max(1, width - axis)
    # A short history is drawn wider, so that it does not huddle in a corner.
    stretch = min(_MOST_STRETCH, max(1, steps // span_in_steps(place.trail)))
    rows, top = _history(place, name, steps, height - 1, stretch)
    limit = memory_limit(place.snapshot.metrics) if place.snapshot else None
    about = f"last {duration(steps // stretch * place.trail.step_seconds)}"
    about += ", up to the limit" * (name == "memory" and top == limit)
    labels = {0: size(top) if name == "memory" else f"{top:.3g}", height - 2: "0"}
    return [
        fitted(rule(title, about, width), width),
        *(
            line(
                (f"{labels[row]} ┤".rjust(axis) if row in labels else "│".rjust(axis), "dim"), text
            )
            for row, text in enumerate(rows)
        ),
    ]


def _history(
    place: NodeView, name: str, width: int, height: int, stretch: int = 1
) -> tuple[list[Line], float]:
    """A chart's rows, and the value at its top."""
    values: Values = [each for each in series(place.trail, name, width) for _ in range(stretch)]
    values = values[-width:]
    metrics = place.snapshot.metrics if place.snapshot else {}
    highest = max(filter(None, values), default=0)
    limits = (each.figures.get("limit") for each in reversed(place.trail.points))
    top, style = {
        "memory": (next(filter(None, limits), None), "magenta"),
        "cpu": (cpu_use(metrics, of_a_job=place.members is not None)[1], "cyan"),
        "shm": (metrics.get("host.shm.total_bytes"), "blue"),
    }.get(name, (1.0, "green"))
    # Under a limit that is far off, growth would not show.
    if not top or (name == "memory" and place.members is not None and highest < top / 3):
        top = highest * 1.25
    return chart(values, top, style, height), top
