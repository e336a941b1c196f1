"""The line that a job was on when it was ended from outside, whether or not it hung."""

from collections.abc import Sequence

from runvitals.analysis.case import Case
from runvitals.analysis.saved_stacks import (
    stacks_at_the_stop,
    standing_stacks,
    was_ended_from_outside,
)
from runvitals.analysis.stack_groups import StackGroup, group_stacks, members_of
from runvitals.analysis.stack_wording import line_of, who
from runvitals.analysis.standing import Standing
from runvitals.core.units import duration

_GROUPS_NAMED = 2


def stood_at(cases: Sequence[Case]) -> str | None:
    """Such as "rank 1: data.py:8 in draw; ranks 0, 2: train.py:40 in step, in a collective"."""
    taken, age = [(each, stacks) for each in cases if (stacks := stacks_at_the_stop(each))], ""
    if not taken:  # a signal that goes straight to the job may leave no time to take stacks
        killed = (each for each in cases if was_ended_from_outside(each))
        taken = [(each, stacks) for each in killed if (stacks := standing_stacks(each.stream))]
        seconds = max((case.end_t - stacks.t for case, stacks in taken), default=0)
        age = f", as last seen {duration(seconds)} before the end"
    groups = group_stacks(m for case, stacks in taken for m in members_of(case.stream, stacks))
    if not (shown := _trainers(groups)):
        return None
    places = [_describe(each) for each in shown[:_GROUPS_NAMED]]
    more = sum(len(each.members) for each in shown[_GROUPS_NAMED:])
    return "; ".join(places + [f"{more} more elsewhere"] * bool(more)) + age


def _trainers(groups: list[StackGroup]) -> list[StackGroup]:
    """The ranks, or else the processes that run the user's code and are not workers."""
    groups = [each for each in groups if each.frames and each.standing is not Standing.IDLE]
    own = [each for each in groups if each.own_frame]
    ranks = [each for each in groups if each.ranks]
    return ranks or [each for each in own if each.process.role != "worker"] or own or groups[:1]


def _describe(group: StackGroup) -> str:
    is_waiting = group.standing is Standing.IN_COLLECTIVE
    return f"{who(group)}: {line_of(group)}" + ", in a collective" * is_waiting
