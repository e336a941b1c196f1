"""Who died first, and by what signal."""

from runvitals.analysis.aftermath import error_that_followed, what_followed
from runvitals.analysis.chains import frame_to_show
from runvitals.analysis.death_blame import BY_CHOICE, CRASHES
from runvitals.analysis.events import Death, FailedEnd
from runvitals.analysis.incidents import Incident
from runvitals.analysis.lag import all_ranks, awaited_by
from runvitals.analysis.last_words import last_lines, printed_crash
from runvitals.analysis.outcome import TIMED_OUT
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.saved_stacks import was_waiting_for_outside
from runvitals.analysis.standing import own_work
from runvitals.analysis.wording import (
    SIGTERM_ADVICE,
    describe,
    elapsed,
    moment,
    name_ranks,
    quote_stderr,
    source_line,
)
from runvitals.core.stacks import ThreadStack
from runvitals.core.units import percent

RULE = Rule("killed", Scope.ATTEMPT, Topic.DEATH, label="death")

_NEAR_LIMIT = 0.9
_KILLED_IN_A_SHELL = 137
_LINE_CHARACTERS = 200
_CRASH_ADVICE = (
    "Native code crashed. Run with PYTHONFAULTHANDLER=1 to see where; for a DataLoader worker, try "
    "num_workers=0."
)
_ADVICE: dict[str | None, str] = {
    None: "Its own output may say why.",
    **dict.fromkeys(CRASHES, _CRASH_ADVICE),
    "SIGKILL": "Look for a watchdog, the scheduler, or code that sends signals.",
    "SIGTERM": SIGTERM_ADVICE,
    "SIGHUP": "Its terminal closed. Run it under tmux, nohup or a scheduler.",
    "SIGINT": "It was interrupted, as by Ctrl-C.",
    "SIGPIPE": "What was reading its output has gone.",
    "SIGXCPU": "It used up its CPU time; see `ulimit -t`.",
    "SIGXFSZ": "It wrote past the limit on file size; see `ulimit -f`.",
    "SIGBUS": "Look for a mapped file that was cut short, or whose filesystem failed.",
}
_WITH_A_STACK = "Native code crashed. Check what it is given there, and its library's version."
_OF_EACH = "Read the errors of each rank: the cause is the one that is not about a lost peer."


class DeathEvidence(Evidence):
    signal: str | None = None
    exit_code: int | None = None
    role: str | None = None
    rank: int | None = None
    out_of_memory: bool | None = None  # given only if that is ruled out
    awaited_ranks: list[int] | None = None
    rival_ranks: list[int] | None = None
    threads: list[ThreadStack] | None = None
    last_lines: list[str] | None = None


def find(case: Case) -> Drafts[DeathEvidence]:
    timeline, noted = case.timeline, set()
    for incident in timeline.incidents:
        if (death := incident.first_death) is None:
            continue
        if incident is timeline.failure and death.could_be_fatal:
            yield _as_the_cause(death, incident)
        elif (sort := (type(incident.cause), death.was_restarted, death.signal)) not in noted:
            noted.add(sort)  # a job may get over many deaths of one sort
            yield _as_a_note(death)
    deaths = timeline.select(Death, case)
    if not any(death.is_notable and not death.was_survived for death in deaths):
        yield from _by_the_exit_code(case, deaths)


