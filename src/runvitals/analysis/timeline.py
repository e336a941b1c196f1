"""The events of all streams of an attempt on one clock, and the incidents that they make up."""

from itertools import chain
from typing import TypeVar

from runvitals.analysis.absence import find_absence
from runvitals.analysis.case import Case
from runvitals.analysis.death_blame import UNWINDING_SECONDS, weigh_deaths
from runvitals.analysis.deaths import find_deaths, find_oom_kills
from runvitals.analysis.error_blame import weigh_errors
from runvitals.analysis.errors import find_errors, link_to_death
from runvitals.analysis.events import (
    Death,
    FailedEnd,
    JobError,
    OutOfMemory,
    Silence,
    Stall,
    TimelineEvent,
)
from runvitals.analysis.failure import find_failure, first_to_fail
from runvitals.analysis.handled import find_handled
from runvitals.analysis.incidents import group_incidents
from runvitals.analysis.pace import deadline_of
from runvitals.analysis.stall import find_stall
from runvitals.analysis.stops import find_stop, weigh_stop
from runvitals.recording.stream import Stream

# Each finds one more kind of event in a stream, given its deaths, which are weighed by then.
_FINDERS = (find_oom_kills,)
_Kind = TypeVar("_Kind", bound=TimelineEvent)
_WITHOUT_FAILURE = ("running", "cut_off", "ended", "ok")  # the first that a stream has decides


class Timeline:
    def __init__(self, streams: list[Stream], now: float) -> None:
        self.cases = [Case(stream, self, now) for stream in streams]
        self.start_time = min((case.start_time for case in self.cases), default=0)
        self.deadline = deadline_of(stream.rollup for stream in streams)
        self.by_node: dict[str, list[Case]] = {}
        for case in self.cases:
            self.by_node.setdefault(case.node, []).append(case)
        events = _find_events(self.cases)
        self.events = sorted(_without_others_kills(events), key=lambda event: event.time)
        self._events_of: dict[Case, list[TimelineEvent]] = {case: [] for case in self.cases}
        for event in self.events:
            self._events_of[event.case].append(event)
        self.failure = find_failure(self.events)  # the incident that the job did not get over
        self.cause = self.failure.cause if self.failure else None
        self.incidents = group_incidents(self.events, self.failure)
        self.incident_of = {event: each for each in self.incidents for event in each.events}

    @property
    def deciding(self) -> Case:
        """The stream whose outcome is the attempt's. The first to end is often a bystander."""
        if first := first_to_fail([event for event in self.events if event.case.has_failed]):
            return first.case
        return min(self.cases, key=lambda c: (_WITHOUT_FAILURE.index(c.outcome.kind), c.start_time))

    def select(self, kind: type[_Kind], case: Case | None = None) -> list[_Kind]:
        """In order, of one stream or of all."""
        events = self.events if case is None else self._events_of[case]
        return [event for event in events if isinstance(event, kind)]


def _find_events(cases: list[Case]) -> list[TimelineEvent]:
    """Each stream's events, and those that show only across streams, such as an absent rank."""
    stalls = {case: stall for case in cases if (stall := find_stall(case))}
    deaths = {case: find_deaths(case) for case in cases}
    errors = {case: find_errors(case, deaths[case]) for case in cases}
    for error in find_handled([*chain(*errors.values())], [*stalls.values()], cases):
        link_to_death(error, deaths[error.case])
        errors[error.case].append(error)
    events = [e for c in cases for e in _events_of(c, stalls.get(c), deaths[c], errors[c])]
    return [*events, *find_absence([*chain(*errors.values())], cases)]


def _events_of(
    case: Case, stall: Stall | None, deaths: list[Death], errors: list[JobError]
) -> list[TimelineEvent]:
    weigh_deaths(deaths, stall)
    weigh_errors(errors, deaths, stall)
    events: list[TimelineEvent] = [event for find in _FINDERS for event in find(case, deaths)]
    events += [*errors, *deaths, *filter(None, [stall])]
    if stop := find_stop(case, deaths, errors):
        weigh_stop(stop, events)
        events.insert(0, stop)  # it goes before the death or the error by which it is dated
    if case.outcome.kind == "cut_off":
        events.append(Silence(case, case.end_t))
    if case.has_failed and not any(
        each and each.could_be_fatal for each in [stop, *deaths, *errors]
    ):
        # A launcher ends some time after its ranks, so it failed when they began to go.
        of_ranks = (death.t for death in deaths if death.role == "rank")
        t = next((t for t in of_ranks if case.end_t - t < UNWINDING_SECONDS), case.end_t)
        events.append(FailedEnd(case, t, could_be_fatal=True))
    return events


def _without_others_kills(events: list[TimelineEvent]) -> list[TimelineEvent]:
    """Drop an OOM kill's repeats. Each stream in its cgroup counts it, but one sees the victim."""
    kills = [event for event in events if isinstance(event, OutOfMemory)]
    nodes = {kill.case.node for kill in kills if kill.victim and kill.could_be_fatal}
    echoes = {kill for kill in kills if not kill.victim and kill.case.node in nodes}
    return [event for event in events if event not in echoes]
