"""Groups events into incidents, each of which is a cause with its aftermath."""

from collections.abc import Sequence

import msgspec

from runvitals.analysis.events import (
    Death,
    FailedEnd,
    JobError,
    Silence,
    Stop,
    TimelineEvent,
)
from runvitals.analysis.signatures import Origin

_AFTERMATH_SECONDS = 10  # for which deaths are put down to an incident that the job got over


class Incident(msgspec.Struct, eq=False):
    cause: TimelineEvent
    aftermath: list[TimelineEvent]
    rivals: Sequence[TimelineEvent] = ()  # each may have been the cause instead

    @property
    def events(self) -> list[TimelineEvent]:
        return [self.cause, *self.aftermath]

    @property
    def is_certain(self) -> bool:
        """Whether the record shows in which stream the fault lies."""
        return self.cause.is_certain and all(e.case is self.cause.case for e in self.rivals)

    @property
    def errors(self) -> list[JobError]:
        return [event for event in self.events if isinstance(event, JobError)]

    @property
    def rival_errors(self) -> list[JobError]:
        return [event for event in self.rivals if isinstance(event, JobError)]

    @property
    def first_death(self) -> Death | None:
        """The first notable death, unless the job had failed or been stopped before it."""
        for event in self.events:
            if isinstance(event, Death) and event.is_notable:
                was_stopped = any(error.origin is Origin.STOP for error in self.errors[:1])
                is_told = was_stopped and self.errors[0].time <= event.time
                if not is_told or (event.role == "main" and event.signal):
                    return event
            elif isinstance(event, FailedEnd | Silence | Stop) or (
                isinstance(event, JobError) and event.is_notable and event.origin is not Origin.STOP
            ):
                return None
        return None


def group_incidents(events: list[TimelineEvent], failure: Incident | None) -> list[Incident]:
    """The failure, and then each other notable event with what came of it."""
    incidents = [failure] if failure else []
    taken = set(failure.events if failure else [])
    for cause in events:
        if cause.is_notable and cause not in taken:
            taken.add(cause)
            effects = (e for e in events if isinstance(e, Death | JobError) and e not in taken)
            incidents.append(Incident(cause, [e for e in effects if _came_of(e, cause)]))
            taken.update(incidents[-1].aftermath)
    return incidents


def _came_of(effect: Death | JobError, cause: TimelineEvent) -> bool:
    """Whether it belongs to an incident that the job got over, as an effect or a repeat."""
    if isinstance(effect, Death):
        is_its_end = isinstance(cause, JobError) and effect.error is cause
        is_soon = effect.case is cause.case and 0 <= effect.t - cause.t < _AFTERMATH_SECONDS
        is_mild = isinstance(cause, JobError) and not cause.was_restarted
        return is_its_end or (is_soon and not is_mild)
    is_near = abs(effect.time - cause.time) < _AFTERMATH_SECONDS
    is_a_repeat = isinstance(cause, JobError) and effect.fault.identity == cause.fault.identity
    return is_a_repeat or (is_near and effect.is_secondary and effect.was_restarted)
