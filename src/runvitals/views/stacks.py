"""Groups of processes with their threads' stacks, as plain text."""

from collections.abc import Iterator, Sequence

from runvitals.analysis.stack_groups import StackGroup, threads_of
from runvitals.analysis.stack_wording import doing, where, who
from runvitals.analysis.standing import Standing, own_work
from runvitals.core.stacks import ThreadStack
from runvitals.views.layout import paragraphs

_PIDS_SHOWN = 8


def stacks_text(notes: list[str], groups: Sequence[StackGroup]) -> str:
    is_one_node = len({member.node for group in groups for member in group.members}) <= 1
    return paragraphs([notes, *(list(_group(group, is_one_node)) for group in groups)])


def _group(group: StackGroup, is_one_node: bool) -> Iterator[str]:
    yield f"{who(group)}: {where(group)}"
    if len(group.members) > 1 or group.ranks or not is_one_node:
        members = group.members[:_PIDS_SHOWN]
        pids = [f"{m.process.pid}" + f" on {m.node}" * (not is_one_node) for m in members]
        more = len(group.members) - len(members)
        yield f"  pid {', '.join(pids)}" + f" and {more} more" * bool(more)
    if group.standing is Standing.IDLE or not group.frames:  # `--json` has an idle one's frames
        return
    alike: dict[object, list[ThreadStack]] = {}
    for thread in threads_of(group):
        alike.setdefault(tuple(thread.frames), []).append(thread)
    for threads in alike.values():
        yield from _thread(threads[0], len(threads) - 1)


def _thread(thread: ThreadStack, others: int) -> Iterator[str]:
    name = thread.name + f" and {others} more alike" * bool(others)
    yield "  " + ", ".join(filter(None, [name, doing(thread)]))
    for frame in own_work(thread.frames):
        yield f"    {frame.file}:{frame.line} in {frame.function}"
        if frame.source and frame.is_users_own:
            yield f"      {frame.source}"
    for error in thread.handling[:1]:
        yield f"    while handling {error.type}: {error.message}"
