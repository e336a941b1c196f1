"""Folds records into the part of a roll-up that findings are made from."""

from runvitals.core.snapshot import Metrics
from runvitals.recording import format
from runvitals.recording.events import Phase, Raised, Step, Waited
from runvitals.recording.rollup import (
    DeathAtStep,
    DeviceLife,
    IdlePeriod,
    Life,
    OomKill,
    PhaseTime,
    Progress,
    Rollup,
)
from runvitals.recording.series import Trace

_JOB_DETAIL, _PROCESS_DETAIL = 16, 4
_TRACED = (
    "job.memory.used_bytes",
    "job.memory.copied_bytes",
    "job.memory.headroom_bytes",
    "job.processes",
    "host.shm.peak_bytes",
)
_BEFORE_A_KILL = (
    "job.memory.used_bytes",
    "job.memory.limit_bytes",
    "job.memory.headroom_bytes",
    "host.memory.available_bytes",
    "cgroup.memory.shared_bytes",
)
_LAST_FIGURES = ("rss_bytes", "private_bytes", "open_files", "open_files_limit")
_DEATHS_KEPT, _KILLS_KEPT, _PHASES_KEPT, _MARKERS_KEPT = 200, 8, 64, 512
_NEAR_A_KILL_SECONDS = 5
# A job is quiet while it stays within these of where it was.
_QUIET_CPU_SECONDS, _QUIET_CORES = 0.03, 0.002
_QUIET_BYTES, _QUIET_BYTES_PER_SECOND = 1 << 20, 1 << 10


def add_sample(rollup: Rollup, t: float, metrics: Metrics, interval_seconds: float) -> None:
    """Before the roll-up's own time and spans have moved on."""
    history = rollup.history
    # At the limit a recorder may stall for long within a sample, which makes the next one late.
    if history.kills and history.kills[-1].t == rollup.t and t != rollup.t:
        history.kills[-1].t = max(rollup.t, t - interval_seconds)
    if (used := metrics.get("job.memory.used_bytes")) is None:
        _trace(history.traces, "host.shm.peak_bytes", t, metrics.get("host.shm.peak_bytes"))
        return
    history.memory_levels.add(used)
    if (cores := metrics.get("job.cpu.used_cores")) is not None:
        history.core_levels.add(cores)
    held = metrics.get("job.memory.unreclaimable_bytes", used)
    own = metrics.get("job.memory.floor_bytes", held) - metrics.get("job.memory.copied_bytes", 0)
    shared = metrics.get("cgroup.memory.shared_bytes", metrics.get("host.shm.used_bytes"))
    series = {"own": own, "shared": shared} | {name: metrics.get(name) for name in _TRACED}
    for name, value in series.items():
        _trace(history.traces, name, t, value)
    _follow_quiet(rollup, t, metrics, held, is_after_a_gap=t - rollup.t > 3 * interval_seconds + 2)


def add_row(life: Life, t: float, figures: Metrics) -> None:
    life.last = {name: figures[name] for name in _LAST_FIGURES if name in figures}
    held = figures.get("footprint_bytes", figures.get("anonymous_bytes", figures.get("rss_bytes")))
    if held is not None:
        held += figures.get("shmem_bytes", 0) + figures.get("swap_bytes", 0)
        _trace(life.traces, "held_kib", t, held // 1024, _PROCESS_DETAIL)
    for name in ("open_files", "lock_wait_seconds", "wakeups"):
        _trace(life.traces, name, t, figures.get(name), _PROCESS_DETAIL)


def add_device_row(life: DeviceLife, t: float, figures: Metrics) -> None:
    for name in ("allocator.active_bytes", "memory.job_bytes", "memory.free_bytes"):
        _trace(life.traces, name, t, figures.get(name))


def progress_of(rollup: Rollup, mark: Step | Phase | Waited | Raised) -> Progress:
    """That of the process that sent a mark."""
    known = rollup.history.progress
    if (progress := known.get(mark.pid)) is None:
        if len(known) >= _MARKERS_KEPT:
            del known[min(known, key=lambda pid: known[pid].t)]
        progress = known[mark.pid] = Progress()
    progress.t = mark.t
    return progress


def add_exit(rollup: Rollup, life: Life) -> None:
    if life.process.role == "worker":
        rollup.history.progress.pop(life.process.pid, None)


def add_step(rollup: Rollup, step: Step) -> None:
    history, progress = rollup.history, progress_of(rollup, step)
    if progress.last_step is None or step.step < progress.last_step.step:  # it counts each epoch
        progress.first_step = step
    progress.last_step, progress.raised_t = step, None
    if step.step == rollup.step:
        return
    if history.last_step_t is not None:
        history.longest_step_seconds = max(
            history.longest_step_seconds, step.t - history.last_step_t
        )
    history.last_step_t = max(step.t, history.last_step_t or 0)
    _trace(history.traces, "step", step.t, step.step)


def add_phase(rollup: Rollup, phase: Phase) -> None:
    """Before the roll-up has noted the change."""
    progress = progress_of(rollup, phase)
    times, since, progress.phase_since = progress.phases, progress.phase_since, None
    if (left := rollup.phases.get(phase.pid)) and since is not None and left in times:
        times[left].seconds += max(0, phase.t - since)
    if phase.name and (phase.name in times or len(times) < _PHASES_KEPT):
        time = times.setdefault(phase.name, PhaseTime(phase.t))
        progress.phase_since = time.last_t = phase.t
        time.entries += 1


def add_death(rollup: Rollup, death: format.DeathRecord) -> None:
    fates = rollup.history.fates
    fates.append(DeathAtStep(death, rollup.step))
    if len(fates) > 2 * _DEATHS_KEPT:
        fates[:-_DEATHS_KEPT] = [
            fate
            for fate in fates[:-_DEATHS_KEPT]
            if any(abs(fate.death.t - k.t) < _NEAR_A_KILL_SECONDS for k in rollup.history.kills)
        ][: _DEATHS_KEPT // 2]


def add_kills(rollup: Rollup, t: float, count: int, *, on_host: bool) -> None:
    before = {name: rollup.spans[name].last for name in _BEFORE_A_KILL if name in rollup.spans}
    kills = rollup.history.kills
    kills.append(OomKill(rollup.t, t, count, on_host, before))
    if len(kills) > _KILLS_KEPT:
        del kills[_KILLS_KEPT // 2]  # the first and the last tell most


def _follow_quiet(
    rollup: Rollup, t: float, now: Metrics, held: float, *, is_after_a_gap: bool
) -> None:
    history = rollup.history
    if (cpu := now.get("job.cpu.used_seconds")) is None:
        history.quiet = None
        return
    moved, spell = now.get("job.io.moved_bytes", 0), history.quiet
    if spell and not is_after_a_gap:
        seconds = t - spell.start
        if (
            cpu - spell.cpu_seconds <= _QUIET_CPU_SECONDS + seconds * _QUIET_CORES
            and moved - spell.moved_bytes <= _QUIET_BYTES + seconds * _QUIET_BYTES_PER_SECOND
            and held - spell.held_bytes <= max(_QUIET_BYTES, held / 100)
        ):
            spell.seconds = seconds
            return
    if spell and spell.seconds > (history.longest_quiet.seconds if history.longest_quiet else 0):
        history.longest_quiet = spell
    history.quiet = IdlePeriod(t, 0.0, cpu, moved, held)


def _trace(
    traces: dict[str, Trace], name: str, t: float, value: float | None, detail: int = _JOB_DETAIL
) -> None:
    if value is not None:
        if (trace := traces.get(name)) is None:
            trace = traces[name] = Trace()
        trace.add(t, value, detail)
