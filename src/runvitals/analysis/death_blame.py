"""Tells the deaths that may have harmed a job from the ordinary ends of its children."""

import signal

from runvitals.analysis.case import Case, is_loader
from runvitals.analysis.deaths import TOGETHER_SECONDS
from runvitals.analysis.events import Death, Stall
from runvitals.analysis.outcome import TIMED_OUT
from runvitals.recording.rollup import Life

# How long a job may take to notice a death. A rank is missed only when a collective times out.
NOTICED_SECONDS = {"rank": 2000, "worker": 30, "other": 10}
UNWINDING_SECONDS = 60  # an exception that was raised longer before an exit was handled
CRASHES = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE", "SIGTRAP", "SIGSYS")
BY_CHOICE = ("SIGINT", "SIGPIPE", "SIGQUIT")  # the user ended it, as with Ctrl-C or `| head`
GENTLE = ("SIGTERM", "SIGHUP", *BY_CHOICE)  # these ask a process to end, and are no crash


def weigh_deaths(deaths: list[Death], stall: Stall | None) -> None:
    """Note on each of a stream's deaths whether it could be fatal, and whether it is notable."""
    for death in deaths:
        death.was_restarted = was_restarted(death.case, death.life, death.t)
        death.raised_t = _raised_t(death)
        death.was_survived = death.was_restarted or _job_went_on(death, stall)
    for death in deaths:
        of_its_launch = [each for each in deaths if each.was_restarted == death.was_restarted]
        if _stands_out(death, of_its_launch):
            went_wrong = death.case.has_gone_wrong or bool(stall)
            is_suspect = went_wrong and not death.was_survived
            has_crashed = death.signal in CRASHES
            is_lost_worker = went_wrong and (death.role, death.signal) == ("worker", "SIGKILL")
            death.is_notable = is_suspect or has_crashed or is_lost_worker or death.was_restarted
            # A job may well kill a helper of its own, and then fail of something else.
            is_needed = death.role != "other" or has_crashed or _was_passed_on(death, deaths)
            death.could_be_fatal = is_suspect and is_needed
        if death.role == "main":  # the job was over before any later death
            break


def was_restarted(case: Case, life: Life, t: float) -> bool:
    dead = life.process
    return dead.rank is not None and any(
        (each.role, each.rank) == ("rank", dead.rank)
        and each.pid not in (dead.pid, dead.parent_pid)
        and each.t > t
        for each in (other.process for other in case.lives)
    )


def _raised_t(death: Death) -> float | None:
    """When a rank's last exception left a phase, unless it was handled."""
    progress = death.case.history.progress.get(death.life.process.pid)
    t = progress.raised_t if progress and death.is_an_error_of_a_rank else None
    return t if t is not None and 0 <= death.t - t < UNWINDING_SECONDS else None


def _job_went_on(death: Death, stall: Stall | None) -> bool:
    stopped = stall.t if stall else death.case.end_t
    is_long_before = death.t < stopped - NOTICED_SECONDS.get(death.role, 0)
    return death.role != "main" and (is_long_before or death.case.made_steps_after(death.t))


def _stands_out(death: Death, deaths: list[Death]) -> bool:
    """Whether it is more than a parent's way of stopping its children."""
    has_peers_elsewhere = death.rank is not None and len(death.case.timeline.cases) > 1
    if _was_timed_out(death, deaths):
        return False
    if death.role == "main":
        return death.signal is not None or (has_peers_elsewhere and not death.is_unexplained)
    if death.signal in CRASHES or death.raised_t is not None:
        return True
    siblings = _siblings(death)
    if death.is_unexplained or (siblings and _all_went_alike(siblings, death, deaths)):
        return False
    is_of_a_team = has_peers_elsewhere or (death.role != "other" and bool(siblings))
    if death.signal is None:
        return is_of_a_team
    # A whole process group may be signalled. A large process takes longer to go.
    if any(p.signal == death.signal and abs(p.t - death.t) < 5 for p in _parent(death, deaths)):
        return False
    if death.signal not in GENTLE or _was_passed_on(death, deaths):
        return True
    # A pool that closes terminates whichever of its workers are slow to leave.
    is_pool = death.role == "worker" and not is_loader(death.life)
    if is_pool and all(life.exited and life.exit_t == death.life.exit_t for life in siblings):
        return False
    # A parent stops the rest gently when one has failed, or when it fails itself.
    teammates = [other for other in deaths if other is not death and other.role == death.role]
    before = any(0 <= death.t - other.t < NOTICED_SECONDS["worker"] for other in teammates)
    in_turn = death.role != "rank" and any(abs(other.t - death.t) < 2 for other in teammates)
    return is_of_a_team and not before and not in_turn


def _was_timed_out(death: Death, deaths: list[Death]) -> bool:
    """Whether `timeout` ended it. That signals its whole process group, and then exits itself."""
    signalled = deaths if death.signal in GENTLE else [death, *_parent(death, deaths)]
    return death.signal not in CRASHES and any(
        each.exit_code == TIMED_OUT and abs(each.t - death.t) < UNWINDING_SECONDS
        for each in signalled
    )


def _siblings(death: Death) -> list[Life]:
    """The others of its parent and role that lived when it died."""
    process = death.life.process
    return [
        life
        for life in death.case.lives
        if life is not death.life
        and (life.process.parent_pid, life.process.role) == (process.parent_pid, process.role)
        and life.process.t <= death.t + death.case.interval_seconds
        and (life.exit_t is None or life.exit_t >= death.t - TOGETHER_SECONDS)
    ]


def _all_went_alike(siblings: list[Life], death: Death, deaths: list[Death]) -> bool:
    alike = {
        id(other.life)
        for other in deaths
        if (other.signal, other.exit_code) == (death.signal, death.exit_code)
        and abs(other.t - death.t) <= TOGETHER_SECONDS
    }
    return all(id(life) in alike for life in siblings)


def _was_passed_on(death: Death, deaths: list[Death]) -> bool:
    """Whether its parent exited with the code that stands for its signal, as a shell does."""
    number = getattr(signal, death.signal or "", 0)
    codes = (128 + number, 256 - number) if number else ()
    return any(parent.exit_code in codes for parent in _parent(death, deaths))


def _parent(death: Death, deaths: list[Death]) -> list[Death]:
    return [each for each in deaths if each.life.process.pid == death.life.process.parent_pid]
