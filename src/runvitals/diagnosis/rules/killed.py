"""Who died first, and by what signal."""

import signal
from collections.abc import Iterator

from runvitals.diagnosis.case import Case, Finding, describe, moment
from runvitals.diagnosis.deaths import (
    Death,
    is_one_of_a_sweep,
    list_deaths,
    siblings_of,
    what_followed,
)
from runvitals.diagnosis.stall import stall_at_the_end
from runvitals.model.units import duration, percent

# How long a job may take to notice a death. A rank is missed only when a collective times out.
_NOTICED_SECONDS = {"rank": 2000, "worker": 30, "other": 10}
_STEPS_IN_FLIGHT_SECONDS = 10  # prefetched batches carry a trainer on for a while
_NEAR_LIMIT = 0.9
_CRASHES = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE", "SIGTRAP", "SIGSYS")
_BY_CHOICE = ("SIGINT", "SIGPIPE", "SIGQUIT")
_GENTLE = ("SIGTERM", "SIGHUP", *_BY_CHOICE)
_LOST_WORKER = ("worker", "SIGKILL")
_TIMED_OUT = 124  # the exit code of `timeout`

_CRASH_ADVICE = (
    "Native code crashed. Run with PYTHONFAULTHANDLER=1 to see where; for a DataLoader worker, try "
    "num_workers=0."
)
_ADVICE = {
    "SIGKILL": "Look for a watchdog, the scheduler, or code that sends signals.",
    "SIGTERM": "Look for a time limit, a preemption, or a `kill`. Handle SIGTERM to "
    "save a checkpoint.",
    "SIGHUP": "Its terminal closed. Run it under tmux, nohup or a scheduler.",
    "SIGINT": "It was interrupted, as by Ctrl-C.",
    "SIGPIPE": "What was reading its output has gone.",
    "SIGXCPU": "It used up its CPU time; see `ulimit -t`.",
    "SIGXFSZ": "It wrote past the limit on file size; see `ulimit -f`.",
    "SIGBUS": "Look for a mapped file that was cut short, or whose filesystem failed.",
}


def find(case: Case) -> Iterator[Finding]:
    if not case.is_first_to_end:
        return
    deaths = list_deaths(case)
    stall = stall_at_the_end(case)
    went_wrong = case.has_failed or stall is not None or case.outcome.kind == "ended"
    suspects = [death for death in _up_to_main(deaths) if _stands_out(case, death, deaths)]
    noticed = stall.start if stall else case.end_t
    causes = [death for death in suspects if went_wrong and _is_in_time(case, death, noticed)]
    if first := next((death for death in causes if _is_blamed(death, deaths)), None):
        yield _describe(case, first, is_cause=True)
    elif asides := causes or [
        death
        for death in suspects
        if death.cause in _CRASHES or (went_wrong and (death.role, death.cause) == _LOST_WORKER)
    ]:
        yield _describe(case, asides[0], is_cause=False)
    elif case.outcome.exit_code == 137 and (main := [d for d in deaths if d.role == "main"]):
        summary = "Exit code 137 suggests that a child died by SIGKILL, but none was seen to"
        advice = "If a wrapper runs the job elsewhere, as `docker run` does, record it there."
        details = [_memory_verdict(case, main[0])[1]]
        yield case.finding("killed", False, summary, details, advice, exit_code=137)


def _up_to_main(deaths: list[Death]) -> list[Death]:
    last = next((n for n, death in enumerate(deaths) if death.role == "main"), len(deaths))
    return deaths[: last + 1]


def _stands_out(case: Case, death: Death, deaths: list[Death]) -> bool:
    """Whether it is more than a parent's way of stopping its children."""
    if death.role == "main":
        return death.cause is not None
    if death.cause in _CRASHES:
        return True
    if death.is_unexplained or is_one_of_a_sweep(case, death, deaths):
        return False
    is_of_a_team = death.role != "other" and bool(siblings_of(case, death))
    if death.cause is None:
        return is_of_a_team
    if _went_with_its_parent(death, deaths):
        return False
    if death.cause not in _GENTLE or _was_passed_on(death, deaths):
        return True
    # A parent stops the rest gently when one has failed, or when it fails itself.
    teammates = [other for other in deaths if other is not death and other.role == death.role]
    before = any(0 <= death.t - other.t < _NOTICED_SECONDS["worker"] for other in teammates)
    in_turn = death.role != "rank" and any(abs(other.t - death.t) < 2 for other in teammates)
    return is_of_a_team and not before and not in_turn


