"""A collective timed out. The cause is the rank that did not come to it."""

import re

from runvitals.analysis.aftermath import root_cause_warning
from runvitals.analysis.chains import frame_to_show
from runvitals.analysis.events import Absence, ranks_of
from runvitals.analysis.rule import Case, Draft, Drafts, Evidence, Rule, Scope, Topic
from runvitals.analysis.stack_groups import groups_as_json
from runvitals.analysis.stack_wording import group_lines
from runvitals.analysis.wording import capitalised, describe, name_ranks
from runvitals.core.units import duration

RULE = Rule("stalled", Scope.ATTEMPT, Topic.TIMEOUT, explains=Topic.SLOWDOWN, replaces=Topic.STALL)

_MILLISECONDS = re.compile(r"(?:waiting |Timeout\(ms\)=|timeout after |in )(\d{1,12})(?: ?ms|\))")
_LATE = (
    "If that work is meant to take so long, do it before the ranks meet, or give "
    "`init_process_group` a longer `timeout`."
)
_DIVERGED = "Every rank must make the same collectives, in the same order."
_UNSEEN = "Look for a rank that is not in this record, and for ranks in different collectives."


class TimeoutEvidence(Evidence):
    stalled_seconds: float | None
    idle: bool
    timed_out_ranks: list[int]
    awaited_ranks: list[int] | None
    stacks: list[dict[str, object]]


def find(case: Case) -> Drafts[TimeoutEvidence]:
    failure = case.timeline.failure
    if failure is None or not isinstance(absence := failure.cause, Absence):
        return
    first, seen = absence.timeouts[0], _evidence(absence)
    lives = [each.life for each in absence.absent if each.life]
    after = f" after {duration(seen.stalled_seconds)}" * bool(seen.stalled_seconds)
    ranks, details = seen.awaited_ranks or [], [*group_lines(absence.groups)]
    who = capitalised(name_ranks(ranks)) if ranks[1:] else lives and describe(lives)
    if not lives:
        summary, seen.nodes = f"A collective timed out{after}, and the record does not show", []
        summary, advice = f"{summary} which rank it waited for", _UNSEEN
    elif any(error.life is life for error in absence.timeouts for life in lives):
        summary, advice = f"{who} went into another collective than the rest", _DIVERGED
        summary += f", and all timed out{after}"
    else:
        summary, advice = f"{who} did not come to a collective, which timed out{after}", _LATE
    if not first.fault.frame or not absence.groups:
        waiters = seen.timed_out_ranks
        details.append(f"It timed out in {name_ranks(waiters) if waiters else 'a process'}.")
    details += filter(None, [root_cause_warning(failure, lives)])
    yield Draft(absence.case, True, summary, details, advice, seen, lives, absence)


def _evidence(absence: Absence) -> TimeoutEvidence:
    found = _MILLISECONDS.search(absence.timeouts[0].fault.error.message)
    seconds = int(found[1]) / 1000 if found else None
    waiters = ranks_of(absence.timeouts)
    absent = sorted(each.process.rank for each in absence.absent if each.process.rank is not None)
    seen = TimeoutEvidence(seconds, False, waiters, absent or None, groups_as_json(absence.groups))
    seen.elapsed_seconds, seen.step = absence.t, absence.case.rollup.step
    seen.since_seconds = max(0, absence.t - seconds) if seconds else None
    if odd := [group for group in absence.groups if group.is_odd]:
        seen.locate(frame_to_show(odd[0].frames))
    return seen