def _as_the_cause(death: Death, incident: Incident) -> Draft[DeathEvidence]:
    first = "" if death.role == "main" and death.signal else " first,"
    seen, details = _facts(death, what_followed(death) if death.is_certain else None)
    advice = _advice(death, seen)
    advice += " More RAM will not help." if seen.out_of_memory is False else ""
    summary, at_fault = _summary(death, first), [death.life]
    if not death.is_certain:
        how = "by SIGABRT" if death.signal else f"with exit code {death.exit_code}"
        summary = f"A rank failed, but the record does not show which: rank {death.rank} ended"
        summary, at_fault, advice = f"{summary} first, {how}", [], _OF_EACH
        details.append("A rank that has only lost a peer, or timed out, may be the first to end.")
        seen.nodes = []
    is_error = death.is_an_error_of_a_rank
    if late := is_error and awaited_by(death.life, all_ranks(death.case), death.time):
        seen.awaited_ranks = [rank.number for rank in late]
        awaited = name_ranks(seen.awaited_ranks)
        details.append(f"It had been waiting, as in a collective, and {awaited} had not.")
        advice = f"If its error is a timeout, look at what held {awaited} up."
    elif ranks := {each.rank or 0 for each in incident.rivals if isinstance(each, Death)}:
        seen.rival_ranks = sorted(ranks)
        details.append(f"At almost the same moment, {name_ranks(seen.rival_ranks)} ended alike.")
    details.append(error_that_followed(death))
    if death.signal in (None, *CRASHES) and not incident.errors[1:] and not seen.file:
        details += _quoted(death.case, seen)
    is_a_servers_end = death.signal == "SIGTERM" and was_waiting_for_outside(death.case)
    is_problem = death.signal not in BY_CHOICE and not is_a_servers_end
    return Draft(death.case, is_problem, summary, details, advice, seen, at_fault, death)


def _as_a_note(death: Death) -> Draft[DeathEvidence]:
    aftermath = "The job went on."
    if death.was_restarted:
        aftermath = "The launcher restarted its ranks."
    elif death.case.has_failed:
        aftermath = "That may or may not be why the job failed."
    seen, details = _facts(death, aftermath)
    if not death.is_certain:
        details.append("It may only have lost a peer.")
    summary, lives = _summary(death), [death.life] * death.is_certain
    return Draft(death.case, False, summary, details, _advice(death, seen), seen, lives, death)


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
    elif isinstance(case.timeline.cause, FailedEnd) and case.outcome.exit_code:
        seen = DeathEvidence(exit_code=case.outcome.exit_code)
        if quoted := _quoted(case, seen):
            summary = f"The command failed with exit code {seen.exit_code}, and no error was seen"
            yield Draft(case, False, summary, quoted, "", seen)


def _summary(death: Death, first: str = "") -> str:
    if death.signal:
        return f"{describe([death.life])} died{first} by {death.signal}"
    return f"{describe([death.life])} failed{first} with exit code {death.exit_code}"


def _advice(death: Death, seen: DeathEvidence) -> str:
    if seen.file and _ADVICE.get(death.signal) is _CRASH_ADVICE:
        return _WITH_A_STACK
    return _ADVICE.get(death.signal, f"Find what sends {death.signal}, or handle it.")


def _facts(death: Death, aftermath: str | None = None) -> tuple[DeathEvidence, list[str | None]]:
    seen = DeathEvidence(death.signal, death.exit_code, death.role, death.life.process.rank)
    seen.elapsed_seconds, seen.step, seen.phase = death.t, death.step, death.life.last_phase
    verdict = None
    if death.signal == "SIGKILL":
        seen.out_of_memory, verdict = _memory_verdict(death)
    when = f"It ended after {elapsed(death.case, death.t)}{moment(seen.step, seen.phase)}."
    return seen, [*_crash(death, seen), verdict, f"{when} {aftermath}" if aftermath else when]


def _crash(death: Death, seen: DeathEvidence) -> list[str]:
    """Where Python stood as the signal came."""
    its = (each for each in death.case.history.crashes if each.pid == death.life.process.pid)
    crash = next(its, None) or (printed_crash(death) if death.signal in CRASHES else None)
    if crash is None or not crash.threads:
        return []
    frames, seen.threads = own_work(crash.threads[0].frames), crash.threads
    if (frame := frame_to_show(frames)) is None:
        return []
    seen.locate(frame)
    lines = [source_line(each) for each in dict.fromkeys([frame, frames[-1]])]
    if not crash.is_in_python_thread:
        lines.append("That is where its main thread stood: the one that crashed ran no Python.")
    return lines


def _quoted(case: Case, seen: DeathEvidence) -> list[str]:
    seen.last_lines = last_lines(case) or None
    return quote_stderr(seen.last_lines or [], _LINE_CHARACTERS)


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
