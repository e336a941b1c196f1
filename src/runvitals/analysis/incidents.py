"""Groups the events that belong together, and decides which of them came first."""

from collections.abc import Sequence

import msgspec

from runvitals.analysis.blame import NOTICED_SECONDS
from runvitals.analysis.deaths import TOGETHER_SECONDS
from runvitals.analysis.events import Death, FailedEnd, Silence, Stall, TimelineEvent

_SKEW_SECONDS = 10  # less than the 30 s after which torchrun kills the ranks that remain
_CLOSE_SECONDS = 1  # events this close on different nodes are in no certain order
_AFTERMATH_SECONDS = 10  # of an incident that the job got over


class Incident(msgspec.Struct, eq=False):
    cause: TimelineEvent
    aftermath: list[TimelineEvent]
    rivals: Sequence[TimelineEvent] = ()  # each may have been the cause instead

    @property
    def events(self) -> list[TimelineEvent]:
        return [self.cause, *self.aftermath]

    @property
    def first_death(self) -> Death | None:
        """None if the job failed first in a way that no death shows."""
        failures = (e for e in self.events if isinstance(e, Death | FailedEnd | Silence))
        first = next((e for e in failures if e.is_notable or not isinstance(e, Death)), None)
        return first if isinstance(first, Death) else None


def first_to_fail(events: list[TimelineEvent]) -> TimelineEvent | None:
    """The earliest event that could be fatal."""
    suspects = [event for event in events if event.could_be_fatal]
    if not suspects:
        return None
    # Clocks may differ, so what no peer can cause goes before a slightly earlier error elsewhere.
    first, first_of_stream = suspects[0], {event.case: event for event in reversed(suspects)}
    for event in suspects:
        is_elsewhere = event is first_of_stream[event.case] and event.case.node != first.case.node
        is_close = event is first or (is_elsewhere and event.time - first.time < _SKEW_SECONDS)
        if event.is_spontaneous and is_close:
            return event
    # Exits come in any order after their clean-up, so exceptions go by when they were raised.
    if first.raised_t is None:
        return first
    raised = (event for event in suspects if event.raised_t is not None)
    return min(raised, key=lambda event: event.case.start_time + (event.raised_t or 0))


def find_failure(events: list[TimelineEvent]) -> Incident | None:
    """The first visible failure may itself have come of a lost node, or of a hang."""
    if (first := first_to_fail(events)) is None:
        return None
    cause, rivals = _stall_behind(first, events) or first, _rivals(first, events)
    if silence := _silence_before(first, events):
        unsure_seconds = 2 * silence.case.interval_seconds + _CLOSE_SECONDS
        # Ranks that all fail at once have most likely lost the same peer.
        if first.time - silence.time > unsure_seconds or rivals or not isinstance(first, Death):
            cause = silence
        else:
            rivals.append(silence)
    later = (e for e in events if e.time >= cause.time or e.could_be_fatal or isinstance(e, Stall))
    aftermath = dict.fromkeys([first, *(event for event in later if event.can_follow)])
    return Incident(cause, [event for event in aftermath if event is not cause], rivals)


def group_incidents(events: list[TimelineEvent], failure: Incident | None) -> list[Incident]:
    """The failure, and then each other notable event with the deaths that came just after it."""
    incidents = [failure] if failure else []
    taken = set(failure.events if failure else [])
    for cause in events:
        if cause.is_notable and cause not in taken:
            taken.add(cause)
            deaths = (e for e in events if isinstance(e, Death) and e.case is cause.case)
            soon = (death for death in deaths if 0 <= death.t - cause.t < _AFTERMATH_SECONDS)
            incidents.append(Incident(cause, [death for death in soon if death not in taken]))
            taken.update(incidents[-1].aftermath)
    return incidents


def _stall_behind(first: TimelineEvent, events: list[TimelineEvent]) -> TimelineEvent | None:
    """A stalled job that ends with no child lost was ended because it had stalled."""
    is_its_end = isinstance(first, FailedEnd) or (isinstance(first, Death) and first.role == "main")
    stalls = (event for event in events if isinstance(event, Stall) and event.case is first.case)
    return next(stalls, None) if is_its_end else None


def _silence_before(first: TimelineEvent, events: list[TimelineEvent]) -> TimelineEvent | None:
    silences = (
        event
        for event in events
        if isinstance(event, Silence)
        and 0 <= first.time - event.time <= NOTICED_SECONDS["rank"]
        and not first.case.made_steps_after(event.time - first.case.start_time)
    )
    return next(silences, None) if first.case.has_failed and not first.is_spontaneous else None


def _rivals(first: TimelineEvent, events: list[TimelineEvent]) -> list[TimelineEvent]:
    """The other ranks that ended alike, and so nearly at once that any may have been first."""
    if not isinstance(first, Death) or first.raised_t is not None or first.rank is None:
        return []
    rivals: list[TimelineEvent] = []
    for other in events:
        if isinstance(other, Death) and other.case.has_failed and not other.was_restarted:
            close = TOGETHER_SECONDS if other.case.node == first.case.node else _CLOSE_SECONDS
            both_raised = other.is_an_error_of_a_rank and first.is_an_error_of_a_rank
            is_alike = both_raised or (other.signal, other.role) == (first.signal, first.role)
            is_close = abs(other.time - first.time) < close
            if is_alike and is_close and other.rank not in (None, first.rank):
                rivals.append(other)
    return rivals
