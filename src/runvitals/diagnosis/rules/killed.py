"""Who died first, and by what signal."""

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

_CRASH_ADVICE = (
    "Native code crashed. Run with PYTHONFAULTHANDLER=1 to see where; for a DataLoader worker, try "
    "num_workers=0."
)
_ADVICE = {
    "SIGKILL": "Look for a watchdog, the scheduler, or code that sends signals.",
    "SIGTERM": "Look for the scheduler's time limit, a preemption, or a `kill`. Handle SIGTERM to "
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
    if case.has_failed or stall or case.outcome.kind == "ended":
        noticed = stall.start if stall else case.end_t
        last = next((n for n, death in enumerate(deaths) if death.role == "main"), len(deaths))
        causes = (d for d in deaths[: last + 1] if _is_a_cause(case, d, deaths, noticed))
        if first := next(causes, None):
            is_problem = bool(first.cause) and first.cause not in _BY_CHOICE
            yield _describe(case, first, is_problem)
            return
    if crash := next((death for death in deaths if death.cause in _CRASHES), None):
        yield _describe(case, crash, False, went_on=True)
    elif case.outcome.exit_code == 137 and (main := [d for d in deaths if d.role == "main"]):
        summary = "Exit code 137 suggests that a child died by SIGKILL, but none was seen to"
        advice = "If a wrapper runs the job elsewhere, as `docker run` does, record it there."
        details = [_memory_verdict(case, main[0])[1]]
        yield case.finding("killed", False, summary, details, advice, exit_code=137)


def _is_a_cause(case: Case, death: Death, deaths: list[Death], noticed: float) -> bool:
    if death.role == "main":
        return death.cause is not None
    went_on = (case.history.last_step_t or 0) > death.t + _STEPS_IN_FLIGHT_SECONDS
    if went_on or death.t < noticed - _NOTICED_SECONDS.get(death.role, 0):
        return False
    if death.cause in _CRASHES:
        return True
    if is_one_of_a_sweep(case, death, deaths) or _went_with_its_parent(death, deaths):
        return False
    has_siblings = bool(siblings_of(case, death))
    if death.cause is None:
        return death.role == "rank" and has_siblings and death.exit_code is not None
    # A parent that fails stops its one worker gently, and then it cannot be told from a victim.
    is_gentle = death.cause in ("SIGTERM", "SIGHUP", *_BY_CHOICE)
    return not is_gentle or (death.role != "other" and has_siblings and _was_alone(death, deaths))


def _went_with_its_parent(death: Death, deaths: list[Death]) -> bool:
    """As when a whole process group is signalled. A large process takes longer to go."""
    return any(
        other.life.process.pid == death.life.process.parent_pid
        and other.cause == death.cause
        and abs(other.t - death.t) < 5
        for other in deaths
    )


def _was_alone(death: Death, deaths: list[Death]) -> bool:
    """Whether it was not just the first of several that a parent stopped in turn."""
    alike = [other for other in deaths if other.cause == death.cause and other.role == death.role]
    return death.role == "rank" or len([o for o in alike if abs(o.t - death.t) < 2]) == 1


def _describe(case: Case, death: Death, is_problem: bool, *, went_on: bool = False) -> Finding:
    who, phase = describe([death.life]), death.life.last_phase
    is_clear, verdict = _memory_verdict(case, death) if death.cause == "SIGKILL" else (False, None)
    if death.cause is None:
        summary = f"{who} failed first, with exit code {death.exit_code}"
        advice = "Read that rank's error, not those of the others."
    else:
        how = "died" if went_on or death.role == "main" else "died first,"
        summary = f"{who} {how} by {death.cause}" + ", and the job went on" * went_on
        unhandled = f"Find what sends {death.cause}, or handle it."
        advice = _ADVICE.get(death.cause, _CRASH_ADVICE if death.cause in _CRASHES else unhandled)
    when = f"It ended after {duration(death.t)}{moment(death.step, phase)}."
    return case.finding(
        "killed",
        is_problem,
        summary,
        [verdict, " ".join(filter(None, [when, None if went_on else what_followed(case, death)]))],
        advice + " More RAM will not help." * is_clear,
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
