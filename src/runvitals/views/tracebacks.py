"""The tracebacks and stacks in a finding's evidence, for the views that have room for them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from runvitals.analysis.findings import Finding
from runvitals.analysis.standing import own_work
from runvitals.core.stacks import ExceptionInfo, StackFrame, ThreadStack
from runvitals.core.units import counted, rank_ranges

_GROUPS_SHOWN, _THREADS_SHOWN = 20, 8
_RELATIONS = {"cause": "Caused by ", "context": "While handling ", "member": "In that group, "}


class CodeLine(NamedTuple):
    text: str
    is_users_own: bool = False


class Traceback(NamedTuple):
    title: str
    lines: list[CodeLine]  # the outermost frame first, as Python prints them


class _Group(msgspec.Struct):
    pids: list[int]
    ranks: list[int]
    threads: list[ThreadStack]


class _Evidence(msgspec.Struct):
    chain: list[ExceptionInfo] = []  # of an exception
    threads: list[ThreadStack] = []  # of a crash
    stacks: list[_Group] = []  # of a stall


def tracebacks(finding: Finding) -> list[Traceback]:
    evidence = msgspec.convert(finding.evidence, _Evidence)
    found = [*map(_of_an_exception, evidence.chain), *_of_threads(evidence.threads, "")]
    for group in evidence.stacks[:_GROUPS_SHOWN]:
        found += _of_threads(group.threads, f"{_who(group)}: ")
    return found


def _of_an_exception(error: ExceptionInfo) -> Traceback:
    message = [CodeLine(line) for line in f"{error.type}: {error.message}".splitlines()]
    title = _RELATIONS.get(error.relation or "", "") + error.type
    return Traceback(title, [*_lines(error.frames), *message])


def _of_threads(threads: Sequence[ThreadStack], prefix: str) -> Iterator[Traceback]:
    alike: dict[tuple[StackFrame, ...], list[str]] = {}
    for thread in threads:
        if thread.frames:
            alike.setdefault(tuple(own_work(thread.frames)), []).append(thread.name)
    for frames, (name, *others) in list(alike.items())[:_THREADS_SHOWN]:
        more = f" and {counted(len(others), 'thread')} alike" * bool(others)
        yield Traceback(prefix + name + more, list(_lines(frames)))


def _lines(frames: Sequence[StackFrame]) -> Iterator[CodeLine]:
    for frame in frames:
        yield CodeLine(f"{frame.file}:{frame.line} in {frame.function}", frame.is_users_own)
        if frame.source:
            yield CodeLine(f"    {frame.source}", frame.is_users_own)


def _who(group: _Group) -> str:
    if group.ranks:
        return f"Rank{'s' * (len(group.ranks) > 1)} {rank_ranges(group.ranks)}"
    others = len(group.pids) - 1
    return f"Process {group.pids[0]}" + f" and {others} more" * bool(others)