def _is_in_time(case: Case, death: Death, noticed: float) -> bool:
    went_on = (case.history.last_step_t or 0) > death.t + _STEPS_IN_FLIGHT_SECONDS
    is_recent = death.t >= noticed - _NOTICED_SECONDS.get(death.role, 0)
    return death.role == "main" or (is_recent and not went_on)


def _is_blamed(death: Death, deaths: list[Death]) -> bool:
    """A job may well kill a helper of its own, and then fail of something else."""
    return death.role != "other" or death.cause in _CRASHES or _was_passed_on(death, deaths)


def _was_passed_on(death: Death, deaths: list[Death]) -> bool:
    """Whether its parent exited with the code that stands for its signal, as a shell does."""
    number = getattr(signal, death.cause or "", 0)
    codes = (128 + number, 256 - number, _TIMED_OUT) if number else ()
    return any(parent.exit_code in codes for parent in _of_its_parent(death, deaths))


def _went_with_its_parent(death: Death, deaths: list[Death]) -> bool:
    """As when a whole process group is signalled. A large process takes longer to go."""
    parents = _of_its_parent(death, deaths)
    return any(each.cause == death.cause and abs(each.t - death.t) < 5 for each in parents)


def _of_its_parent(death: Death, deaths: list[Death]) -> list[Death]:
    return [each for each in deaths if each.life.process.pid == death.life.process.parent_pid]


def _describe(case: Case, death: Death, *, is_cause: bool) -> Finding:
    who, phase = describe([death.life]), death.life.last_phase
    is_clear, verdict = _memory_verdict(case, death) if death.cause == "SIGKILL" else (False, None)
    if death.cause is None:
        summary = f"{who} failed first, with exit code {death.exit_code}"
        advice = "Read its error, not those of the others."
    else:
        how = "died first," if is_cause and death.role != "main" else "died"
        summary = f"{who} {how} by {death.cause}"
        unhandled = f"Find what sends {death.cause}, or handle it."
        advice = _ADVICE.get(death.cause, _CRASH_ADVICE if death.cause in _CRASHES else unhandled)
    aside = "That may or may not be why the job failed." if case.has_failed else "The job went on."
    when = f"It ended after {duration(death.t)}{moment(death.step, phase)}."
    return case.finding(
        "killed",
        is_cause and death.cause not in _BY_CHOICE,
        summary,
        [
            verdict,
            " ".join(filter(None, [when, what_followed(case, death) if is_cause else aside])),
        ],
        advice + " More RAM will not help." * (is_clear and is_cause),
        [death.life.process.pid],
        signal=death.cause,
        exit_code=death.exit_code,
        out_of_memory=False if is_clear else None,
        elapsed_seconds=death.t,
        step=death.step,
        phase=phase,
        role=death.role,
        rank=death.life.process.rank,
    )


def _memory_verdict(case: Case, death: Death) -> tuple[bool, str]:
    """Whether a lack of memory is ruled out, and why or why not."""
    limit, room = case.last("job.memory.limit_bytes"), case.last("job.memory.headroom_bytes")
    peak = case.rollup.peak
    share = peak.bytes / limit if peak and limit else None
    used = f"the job used {percent(share)} of its limit" if share is not None else ""
    if not (case.span("cgroup.memory.oom_kills") or case.span("host.paging.oom_kills")):
        known = f"; {used}" * bool(used)
        return False, f"This system counts no OOM kills, so one cannot be ruled out{known}."
    if any(kill.after - 10 <= death.t <= kill.t + 10 for kill in case.history.kills):
        return False, "The kernel counted an OOM kill at about that time."
    if (share or 0) > _NEAR_LIMIT or (limit and room is not None and room < limit / 10):
        return False, (
            "The kernel's OOM count did not move, but memory was short: a watchdog such as "
            "earlyoom, systemd-oomd, Slurm's or Ray's may have acted first."
        )
    return (
        True,
        f"Not out of memory: the kernel's OOM count did not move{f', and {used}' * bool(used)}.",
    )
