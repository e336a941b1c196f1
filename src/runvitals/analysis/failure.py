"""Decides which event made the job fail, and which only followed from it."""

from runvitals.analysis.death_blame import GENTLE, NOTICED_SECONDS, UNWINDING_SECONDS
from runvitals.analysis.deaths import TOGETHER_SECONDS
from runvitals.analysis.events import (
    Death,
    FailedEnd,
    JobError,
    Silence,
    Stall,
    Stop,
    TimelineEvent,
)
from runvitals.analysis.incidents import Incident
from runvitals.analysis.signatures import Origin

_SKEW_SECONDS = 10  # less than the 30 s after which torchrun kills the ranks that remain
_CLOSE_SECONDS = 1  # events this close on different nodes are in no certain order
_UNSURE_SECONDS = 2  # likewise for two errors, but wider, so as never to blame the wrong one
_NOTICING_SECONDS = 0.05  # by which our own sight of a death may lag
_KILLING_SECONDS = 30  # Slurm's KillWait
_HUNG_BEFORE_STOP_SECONDS, _HUNG_BEFORE_DEATH_SECONDS = 10, 20  # for the hang to be the cause


def find_failure(events: list[TimelineEvent]) -> Incident | None:
    """The incident that ended the job. A lost node or a hang may lie behind the first failure."""
    if (first := first_to_fail(events)) is None:
        return None
    cause, rivals = _stall_behind(first, events) or first, _rivals(first, events)
    if isinstance(first, Stop):
        cause = _silence_long_before(first, events) or _stall_before(first, events) or first
    elif silence := _silence_before(first, events):
        unsure_seconds = 2 * silence.case.interval_seconds + _CLOSE_SECONDS
        # Ranks that all fail at once have most likely lost the same peer.
        if first.time - silence.time > unsure_seconds or rivals or not isinstance(first, Death):
            cause = silence
        else:
            rivals.append(silence)
    later = (e for e in events if e.time >= cause.time or e.could_be_fatal or isinstance(e, Stall))
    aftermath = dict.fromkeys([first, *(event for event in later if event.can_follow)])
    return Incident(cause, [event for event in aftermath if event is not cause], rivals)


def first_to_fail(events: list[TimelineEvent]) -> TimelineEvent | None:
    """The earliest event that could be fatal, and that is not plainly the effect of another."""
    fatal = [event for event in events if event.could_be_fatal]
    # A launcher's or a parent's error tells least, so it stands only where there is no other.
    effects = [each for each in fatal if each.is_secondary and isinstance(each, JobError)]
    effect = next((each for each in effects if each.origin is not Origin.CHILD), None)
    effect = effect or next(iter(effects), None)
    suspects = [each for each in fatal if not each.is_secondary and _may_explain(each, effect)]
    if not suspects:
        return effect or next(iter(fatal), None)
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


def _may_explain(event: TimelineEvent, effect: JobError | None) -> bool:
    """Whether `event` may have caused `effect`.

    A cause may be seen a little after its effect, but what a launcher does next is no cause.
    """
    if effect is None:
        return True
    is_elsewhere = event.case.node != effect.case.node
    has_cleaned_up = isinstance(event, JobError) and event.origin is not Origin.STOP
    has_cleaned_up |= isinstance(event, Death) and event.exit_code is not None
    if has_cleaned_up and effect.origin is Origin.PEER:
        late_seconds: float = UNWINDING_SECONDS
    elif event.is_spontaneous:
        late_seconds = _SKEW_SECONDS if is_elsewhere else _CLOSE_SECONDS
    elif _may_be_a_launchers_doing(event):
        late_seconds = _NOTICING_SECONDS
    else:
        late_seconds = _CLOSE_SECONDS if is_elsewhere else TOGETHER_SECONDS
    return event.time - effect.time <= late_seconds


def _may_be_a_launchers_doing(event: TimelineEvent) -> bool:
    if isinstance(event, Stop):
        return not event.is_by_scheduler
    return isinstance(event, Death) and event.signal in GENTLE


def _stall_behind(first: TimelineEvent, events: list[TimelineEvent]) -> TimelineEvent | None:
    """The stall for which the job was ended, if `first` is that end and no loss of a child."""
    is_its_end = isinstance(first, FailedEnd)
    if isinstance(first, Death):  # a collective's watchdog aborts
        is_its_end = first.role == "main" or (first.signal == "SIGABRT" and not first.is_certain)
    elif isinstance(first, JobError):
        is_its_end = first.origin is Origin.STOP
    stalls = (event for event in events if isinstance(event, Stall) and event.case is first.case)
    was_told = isinstance(first, Death) and first.signal in (*GENTLE, "SIGKILL")
    return next((s for s in stalls if is_its_end or (was_told and _had_hung(s, first))), None)


def _had_hung(stall: Stall, death: TimelineEvent) -> bool:
    """Whether the job hung well before that death. Its processes are then ended in any order."""
    return stall.is_stuck and death.t - stall.t > _HUNG_BEFORE_DEATH_SECONDS


def _silence_before(first: TimelineEvent, events: list[TimelineEvent]) -> TimelineEvent | None:
    silences = (
        event
        for event in events
        if isinstance(event, Silence)
        and 0 <= first.time - event.time <= NOTICED_SECONDS["rank"]
        and not first.case.made_steps_after(event.time - first.case.start_time)
    )
    return next(silences, None) if first.case.has_failed and not first.is_spontaneous else None


def _stall_before(stop: Stop, events: list[TimelineEvent]) -> TimelineEvent | None:
    """A stall in any stream well before the stop. A job that is shutting down makes no steps."""
    stalls = (event for event in events if isinstance(event, Stall) and not stop.is_for_memory)
    return next((e for e in stalls if stop.time - e.time > _HUNG_BEFORE_STOP_SECONDS), None)


def _silence_long_before(stop: Stop, events: list[TimelineEvent]) -> TimelineEvent | None:
    """A stream that was cut off well before the stop. The stop itself kills recorders too."""
    seconds = _KILLING_SECONDS if stop.is_by_scheduler else _CLOSE_SECONDS
    stopped = {event.case for event in events if isinstance(event, Stop)}
    earlier = [
        event
        for event in events
        if stop.time - event.time > seconds + 2 * event.case.interval_seconds
        and event.case not in stopped
    ]
    return _silence_before(stop, earlier)


def _rivals(first: TimelineEvent, events: list[TimelineEvent]) -> list[TimelineEvent]:
    """The other ranks that ended alike, and so nearly at once that any may have been first."""
    if isinstance(first, JobError):
        return _rival_errors(first, events)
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


def _rival_errors(first: JobError, events: list[TimelineEvent]) -> list[TimelineEvent]:
    """Other ranks' own errors that may have been first, given clock skew and slow clean-ups."""
    rivals: list[TimelineEvent] = []
    for other in events if first.is_certain and first.origin is not Origin.STOP else ():
        if isinstance(other, JobError) and other.could_be_fatal and other.is_spontaneous:
            is_elsewhere = other.case.node != first.case.node
            close = _UNSURE_SECONDS if is_elsewhere else TOGETHER_SECONDS
            is_a_peer = is_elsewhere or other.rank != first.rank or other.how == "printed"
            is_unlike = other.fault.identity != first.fault.identity
            if is_a_peer and is_unlike and abs(other.time - first.time) < close:
                rivals.append(other)
    return rivals
