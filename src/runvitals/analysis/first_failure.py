"""Which stream of an attempt failed first. The first command to end is often a bystander's."""

import math
from typing import NamedTuple

from runvitals.analysis.blame import (
    NOTICED_SECONDS,
    assign_blame,
    is_an_error_of_a_rank,
    raised_at,
    went_on_after,
)
from runvitals.analysis.case import Case
from runvitals.analysis.deaths import Death
from runvitals.analysis.outcome import outcome_of
from runvitals.recording.stream import Stream

_WITHOUT_FAILURE = ("running", "cut_off", "ended", "ok")  # the first that any stream has, stands
# No rank dies of these for having lost a peer. It may of SIGABRT, from a collective's watchdog.
_OF_ITS_OWN = ("SIGKILL", "SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE")
_SKEW_SECONDS = 10  # less than the 30 s after which torchrun kills the ranks that remain
_TOGETHER_SECONDS, _CLOSE_SECONDS = 0.25, 1  # on one node, and between nodes
_SHUTDOWN_SECONDS = 60


class _Onset(NamedTuple):
    case: Case
    time: float
    is_its_own: bool
    raised: float | None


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


def rivals_of(first: Case, cause: Death) -> list[int]:
    """The ranks that ended alike, and so nearly at once that any may have been first."""
    if raised_at(first, cause) is not None or cause.life.process.rank is None:
        return []
    time, ranks = first.stream.header.time + cause.t, set()
    for case in filter(lambda case: case.has_failed, first.attempt):
        close = _CLOSE_SECONDS if _node(case) != _node(first) else _TOGETHER_SECONDS
        for death in assign_blame(case).deaths:
            is_alike = death.cause == cause.cause and death.role == cause.role
            is_alike |= is_an_error_of_a_rank(death) and is_an_error_of_a_rank(cause)
            if is_alike and abs(case.stream.header.time + death.t - time) < close:
                ranks.add(death.life.process.rank)
    return sorted(rank for rank in ranks if rank is not None and rank != cause.life.process.rank)


def silence_before(first: Case) -> Silence | None:
    """A stream that was cut off before the failure of the first, which may be its doing."""
    silent = [case for case in first.attempt if case.outcome.kind == "cut_off"]
    if not silent or not first.has_failed or (onset := _onset(first)).is_its_own:
        return None
    # Ranks that all fail at once have most likely lost the same peer.
    cause = assign_blame(first).cause
    stands_alone = cause is not None and not rivals_of(first, cause)
    for case in sorted(silent, key=lambda case: case.stream.end_time):
        seconds = onset.time - case.stream.end_time
        went_on = went_on_after(first, case.stream.end_time - first.stream.header.time)
        if 0 <= seconds <= NOTICED_SECONDS["rank"] and not went_on:
            is_long_before = seconds > 2 * case.interval_seconds + _CLOSE_SECONDS
            return Silence(case, seconds, is_long_before or not stands_alone)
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
    first = earliest if earliest.is_its_own else next(likelier, earliest)
    if first.raised is not None:
        first = min(onsets, key=lambda each: math.inf if each.raised is None else each.raised)
    return first.case


def _onset(case: Case) -> _Onset:
    deaths, cause, *_ = assign_blame(case)
    if cause:
        t = cause.t
    else:
        of_ranks = (death.t for death in deaths if death.role == "rank")
        t = next((t for t in of_ranks if case.end_t - t < _SHUTDOWN_SECONDS), case.end_t)
    started, raised = case.stream.header.time, raised_at(case, cause) if cause else None
    is_its_own = bool(cause and cause.cause in _OF_ITS_OWN)
    return _Onset(case, started + t, is_its_own, None if raised is None else started + raised)


def _node(case: Case) -> str:
    return case.stream.header.node
