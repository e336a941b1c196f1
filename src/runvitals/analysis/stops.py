"""Finds whether a stream's job was stopped from outside, and what shows by whom."""

import re
import signal

from runvitals.analysis.case import Case
from runvitals.analysis.events import Death, JobError, Stop, TimelineEvent
from runvitals.analysis.outcome import TIMED_OUT
from runvitals.analysis.signatures import Origin
from runvitals.recording.stops import StopRecord

_SIGNALS = {int(each): each.name for each in (signal.SIGTERM, signal.SIGINT)} | {1: "SIGHUP"}
_GOT_SIGNAL = re.compile(r"got signal: (\d{1,2})\b")  # torchrun's message
_STOPPING_SECONDS = 120  # a job that lives on for longer has got over a signal
_NOTICING_SECONDS = 2  # by which `run` may be late to a signal, on a crowded machine
_HANDLER_SECONDS = 2  # an error this soon after a signal may be how its handler exits
_EARLY_SECONDS, _LATE_SECONDS = 5, 120  # Slurm checks time limits twice a minute, and then waits
# A signal from `scancel --signal` also reads as "cancelled", and a job may get over that.
_FINAL = ("time_limit", "preemption", "requeue", "node_failure", "memory")


def find_stop(case: Case, deaths: list[Death], errors: list[JobError]) -> Stop | None:
    if case.outcome.kind == "running" or case.outcome.detached:
        return None
    records = [each for each in case.rollup.stops if _led_to_the_end(case, each)]
    signals = [
        (_first_effect_t(each, deaths, errors), each.signal) for each in records if each.signal
    ]
    if case.outcome.exit_code != TIMED_OUT:  # a `timeout` within the job is not from outside
        signals += _signals_seen_in_the_job(deaths, errors)
    times = [t for t, _ in signals] or [each.t for each in records]
    stop = Stop(case, min([*times, case.end_t]), could_be_fatal=case.outcome.kind != "ok")
    stop.signal = min(signals)[1] if signals else None
    stop.notice = next((each.notice for each in reversed(records) if each.notice), None)
    stop.script_ended = any(each.script_ended for each in records)
    is_abrupt = case.outcome.kind in ("cut_off", "signal")
    is_abrupt &= case.outcome.signal_name in (None, "SIGKILL")
    stop.is_at_deadline = (bool(times) or is_abrupt) and _is_at_deadline(stop)
    if stop.is_by_scheduler:  # its kill may be the first that we see of it
        kills = (each.t for each in deaths if each.signal == "SIGKILL")
        stop.t = min([stop.t, *(t for t in kills if stop.t - t < _NOTICING_SECONDS)])
    return stop if times or stop.is_at_deadline else None


def weigh_stop(stop: Stop, events: list[TimelineEvent]) -> None:
    """Clear `stop.could_be_fatal` if the job outlived the signal and then failed by itself."""
    fatal = (each for each in events if each.could_be_fatal and each.t >= stop.t)
    if first := min(fatal, key=lambda each: each.t, default=None):
        is_enforced = isinstance(first, Death) and first.signal == "SIGKILL"
        is_its_own = first.is_spontaneous and not is_enforced
        is_a_way_out = first.can_follow and first.t - stop.t < _HANDLER_SECONDS
        stop.could_be_fatal &= not is_its_own or is_a_way_out


def _led_to_the_end(case: Case, record: StopRecord) -> bool:
    if record.notice and record.notice.reason in _FINAL:
        return True
    was_forced = case.outcome.kind in ("cut_off", "signal")
    has_gone_on = case.made_steps_after(record.t) and not was_forced
    return case.end_t - record.t < _STOPPING_SECONDS and not has_gone_on


def _first_effect_t(record: StopRecord, deaths: list[Death], errors: list[JobError]) -> float:
    """When the signal first had an effect, which may be before `run` noticed it."""
    felt = [each.t for each in deaths if each.signal == record.signal]
    felt += [each.t for each in errors if each.origin is Origin.STOP]
    return min([record.t, *(t for t in felt if record.t - t < _NOTICING_SECONDS)])


def _signals_seen_in_the_job(
    deaths: list[Death], errors: list[JobError]
) -> list[tuple[float, str]]:
    """Signals that went straight to the command.

    A rank's may be its launcher's, and is left out.
    """
    seen = [(each.t, each.signal or "") for each in deaths if each.role == "main"]
    for error in errors:
        is_of_a_child = error.role in ("rank", "worker")
        if error.origin is Origin.STOP and error.could_be_fatal and not is_of_a_child:
            seen.append((error.t, _signal_behind(error)))
    return [(t, name) for t, name in seen if name in _SIGNALS.values()]


def _signal_behind(error: JobError) -> str:
    if error.fault.signature.name == "interrupt":
        return "SIGINT"
    found = _GOT_SIGNAL.search(error.fault.error.message)
    return _SIGNALS.get(int(found[1]), "") if found else "SIGTERM"


def _is_at_deadline(stop: Stop) -> bool:
    deadline = stop.case.timeline.deadline
    early_seconds = _EARLY_SECONDS + stop.case.interval_seconds
    if deadline is None or stop.signal not in (None, "SIGTERM"):
        return False
    return -early_seconds <= stop.time - deadline.time <= _LATE_SECONDS
