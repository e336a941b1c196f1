"""Folds what a job says of itself: steps, phases, waits, and errors that left a phase."""

from runvitals.recording.events import Phase, Raised, Step, Waited
from runvitals.recording.format import Dropped, End, Record
from runvitals.recording.frames import Context
from runvitals.recording.rollup import PhaseTime, Progress, Rollup
from runvitals.recording.series import add_point

_PHASES_KEPT, _SENDERS_KEPT = 64, 512


def add_event(rollup: Rollup, context: Context, event: Record) -> None:
    match event:
        case Step():
            _add_step(rollup, event)
        case Phase() if context.is_of_the_loop(event):
            _add_phase(rollup, event)
        case Waited():
            _progress_of(rollup, event).waited = event
        case Raised():
            rollup.raised, _progress_of(rollup, event).raised_t = event, event.t
        case Dropped():
            rollup.dropped_marks += event.marks
        case End() if rollup.raised and event.how != "raised":
            settle_error(rollup, rollup.raised.pid)


def settle_error(rollup: Rollup, pid: int) -> None:
    """A fatal error takes a process out of all its phases. One that ends in a phase handled it."""
    if pid in rollup.phases:
        _forget_error(rollup, pid)


def _forget_error(rollup: Rollup, pid: int) -> None:
    if rollup.raised and rollup.raised.pid == pid:
        rollup.raised = None
    if progress := rollup.history.progress.get(pid):
        progress.raised_t = None


def _add_step(rollup: Rollup, step: Step) -> None:
    history, progress = rollup.history, _progress_of(rollup, step)
    if progress.last_step is None or step.step < progress.last_step.step:  # as in a new epoch
        progress.first_step = step
    progress.last_step, progress.raised_t, rollup.raised = step, None, None
    if step.step == rollup.step:
        return
    if history.last_step_t is not None:
        seconds = step.t - history.last_step_t
        history.longest_step_seconds = max(history.longest_step_seconds, seconds)
    history.last_step_t, rollup.step = max(step.t, history.last_step_t or 0), step.step
    add_point(history.traces, "step", step.t, step.step)


def _add_phase(rollup: Rollup, phase: Phase) -> None:
    progress, left = _progress_of(rollup, phase), rollup.phases.pop(phase.pid, None)
    times, since, progress.phase_since = progress.phases, progress.phase_since, None
    if left and since is not None and left in times:
        times[left].seconds += max(0, phase.t - since)
    if not phase.name:
        return
    rollup.phases[phase.pid] = phase.name
    if left is None:  # an error on its way out returns to outer phases, but never enters one
        _forget_error(rollup, phase.pid)
    if phase.name in times or len(times) < _PHASES_KEPT:
        time = times.setdefault(phase.name, PhaseTime(phase.t))
        progress.phase_since = time.last_t = phase.t
        time.entries += 1


def _progress_of(rollup: Rollup, event: Step | Phase | Waited | Raised) -> Progress:
    known = rollup.history.progress
    if (progress := known.get(event.pid)) is None:
        if len(known) >= _SENDERS_KEPT:
            del known[min(known, key=lambda pid: known[pid].t)]
        progress = known[event.pid] = Progress()
    progress.t = event.t
    return progress
