"""Which of a stream's deaths is the cause of its failure."""

import signal
from typing import NamedTuple

from runvitals.analysis.case import Case
from runvitals.analysis.deaths import Death, is_one_of_a_sweep, list_deaths, siblings_of
from runvitals.analysis.stall import stall_at_the_end

# How long a job may take to notice a death. A rank is missed only when a collective times out.
NOTICED_SECONDS = {"rank": 2000, "worker": 30, "other": 10}
_STEPS_IN_FLIGHT_SECONDS = 10  # prefetched batches carry a trainer on for a while
CRASHES = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE", "SIGTRAP", "SIGSYS")
BY_CHOICE = ("SIGINT", "SIGPIPE", "SIGQUIT")
_GENTLE = ("SIGTERM", "SIGHUP", *BY_CHOICE)
_LOST_WORKER = ("worker", "SIGKILL")
_UNWINDING_SECONDS = 60
_TIMED_OUT = 124  # the exit code of `timeout`


class Blame(NamedTuple):
    deaths: list[Death]  # since the launcher last restarted its ranks
    cause: Death | None
    aside: Death | None  # one that is worth knowing of, and may be no cause
    survived: Death | None  # the first for which it restarted them


def assign_blame(case: Case) -> Blame:
    deaths: list[Death] = []
    earlier: list[Death] = []
    for death in list_deaths(case):
        (earlier if _was_replaced(case, death) else deaths).append(death)
    survived = next((death for death in earlier if _stands_out(case, death, earlier)), None)
    stall = stall_at_the_end(case)
    went_wrong = case.has_failed or stall is not None or case.outcome.kind == "ended"
    suspects = [death for death in _up_to_main(deaths) if _stands_out(case, death, deaths)]
    noticed = stall.start if stall else case.end_t
    causes = [death for death in suspects if went_wrong and _is_in_time(case, death, noticed)]
    asides = causes or [
        death
        for death in suspects
        if death.cause in CRASHES or (went_wrong and (death.role, death.cause) == _LOST_WORKER)
    ]
    cause = next((death for death in causes if _is_blamed(death, deaths)), None)
    if cause and raised_at(case, cause) is not None:
        raisers = [(t, d) for d in deaths if (t := raised_at(case, d)) is not None]
        cause = min(raisers, key=lambda pair: pair[0])[1]
    return Blame(deaths, cause, next(iter(asides), None), survived)


def raised_at(case: Case, death: Death) -> float | None:
    """When a rank's last exception left a phase. Exits come in any order, after their clean-up."""
    progress = case.history.progress.get(death.life.process.pid)
    t = progress.raised_t if progress and is_an_error_of_a_rank(death) else None
    return t if t is not None and 0 <= death.t - t < _UNWINDING_SECONDS else None


def is_an_error_of_a_rank(death: Death) -> bool:
    """As when it has lost a peer. A collective's watchdog, and torch's clean-up, may abort."""
    is_rank = death.role in ("main", "rank") and death.life.process.rank is not None
    return is_rank and (death.exit_code is not None or death.cause == "SIGABRT")


def went_on_after(case: Case, t: float) -> bool:
    return (case.history.last_step_t or 0) > t + _STEPS_IN_FLIGHT_SECONDS


def _was_replaced(case: Case, death: Death) -> bool:
    dead = death.life.process
    return dead.rank is not None and any(
        (each.role, each.rank) == ("rank", dead.rank)
        and each.pid not in (dead.pid, dead.parent_pid)
        and each.t > death.t
        for each in (life.process for life in case.lives)
    )


def _up_to_main(deaths: list[Death]) -> list[Death]:
    last = next((n for n, death in enumerate(deaths) if death.role == "main"), len(deaths))
    return deaths[: last + 1]


def _stands_out(case: Case, death: Death, deaths: list[Death]) -> bool:
    """Whether it is more than a parent's way of stopping its children."""
    is_rank = death.role in ("main", "rank") and death.life.process.rank is not None
    has_peers_elsewhere = is_rank and len(case.attempt) > 1
    if death.role == "main":
        return death.cause is not None or has_peers_elsewhere
    if death.cause in CRASHES or raised_at(case, death) is not None:
        return True
    if death.is_unexplained or is_one_of_a_sweep(case, death, deaths):
        return False
    is_of_a_team = has_peers_elsewhere or (death.role != "other" and bool(siblings_of(case, death)))
    if death.cause is None:
        return is_of_a_team
    if _went_with_its_parent(death, deaths):
        return False
    if death.cause not in _GENTLE or _was_passed_on(death, deaths):
        return True
    # A parent stops the rest gently when one has failed, or when it fails itself.
    teammates = [other for other in deaths if other is not death and other.role == death.role]
    before = any(0 <= death.t - other.t < NOTICED_SECONDS["worker"] for other in teammates)
    in_turn = death.role != "rank" and any(abs(other.t - death.t) < 2 for other in teammates)
    return is_of_a_team and not before and not in_turn


def _is_in_time(case: Case, death: Death, noticed: float) -> bool:
    is_recent = death.t >= noticed - NOTICED_SECONDS.get(death.role, 0)
    return death.role == "main" or (is_recent and not went_on_after(case, death.t))


def _is_blamed(death: Death, deaths: list[Death]) -> bool:
    """A job may well kill a helper of its own, and then fail of something else."""
    return death.role != "other" or death.cause in CRASHES or _was_passed_on(death, deaths)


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
