"""Sentences on what followed from a failure, so that it is not taken for the cause."""

import re
from collections.abc import Sequence

from runvitals.analysis.events import Death
from runvitals.analysis.incidents import Incident
from runvitals.analysis.signatures import Origin
from runvitals.analysis.wording import place, who_raised
from runvitals.recording.rollup import Life

_ROOT_CAUSE = re.compile(r"Root Cause .{0,400}?rank +: (\d{1,9}) .{0,200}?\(pid: (\d{1,9})\)", re.S)


def what_followed(death: Death | None) -> str | None:
    if not death or death.was_survived or death.role == "main" or not death.case.has_failed:
        return None
    others = (life for life in death.case.lives if life is not death.life)
    count = sum((life.exit_t or 0) >= death.t for life in others)
    exits = "exit" if count == 1 else f"{count} exits"
    return f"The other {exits} followed from it." if count else None


def error_that_followed(death: Death | None) -> str | None:
    """A sentence on the error that its parent, or else a peer, raised for want of it."""
    if death is None or (incident := death.case.timeline.incident_of.get(death)) is None:
        return None
    errors = [each for each in incident.errors if each.could_be_fatal]
    errors.sort(key=lambda each: each.pid != death.life.process.parent_pid)
    for error in errors:
        frame, is_an_effect = error.fault.frame, error.origin not in (Origin.OWN, Origin.STOP)
        if frame and frame.is_users_own and is_an_effect:
            return f"{who_raised(error)} then raised {error.fault.error.type}, at {place(frame)}."
    return None


def root_cause_warning(incident: Incident, at_fault: Sequence[Life]) -> str | None:
    """A sentence if torchrun blames a victim. It names the first failure that it noticed."""
    pids = {life.process.pid for life in at_fault}
    pids |= {life.process.parent_pid or 0 for life in at_fault if life.process.role != "rank"}
    for error in incident.errors:
        text = " ".join(each.message for each in error.fault.chain)
        if (named := _ROOT_CAUSE.search(text)) and pids and int(named[2]) not in pids:
            return f'torchrun\'s "Root Cause" names rank {named[1]}, which only followed.'
    return None
