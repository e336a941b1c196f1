"""Show the stacks of a job's threads now. Processes with the same stacks are shown once."""

import argparse
import os
import time

import msgspec

from runvitals.analysis.report import without_nested
from runvitals.analysis.saved_stacks import standing_stacks
from runvitals.analysis.stack_groups import Member, group_stacks, groups_as_json, members_of
from runvitals.cli.common import print_json, suggesting_pid
from runvitals.core.errors import CannotDo, InputError
from runvitals.core.text import first_lines
from runvitals.core.units import duration
from runvitals.recorder.live_stacks import stacks_of_stream, stacks_under
from runvitals.recording.load import load
from runvitals.sources import launcher
from runvitals.views.stacks import stacks_text

_REASONS = {
    "stall": "as it made no progress",
    "stop": "as it was told to stop",
    "error": "as a process failed",
}
_NOTES_SHOWN = 8


class _Source(msgspec.Struct):
    node: str
    reason: str | None  # "live", why they were saved, or None if there are no stacks
    age_seconds: float | None = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", metavar="RUN", help="a folder, name or job id (default: the latest run)")
    add("--pid", type=int, help="a process and its descendants, recorded or not")
    add("--json", action="store_true", help="print JSON")


def main(options: argparse.Namespace) -> int:
    if options.pid is None:
        sources, members = _of_run(options.run)
    elif options.run is None:
        node = launcher.node_name(os.environ)
        sources = [_Source(node, "live", 0)]
        members = [Member(node, process) for process in stacks_under(options.pid)]
    else:
        raise InputError("name a run or --pid, not both")
    groups = group_stacks(members)
    if options.json:
        print_json({"format": 1, "sources": sources, "stacks": groups_as_json(groups)})
    else:
        print(stacks_text(_notes(sources), groups), end="")
    return 0


def _of_run(run: str | None) -> tuple[list[_Source], list[Member]]:
    with suggesting_pid():
        recording = load(run)
    streams = without_nested(recording.attempts[-1]) if recording.attempts else []
    sources, members = [], []
    for stream in streams:
        node, saved = stream.header.node, stream.rollup.history.stacks
        if live := stacks_of_stream(stream):
            sources.append(_Source(node, "live", 0))
            members += [Member(node, process) for process in live]
        elif saved:
            # A job that is being stopped may be half gone, so prefer those of a final stall.
            last = standing_stacks(stream) or max(saved, key=lambda x: x.t)
            age = round(max(0, time.time() - stream.header.time - last.t), 1)
            sources.append(_Source(node, last.reason, age))
            members += members_of(stream, last)
        else:
            sources.append(_Source(node, None))
    if not members:
        where = "is not running on this machine"
        raise CannotDo(f"the job of {recording.folder} {where}, and no stacks of it were saved")
    return sources, members


def _notes(sources: list[_Source]) -> list[str]:
    notes = list(dict.fromkeys(_note(each) for each in sources if each.reason != "live"))
    return first_lines(notes, _NOTES_SHOWN)


def _note(source: _Source) -> str:
    if source.reason is None:
        return f"{source.node}: no stacks were saved"
    why = _REASONS.get(source.reason, source.reason)
    return f"{source.node}: not live; saved {duration(source.age_seconds)} ago, {why}"
