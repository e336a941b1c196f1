"""The job was stopped from outside: by whom, and what shows it."""

from typing import NamedTuple

from runvitals.analysis.events import JobError, Stall, Stop
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.saved_stacks import was_waiting_for_outside
from runvitals.analysis.signatures import Origin
from runvitals.analysis.wording import (
    SIGTERM_ADVICE,
    describe_error,
    elapsed,
    moment,
    place,
    who_raised,
)
from runvitals.core.units import duration

RULE = Rule("stopped", Scope.ATTEMPT, Topic.SILENCE, formerly="killed")

_NEAR_DEADLINE_SECONDS = 900  # as `sbatch --signal` may ask for
_NODES_NAMED = 4


class _Wording(NamedTuple):
    by: str
    summary: str
    advice: str = ""


_MORE_TIME = "Ask for more time, or save checkpoints and resume from the last."
_RESUME = "Save checkpoints, and resume from the last."
_WHO = "`sacct -j JOBID -o state%30` says who asked for that."
_BY_SLURM = {
    "time_limit": _Wording("time_limit", "Slurm stopped the job at its time limit", _MORE_TIME),
    "preemption": _Wording("preemption", "Slurm preempted the job", _RESUME),
    "requeue": _Wording(
        "cancelled",
        "Slurm stopped the job to requeue it",
        "Its script will run again from the top, so let it resume from a checkpoint.",
    ),
    "node_failure": _Wording(
        "unknown", "Slurm stopped the job because a node failed", "`sinfo -R` may say which."
    ),
    "task_failure": _Wording(
        "unknown", "Slurm stopped the step because one of its tasks failed", "Look at the others."
    ),
    "cancelled": _Wording("cancelled", "The job was cancelled in Slurm, as by `scancel`", _WHO),
    "step_cancelled": _Wording(
        "cancelled",
        "The job's step was cancelled in Slurm",
        "`scancel` does that, and so may srun when another task has failed.",
    ),
}
_BY_SIGNAL = {
    "SIGINT": _Wording("interrupt", "The job was interrupted by SIGINT, as from Ctrl-C"),
    "SIGHUP": _Wording(
        "hangup",
        "The job was stopped by SIGHUP, as when its terminal closes",
        "If so, run it under tmux. nohup is not enough for torchrun, which handles SIGHUP.",
    ),
    "SIGTERM": _Wording(
        "unknown",
        "The job was stopped by SIGTERM, and the record does not show who sent it",
        SIGTERM_ADVICE,
    ),
}
_BY_DEADLINE = _Wording("time_limit", "The job was probably stopped at its time limit", _MORE_TIME)
_BY_WARNING = _Wording(
    "cancelled",
    "The job was cancelled in Slurm near its time limit, perhaps by sbatch's `--signal`",
    "If the script asks for that, the job ran out of time. `scancel` leaves the same line.",
)
_BY_SCRIPT = _Wording(
    "unknown",
    "The batch script ended while the job ran, and Slurm kills what a script leaves behind",
    "If the script starts the job with `&`, end it with `wait`.",
)
_UNWARNED = (
    "Slurm signals only the batch script and its steps, so the job got no warning. Start it with "
    "`srun` or `exec` to let it handle SIGTERM."
)


class StopEvidence(Evidence):
    by: str
    signal: str | None = None
    slurm_reason: str | None = None
    slurm_line: str | None = None
    deadline_time: float | None = None
    limit_seconds: float | None = None


def find(case: Case) -> Drafts[StopEvidence]:
    stops, cause = case.timeline.select(Stop), case.timeline.cause
    if not stops or any(each.is_for_memory for each in stops):
        return
    # The first tells when, but another node may have seen why.
    first, clearest = stops[0], max(stops, key=_clarity)
    wording = _word(clearest)
    is_the_cause = isinstance(cause, Stop | Stall) or (
        isinstance(cause, JobError) and cause.origin is Origin.STOP
    )
    has_failed = any(each.could_be_fatal for each in stops)
    # Launchers end the ranks that outlive a failure, and a signal is how a server is meant to end.
    is_of_training = not cause and first.case.rollup.step is not None
    if not (is_the_cause or clearest.is_by_scheduler or is_of_training):
        return
    is_by_choice = wording.by == "interrupt" or (
        not clearest.is_by_scheduler and was_waiting_for_outside(first.case)
    )
    seen = _evidence(first, clearest, wording.by)
    if len(stops) < len(case.timeline.cases) and not clearest.is_by_scheduler:
        seen.nodes = sorted({each.case.node for each in stops})
    details = [*_signs(first, clearest, seen), _aftermath(first)]
    advice = wording.advice if has_failed else ""
    output = first.case.rollup.slurm_output
    is_unwarned = (
        output and not output.step and first.case.stream.header.mode == "run" and not seen.signal
    )
    details += [_UNWARNED] * bool(is_unwarned and wording.by in ("time_limit", "preemption"))
    is_problem = is_the_cause and has_failed and not is_by_choice
    yield Draft(first.case, is_problem, wording.summary, details, advice, seen, [], first)


