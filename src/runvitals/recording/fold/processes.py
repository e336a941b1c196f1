"""Folds each process's figures, and forgets the small ones of those that have ended."""

from itertools import compress, repeat

from msgspec.structs import replace

from runvitals.recording.fold.marks import settle_error
from runvitals.recording.frames import Frame
from runvitals.recording.rollup import Carried, Life, MarkRise, Rollup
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
_OF_WHAT_IS_HELD = ("footprint_bytes", "anonymous_bytes", "rss_bytes", "shmem_bytes", "swap_bytes")
_UNKNOWN = repeat(None)

_Columns = dict[str, list[float | None]]


def add_figures(rollup: Rollup, frame: Frame) -> None:
    for process in frame.described:
        life = rollup.lives.setdefault(process.id, Life(process))
        is_same_program = process.command == life.process.command  # with a new name, role or rank
        life.process = replace(process, t=life.process.t) if is_same_program else process
    for rows, processes in frame.rows:
        known = [each is not None for each in processes]
        known = known[: min(map(len, rows.columns.values()), default=0)]
        columns = rows.columns
        if not all(known):
            columns = {name: list(compress(values, known)) for name, values in columns.items()}
        # One that has no life yet began in a lost part.
        lives = [
            rollup.lives.get(each.id) or rollup.lives.setdefault(each.id, Life(each))
            for each in filter(None, processes[: len(known)])
        ]
        _add_rise(rollup.carried, lives, columns)
        _add_latest_and_highest(lives, columns)
        _add_points(lives, rows.t, columns)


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


def _add_rise(carried: Carried, lives: list[Life], columns: _Columns) -> None:
    for life, mark in zip(lives, columns.get("peak_rss_bytes", ()), strict=False):
        if mark and (rise := mark - life.highest.get("peak_rss_bytes", 0)) > carried.rise.bytes:
            carried.rise = MarkRise(rise, life.process.pid, mark)


def _add_latest_and_highest(lives: list[Life], columns: _Columns) -> None:
    """A column at a time, which is far quicker than a process at a time."""
    waits, cpu = (columns.get(name, _UNKNOWN) for name in ("cpu_wait_seconds", "cpu_seconds"))
    for life, waited, seconds in zip(lives, waits, cpu, strict=False):
        life.last = {}
        if waited is not None and life.first_cpu_seconds is None:
            life.first_cpu_seconds = seconds
    for name in filter(columns.__contains__, _LAST):
        for life, value in zip(lives, columns[name], strict=False):
            if value is not None:
                life.last[name] = value
    for name in filter(columns.__contains__, _HIGHEST):
        for life, value in zip(lives, columns[name], strict=False):
            if value is not None and value > life.highest.get(name, -1):
                life.highest[name] = value


def _add_points(lives: list[Life], t: float, columns: _Columns) -> None:
    parts = (columns.get(name, _UNKNOWN) for name in _OF_WHAT_IS_HELD)
    for life, footprint, anonymous, rss, shmem, swap in zip(lives, *parts, strict=False):
        held = footprint if footprint is not None else anonymous if anonymous is not None else rss
        if held is not None:
            held += (shmem or 0) + (swap or 0)
            add_point(life.traces, "held_kib", t, held // 1024, _DETAIL)
    for name in filter(columns.__contains__, _TRACED):
        for life, value in zip(lives, columns[name], strict=False):
            add_point(life.traces, name, t, value, _DETAIL)
