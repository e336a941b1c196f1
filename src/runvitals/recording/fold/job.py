"""Folds the job's own metrics: their ranges, the series that rules read, and idle periods."""

from runvitals.core.snapshot import Metrics
from runvitals.recording.diagnostics import Resumed
from runvitals.recording.format import Deadline, Header, Record
from runvitals.recording.frames import Context, Frame
from runvitals.recording.rollup import IdlePeriod, Rollup, Span
from runvitals.recording.series import add_point

_TRACED = (
    "job.memory.used_bytes",
    "job.memory.copied_bytes",
    "job.memory.headroom_bytes",
    "job.processes",
    "job.threads.used_tasks",
    "job.threads.headroom_tasks",
)

# A job is idle while it stays within these of where it was.
_IDLE_CPU_SECONDS, _IDLE_CORES = 0.03, 0.002
_IDLE_BYTES, _IDLE_BYTES_PER_SECOND = 1 << 20, 1 << 10


def add_context(rollup: Rollup, context: Context) -> None:
    rollup.phase = context.phase
    if context.sources:
        rollup.sources, rollup.source_codes = context.sources.sources, context.sources.codes
        rollup.why_no_devices = context.sources.missing.get("devices")


def add_event(rollup: Rollup, event: Record) -> None:
    if isinstance(event, Resumed):
        rollup.history.resumed_t = event.t
    elif isinstance(event, Deadline):
        rollup.deadline = None if event.is_lifted else event


def add_sample(rollup: Rollup, header: Header, frame: Frame, metrics: Metrics) -> None:
    """This comes last, since it moves the roll-up's time and spans on."""
    t = frame.t
    for name in ("host.shm.peak_bytes", "cgroup.pids.refusals"):  # the last sample counts too
        add_point(rollup.history.traces, name, t, metrics.get(name))
    if "job.memory.used_bytes" in metrics:
        _add_living_job(rollup, t, metrics, t - rollup.t > 3 * header.interval_seconds + 2)
    for name, value in metrics.items():
        if (span := rollup.spans.get(name)) is None:
            rollup.spans[name] = Span(value, value, value, value)
        elif span.min <= value <= span.max:
            span.last = value
        else:
            span.min, span.max, span.last = min(span.min, value), max(span.max, value), value
    rollup.t, rollup.time, rollup.samples = t, frame.time, rollup.samples + 1
    if rollup.first_t is None:
        rollup.first_t = t


def _add_living_job(rollup: Rollup, t: float, metrics: Metrics, is_after_a_gap: bool) -> None:
    history, used = rollup.history, metrics["job.memory.used_bytes"]
    history.memory_levels.add(used)
    if (cores := metrics.get("job.cpu.used_cores")) is not None:
        history.core_levels.add(cores)
    held = metrics.get("job.memory.unreclaimable_bytes", used)
    own = metrics.get("job.memory.floor_bytes", held) - metrics.get("job.memory.copied_bytes", 0)
    shared = metrics.get("cgroup.memory.shared_bytes", metrics.get("host.shm.used_bytes"))
    series = {"own": own, "shared": shared} | {name: metrics.get(name) for name in _TRACED}
    for name, value in series.items():
        add_point(history.traces, name, t, value)
    _follow_idleness(rollup, t, metrics, held, is_after_a_gap)
    main = next(iter(rollup.lives.values()), None)  # it is always recorded first
    if main and main.process.role == "main" and not main.exited:
        rollup.main_last_seen = t


def _follow_idleness(
    rollup: Rollup, t: float, now: Metrics, held: float, is_after_a_gap: bool
) -> None:
    history = rollup.history
    if (cpu := now.get("job.cpu.used_seconds")) is None:
        history.idle = None
        return
    moved, idle = now.get("job.io.moved_bytes", 0), history.idle
    if idle and not is_after_a_gap:
        seconds = t - idle.start
        if (
            cpu - idle.cpu_seconds <= _IDLE_CPU_SECONDS + seconds * _IDLE_CORES
            and moved - idle.moved_bytes <= _IDLE_BYTES + seconds * _IDLE_BYTES_PER_SECOND
            and held - idle.held_bytes <= max(_IDLE_BYTES, held / 100)
        ):
            idle.seconds = seconds
            return
    if idle and idle.seconds > (history.longest_idle.seconds if history.longest_idle else 0):
        history.longest_idle = idle
    history.idle = IdlePeriod(t, 0.0, cpu, moved, held)