def _has_reason(stop: Stop) -> bool:
    return stop.notice is not None and "cancelled" not in stop.notice.reason


def _clarity(stop: Stop) -> tuple[bool, ...]:
    """Higher for a stop that tells more of who ended the job."""
    return _has_reason(stop), stop.is_by_scheduler, stop.notice is not None, stop.signal is not None


def _word(stop: Stop) -> _Wording:
    by_slurm = _BY_SLURM.get(stop.notice.reason) if stop.notice else None
    by_deadline = _BY_DEADLINE if stop.is_at_deadline else None
    if stop.signal == "SIGINT" and not stop.is_by_scheduler:  # srun cancels its step on Ctrl-C
        return _BY_SIGNAL["SIGINT"]
    if stop.notice and not _has_reason(stop) and _is_near_deadline(stop):
        return _BY_WARNING
    return by_slurm or by_deadline or _BY_SIGNAL.get(stop.signal or "", _BY_SCRIPT)


def _is_near_deadline(stop: Stop) -> bool:
    deadline = stop.case.timeline.deadline
    return deadline is not None and abs(deadline.time - stop.time) < _NEAR_DEADLINE_SECONDS


def _evidence(first: Stop, clearest: Stop, by: str) -> StopEvidence:
    rollup = first.case.rollup
    seen = StopEvidence(by, first.signal or clearest.signal, nodes=[], elapsed_seconds=first.t)
    seen.step, seen.phase = rollup.step, rollup.phase
    if clearest.notice:
        seen.slurm_reason, seen.slurm_line = clearest.notice.reason, clearest.notice.line
    if deadline := clearest.case.timeline.deadline:
        seen.deadline_time, seen.limit_seconds = deadline.time, deadline.limit_seconds
    return seen


def _signs(first: Stop, clearest: Stop, seen: StopEvidence) -> list[str]:
    what = "The batch script ended" if first.script_ended else "The record ends"
    what = f"{seen.signal} came" if seen.signal else what
    where = ""
    if nodes := seen.nodes:
        where = f", to only a part of the job, on {', '.join(nodes[:_NODES_NAMED])}"
        where += ", ..." * (len(nodes) > _NODES_NAMED)
    when = "" if first.case.made_steps_after(first.t) else moment(seen.step, seen.phase)
    signs = [f"{what} after {elapsed(first.case, first.t)}{when}{where}."]
    if seen.slurm_line:
        signs += ["Slurm wrote to the job's output:", f"  {seen.slurm_line}"]
    if seen.deadline_time and _is_near_deadline(clearest) and not _has_reason(clearest):
        seconds = clearest.time - seen.deadline_time
        side = "after" if seconds >= 0 else "before"
        signs.append(f"That is {duration(abs(seconds))} {side} the scheduler's deadline.")
    if seen.by == "time_limit" and seen.limit_seconds:
        signs.append(f"The limit was {duration(seen.limit_seconds)}.")
    return signs


def _aftermath(stop: Stop) -> str | None:
    case, later = stop.case, duration(max(0, stop.case.end_t - stop.t))
    if case.outcome.kind == "ok":
        return f"The job ended well {later} later, but may not have finished its work."
    if stop.signal and case.outcome.signal_name == "SIGKILL":
        return f"It had not ended {later} later, and was killed."
    incident = case.timeline.incident_of.get(stop)
    for error in incident.aftermath if incident and incident.cause is stop else ():
        if isinstance(error, JobError) and error.could_be_fatal and error.is_spontaneous:
            where = f", at {place(error.fault.frame)}" if error.fault.frame else ""
            return f"{who_raised(error)} then raised {describe_error(error.fault.error)}{where}."
    return None
