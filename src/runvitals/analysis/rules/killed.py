"""Who died first, and by what signal."""

from collections.abc import Iterator

from runvitals.analysis.blame import BY_CHOICE, CRASHES, assign_blame, is_an_error_of_a_rank
from runvitals.analysis.case import Case, Finding, pids_of
from runvitals.analysis.deaths import Death, what_followed
from runvitals.analysis.first_failure import Silence, rivals_of, silence_before
from runvitals.analysis.lag import all_ranks, awaited_by
from runvitals.analysis.wording import describe, describe_ranks, moment
from runvitals.core.units import duration, percent, rank_ranges

_NEAR_LIMIT = 0.9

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
    if silence := silence_before(case):
        yield _describe_silence(silence)
        if silence.is_clearly_first:
            return
    deaths, cause, aside, survived = assign_blame(case)
    if survived:
        yield _describe(case, survived, aside="The launcher restarted its ranks.")
    if cause:
        yield _among_ranks(case, cause, _describe(case, cause))
    elif aside:
        unsure = "That may or may not be why the job failed."
        yield _describe(case, aside, aside=unsure if case.has_failed else "The job went on.")
    elif case.outcome.exit_code == 137 and (main := [d for d in deaths if d.role == "main"]):
        summary = "Exit code 137 suggests that a child died by SIGKILL, but none was seen to"
        advice = "If a wrapper runs the job elsewhere, as `docker run` does, record it there."
        details = [_memory_verdict(case, main[0])[1]]
        yield case.finding("killed", False, summary, details, advice, exit_code=137)


def _describe_silence(silence: Silence) -> Finding:
    case, seconds, is_first = silence
    trainers = list(case.stream.trainers.values())
    who = describe_ranks(trainers) if trainers else "A part of the job"
    when = f"{duration(seconds)} before" if is_first else "about when"
    return case.finding(
        "killed",
        is_first,
        f"{who} fell silent {'first' if is_first else 'too, perhaps first'}",
        [f"That record stops with no ending, {when} the rest of the job failed."],
        "Its recorder went with it. Look for a lost node, a preemption, or a killed container.",
        pids_of(trainers),
        silent=True,
        elapsed_seconds=case.end_t,
        step=case.rollup.step,
        ranks=sorted(case.stream.trainers) or None,
    )


def _describe(case: Case, death: Death, aside: str | None = None) -> Finding:
    """An `aside` says why it is not taken for the cause."""
    is_cause = aside is None
    who, phase = describe([death.life]), death.life.last_phase
    is_clear, verdict = _memory_verdict(case, death) if death.cause == "SIGKILL" else (False, None)
    if death.cause is None:
        summary = f"{who} failed{' first,' * is_cause} with exit code {death.exit_code}"
        advice = "Read its error, not those of the others."
    else:
        how = "died first," if is_cause and death.role != "main" else "died"
        summary = f"{who} {how} by {death.cause}"
        unhandled = f"Find what sends {death.cause}, or handle it."
        advice = _ADVICE.get(death.cause, _CRASH_ADVICE if death.cause in CRASHES else unhandled)
    when = f"It ended after {duration(death.t)}{moment(death.step, phase)}."
    return case.finding(
        "killed",
        is_cause and death.cause not in BY_CHOICE,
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


def _among_ranks(case: Case, death: Death, finding: Finding) -> Finding:
    """The rank that ends first may only have been the first to miss another."""
    is_error = is_an_error_of_a_rank(death)
    time = case.stream.header.time + death.t
    if is_error and (late := awaited_by(death.life, all_ranks(case.attempt), time)):
        finding.evidence["awaited_ranks"] = numbers = [rank.number for rank in late]
        finding.details.append(
            f"It had been waiting, as in a collective, and {_named(numbers)} had not."
        )
        finding.advice = f"If its error is a timeout, look at what held {_named(numbers)} up."
    elif rivals := rivals_of(case, death):
        finding.evidence["rival_ranks"] = rivals
        finding.details.append(f"At almost the same moment, {_named(rivals)} ended alike.")
        if is_error:
            finding.advice = (
                "Read the errors of each: the one that is not of a lost peer is the cause."
            )
    elif is_error and death.cause:
        finding.advice = (
            "Read its log: torch aborts on a collective's timeout, and after some errors."
        )
    return finding


def _named(ranks: list[int]) -> str:
    return f"rank{'s' * (len(ranks) > 1)} {rank_ranges(ranks)}"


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
