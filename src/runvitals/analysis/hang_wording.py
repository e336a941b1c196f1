"""What is said of a hang: who holds the job up, why, and what to do about it."""

from runvitals.analysis.hang import Verdict
from runvitals.analysis.stack_groups import StackGroup
from runvitals.analysis.stack_wording import where, who
from runvitals.analysis.standing import (
    AMONG_PEERS,
    Standing,
    is_sending,
    key_thread,
    library_text,
    wait_kind,
)
from runvitals.analysis.wording import describe_ranks, uncapitalised
from runvitals.core.units import duration

_GROUPS_NAMED = 2
_BY_WAIT = {
    "stopped": "Find what stopped it: a debugger, a signal, or a read of the terminal from the "
    "background. `kill -CONT` lets it go on.",
    "file_lock": "Release the lock before waiting for a process that needs it. If a run that was "
    "killed left the lock file behind, delete it.",
    "pipe_write": "Read every pipe of a child while waiting for it, as `communicate()` does.",
    "pipe_read": "Look at why the other end of the pipe writes nothing, and is not closed.",
    **dict.fromkeys(
        ("read", "write", "open", "disk"),
        "Check that the file's filesystem answers, and that a FIFO has its other end open.",
    ),
    **dict.fromkeys(("socket", "poll"), "Check the peer that it waits for, and set a timeout."),
    "sleep": "Look at what it is sleeping for, and whether that can still happen.",
}
_BY_CALL = {
    **dict.fromkeys(
        ("/queue.py:join", "/multiprocessing/queues.py:join"),
        "`join` returns only once `task_done` has been called for every item that was put.",
    ),
    "/multiprocessing/pool.py:": "A Pool waits for ever for the task of a worker that was killed "
    "or crashed. `ProcessPoolExecutor` raises an error instead.",
    "/base_events.py:_run_once": "Its event loop has nothing to run. Look for an `await` that "
    "nothing will complete, and give it a timeout.",
}
_UNREAD_QUEUE = (
    "Drain the queue before joining the workers: one cannot exit until all that it put has been "
    "written to the queue's pipe."
)
_ONE_SIDED = (
    "It was not blocked, so it may only have been slow. Look for a loop there that cannot end, or "
    "give the job longer."
)
_FORKED = (
    "A fork copies locks but not the threads that hold them. Start workers with `spawn` or "
    "`forkserver`, or before any thread."
)
_COLLECTIVE = (
    "Every rank must enter the same collectives in the same order. Look for a branch on the rank, "
    "or for ranks with different numbers of batches."
)


def one_line(verdict: Verdict) -> str:
    """The warning that is given while the job hangs."""
    shown = (
        verdict.odd or [each for each in verdict.groups if _is_informative(each)] or verdict.groups
    )
    places = [f"{who(each)}: {where(each)}" for each in shown[:_GROUPS_NAMED]]
    if verdict.lost:
        places.insert(0, f"{uncapitalised(describe_ranks(list(verdict.lost)))} exited")
    line = f"no progress for {duration(verdict.seconds)}; {'; '.join(places)}"
    return f"{line}; `runvitals stacks` shows every process"


def cause(verdict: Verdict) -> str:
    """Who holds the job up, as a sentence without its full stop."""
    odd, has_peers = verdict.odd, any(each.ranks and not each.is_odd for each in verdict.groups)
    if verdict.lost:
        return f"{describe_ranks(list(verdict.lost))} exited, and the others are still waiting"
    if sum(len(each.members) for each in verdict.cycle) > 1:
        return _as_a_cycle(verdict.cycle)
    if not odd:
        telling = [each for each in verdict.groups if _is_informative(each)]
        if len(telling) == 1 and len(telling[0].ranks) > 1:
            return "All ranks are at the same place, so the stacks cannot tell which is at fault"
        return "The stacks cannot tell which process is at fault"
    names = " and ".join(who(each) for each in odd[:_GROUPS_NAMED])
    names += " and others" * (len(odd) > _GROUPS_NAMED)
    if verdict.is_one_sided:
        return f"The other ranks were waiting for {names}"
    names = _as_a_subject(names)
    verb = "are" if len(odd) > 1 or len(odd[0].members) > 1 else "is"
    if odd[0].standing is Standing.STOPPED:
        return f"{names} {verb} stopped"
    if odd[0].ranks and has_peers:
        return f"{names} {verb} not where the others are"
    return f"{names} {verb} " + ("stuck" if verdict.kind == "stuck" else "not getting on")


def remark(verdict: Verdict) -> str | None:
    if verdict.odd and _waits_for_a_copied_lock(group := verdict.odd[0]):
        they = "They were" if len(group.members) > 1 else "It was"
        return f"{they} forked from a process with threads."
    return None


def advice(verdict: Verdict) -> str:
    if verdict.lost:
        return "Look at why it left early. Every rank must take part in every collective."
    group = next(iter(verdict.odd or filter(_is_informative, verdict.groups)), None)
    if group is None or (thread := group.thread) is None:
        return "Look for a lock, a queue, a peer or a filesystem that does not answer."
    if verdict.is_one_sided:
        return _ONE_SIDED
    in_cycle = (key_thread(member.process) for each in verdict.cycle for member in each.members)
    if writers := [each for each in in_cycle if each and wait_kind(each) == "pipe_write"]:
        return _UNREAD_QUEUE if any(map(is_sending, writers)) else _BY_WAIT["pipe_write"]
    if thread.holds_gil:
        return "No other thread or signal handler can run until that call returns. Check its input."
    if _waits_for_a_copied_lock(group):
        return _FORKED
    if group.standing in AMONG_PEERS:
        return _COLLECTIVE
    calls = library_text(group.frames)
    known = next((words for call, words in _BY_CALL.items() if call in calls), None)
    if known and wait_kind(thread) in ("futex", "poll"):
        return known
    if group.standing in (Standing.FOR_MESSAGE, Standing.FOR_CHILDREN):
        return "Look for the process that should have answered: it has ended, or has nothing to do."
    if wait_kind(thread) == "running":
        return "Look for a loop without end, or a lock that is never released, in that call."
    return _BY_WAIT.get(wait_kind(thread) or "", "Look for what should have released it.")


def _as_a_cycle(cycle: list[StackGroup]) -> str:
    first, *rest = cycle
    count = sum(len(each.members) for each in rest)
    others = [who(rest[0]) if len(rest) == 1 else f"{count} other processes"] if rest else []
    names = ("the " * name.startswith("main") + name for name in [who(first), *others])
    return f"{_as_a_subject(' and '.join(names))} are waiting for each other"


def _as_a_subject(names: str) -> str:
    """The names for the start of a sentence. A program's name keeps its case."""
    names = "the " * names.startswith("main") + names
    is_a_word = names.startswith(("rank", "worker", "the main"))
    return names[0].upper() + names[1:] if is_a_word else names


def _waits_for_a_copied_lock(group: StackGroup) -> bool:
    is_locked = group.thread is not None and wait_kind(group.thread) == "futex"
    is_shared = any("/multiprocessing/" in frame.file for frame in group.frames[-1:])
    is_blocked = group.standing is Standing.BLOCKED
    return is_blocked and is_locked and not is_shared and group.process.forked_with_threads


def _is_informative(group: StackGroup) -> bool:
    return group.standing > Standing.UNKNOWN
