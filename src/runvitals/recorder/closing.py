"""The summary that `run` prints as it ends, once for each node."""

import contextlib
import os
import sys
import time

from runvitals.analysis.outcome import has_failed
from runvitals.analysis.report import build_report
from runvitals.analysis.timeline import Timeline
from runvitals.core.errors import InputError
from runvitals.recording.folders import has_other_nodes
from runvitals.recording.load import Recording, find_parts
from runvitals.recording.stream import Stream
from runvitals.recording.writer import Writer
from runvitals.sources import launcher
from runvitals.views.summary import summary

_SIBLINGS_SECONDS = 0.5


def print_summary(writer: Writer) -> None:
    own, folder = writer.stream, writer.saved_folder
    rank = launcher.rank(os.environ)  # each rank may have a `run` of its own
    is_first_on_node = not rank or not rank.local
    if not is_first_on_node and not has_failed(own):
        return
    siblings = _siblings(own, folder) if rank and folder else []
    if not is_first_on_node and not _failed_after_the_summary(own, siblings):
        return
    is_shared = bool(folder and has_other_nodes(folder, own.header.node, own.header.time))
    text = summary(build_report([own, *siblings], time.time()), folder, is_one_node=is_shared)
    with contextlib.suppress(OSError):
        if sys.stderr:
            sys.stderr.write("\n" + text)
            sys.stderr.flush()


def _failed_after_the_summary(own: Stream, siblings: list[Stream]) -> bool:
    """Whether we are the first failure, and came too late for the first rank's summary."""
    first = min(siblings, key=lambda stream: stream.header.rank or 0, default=None)
    if first is None or first.rollup.end is None:
        return False
    is_first_failure = Timeline([own, *siblings], time.time()).deciding.stream is own
    return is_first_failure and own.end_time > first.end_time + _SIBLINGS_SECONDS


def _siblings(own: Stream, folder: str) -> list[Stream]:
    """The other ranks of this attempt on this node, which get a moment to end as well."""
    with contextlib.suppress(InputError, OSError):
        siblings = _read_siblings(own, folder)
        if not any(stream.is_being_written for stream in siblings):
            return siblings
        time.sleep(_SIBLINGS_SECONDS)
        return _read_siblings(own, folder)
    return []


def _read_siblings(own: Stream, folder: str) -> list[Stream]:
    node, name = own.header.node, own.header.stream
    parts = [part for part in find_parts(folder) if part.header and part.header.node == node]
    for attempt in Recording(folder, parts).attempts:
        if any(stream.header.stream == name for stream in attempt):
            return [stream for stream in attempt if stream.header.rank != own.header.rank]
    return []
