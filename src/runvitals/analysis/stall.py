"""Whether a job had stopped making progress."""

from typing import NamedTuple

from runvitals.analysis.case import Case
from runvitals.recording.rollup import IdlePeriod

_IDLE_SECONDS, _IDLE_SECONDS_WITH_STEPS, _BUSY_SECONDS = 30, 15, 120
_TIMES_THE_LONGEST = 3  # an earlier pause of the job shows what is usual for it
_WORKED_SECONDS = 0.2  # of CPU time; a job that never did anything is only waiting


class Stall(NamedTuple):
    start: float
    seconds: float
    is_idle: bool  # or it was busy, but made no step
    has_steps: bool


def stall_at_the_end(case: Case) -> Stall | None:
    history = case.history
    # Its way out stirs it once more.
    spells = [each for each in (history.longest_quiet, history.quiet) if each]
    ending = case.end_t - max(5, 2 * case.interval_seconds)
    quiet = max((s for s in spells if s.start + s.seconds >= ending), key=_length, default=None)
    usual = max((spell.seconds for spell in spells if spell is not quiet), default=0)
    idle_seconds = quiet.seconds if quiet else 0

    if history.last_step_t is not None and history.longest_step_seconds:
        seconds = case.rollup.t - history.last_step_t
        is_idle = idle_seconds >= seconds / 2
        least = _IDLE_SECONDS_WITH_STEPS if is_idle else _BUSY_SECONDS
        if seconds >= max(least, history.longest_step_seconds * _TIMES_THE_LONGEST):
            return Stall(history.last_step_t, seconds, is_idle, True)
    elif (
        quiet
        and quiet.cpu_seconds >= _WORKED_SECONDS
        and quiet.seconds >= max(_IDLE_SECONDS, usual * _TIMES_THE_LONGEST)
    ):
        return Stall(quiet.start, quiet.seconds, True, False)
    return None


def _length(spell: IdlePeriod) -> float:
    return spell.seconds
