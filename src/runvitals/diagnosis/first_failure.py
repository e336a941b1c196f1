"""Which stream of an attempt failed first. The first command to end is often a bystander's."""

from typing import NamedTuple

from runvitals.diagnosis.blame import NOTICED_SECONDS, assign_blame, went_on_after
from runvitals.diagnosis.case import Case
from runvitals.diagnosis.outcome import outcome_of
from runvitals.recording.stream import Stream

_WITHOUT_FAILURE = ("running", "cut_off", "ended", "ok")  # the first that any stream has, stands
# No rank dies of these for having lost a peer. It may of SIGABRT, from a collective's watchdog.
_OF_ITS_OWN = ("SIGKILL", "SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE")
_SKEW_SECONDS = 10  # less than the 30 s after which torchrun kills the ranks that remain
_CLOSE_SECONDS = 1
_SHUTDOWN_SECONDS = 60


class _Onset(NamedTuple):
    case: Case
    time: float
    is_its_own: bool


class Silence(NamedTuple):
    case: Case
    seconds: float  # before the failure
    is_clearly_first: bool


def open_cases(streams: list[Stream], now: float) -> list[Case]:
    """One for each stream, led by the one whose outcome is the attempt's."""
    cases: list[Case] = []
    cases += [Case(stream, outcome_of(stream, now), cases) for stream in streams]
    if len(cases) > 1:
        first = _first_to_fail(cases) or min(
            cases, key=lambda c: (_WITHOUT_FAILURE.index(c.outcome.kind), c.stream.header.time)
        )
        cases.sort(key=lambda case: case is not first)
    return cases


def closest_rival(first: Case) -> tuple[str, float] | None:
    """Another node that failed so soon after that clocks could have it wrong, and how soon."""
    others = [c for c in first.attempt if c.has_failed and _node(c) != _node(first)]
    if not others or not first.has_failed:
        return None
    onset = _onset(first)
    alike = (each for each in map(_onset, others) if each.is_its_own == onset.is_its_own)
    rival = min(alike, key=lambda each: each.time, default=None)
    if rival is None or not 0 <= rival.time - onset.time < _CLOSE_SECONDS:
        return None
    return _node(rival.case), rival.time - onset.time


def silence_before(first: Case) -> Silence | None:
    """A stream that was cut off before the failure of the first, which may be its doing."""
    silent = [case for case in first.attempt if case.outcome.kind == "cut_off"]
    if not silent or not first.has_failed or (onset := _onset(first)).is_its_own:
        return None
    for case in sorted(silent, key=lambda case: case.stream.end_time):
        seconds, t = (
            onset.time - case.stream.end_time,
            case.stream.end_time - first.stream.header.time,
        )
        if 0 <= seconds <= NOTICED_SECONDS["rank"] and not went_on_after(first, t):
            return Silence(case, seconds, seconds > 2 * case.interval_seconds + _CLOSE_SECONDS)
    return None


def _first_to_fail(cases: list[Case]) -> Case | None:
    onsets = sorted((_onset(case) for case in cases if case.has_failed), key=lambda each: each.time)
    if not onsets:
        return None
    earliest = onsets[0]
    likelier = (
        each
        for each in onsets
        if each.is_its_own
        and _node(each.case) != _node(earliest.case)
        and each.time - earliest.time < _SKEW_SECONDS
    )
    return (earliest if earliest.is_its_own else next(likelier, earliest)).case


def _onset(case: Case) -> _Onset:
    deaths, cause, _ = assign_blame(case)
    if cause:
        t = cause.t
    else:
        of_ranks = (death.t for death in deaths if death.role == "rank")
        t = next((t for t in of_ranks if case.end_t - t < _SHUTDOWN_SECONDS), case.end_t)
    return _Onset(case, case.stream.header.time + t, bool(cause and cause.cause in _OF_ITS_OWN))


def _node(case: Case) -> str:
    return case.stream.header.node
