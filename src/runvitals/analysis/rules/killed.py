"""Who died first, and by what signal."""

from runvitals.analysis.blame import BY_CHOICE, CRASHES
from runvitals.analysis.events import Death
from runvitals.analysis.incidents import Incident
from runvitals.analysis.lag import all_ranks, awaited_by
from runvitals.analysis.outcome import TIMED_OUT
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.wording import describe, moment, what_followed
from runvitals.core.units import duration, percent, rank_ranges

RULE = Rule("killed", Scope.ATTEMPT, Topic.DEATH, label="death")

_NEAR_LIMIT = 0.9
_KILLED_IN_A_SHELL = 137
_CRASH_ADVICE = (
    "Native code crashed. Run with PYTHONFAULTHANDLER=1 to see where; for a DataLoader worker, try "
    "num_workers=0."
)
_ADVICE: dict[str | None, str] = {
    None: "Read its error, not those of the others.",
    **dict.fromkeys(CRASHES, _CRASH_ADVICE),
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


class DeathEvidence(Evidence):
    signal: str | None = None
    exit_code: int | None = None
    role: str | None = None
    rank: int | None = None
    out_of_memory: bool | None = None  # given only if that is ruled out
    awaited_ranks: list[int] | None = None
    rival_ranks: list[int] | None = None


def find(case: Case) -> Drafts[DeathEvidence]:
    timeline, noted = case.timeline, set()
    for incident in timeline.incidents:
        if (death := incident.first_death) is None:
            continue
        if incident is timeline.failure and death.could_be_fatal:
            yield _as_the_cause(death, incident)
        elif (sort := (type(incident.cause), death.was_restarted, death.signal)) not in noted:
            noted.add(sort)  # a job may get over many deaths of one sort
            yield _as_an_aside(death)
    deaths = timeline.select(Death, case)
    if not any(death.is_notable and not death.was_survived for death in deaths):
        yield from _by_the_exit_code(case, deaths)


def _as_the_cause(death: Death, incident: Incident) -> Draft[DeathEvidence]:
    first = "" if death.role == "main" and death.signal else " first,"
    seen, details = _facts(death, what_followed(death))
    advice = _advice(death) + (" More RAM will not help." if seen.out_of_memory is False else "")
    # The rank that ends first may only have been the first to miss another.
    is_error = death.is_an_error_of_a_rank
    if late := is_error and awaited_by(death.life, all_ranks(death.case), death.time):
        seen.awaited_ranks = [rank.number for rank in late]
        awaited = _named(seen.awaited_ranks)
        details.append(f"It had been waiting, as in a collective, and {awaited} had not.")
        advice = f"If its error is a timeout, look at what held {awaited} up."
    elif ranks := {each.rank or 0 for each in incident.rivals if isinstance(each, Death)}:
        seen.rival_ranks = sorted(ranks)
        details.append(f"At almost the same moment, {_named(seen.rival_ranks)} ended alike.")
        if is_error:
            advice = "Read the errors of each: the one that is not of a lost peer is the cause."
    elif is_error and death.signal:
        advice = "Read its log: torch aborts on a collective's timeout, and after some errors."
    is_problem, summary = death.signal not in BY_CHOICE, _summary(death, first)
    return Draft(death.case, is_problem, summary, details, advice, seen, [death.life], death)


def _as_an_aside(death: Death) -> Draft[DeathEvidence]:
    sequel = "The job went on."
    if death.was_restarted:
        sequel = "The launcher restarted its ranks."
    elif death.case.has_failed:
        sequel = "That may or may not be why the job failed."
    seen, details = _facts(death, sequel)
    summary, advice = _summary(death), _advice(death)
    return Draft(death.case, False, summary, details, advice, seen, [death.life], death)


def _by_the_exit_code(case: Case, deaths: list[Death]) -> Drafts[DeathEvidence]:
    """What the command's exit code tells, where no death is to blame."""
    timers = {death.life.process.pid for death in deaths if death.exit_code == TIMED_OUT}
    stopped = [d for d in deaths if d.signal and d.life.process.parent_pid in timers]
    if case.outcome.exit_code == TIMED_OUT and stopped:
        (seen, details), lives = _facts(stopped[-1]), [stopped[-1].life]
        summary, advice = "was stopped by `timeout`", "If it was meant to finish, give it longer."
        yield Draft(case, False, f"{describe(lives)} {summary}", details, advice, seen, lives)
    elif case.outcome.exit_code == _KILLED_IN_A_SHELL and deaths:
        summary = "Exit code 137 suggests that a child died by SIGKILL, but none was seen to"
        advice = "If a wrapper runs the job elsewhere, as `docker run` does, record it there."
        seen = DeathEvidence(exit_code=_KILLED_IN_A_SHELL)
        yield Draft(case, False, summary, [_memory_verdict(deaths[-1])[1]], advice, seen)


def _summary(death: Death, first: str = "") -> str:
    if death.signal:
        return f"{describe([death.life])} died{first} by {death.signal}"
    return f"{describe([death.life])} failed{first} with exit code {death.exit_code}"


def _advice(death: Death) -> str:
    return _ADVICE.get(death.signal, f"Find what sends {death.signal}, or handle it.")


def _facts(death: Death, sequel: str | None = None) -> tuple[DeathEvidence, list[str | None]]:
    seen = DeathEvidence(death.signal, death.exit_code, death.role, death.life.process.rank)
    seen.elapsed_seconds, seen.step, seen.phase = death.t, death.step, death.life.last_phase
    verdict = None
    if death.signal == "SIGKILL":
        seen.out_of_memory, verdict = _memory_verdict(death)
    when = f"It ended after {duration(death.t)}{moment(seen.step, seen.phase)}."
    return seen, [verdict, f"{when} {sequel}" if sequel else when]


def _named(ranks: list[int]) -> str:
    return f"rank{'s' * (len(ranks) > 1)} {rank_ranges(ranks)}"


def _memory_verdict(death: Death) -> tuple[bool | None, str]:
    """False if a lack of memory is ruled out, None if it is not, and why."""
    case, peak = death.case, death.case.rollup.peak
    limit, room = case.limit_bytes, case.headroom_bytes
    share = (peak.bytes + case.held_by_other_ranks(peak.t)) / limit if peak and limit else None
    used = "" if share is None else f", and the job used {percent(share)} of its limit"
    if not (case.span("cgroup.memory.oom_kills") or case.span("host.paging.oom_kills")):
        return None, f"Memory cannot be ruled out: this system counts no OOM kills{used}."
    if any(kill.after - 10 <= death.t <= kill.t + 10 for kill in case.history.kills):
        return None, "The kernel counted an OOM kill at about that time."
    if (share or 0) > _NEAR_LIMIT or (limit and room is not None and room < limit / 10):
        return None, (
            "The kernel's OOM count did not move, but memory was short: a watchdog such as "
            "earlyoom, systemd-oomd, Slurm's or Ray's may have acted first."
        )
    return False, f"Not out of memory: the kernel's OOM count did not move{used}."
