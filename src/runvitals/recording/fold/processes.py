"""Folds each process's figures, and forgets the small ones of those that have ended."""

from runvitals.core.snapshot import Metrics
from runvitals.recording.fold.marks import settle_error
from runvitals.recording.frames import Frame
from runvitals.recording.rollup import Life, MarkRise, Rollup
from runvitals.recording.series import add_point

_ENDED_KEPT, _ENDED_TRACES_KEPT, _FORGOTTEN_AT_ONCE = 500, 128, 100
_DETAIL = 4
_HIGHEST = (
    "peak_rss_bytes", "pss_bytes", "private_bytes", "footprint_bytes", "device_memory_bytes",
    "cpu_seconds", "threads", "open_files", "swap_bytes", "shared_bytes", "shmem_bytes",
    "minor_faults", "major_faults", "watched_seconds", "input_wait_seconds", "cpu_wait_seconds",
)  # fmt: skip
_LAST = (
    "rss_bytes", "private_bytes", "open_files", "open_files_limit", "vms_bytes", "vms_limit_bytes",
    "file_size_limit_bytes",
)  # fmt: skip
_TRACED = ("open_files", "lock_wait_seconds", "wakeups", "threads")


def add_figures(rollup: Rollup, frame: Frame) -> None:
    for process in frame.described:
        rollup.lives.setdefault(process.id, Life(process)).process = process
    carried = rollup.carried
    for t, process, figures in frame.processes():
        if (life := rollup.lives.get(process.id)) is None:
            life = rollup.lives[process.id] = Life(process)  # it began in a lost part
        mark = figures.get("peak_rss_bytes", 0)
        if (rise := mark - life.highest.get("peak_rss_bytes", 0)) > carried.rise.bytes:
            carried.rise = MarkRise(rise, process.pid, mark)
        _add_row(life, t, figures)


def add_exits(rollup: Rollup, frame: Frame) -> None:
    lives, traced = rollup.lives, rollup.carried.traced_ended
    for t, process in frame.ended:
        life = lives.setdefault(process.id, Life(process))
        life.exited, life.exit_t, life.last_phase = True, t, rollup.phases.get(process.pid)
        settle_error(rollup, process.pid)
        if process.role == "worker":
            rollup.history.progress.pop(process.pid, None)
        if process.role != "main":
            rollup.phases.pop(process.pid, None)
            traced.append(process.id)
            if len(traced) > _ENDED_TRACES_KEPT and (oldest := lives.get(traced.pop(0))):
                oldest.traces = {}
    # A job may start millions.
    if len(lives) >= max(rollup.carried.lives_kept, _ENDED_KEPT) + _FORGOTTEN_AT_ONCE:
        minor = [key for key, life in lives.items() if life.exited and life.process.role != "main"]
        minor.sort(key=lambda key: lives[key].highest.get("peak_rss_bytes", 0))
        for key in minor[:-_ENDED_KEPT]:
            del lives[key]
            rollup.lives_left_out += 1
        rollup.carried.lives_kept = len(lives)


def _add_row(life: Life, t: float, figures: Metrics) -> None:
    life.last = {name: figures[name] for name in _LAST if name in figures}
    if life.first_cpu_seconds is None and "cpu_wait_seconds" in figures:
        life.first_cpu_seconds = figures.get("cpu_seconds")
    for name in _HIGHEST:
        if (value := figures.get(name, -1)) > life.highest.get(name, -1):
            life.highest[name] = value
    held = figures.get("footprint_bytes", figures.get("anonymous_bytes", figures.get("rss_bytes")))
    if held is not None:
        held += figures.get("shmem_bytes", 0) + figures.get("swap_bytes", 0)
        add_point(life.traces, "held_kib", t, held // 1024, _DETAIL)
    for name in _TRACED:
        add_point(life.traces, name, t, figures.get(name), _DETAIL)
